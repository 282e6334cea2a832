"""Every operation, by name and by route."""

import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal, cast, get_args, get_origin

import msgspec

from ...actors.kernel.envelope import new_id
from ...actors.kernel.records import Registration
from ...storage.errors import Error, NotFound
from ..home.runtime import Runtime
from .admin import agents, configuring, doctor, initialising, messages, people, upkeep
from .base import Caller, Operation
from .board import context, goals, learning, mail, projects, schedules, tasks, team, threads
from .evaluation import exercises, history
from .files import browsing, comparing, folders, saving, snapshots
from .meetings import archive, modules, taking_part
from .runs import apply, approvals, starting, status

Kind = type[Operation[Any]]


def _within(module: ModuleType) -> list[Kind]:
    classes = (found for found in vars(module).values() if isinstance(found, type))
    own = (kind for kind in classes if kind.__module__ == module.__name__)
    return [cast(Kind, kind) for kind in own if hasattr(kind, "ROUTE")]


_MODULES = (
    starting,
    status,
    taking_part,
    approvals,
    archive,
    modules,
    comparing,
    snapshots,
    browsing,
    saving,
    projects,
    apply,
    schedules,
    team,
    tasks,
    threads,
    goals,
    history,
    context,
    learning,
    mail,
    configuring,
    folders,
    doctor,
    initialising,
    exercises,
    agents,
    messages,
    people,
    upkeep,
)
OPERATIONS = {kind.public_name(): kind for module in _MODULES for kind in _within(module)}


def route_of(kind: Kind) -> tuple[str, str, list[str]]:
    """Its method, its path, and the fields that the path holds."""
    method, path = kind.ROUTE.split()
    return method, path, re.findall(r"{(\w+)}", path)


def build(kind: Kind, fields: Mapping[str, object], *, strict: bool) -> Operation[Any]:
    """Unless `strict`, numbers and booleans may come as text, as in a query."""
    try:
        return msgspec.convert(fields, kind, strict=strict)
    except msgspec.ValidationError as error:
        named = route_of(kind)[2]
        takes = (
            field.name + "?" * (not field.required)
            for field in msgspec.structs.fields(kind)
            if field.name not in named
        )
        hint = f"{kind.ROUTE} takes: {', '.join(takes) or 'nothing more'}."
        for field in msgspec.structs.fields(kind):
            if get_origin(field.type) is Literal and f"`$.{field.name}`" in str(error):
                hint = f"It is one of: {', '.join(filter(None, get_args(field.type)))}."
        raise Error(f"{str(error)[:500].replace('`$.', '`')}.", hint) from error


def answer_get(runtime: Runtime, me: Registration, path: str, query: Mapping[str, object]) -> Any:
    """For a plugin, in its own thread."""
    for kind in OPERATIONS.values():
        method, template, _ = route_of(kind)
        found = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path)
        if found and method == "GET":
            operation = build(kind, {**query, **found.groupdict()}, strict=False)
            result = Caller(runtime, me, new_id()).perform(operation)
            return msgspec.json.decode(msgspec.json.encode(result))
    raise NotFound(f"There is no route GET {path}.", "Give a query as keyword arguments.")
