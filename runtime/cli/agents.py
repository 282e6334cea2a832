"""`folkmoot agent`, `send` and `inbox`."""

import time
from pathlib import Path

import click
import msgspec

from ...actors.plugins import loading
from ...storage.errors import Error
from ...storage.text import headline
from .. import cards
from ..operations.agents import AddAgent, DetachAgent, ListAgents, ShowAgent, SwapCard
from ..operations.messages import AcknowledgeMail, AwaitReply, Receive, SendMessage
from ..operations.paging import Page
from ..toml import Values
from . import drawing
from .terminal import Terminal, command, plain

TROUBLE = {"failing": "red", "throttled": "yellow"}
card_option = click.option("--card", default="", help="A shipped card's name, or a TOML file.")


def _card(name: str) -> Values | str:
    """Read here, since the service may be on another machine."""
    return name and msgspec.to_builtins(cards.load(cards.locate(name, Path.cwd())))


@click.group()
def agent() -> None:
    """List, attach and detach agents, and swap their cards."""


@agent.command("list")
@click.option("--run", default="", help="List this run's agents instead.")
@command
def list_agents(terminal: Terminal, run: str) -> None:
    """List the attached agents, with their health."""
    found = list(terminal.pages(ListAgents(run=run)))
    rows = (
        (
            a.id,
            a.origin,
            a.role,
            plain(a.state + f" for {a.seconds:.0f} s" * (a.seconds >= 1), TROUBLE.get(a.state, "")),
            a.mailbox,
            a.restarts,
            a.dead_letters,
            headline(a.error, 80),
        )
        for a in found
    )
    columns = "Agent", "From", "Role", "State", "Mail", "Restarts", "Dead", "Last error"
    terminal.result(Page(found), drawing.table(*columns, rows=rows) if found else "No agents.")


@agent.command()
@click.argument("source")
@click.option("--id", default="", metavar="NAME", help="By default the class's name.")
@card_option
@command
def attach(terminal: Terminal, source: str, id: str, card: str) -> None:
    """Attach FILE.py:CLASS, MODULE:CLASS or a package's agent. Attaching again reloads it."""
    if file := loading.file_of(source):
        source = f"{terminal.path(str(file))}:{source.rpartition(':')[2]}"
    added = terminal.call(AddAgent(id or source.rpartition(":")[2], _card(card), source))
    terminal.result(added, plain(f"{added.id} is attached."))
    if added.swapped:
        terminal.say("It keeps the card that it was swapped to.")
    if added.error:
        terminal.say(f"But it failed to start: {added.error}", "red")


@agent.command()
@click.argument("name")
@card_option
@command
def register(terminal: Terminal, name: str, card: str) -> None:
    """Register an agent that lives in another process, and print its token."""
    added = terminal.call(AddAgent(name, _card(card)))
    terminal.result(added, plain(f"The token of {added.id}, shown this once:\n{added.token}"))


@agent.command()
@click.argument("name")
@command
def detach(terminal: Terminal, name: str) -> None:
    """Detach an agent, and revoke its token."""
    gone = terminal.call(DetachAgent(name))
    terminal.result(gone, plain(f"{gone.id} is detached."))


@agent.command()
@click.argument("name")
@click.argument("card")
@click.option("--replace", is_flag=True, help="Replace a card that someone else has swapped in.")
@command
def card(terminal: Terminal, name: str, card: str, replace: bool) -> None:
    """Swap an agent's card while it runs. A run's agent is named like coder/RUN/b1."""
    seen = {"version": terminal.call(ShowAgent(name)).version} if replace else {}
    info = terminal.call(SwapCard(name, _card(card), seen))
    terminal.result(info, plain(f"{info.id} has its new card."))


@click.command()
@click.argument("to")
@click.argument("text")
@click.option("--wait", is_flag=True, help="Wait for the reply, and print it.")
@click.option(
    "--timeout", type=click.FloatRange(0, 10**6), default=60, help="Seconds.  [default: 60]"
)
@command
def send(terminal: Terminal, to: str, text: str, wait: bool, timeout: float) -> None:
    """Send a message to an agent, a human://NAME or a #group."""
    sent = terminal.call(SendMessage(to, text, kind="query" if wait else "notify"))
    end = time.monotonic() + timeout
    while wait and sent.reply is None:
        if (left := end - time.monotonic()) <= 0:
            raise Error(f"{to} did not answer within {timeout:g} s.", "See `folkmoot agent list`.")
        sent = terminal.call(AwaitReply(sent.id, min(left, 10)))
    terminal.result(sent, plain(sent.reply) if wait else "Sent.")


@click.command()
@command
def inbox(terminal: Terminal) -> None:
    """Print the messages that were sent to you, and take them out of your inbox."""
    found = terminal.call(Receive(limit=1000))
    lines = [plain(f"{drawing.when(m.time)} {m.sender}: {m.text}") for m in found.items]
    terminal.result(found, *lines or ["No messages."])
    terminal.call(AcknowledgeMail([message.id for message in found.items]))
