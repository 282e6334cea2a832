"""Giving a program what its card lists, and telling a person what that exposes."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ...storage.errors import Error
from ..cards import Access, Card, Program
from ..network import hosts
from ..network.hosts import Network
from . import programs
from .extras import Extras

_ENDPOINT_VARIABLE = re.compile(r"_(URL|BASE|ENDPOINT)$")
_ENDPOINT_SETTING = re.compile(r"""(?i)(?:base_?url|api_base)["']?\s*[:=]\s*["']?([^\s"']+)""")
MAX_SETTINGS = 1 << 20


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


def hosts_of(access: Access) -> tuple[str, ...]:
    """Those that its card names, and the endpoints that the user has set it up for."""
    if not (access.network or access.hosts):
        return ()
    named = hosts.parse_all(access.hosts)
    if not named and not isinstance(access, Program):  # A server cannot ask while it works.
        named = (hosts.ANY_PUBLIC,)
    variables = {name: os.environ.get(name, "") for name in access.pass_env} | access.env
    urls = [value for name, value in variables.items() if _ENDPOINT_VARIABLE.search(name)]
    for path in filter(Path.is_file, _paths(access.read)):
        if path.suffix in (".json", ".jsonc", ".toml", ".yaml", ".yml") or path.name == ".env":
            with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
                urls += _endpoints(file.read(MAX_SETTINGS))
    return tuple(dict.fromkeys((*named, *hosts.of_urls(urls))))


def _endpoints(settings: str) -> list[str]:
    lines = (line for line in settings.splitlines() if not line.lstrip().startswith(("#", "//")))
    return [url for line in lines for url in _ENDPOINT_SETTING.findall(line)]


def _network(access: Access) -> Network | None:
    return Network(configured=hosts_of(access)) if access.network or access.hosts else None


def granted(access: Access, home: Path) -> tuple[list[str], Extras]:
    """Its command, and its view. In `home`, its own, it finds the listed files of the user's."""
    program = located(access)
    read, credentials = _paths(access.read), _paths(access.credentials)
    for path in (*read, *credentials):
        if path.parent.is_relative_to(Path.home()):
            _link(home, path.relative_to(Path.home()), path)
    passed = {name: os.environ[name] for name in access.pass_env if name in os.environ}
    env = {"HOME": str(home), **passed, **access.env}
    extras = Extras(env, read, [home, *credentials], _network(access), [program])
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
        if access.command and (held or access.network or access.hosts):
            gets = f"gets {', '.join(held)}, and " if held else ""
            lines.append(f"{name} {gets}{_reach(access)}.")
    return lines


def _reach(access: Access) -> str:
    named = hosts.described(hosts_of(access))
    if access.network and isinstance(access, Program):
        return f"can reach {named}. It asks for any other host" if named else "asks for each host"
    return f"can reach {named}" if named else "has no network"
