"""The source of a class or a function: `FILE.py:NAME` or `MODULE:NAME`. Nothing here runs one."""

import os
from pathlib import Path

from ...storage.errors import Error
from .agent import Agent

ENTRY_POINT_GROUP = "folkmoot.agents"
FILE_PACKAGE = "folkmoot_plugin"
_registered: dict[str, type[Agent]] = {}


def packaged_agents() -> dict[str, str]:
    """Return the source of each agent that an installed package offers, by name."""
    import importlib.metadata  # Too slow for the start of each plugin's process.

    entry_points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {entry_point.name.lower(): entry_point.value for entry_point in entry_points}


def register_class(agent: type[Agent]) -> str:
    """Return a source for a class that a test has defined. It runs in this process."""
    source = f"given-{len(_registered)}:{agent.__name__}"
    _registered[source] = agent
    return source


def registered_class(source: str) -> type[Agent] | None:
    return _registered.get(source)


def file_of(source: str) -> Path | None:
    """Return the file that `source` names, or None if it names a module."""
    location = source.rpartition(":")[0]
    return Path(location) if location.lower().endswith(".py") else None


def module_of(source: str) -> str:
    """Return the name under which a process imports the module or the file that `source` names.

    A file goes in a package of ours, so that a plugin called `slack.py` can import `slack`.
    """
    file = file_of(source)
    if file is None:
        return source.rpartition(":")[0]
    name = file.stem.replace(".", "_").replace("__init__", "init")
    return f"{FILE_PACKAGE}.{name}"


def resolve(source: str, folder: Path) -> str:
    """Return `source` with its file, if it has one, made absolute from `folder`."""
    location, _, name = source.strip().rpartition(":")
    if not location or not name.isidentifier():
        raise Error(f"{source!r} names no class or function.", "Write FILE.py:NAME or MODULE:NAME.")
    if file_of(source.strip()):
        location = os.path.abspath(folder / os.path.expanduser(location))
    return f"{location}:{name}"


def require_file(source: str) -> None:
    """Raise if `source` names a file that is missing. Once the store has the code, it may be."""
    file = file_of(source)
    if file and not os.path.isfile(file):
        raise Error(f"There is no file {file}.")
