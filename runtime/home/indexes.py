"""Which record each record relies on, so that `check` can find one that is gone."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...actors.board import index, mail
from ...actors.board import records as board
from ...actors.board.briefing.lessons import LESSONS
from ...actors.board.planning.goals import PLANS
from ...actors.board.tasks.entries import ENTRIES
from ...actors.board.tasks.records import TASKS
from ...actors.kernel import records as kernel
from ...actors.meetings.records import MEETINGS, NOTES, QUESTIONS
from ...actors.runs.records import RUNS
from ...actors.safety import approvals
from ...actors.settings.run import RUN_SETTINGS
from ...storage.content.decision_log import DECISION_LOG
from ...storage.content.snapshots import SIDES, SNAPSHOTS
from ...storage.db.database import Table, Txn, numbered, raw
from ...storage.upkeep.inspection import Damage
from .identity import CREDENTIALS, TOKENS

T = TypeVar("T")


class Reference(NamedTuple):
    """Each record of `table` names keys, which must be in other tables."""

    table: Table[Any]
    keys: Callable[[str, Any], Iterable[str]]  # From a record's key and the record.
    targets: tuple[Table[Any], ...]  # Each key is in one of these.


def _refers(
    table: Table[T], keys: Callable[[str, T], Iterable[str]], *targets: Table[Any]
) -> Reference:
    return Reference(table, keys, targets)


def _the_value(_: str, record: str) -> list[str]:
    return [record]


def _key_prefix(key: str, _: object) -> list[str]:
    return [key.partition("|")[0]]


REFERENCES = (
    _refers(kernel.ACTORS, lambda _, actor: [f"{actor.run}|{actor.address}"], kernel.RUN_ACTORS),
    _refers(kernel.RUN_ACTORS, _the_value, kernel.ACTORS),
    _refers(kernel.MAIL, _key_prefix, kernel.ACTORS),
    _refers(kernel.EFFECTS, lambda _, effect: [effect.owner], kernel.ACTORS),
    _refers(kernel.TIMERS, lambda _, timer: [timer.envelope.recipient], kernel.ACTORS),
    _refers(kernel.TRAIL, lambda _, number: [numbered(number)], kernel.AUDIT),
    _refers(kernel.AUDIT, lambda key, audit: [audit.run and f"{audit.run}|{key}"], kernel.TRAIL),
    _refers(SNAPSHOTS, lambda _, node: [node.parent, node.merged], SNAPSHOTS),
    _refers(SIDES, _the_value, SNAPSHOTS),
    _refers(DECISION_LOG, lambda _, entry: [entry.snapshot], SNAPSHOTS),
    _refers(RUNS, lambda _, run: [run.meta.root, *run.tips], SNAPSHOTS),
    _refers(RUNS, lambda _, run: run.meetings.opened, MEETINGS),
    _refers(RUNS, lambda key, _: [key], RUN_SETTINGS),
    _refers(MEETINGS, lambda _, meeting: [meeting.snapshot], SNAPSHOTS),
    _refers(MEETINGS, lambda _, m: [m.task or m.run], RUNS, TASKS),
    _refers(NOTES, _key_prefix, MEETINGS),
    _refers(QUESTIONS, _key_prefix, MEETINGS),
    _refers(approvals.WAITING, _the_value, approvals.REQUESTS),
    _refers(TASKS, lambda _, task: [task.project], board.PROJECTS),
    _refers(TASKS, lambda _, task: [task.hierarchy.parent, *task.definition.depends_on], TASKS),
    _refers(TASKS, lambda _, task: index.keys_of(task), board.INDEX),
    _refers(board.INDEX, _the_value, TASKS, LESSONS),
    _refers(board.TASK_OF_RUN, _the_value, TASKS),
    _refers(ENTRIES, _key_prefix, TASKS),
    _refers(PLANS, _key_prefix, TASKS),
    *(_refers(table, _the_value, mail.MAILS) for table in (mail.BOXES, mail.THREADS, mail.UNREAD)),
    _refers(TOKENS, _the_value, CREDENTIALS),
    _refers(CREDENTIALS, lambda _, credential: [credential.digest], TOKENS),
)


def dangling(txn: Txn) -> Iterator[Damage]:
    """Yield a `Damage` for each reference to a record that is missing."""
    for table, keys, targets in REFERENCES:
        for full_key, data in raw(txn, f"{table.name}:".encode()):
            key = full_key.decode(errors="replace").partition(":")[2]
            try:
                record = table.decode(data)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue  # The inspection of the store names it.
            for needed in filter(None, keys(key, record)):
                if all(target.get_encoded(txn, needed) is None for target in targets):
                    why = f"It is missing. It is needed by {table.name} {key}."
                    yield Damage(f"{targets[0].name} {needed}", why)
