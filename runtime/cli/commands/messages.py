"""`folkmoot send` and `folkmoot inbox`: messages through the router."""

import time

import click

from ....storage.errors import Error
from ...operations.admin.messages import AcknowledgeMail, AwaitReply, Receive, SendMessage
from .. import drawing
from ..terminal import Terminal, command, plain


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
    deadline = time.monotonic() + timeout
    while wait and sent.reply is None:
        left = deadline - time.monotonic()
        if left <= 0:
            raise Error(f"{to} did not answer within {timeout:g} s.", "See `folkmoot agent list`.")
        sent = terminal.call(AwaitReply(sent.id, min(left, 10)))
    terminal.result(sent, plain(sent.reply) if wait else "Sent.")


@click.command()
@command
def inbox(terminal: Terminal) -> None:
    """Print the messages that were sent to you, and mark them as read."""
    page = terminal.call(Receive(limit=1000))
    lines = [plain(f"{drawing.timestamp(m.time)} {m.sender}: {m.text}") for m in page.items]
    terminal.result(page, *lines or ["No messages."])
    terminal.call(AcknowledgeMail([message.id for message in page.items]))
