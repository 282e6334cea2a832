"""Giving a program what its card lists, and telling a person what that exposes."""

import os
from pathlib import Path

from ...storage.errors import Error
from ..kernel.cards import Access, Card
from . import programs
from .sites import Extras


class NotInstalled(Error):
    pass


def _paths(names: tuple[str, ...]) -> list[Path]:
    return [path for name in names if (path := Path(os.path.expanduser(name))).exists()]


def located(access: Access) -> Path:
    name = access.command[0]
    if not (program := programs.find(name)):
        there = os.sep in name and os.path.isfile(name)
        raise NotInstalled(
            f"{name} is not executable." if there else f"There is no program {name}."
        )
    with program.open("rb") as file:
        if (line := file.readline(500)).startswith(b"#!") and line.endswith(b"\r\n"):
            raise NotInstalled(f"{name} has Windows line endings, so its #! line names nothing.")
    return program


def granted(access: Access, home: Path) -> tuple[list[str], Extras]:
    """Its command, and its view. In `home`, its own, it finds the listed files of the user's."""
    program = located(access)
    read, credentials = _paths(access.read), _paths(access.credentials)
    for path in (*read, *credentials):
        if path.parent.is_relative_to(Path.home()):
            _link(home, path.relative_to(Path.home()), path)
    passed = {name: os.environ[name] for name in access.pass_env if name in os.environ}
    env = {"HOME": str(home), **passed, **access.env}
    extras = Extras(env, read, [home, *credentials], access.network, [program])
    return [str(program), *access.command[1:]], extras


def _link(home: Path, name: Path, target: Path) -> None:
    """The program can write in `home`, so no link that it left there is followed."""
    place = os.open(home, os.O_DIRECTORY)
    try:
        for part in name.parent.parts:
            if part not in os.listdir(place):
                os.mkdir(part, dir_fd=place)
            inner = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=place)
            os.close(place)
            place = inner
        os.symlink(target, name.name, dir_fd=place)
    except (FileExistsError, NotADirectoryError):
        pass  # It is there from an earlier turn, or within another that is listed.
    finally:
        os.close(place)


def exposures(card: Card) -> list[str]:
    """Only what exists on this machine is named."""
    lines = [
        f"The MCP server {s.name} at {s.url} gets what agents send it." for s in card.mcp if s.url
    ]
    named: list[tuple[str, Access]] = [(card.program.name, card.program)]
    for name, access in named + [(f"The MCP server {server.name}", server) for server in card.mcp]:
        held = [*map(str, _paths((*access.credentials, *access.read)))]
        held += [f"${variable}" for variable in access.pass_env if variable in os.environ]
        if access.command and access.network:
            gets = f"the network and {', '.join(held)}" if held else "the network"
            lines.append(
                f"{name} gets {gets}. Any command that it runs can send your code"
                f"{' and those' * bool(held)} anywhere, and reach this machine's own services."
            )
        elif access.command and held:
            lines.append(f"{name} gets {', '.join(held)}, and no network.")
    return lines
