"""Forgetting old verifications, of which a hook can make dozens a day."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ...actors.agents.messages import ACTIVITY
from ...actors.kernel import records as kernel
from ...actors.meetings.records import MEETINGS, NOTES, QUESTIONS
from ...actors.runs.records import RUNS, Run
from ...actors.settings.run import RUN_SETTINGS
from ...actors.user_files.apply import APPLIED
from ...actors.verdicts.baseline import BASELINES
from ...storage.content import search
from ...storage.content.decision_log import DECISION_LOG
from ...storage.content.snapshots import SIDES, SNAPSHOTS
from ...storage.db.database import Table, Txn, numbered
from ...storage.db.store import Store
from .outlines import OUTLINES

T = TypeVar("T")
# The tables whose keys begin with a run's id.
_BY_RUN: tuple[Table[Any], ...] = (
    *(kernel.RUN_ACTORS, kernel.EFFECTS, kernel.TIMERS, kernel.DEAD, kernel.TRAIL),
    ACTIVITY,
)


def forget(store: Store, home: Path, before: float) -> int:
    """Delete the verifications that ended before then, and that nobody took further. Count them."""
    with store.write() as txn:
        runs = {run.id for _, run in RUNS.items(txn) if _has_expired(txn, run, before)}
        if not runs:
            return 0
        for run_id in runs:
            _delete_run(txn, RUNS.find(txn, run_id, "run"))
        snapshots = _delete_where(txn, SNAPSHOTS, lambda snapshot: snapshot.run in runs)
        _delete_where(txn, SIDES, lambda snapshot: snapshot in snapshots)
        _delete_where(txn, DECISION_LOG, lambda entry: entry.run in runs)
        _delete_where(txn, BASELINES, lambda _: True)  # A cache, which would keep their files.
    search.drop_index(home)
    return len(runs)


def _has_expired(txn: Txn, run: Run, before: float) -> bool:
    verdicts = 1 + (run.verification.resubmissions if run.verification else 0)
    is_only_a_verdict = run.state == "concluded" and len(run.meetings.opened) == verdicts
    return is_only_a_verdict and run.bookkeeping.now < before and not APPLIED.get(txn, run.id)


def _delete_run(txn: Txn, run: Run) -> None:
    prefix = f"{run.id}|"
    for address in kernel.RUN_ACTORS.values(txn, prefix):
        kernel.ACTORS.delete(txn, address)
        kernel.STATES.delete(txn, address)
        _delete_under(txn, kernel.MAIL, f"{address}|")
    for number in kernel.TRAIL.values(txn, prefix):
        kernel.AUDIT.delete(txn, numbered(number))
    for table in _BY_RUN:
        _delete_under(txn, table, prefix)
    for meeting in run.meetings.opened:
        for table in (NOTES, QUESTIONS):
            _delete_under(txn, table, f"{meeting}|")
        MEETINGS.delete(txn, meeting)
    RUN_SETTINGS.delete(txn, run.id)
    OUTLINES.delete(txn, run.id)
    RUNS.delete(txn, run.id)


def _delete_under(txn: Txn, table: Table[Any], prefix: str) -> None:
    for key, _ in list(table.items(txn, prefix)):
        table.delete(txn, key)


def _delete_where(txn: Txn, table: Table[T], fits: Callable[[T], bool]) -> set[str]:
    keys = {key for key, record in table.items(txn) if fits(record)}
    for key in keys:
        table.delete(txn, key)
    return keys
