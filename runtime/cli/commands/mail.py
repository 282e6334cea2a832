"""`folkmoot mail`."""

from typing import cast

import click

from ....storage.text import headline
from ...operations import wording
from ...operations.board.mail import ListMail, Mailbox, ReadMail, SendMail, ShowMail
from .. import drawing
from ..terminal import Terminal, command, plain


@click.group()
def mail() -> None:
    """Write to one person or agent, and read what they write to you."""


def _send(terminal: Terminal, **fields: object) -> None:
    sent = terminal.call_with(SendMail, **fields)
    text = f"Mail {sent.id} is sent to {sent.to}, as a {sent.kind}. {sent.notice}"
    terminal.result(sent, plain(text.strip()))


@mail.command()
@click.argument("to")
@click.argument("text")
@click.option("--title", default="", help="Its subject line.")
@click.option("--notice", is_flag=True, help="It needs no answer.")
@command
def send(terminal: Terminal, to: str, text: str, title: str, notice: bool) -> None:
    """Start a thread."""
    _send(terminal, to=to, text=text, title=title, kind="notice" if notice else None)


@mail.command()
@click.argument("id")
@click.argument("text")
@click.option("--request", is_flag=True, help="Your reply needs an answer too.")
@command
def reply(terminal: Terminal, id: str, text: str, request: bool) -> None:
    """Reply to a mail."""
    _send(terminal, in_reply_to=id, text=text, kind="request" if request else None)


@mail.command("list")
@click.option("--unread", is_flag=True, help="Only what you have not read.")
@command
def list_mail(terminal: Terminal, unread: bool) -> None:
    """List your newest mail."""
    box = cast(Mailbox, terminal.call(ListMail(unread=unread)))
    rows = (
        (
            m.id,
            drawing.timestamp(m.time),
            m.sender,
            m.to,
            "" if m.read else "unread",
            headline(m.title, 60),
        )
        for m in box.items
    )
    listed = drawing.table("Mail", "When", "From", "To", "", "Title", rows=rows)
    terminal.result(box, listed if box.items else "No mail.", f"{box.unread} unread by you.")


@mail.command()
@click.argument("id")
@command
def read(terminal: Terminal, id: str) -> None:
    """Show a mail's thread, and mark it as read."""
    thread = terminal.call(ShowMail(id))
    terminal.call(ReadMail(thread.items[0].id))
    terminal.result(thread, plain(thread.items[0].title, "bold"))
    for letter in thread.items:
        terminal.show(
            plain(f"\n{letter.id}, {drawing.timestamp(letter.time)}, from {letter.sender}", "dim"),
            plain(letter.text),
        )
        if letter.read_mark:
            terminal.show(plain(wording.read_mark(letter.read_mark), "dim"))
