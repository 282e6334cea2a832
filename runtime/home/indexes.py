"""Which record each record relies on, so that `check` can find one that is gone."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...actors.board import index, mail
from ...actors.board import records as board
from ...actors.board.briefing.lessons import LESSONS
from ...actors.board.planning.goals import PLANS
from ...actors.board.tasks.entries import ENTRIES
from ...actors.kernel import records as kernel
from ...actors.meetings.records import MEETINGS, NOTES, QUESTIONS
from ...actors.runs.records import RUNS
from ...actors.safety import approvals
from ...actors.settings.run import RUN_SETTINGS
from ...storage.content.archive import ARCHIVE
from ...storage.content.snapshots import SIDES, SNAPSHOTS
from ...storage.db.database import Table, Txn, numbered, raw
from ...storage.upkeep.inspection import Damage
from .identity import CREDENTIALS, TOKENS

T = TypeVar("T")


class Reliance(NamedTuple):
    table: Table[Any]
    keys: Callable[[str, Any], Iterable[str]]  # From a record's key and the record.
    targets: tuple[Table[Any], ...]  # Each key is in one of these.


def _on(table: Table[T], keys: Callable[[str, T], Iterable[str]], *targets: Table[Any]) -> Reliance:
    return Reliance(table, keys, targets)


def _value(_: str, record: str) -> list[str]:
    return [record]


def _head(key: str, _: object) -> list[str]:
    return [key.partition("|")[0]]


RELIANCES = (
    _on(kernel.ACTORS, lambda _, actor: [f"{actor.run}|{actor.address}"], kernel.RUN_ACTORS),
    _on(kernel.RUN_ACTORS, _value, kernel.ACTORS),
    _on(kernel.MAIL, _head, kernel.ACTORS),
    _on(kernel.EFFECTS, lambda _, effect: [effect.owner], kernel.ACTORS),
    _on(kernel.TIMERS, lambda _, timer: [timer.envelope.recipient], kernel.ACTORS),
    _on(kernel.TRAIL, lambda _, number: [numbered(number)], kernel.AUDIT),
    _on(kernel.AUDIT, lambda key, audit: [audit.run and f"{audit.run}|{key}"], kernel.TRAIL),
    _on(SNAPSHOTS, lambda _, node: [node.parent, node.merged], SNAPSHOTS),
    _on(SIDES, _value, SNAPSHOTS),
    _on(ARCHIVE, lambda _, entry: [entry.snapshot], SNAPSHOTS),
    _on(RUNS, lambda _, run: [run.root, *run.tips], SNAPSHOTS),
    _on(RUNS, lambda _, run: run.meetings, MEETINGS),
    _on(RUNS, lambda key, _: [key], RUN_SETTINGS),
    _on(MEETINGS, lambda _, meeting: [meeting.snapshot], SNAPSHOTS),
    _on(MEETINGS, lambda _, m: [m.task or m.run], RUNS, board.TASKS),
    _on(NOTES, _head, MEETINGS),
    _on(QUESTIONS, _head, MEETINGS),
    _on(approvals.WAITING, _value, approvals.REQUESTS),
    _on(board.TASKS, lambda _, task: [task.project], board.PROJECTS),
    _on(board.TASKS, lambda _, task: [task.parent, *task.definition.depends_on], board.TASKS),
    _on(board.TASKS, lambda _, task: index.keys_of(task), board.INDEX),
    _on(board.INDEX, _value, board.TASKS, LESSONS),
    _on(board.TASK_OF_RUN, _value, board.TASKS),
    _on(ENTRIES, _head, board.TASKS),
    _on(PLANS, _head, board.TASKS),
    *(_on(index, _value, mail.MAILS) for index in (mail.BOXES, mail.THREADS, mail.UNREAD)),
    _on(TOKENS, _value, CREDENTIALS),
    _on(CREDENTIALS, lambda _, credential: [credential.digest], TOKENS),
)


def dangling(txn: Txn) -> Iterator[Damage]:
    for table, keys, targets in RELIANCES:
        for whole, data in raw(txn, f"{table.name}:".encode()):
            key = whole.decode(errors="replace").partition(":")[2]
            try:
                record = table.decode(data)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue  # The inspection of the store names it.
            for needed in filter(None, keys(key, record)):
                if all(target.get_encoded(txn, needed) is None for target in targets):
                    why = f"It is missing. It is needed by {table.name} {key}."
                    yield Damage(f"{targets[0].name} {needed}", why)
