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


def _existing_paths(names: tuple[str, ...]) -> list[Path]:
    return [path for name in names if (path := Path(os.path.expanduser(name))).exists()]


def located(access: Access) -> Path:
    """Return the path of the card's program, or raise `NotInstalled`."""
    name = access.command[0]
    if not (program := programs.find(name)):
        exists = os.sep in name and os.path.isfile(name)
        raise NotInstalled(
            f"{name} is not executable." if exists else f"There is no program {name}."
        )
    with program.open("rb") as file:
        line = file.readline(500)
    if line.startswith(b"#!") and line.endswith(b"\r\n"):
        raise NotInstalled(f"{name} has Windows line endings, so its #! line names nothing.")
    return program


def hosts_of(access: Access) -> tuple[str, ...]:
    """Return the hosts that the card names, and the endpoints in the user's own settings."""
    if not (access.network or access.hosts):
        return ()
    named = hosts.parse_all(access.hosts)
    if not named and not isinstance(access, Program):  # A server cannot ask while it works.
        named = (hosts.ANY_PUBLIC,)
    variables = {name: os.environ.get(name, "") for name in access.pass_env} | access.env
    urls = [value for name, value in variables.items() if _ENDPOINT_VARIABLE.search(name)]
    for path in filter(Path.is_file, _existing_paths(access.read)):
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
    """Return a program's command and extras. The user's files that its card lists are linked into
    `home`, which is the program's own."""
    program = located(access)
    read = _existing_paths(access.read)
    credentials = _existing_paths(access.credentials)
    for path in (*read, *credentials):
        if path.parent.is_relative_to(Path.home()):
            _link_into(home, path.relative_to(Path.home()), path)
    passed = {name: os.environ[name] for name in access.pass_env if name in os.environ}
    env = {"HOME": str(home), **passed, **access.env}
    extras = Extras(
        env=env, read=read, write=[home, *credentials], network=_network(access), programs=[program]
    )
    return [str(program), *access.command[1:]], extras


def _link_into(home: Path, name: Path, target: Path) -> None:
    """Make `name` in `home` a link. The program can write there, so no link is followed."""
    folder = os.open(home, os.O_DIRECTORY)
    try:
        for part in name.parent.parts:
            if part not in os.listdir(folder):
                os.mkdir(part, dir_fd=folder)
            inner = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        os.symlink(target, name.name, dir_fd=folder)
    except (FileExistsError, NotADirectoryError):
        pass  # It is there from an earlier invocation, or within another that is listed.
    finally:
        os.close(folder)


def exposures(card: Card) -> list[str]:
    """Return a line for what each of a card's programs gets, of what exists on this machine."""
    lines = [
        f"The MCP server {s.name} at {s.url} gets what agents send it." for s in card.mcp if s.url
    ]
    named: list[tuple[str, Access]] = [(card.program.name, card.program)]
    named += [(f"The MCP server {server.name}", server) for server in card.mcp]
    for name, access in named:
        exposed = [*map(str, _existing_paths((*access.credentials, *access.read)))]
        exposed += [f"${variable}" for variable in access.pass_env if variable in os.environ]
        if access.command and (exposed or access.network or access.hosts):
            gets = f"gets {', '.join(exposed)}, and " if exposed else ""
            lines.append(f"{name} {gets}{_describe_reach(access)}.")
    return lines


def _describe_reach(access: Access) -> str:
    named = hosts.described(hosts_of(access))
    if access.network and isinstance(access, Program):
        return f"can reach {named}. It asks for any other host" if named else "asks for each host"
    return f"can reach {named}" if named else "has no network"
