"""The source of a class or a function: `FILE.py:NAME` or `MODULE:NAME`. Nothing here runs one."""

import os
from pathlib import Path

from ...storage.errors import Error
from .agent import Agent

ENTRY_POINT_GROUP = "folkmoot.agents"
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


def resolve(source: str, folder: Path, *, must_exist: bool = True) -> str:
    """Return `source` with its file, if it has one, made absolute from `folder`.

    A plugin's file need not exist for settings to be read, since the store may have its code.
    """
    location, _, name = source.strip().rpartition(":")
    if not location or not name.isidentifier():
        raise Error(f"{source!r} names no class or function.", "Write FILE.py:NAME or MODULE:NAME.")
    if not file_of(source.strip()):
        return f"{location}:{name}"
    path = os.path.abspath(folder / os.path.expanduser(location))
    if must_exist and not os.path.isfile(path):
        raise Error(f"There is no file {path}.")
    return f"{path}:{name}"
