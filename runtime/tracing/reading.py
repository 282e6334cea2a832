"""Reading the audit trail into spans, and hanging the effects' spans under those."""

import logging
import math
import secrets
from itertools import takewhile

from ...actors.agents.messages import PLUGIN
from ...actors.board.records import RUNNER
from ...actors.board.tasks.records import TASKS
from ...actors.board.tasks.states import HELD
from ...actors.kernel.kernel import trail
from ...actors.kernel.records import AUDIT, COUNTERS, EVENT, TRAIL, Audit
from ...actors.runs.records import RUNS
from ...storage.db.database import Txn, numbered
from ..home.outlines import OUTLINES, Outline
from . import spans
from .outlining import Outliner
from .spans import Span
from .timing import TimedEffect

log = logging.getLogger(__name__)
CURSOR = "traced"  # In `COUNTERS`: the last audit record whose spans the collector has.
MAX_RECORDS = 5000  # Of one reading.
_TASK_STARTS = tuple(f"{kind}.{status}" for kind in ("task", "duty") for status in HELD)


def last_audit_number(txn: Txn) -> int:
    return COUNTERS.get(txn, "number") or 0


class Reading:
    """One stretch of the audit trail, from the stored cursor on.

    The records up to the number `earlier` were written by other processes, which may have had
    tracing off. They only carry on traces that have begun, so work that nobody asked to trace stays
    at home.
    """

    def __init__(self, txn: Txn, earlier: int) -> None:
        self._txn = txn
        self._earlier = earlier
        self._outliners: dict[str, Outliner] = {}
        self._effect_spans: list[Span] = []
        self._stored_cursor = COUNTERS.get(txn, CURSOR)
        self._cursor = earlier if self._stored_cursor is None else self._stored_cursor
        audits = trail(txn, "", self._cursor, MAX_RECORDS)
        for audit in audits:
            try:
                self._read(audit)
            except Exception:  # Else the cursor would stay before it, and all tracing would end.
                log.exception("Audit record %s is left out of its trace", audit.number)
            self._cursor = audit.number
        self.is_complete = len(audits) < MAX_RECORDS

    def _read(self, audit: Audit) -> None:
        subject = _subject_in(audit)
        if subject and (outliner := self._outliner(subject, self._begins(subject, audit))):
            outliner.read(audit)

    def add(self, effect: TimedEffect) -> None:
        """Place an effect's spans. The reading must be complete, and made after the effect."""
        subject = effect.subject
        outliner = self._outliner(subject, not spans.task_of(subject)) if subject else None
        owner = effect.owner
        if not outliner and owner.behaviour != PLUGIN:
            return
        trace = outliner.trace if outliner else secrets.randbits(128)
        # A plugin may start a call in the turn in which it claims the task, before it holds that.
        is_attached = owner.behaviour == PLUGIN and not owner.run
        for span in effect.spans:
            span.trace = trace
            if outliner and not span.parent:
                span.parent = outliner.span_at(
                    owner.address, math.inf if is_attached else span.began
                )
            if subject:
                span.attributes |= spans.of_subject(subject)
            if owner.branch and not spans.task_of(subject):
                span.attributes["folkmoot.branch"] = owner.branch
        self._effect_spans += effect.spans

    @property
    def spans(self) -> list[Span]:
        outlined = [span for outliner in self._outliners.values() for span in outliner.finished]
        return self._effect_spans + outlined

    @property
    def has_news(self) -> bool:
        return bool(self._outliners) or self._cursor != self._stored_cursor

    def save(self, txn: Txn) -> None:
        COUNTERS.put(txn, CURSOR, self._cursor)
        for subject, outliner in self._outliners.items():
            OUTLINES.put(txn, subject, outliner.outline)

    def _begins(self, subject: str, audit: Audit) -> bool:
        """Whether a record shows work that this process has a part in."""
        is_own = audit.number > self._earlier
        task_id = spans.task_of(subject)
        if not task_id:
            return is_own and (audit.outcome == "started" or audit.topic.startswith("run."))
        if audit.outcome != EVENT or audit.topic not in _TASK_STARTS:
            return False
        task = TASKS.get(self._txn, task_id)
        if task is None or task.code.run or task.holder == RUNNER:  # Its run's trace tells of it.
            return False
        return is_own or task.status in HELD

    def _outliner(self, subject: str, may_begin: bool) -> Outliner | None:
        if subject not in self._outliners:
            if outline := OUTLINES.get(self._txn, subject):
                self._outliners[subject] = Outliner(self._txn, subject, outline)
            elif may_begin:
                self._begin(subject)
        return self._outliners.get(subject)

    def _begin(self, subject: str) -> None:
        """Begin a trace. A run's is outlined from the run's start, however long ago that was."""
        txn = self._txn
        task_id = spans.task_of(subject)
        record = TASKS.get(txn, task_id) if task_id else RUNS.get(txn, subject)
        if record is None:
            return
        outliner = Outliner(txn, subject, Outline(record.meta.created))
        self._outliners[subject] = outliner
        if task_id:
            return
        numbers = TRAIL.values(txn, f"{subject}|")
        for number in takewhile(lambda number: number <= self._cursor, numbers):
            if audit := AUDIT.get(txn, numbered(number)):
                outliner.read(audit)


def _subject_in(audit: Audit) -> str:
    if audit.run:
        run = audit.run
        return spans.subject_of(run, audit.sender) or spans.subject_of(run, audit.recipient)
    if audit.outcome == EVENT and "task" in audit.data:
        return spans.task_subject(str(audit.data["task"]))
    return ""
