"""`folkmoot user`."""

import click

from ....actors.meetings.records import Matter
from ...home.identity import Level
from ...operations.admin.people import (
    AddUser,
    ChangeUser,
    Issued,
    ListUsers,
    RemoveUser,
    RenewToken,
)
from ...operations.paging import Page
from .. import drawing
from ..options import one_of
from ..terminal import Terminal, command, plain

_decides_option = click.option(
    "--decides",
    multiple=True,
    type=one_of(Matter),
    help="What a reviewer may decide on. Repeat it. A new one gets review and technical.",
)


@click.group()
def user() -> None:
    """Manage people and their tokens."""


def _show_token(terminal: Terminal, issued: Issued) -> None:
    text = f"The token of {issued.name} ({issued.level}), shown this once:\n{issued.token}"
    terminal.result(issued, plain(text))


@user.command()
@click.argument("name")
@click.option(
    "--level", type=one_of(Level), default="viewer", show_default=True, help="What they may do."
)
@_decides_option
@command
def add(terminal: Terminal, name: str, level: Level, decides: tuple[Matter, ...]) -> None:
    """Add a person, and print their token."""
    _show_token(terminal, terminal.call(AddUser(name, level, decides or None)))


@user.command("set")
@click.argument("name")
@click.option("--level", type=one_of(Level), help="What they may do.")
@_decides_option
@command
def change(terminal: Terminal, name: str, level: Level | None, decides: tuple[Matter, ...]) -> None:
    """Change a person's level, or what a reviewer decides on."""
    person = terminal.call(ChangeUser(name, level, decides or None))
    terminal.result(person, plain(f"The level of {person.name} is {person.level}."))


@user.command()
@click.argument("name")
@command
def token(terminal: Terminal, name: str) -> None:
    """Print a new token for a person, and revoke the old one."""
    _show_token(terminal, terminal.call(RenewToken(name)))


@user.command("list")
@command
def list_users(terminal: Terminal) -> None:
    """List the people."""
    people = list(terminal.all_items(ListUsers()))
    rows = ((person.name, person.level, drawing.timestamp(person.added)) for person in people)
    listed = drawing.table("Name", "Level", "Added", rows=rows)
    terminal.result(Page(people), listed if people else "Nobody has a token yet.")


@user.command()
@click.argument("name")
@command
def remove(terminal: Terminal, name: str) -> None:
    """Remove a person, and revoke their token."""
    removed = terminal.call(RemoveUser(name))
    terminal.result(removed, plain(f"{removed.name} is removed."))
