"""Finding a class or a function by `FILE.py:NAME` or `MODULE:NAME`."""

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

GROUP = "folkmoot.agents"
_given: dict[str, type[Agent]] = {}


def packaged_agents() -> dict[str, str]:
    """The source of each agent that an installed package offers, by name."""
    return {p.name.lower(): p.value for p in importlib.metadata.entry_points(group=GROUP)}


def register_class(agent: type[Agent]) -> str:
    """A source for a class that is in this process already."""
    _given[source := f"given-{len(_given)}:{agent.__name__}"] = agent
    return source


def file_of(source: str) -> Path | None:
    place = source.rpartition(":")[0]
    return Path(place) if place.lower().endswith(".py") else None


def resolve(source: str, folder: Path) -> str:
    """`source` with its file, if it has one, made absolute from `folder`. Nothing is run."""
    place, _, name = source.strip().rpartition(":")
    if not place or not name.isidentifier():
        raise Error(f"{source!r} names no class or function.", "Write FILE.py:NAME or MODULE:NAME.")
    if not file_of(source.strip()):
        return f"{place}:{name}"
    if not os.path.isfile(path := os.path.abspath(folder / os.path.expanduser(place))):
        raise Error(f"There is no file {path}.")
    return f"{path}:{name}"


def load(source: str) -> object:
    place, _, name = source.rpartition(":")
    try:
        file = file_of(source)
        module = _run(file, file.read_bytes()) if file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise Error(f"{place} cannot be loaded: {explain(error)}") from error
    if not hasattr(module, name):
        raise Error(f"{place} has no {name}.")
    return getattr(module, name)


def agent_class(source: str) -> type[Agent]:
    found = _given.get(source) or load(source)
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise Error(f"{source} is not a subclass of folkmoot.actors.Agent.")
    for name in (name for name in vars(Agent) if name.startswith("on_")):
        method = getattr(found, name)
        if inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise Error(f"{found.__name__}.{name} must be a plain function: no async, no yield.")
    return found


@functools.lru_cache(maxsize=256)
def _run(file: Path, code: bytes) -> ModuleType:
    """A file that has changed is run again. Its neighbours can be imported."""
    module = ModuleType(f"folkmoot_plugin_{xxhash.xxh3_64_hexdigest(bytes(file) + code)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(code, file, "exec"), vars(module))
    return module
