"""Turning the audit records of a run or a task into the spans that outline its trace.

A span is sent only when it ends, and a run may wait for days. So whenever the work stops, all that
is open ends, and the trace is whole. When the work goes on, it gets a new span under the first.

An audit record's summary is anyone's text. It is read only for the topics whose summary is a name.
"""

from ...actors.agents.messages import (
    PLUGIN,
    RECALLED,
    Assign,
    AssignmentFailed,
    BoardAnswer,
    BoardCall,
    NeedsPerson,
    Reported,
    Stop,
)
from ...actors.board.tasks.states import HELD, MOVES
from ...actors.kernel.envelope import ROUTER, Facts, Failed, Refused, topic_of
from ...actors.kernel.records import ACTORS, EVENT, OUTSIDE, Audit
from ...actors.runs.messages import Round, RoundOver
from ...actors.runs.records import RUN_MOVES, RUNS, WORKING
from ...storage.db.database import Txn
from ..home.outlines import OpenSpan, Outline
from . import spans
from .spans import OUTCOME, Span

MAX_HISTORY = 20  # Spans of one actor.
# The keys of the spans that are no actor's own work. No address has a space.
_WORK = "the work"
_WAIT = "wait for "
_STATE_WAIT = _WAIT + "a move"
_BOARD_CALL = "board call of "
_FAILURE = "a failure"

_FAILED_STATES = ("aborted", "failed", "escalated")
# The span for the time that a run or a task spends in a state, by that state.
_WAITS = {
    "checkpoint": "pause",
    "paused": "pause",
    "review": "review",
    "escalated": "wait for a person",
    "waiting_human": "wait for a person",
}


class Outliner:
    """Reads one trace's audit records in order, changes its `outline`, and fills `finished`."""

    def __init__(self, txn: Txn, subject: str, outline: Outline) -> None:
        self._txn = txn
        self._subject = subject
        self._task = spans.task_of(subject)
        self._open = outline.open_spans
        self.outline = outline
        self.trace = spans.trace_id(subject, outline.created)
        self.finished: list[Span] = []

    def read(self, audit: Audit) -> None:
        if not self.outline.history:
            self._start_work(audit)
        if audit.outcome == EVENT:
            self._on_event(audit)
        elif audit.outcome == "delivered":
            self._on_message(audit)
        elif audit.outcome == "restarted":
            self._mark(audit, audit.sender, "crashed turn", "crash")
        elif audit.outcome == "dead":
            self._set_error(audit.recipient, "dead_letter")

    def span_at(self, address: str, time: float) -> int:
        """Return the id of the span that an actor's effect belongs to, if it began at `time`."""
        for key in (address, _WORK):
            for began, id in reversed(self.outline.history.get(key, [])):
                if began <= time:
                    return id
        return self._root

    @property
    def _root(self) -> int:
        return spans.span_id(self.trace, 0, _WORK)

    def _on_event(self, audit: Audit) -> None:
        data = audit.data
        approval = f"{_WAIT}{data.get('approval')}"
        meeting = f"{_WAIT}{data.get('meeting')}"
        match audit.topic.split("."):
            case ["run", state] if state in RUN_MOVES:
                self._on_move(audit, state, is_working=state in WORKING)
            case ["task" | "duty", status] if status in MOVES:
                self._on_move(audit, status, is_working=status in HELD)
                self._on_holder(audit, str(data.get("holder", "")))
            case ["meeting", "opened"]:
                facts: Facts = {"folkmoot.meeting.id": data["meeting"]}
                self._begin(audit, meeting, "meeting", facts, self._root)
            case ["meeting", "decided"] if meeting in self._open:
                self._open[meeting].attributes["folkmoot.meeting.decision"] = data["decision"]
            case ["meeting", "closed"]:
                self._end(audit, meeting)
            case ["approval", "requested"]:
                parent = self.span_at(audit.sender, audit.time)
                self._begin(audit, approval, "wait for approval", {}, parent)
            case ["approval", "answered"]:
                self._end(audit, approval, str(data["outcome"]))
            case _:
                pass

    def _on_message(self, audit: Audit) -> None:
        topic = audit.topic
        sender = audit.sender
        recipient = audit.recipient
        if topic == topic_of(Assign):
            name = spans.agent_name(recipient)
            self._give_work(audit, f"invoke_agent {name}", _invoking(name, recipient))
        elif topic == topic_of(Round):
            self._give_work(audit, "round", {})
        elif topic == topic_of(Reported):
            self._end_work(audit, sender, audit.summary)
        elif topic == topic_of(AssignmentFailed):
            if audit.summary != RECALLED:
                self._set_error(sender, audit.summary or "technical")
            self._end_work(audit, sender, audit.summary)
        elif topic == topic_of(RoundOver):
            self._end_work(audit, sender, "")
        elif topic == topic_of(Stop):
            self._end_work(audit, recipient, "stopped")
        elif topic == topic_of(NeedsPerson):
            self._set_error(sender, "needs_person")
            self._set_error(_WORK, "needs_person")
        elif topic == topic_of(BoardCall):
            name = f"execute_tool {audit.summary}"
            parent = self.span_at(sender, audit.time)
            self._begin(audit, _BOARD_CALL + sender, name, spans.of_tool(audit.summary), parent)
        elif topic in (topic_of(BoardAnswer), topic_of(Refused)):
            if topic == topic_of(Refused):
                self._set_error(_BOARD_CALL + recipient, "refused")
            self._end(audit, _BOARD_CALL + recipient)
        elif topic == topic_of(Failed) and sender == ROUTER:
            cause = audit.summary.partition(":")[0]
            if cause in ("interrupted", "timeout"):  # The effect's own span tells of any other.
                self._mark(audit, recipient, "lost step", cause)

    # The run or the task.

    def _on_move(self, audit: Audit, state: str, *, is_working: bool) -> None:
        self._end(audit, _STATE_WAIT, state)
        if is_working:
            self._start_work(audit)
            return
        self._stop_work(audit, state)
        if state in _WAITS:
            self._begin(audit, _STATE_WAIT, _WAITS[state], {}, self._root)

    def _start_work(self, audit: Audit) -> None:
        if _WORK in self._open:
            return
        kind = self._kind()
        facts: Facts = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.agent.name": kind}
        parent = self._root if self.outline.history else 0
        work = self._begin(audit, _WORK, f"invoke_workflow {kind}", facts, parent)
        for span in self._actors_spans().values():
            if span.began == audit.time:  # A turn gives out its work before it announces its move.
                span.parent = work.id
        for address, span in self.outline.suspended.items():
            parent = self.span_at(span.caller, audit.time)
            self._begin(audit, address, span.name, span.attributes, parent).caller = span.caller
        self.outline.suspended.clear()

    def _stop_work(self, audit: Audit, state: str) -> None:
        work = self._open.get(_WORK)
        if work is None:
            return
        if state in _FAILED_STATES:
            work.error = state
        for address, span in self._actors_spans().items():
            if self._task:  # Its worker is given the task anew, if at all.
                span.error = span.error or work.error
            else:
                self.outline.suspended[address] = span
            self._end(audit, address, state)
        self._end(audit, _WORK, state)

    def _kind(self) -> str:
        if self._task:
            return "task"
        run = RUNS.get(self._txn, self._subject)
        return "verification" if run and run.verification else "run"

    def _on_holder(self, audit: Audit, holder: str) -> None:
        """An attached agent gets no `Assign`. Its span lasts for as long as it holds the task."""
        actor = ACTORS.get(self._txn, holder) if holder else None
        if actor and actor.behaviour in (PLUGIN, OUTSIDE) and holder not in self._open:
            work = self._open[_WORK]
            facts = _invoking(holder, holder)
            self._begin(audit, holder, f"invoke_agent {holder}", facts, work.id, work.began)

    # Assignments and rounds.

    def _give_work(self, audit: Audit, name: str, facts: Facts) -> None:
        address = audit.recipient
        self._end_work(audit, address, "replaced")
        facts["folkmoot.assignment"] = audit.summary
        actor = ACTORS.get(self._txn, address)
        if actor and actor.branch and not self._task:
            facts["folkmoot.branch"] = actor.branch
        parent = self.span_at(audit.sender, audit.time)
        self._begin(audit, address, name, facts, parent).caller = audit.sender

    def _end_work(self, audit: Audit, address: str, outcome: str) -> None:
        self.outline.suspended.pop(address, None)
        self._end(audit, _BOARD_CALL + address, "stopped")
        self._end(audit, address, outcome)

    def _actors_spans(self) -> dict[str, OpenSpan]:
        return {key: span for key, span in self._open.items() if _is_address(key)}

    # Single spans.

    def _begin(
        self, audit: Audit, key: str, name: str, facts: Facts, parent: int, began: float = 0
    ) -> OpenSpan:
        id = spans.span_id(self.trace, audit.number, key) if parent else self._root
        span = OpenSpan(id, parent, began or audit.time, name, dict(facts))
        self._open[key] = span
        if key == _WORK or _is_address(key):  # No other has children.
            earlier = self.outline.history.get(key, [])
            self.outline.history[key] = [*earlier, (span.began, id)][-MAX_HISTORY:]
        return span

    def _set_error(self, key: str, error: str) -> None:
        if key in self._open:
            self._open[key].error = error

    def _end(self, audit: Audit, key: str, outcome: str = "") -> None:
        span = self._open.pop(key, None)
        if span is None:
            return
        attributes = spans.Attributes(spans.of_subject(self._subject) | span.attributes)
        if outcome:
            attributes[OUTCOME] = outcome
        finished = Span(
            name=span.name,
            attributes=attributes,
            error=span.error,
            began=span.began,
            ended=audit.time,
            trace=self.trace,
            id=span.id,
            parent=span.parent,
        )
        self.finished.append(finished)

    def _mark(self, audit: Audit, address: str, name: str, error: str) -> None:
        """Add a span with no length, for a failure whose start is not known."""
        self._begin(audit, _FAILURE, name, {}, self.span_at(address, audit.time)).error = error
        self._end(audit, _FAILURE)


def _is_address(key: str) -> bool:
    return " " not in key


def _invoking(name: str, address: str) -> Facts:
    return {"gen_ai.operation.name": "invoke_agent", **spans.of_agent(name, address)}
