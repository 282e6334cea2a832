"""The commands in a scratch copy or a folder, as people see them."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from ...actors.kernel import documents
from ...actors.runs.outcome import scratch
from ...actors.tools.base import Result
from ...actors.user_files.commands import COMMANDS, Command
from ...actors.user_files.requests import ADDRESS
from .base import Caller

CommandId = Annotated[str, msgspec.Meta(max_length=200, description="By default, all that run.")]
Timeout = Annotated[float, msgspec.Meta(gt=0, le=3600, description="Seconds.")]


class CommandView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    command: str
    by: str
    started: float
    printed: str  # So far, while it runs.
    result: Result | None  # None while it runs.
    cut_short: bool  # It was stopped, or could not run.
    stale: bool  # The files have changed since, so the result is about other ones.


class Commands(msgspec.Struct, frozen=True):
    test_command: str  # The one that runs the project's tests, if that is known.
    running: list[CommandView]
    last: CommandView | None


def commands_at(
    caller: Caller, place: str, tree_now: Callable[[], str], test_command: str
) -> Commands:
    """`tree_now` reads the files, which is needed only once a command has ended."""
    with caller.store.read() as txn:
        records = sorted(COMMANDS.values(txn, place), key=lambda command: command.started)
    views = [_view(caller, command, tree_now) for command in records]
    return Commands(
        test_command=test_command,
        running=[view for view in views if not view.result],
        last=next((view for view in views if view.result), None),
    )


def _view(caller: Caller, command: Command, tree_now: Callable[[], str]) -> CommandView:
    store = caller.store
    has_changed = command.tree is not None and scratch.edits_between(
        store, command.tree, tree_now()
    )
    return CommandView(
        id=command.id,
        command=command.line,
        by=command.by,
        started=command.started,
        printed="" if command.result else caller.kernel.printed(ADDRESS, command.id),
        result=documents.load(store, command.result, Result) if command.result else None,
        cut_short=bool(command.result) and command.tree is None,
        stale=bool(has_changed),
    )
