"""Finding a class or a function by its source: `FILE.py:NAME` or `MODULE:NAME`."""

import functools
import importlib
import importlib.metadata
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType

import xxhash

from ...storage.errors import Error, explain
from .agent import Agent

ENTRY_POINT_GROUP = "folkmoot.agents"
_registered: dict[str, type[Agent]] = {}


def packaged_agents() -> dict[str, str]:
    """Return the source of each agent that an installed package offers, by name."""
    entry_points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {entry_point.name.lower(): entry_point.value for entry_point in entry_points}


def register_class(agent: type[Agent]) -> str:
    """Return a source for a class that is in this process already."""
    source = f"given-{len(_registered)}:{agent.__name__}"
    _registered[source] = agent
    return source


def file_of(source: str) -> Path | None:
    """Return the file that `source` names, or None if it names a module."""
    location = source.rpartition(":")[0]
    return Path(location) if location.lower().endswith(".py") else None


def resolve(source: str, folder: Path) -> str:
    """Return `source` with its file, if it has one, made absolute from `folder`. Nothing is run."""
    location, _, name = source.strip().rpartition(":")
    if not location or not name.isidentifier():
        raise Error(f"{source!r} names no class or function.", "Write FILE.py:NAME or MODULE:NAME.")
    if not file_of(source.strip()):
        return f"{location}:{name}"
    path = os.path.abspath(folder / os.path.expanduser(location))
    if not os.path.isfile(path):
        raise Error(f"There is no file {path}.")
    return f"{path}:{name}"


def load(source: str) -> object:
    """Import the file or module of `source`, and return what it names there."""
    location, _, name = source.rpartition(":")
    try:
        file = file_of(source)
        module = (
            _import_file(file, file.read_bytes()) if file else importlib.import_module(location)
        )
    except (Exception, SystemExit) as error:
        raise Error(f"{location} cannot be loaded: {explain(error)}") from error
    if not hasattr(module, name):
        raise Error(f"{location} has no {name}.")
    return getattr(module, name)


def agent_class(source: str) -> type[Agent]:
    """Load a plugin's class, and check that the host can run it."""
    loaded = _registered.get(source) or load(source)
    if not (isinstance(loaded, type) and issubclass(loaded, Agent)):
        raise Error(f"{source} is not a subclass of folkmoot.actors.Agent.")
    for name in (name for name in vars(Agent) if name.startswith("on_")):
        method = getattr(loaded, name)
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise Error(f"{loaded.__name__}.{name} must be a plain function: no async, no yield.")
    return loaded


@functools.lru_cache(maxsize=256)
def _import_file(file: Path, code: bytes) -> ModuleType:
    """Run a file as a module, once for each version of its code. It can import its neighbours."""
    module = ModuleType(f"folkmoot_plugin_{xxhash.xxh3_64_hexdigest(bytes(file) + code)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(code, file, "exec"), vars(module))
    return module
