"""Every operation, by name and by route."""

import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal, NamedTuple, cast, get_args, get_origin

import msgspec

from ...actors.kernel.envelope import new_id
from ...actors.kernel.records import Registration
from ...storage.errors import Error, NotFound
from ..home.runtime import Runtime
from .admin import agents, configuring, doctor, initialising, messages, people, upkeep
from .base import Caller, Operation
from .board import (
    context,
    goals,
    learning,
    mail,
    main_line,
    projects,
    reverts,
    schedules,
    tasks,
    team,
    threads,
)
from .evaluation import exercises, history
from .evaluation import verifying as verify_trials
from .files import browsing, comparing, folder_commands, folders, saving, snapshots
from .meetings import commands, decision_log, modules, taking_part
from .runs import apply, approvals, starting, status, waiting
from .verify import feedback, meeting_verdict, report, reproducing
from .verify import starting as verifying

OperationType = type[Operation[Any]]


def _operations_in(module: ModuleType) -> list[OperationType]:
    """Return the operations that `module` defines, in order. A base class has no route."""
    return [
        cast(OperationType, value)
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
        if hasattr(value, "ROUTE")
    ]


# The API and MCP list the operations in this order.
_MODULES = (
    starting,
    status,
    verifying,
    feedback,
    report,
    waiting,
    reproducing,
    taking_part,
    meeting_verdict,
    approvals,
    decision_log,
    modules,
    comparing,
    snapshots,
    browsing,
    saving,
    commands,
    projects,
    apply,
    main_line,
    reverts,
    schedules,
    team,
    tasks,
    threads,
    goals,
    history,
    verify_trials,
    context,
    learning,
    mail,
    configuring,
    folders,
    folder_commands,
    doctor,
    initialising,
    exercises,
    agents,
    messages,
    people,
    upkeep,
)
OPERATIONS = {kind.public_name(): kind for module in _MODULES for kind in _operations_in(module)}


class Route(NamedTuple):
    method: str
    path: str
    fields: list[str]  # Those that the path holds.


def route_of(kind: OperationType) -> Route:
    method, path = kind.ROUTE.split()
    return Route(method, path, re.findall(r"{(\w+)}", path))


def build(kind: OperationType, fields: Mapping[str, object], *, strict: bool) -> Operation[Any]:
    """Make an operation of `fields`. Unless `strict`, numbers and booleans may come as text."""
    try:
        return msgspec.convert(fields, kind, strict=strict)
    except msgspec.ValidationError as error:
        message = str(error)[:500].replace("`$.", "`")
        raise Error(f"{message}.", _hint(kind, str(error))) from error


def _hint(kind: OperationType, problem: str) -> str:
    """List the values of the field that `problem` names, if they are few, or else the fields."""
    fields = msgspec.structs.fields(kind)
    for field in fields:
        if get_origin(field.type) is Literal and f"`$.{field.name}`" in problem:
            return f"It is one of: {', '.join(filter(None, get_args(field.type)))}."
    in_path = route_of(kind).fields
    names = [
        field.name if field.required else f"{field.name}?"
        for field in fields
        if field.name not in in_path
    ]
    return f"{kind.ROUTE} takes: {', '.join(names) or 'nothing more'}."


def answer_get(runtime: Runtime, me: Registration, path: str, query: Mapping[str, object]) -> Any:
    """Answer a plugin's GET request, in the plugin's own thread, with plain JSON values."""
    for kind in OPERATIONS.values():
        route = route_of(kind)
        match = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", route.path), path)
        if match and route.method == "GET":
            operation = build(kind, {**query, **match.groupdict()}, strict=False)
            result = Caller(runtime, me, new_id()).perform(operation)
            return msgspec.json.decode(msgspec.json.encode(result))
    raise NotFound(f"There is no route GET {path}.", "Give a query as keyword arguments.")
