"""`folkmoot agent`."""

from pathlib import Path

import click
import msgspec

from ....actors.plugins import loading
from ....storage.text import headline
from ...config import cards
from ...config.toml import Values
from ...operations import labels
from ...operations.admin.agents import AddAgent, DetachAgent, ListAgents, ShowAgent, SwapCard
from ...operations.paging import Page
from .. import drawing
from ..terminal import Terminal, command, plain

card_option = click.option("--card", default="", help="A shipped card's name, or a TOML file.")


def _read_card(name: str) -> Values | str:
    """Read a card here, since the service may be on another machine."""
    return name and msgspec.to_builtins(cards.load(cards.locate(name, Path.cwd())))


@click.group()
def agent() -> None:
    """List, attach and detach agents, and swap their cards."""


@agent.command("list")
@click.option("--run", default="", help="List this run's agents instead.")
@command
def list_agents(terminal: Terminal, run: str) -> None:
    """List the attached agents, with their versions and health."""
    agents = list(terminal.all_items(ListAgents(run=run)))
    rows = (
        (
            a.id,
            a.origin,
            a.role,
            a.code_version,
            plain(
                f"{a.state} for {a.seconds:.0f} s" if a.seconds >= 1 else a.state,
                drawing.STYLES[labels.AGENTS[a.state].tone],
            ),
            a.mailbox,
            a.restarts,
            a.dead_letters,
            headline(a.error, 80),
        )
        for a in agents
    )
    columns = "Agent", "From", "Role", "Version", "State", "Mail", "Restarts", "Dead", "Last error"
    terminal.result(Page(agents), drawing.table(*columns, rows=rows) if agents else "No agents.")


@agent.command()
@click.argument("source")
@click.option("--id", default="", metavar="NAME", help="By default the class's name.")
@card_option
@command
def attach(terminal: Terminal, source: str, id: str, card: str) -> None:
    """Attach FILE.py:CLASS, MODULE:CLASS or a package's agent. Attaching again reloads it."""
    if file := loading.file_of(source):
        source = f"{terminal.local_path(str(file))}:{source.rpartition(':')[2]}"
    added = terminal.call(AddAgent(id or source.rpartition(":")[2], _read_card(card), source))
    version = f", in version {added.code_version}" if added.code_version else ""
    terminal.result(added, plain(f"{added.id} is attached{version}."))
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
    added = terminal.call(AddAgent(name, _read_card(card)))
    terminal.result(added, plain(f"The token of {added.id}, shown this once:\n{added.token}"))


@agent.command()
@click.argument("name")
@command
def detach(terminal: Terminal, name: str) -> None:
    """Detach an agent, and revoke its token."""
    detached = terminal.call(DetachAgent(name))
    terminal.result(detached, plain(f"{detached.id} is detached."))


@agent.command()
@click.argument("name")
@click.argument("card")
@click.option("--replace", is_flag=True, help="Replace a card that someone else has swapped in.")
@command
def card(terminal: Terminal, name: str, card: str, replace: bool) -> None:
    """Swap an agent's card while it runs. A run's agent is named like coder/RUN/b1."""
    seen = {"version": terminal.call(ShowAgent(name)).version} if replace else {}
    info = terminal.call(SwapCard(name, _read_card(card), seen))
    terminal.result(info, plain(f"{info.id} has its new card."))
