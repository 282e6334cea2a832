"""`folkmoot user`."""

from typing import get_args

import click

from ....actors.meetings.records import Matter
from ...home.identity import Level
from ...operations.admin.people import AddUser, Issued, ListUsers, RemoveUser, RenewToken
from ...operations.paging import Page
from .. import drawing
from ..terminal import Terminal, command, plain


@click.group()
def user() -> None:
    """Manage people and their tokens."""


def _issued(terminal: Terminal, issued: Issued) -> None:
    said = f"The token of {issued.name} ({issued.level}), shown this once:\n{issued.token}"
    terminal.result(issued, plain(said))


@user.command()
@click.argument("name")
@click.option(
    "--level",
    type=click.Choice(get_args(Level), case_sensitive=False),
    default="viewer",
    show_default=True,
    help="What they may do.",
)
@click.option(
    "--decides",
    multiple=True,
    type=click.Choice(get_args(Matter), case_sensitive=False),
    help="What a reviewer may decide on. Repeat it.  [default: review, technical]",
)
@command
def add(terminal: Terminal, name: str, level: Level, decides: tuple[Matter, ...]) -> None:
    """Add a person, and print their token."""
    _issued(terminal, terminal.call(AddUser(name, level, decides or None)))


@user.command()
@click.argument("name")
@command
def token(terminal: Terminal, name: str) -> None:
    """Print a new token for a person, and revoke the old one."""
    _issued(terminal, terminal.call(RenewToken(name)))


@user.command("list")
@command
def list_users(terminal: Terminal) -> None:
    """List the people."""
    found = list(terminal.pages(ListUsers()))
    rows = ((person.name, person.level, drawing.when(person.added)) for person in found)
    listed = drawing.table("Name", "Level", "Added", rows=rows)
    terminal.result(Page(found), listed if found else "Nobody has a token yet.")


@user.command()
@click.argument("name")
@command
def remove(terminal: Terminal, name: str) -> None:
    """Remove a person, and revoke their token."""
    gone = terminal.call(RemoveUser(name))
    terminal.result(gone, plain(f"{gone.name} is removed."))
