"""The chair: opens meetings, takes decisions one at a time, and keeps the record."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ...storage.content.decision_log import DECISION_LOG, DecisionLogEntry, EntryKind
from ...storage.db.database import numbered
from ...storage.db.store import Store
from ..agents.messages import notify_people
from ..kernel.envelope import Envelope, Facts, Priority, Refusal, Refused, SystemMessage
from ..kernel.instructions import (
    Announce,
    Append,
    Cancel,
    Instruction,
    Join,
    Put,
    Remind,
    Send,
    answer,
)
from ..kernel.machine import Machine
from ..kernel.records import ACTORS
from .records import (
    MEETINGS,
    NOTES,
    AddNote,
    Adjourn,
    Convene,
    Decide,
    Decided,
    Meeting,
    MeetingDecision,
    Opened,
    Remark,
    matters_allowed_by,
)

BEHAVIOUR = "chair"
REMINDER = "reminder"
MAX_NOTES = 1000
Steps = Iterator[Instruction]


class Overdue(SystemMessage, frozen=True):
    """The reminder that a meeting still waits for a decision."""


class State(msgspec.Struct):
    meeting: Meeting | None = None
    # Decisions in the order that they came. The first is with whoever called the meeting.
    waiting: list[Envelope] = []
    convener: str = ""
    notes: dict[str, int] = {}  # How many each of its meetings has.


class MeetingChair(Machine[State]):
    """Holds the meetings of one run or task, and keeps their record.

    From the convener, who calls a meeting, it receives `Convene`, which it answers with `Opened`,
    and `Adjourn`. From people it receives `AddNote`, which it answers with a `Remark`, and
    `Decide`. Its own reminder is `Overdue`.

    It sends each `Decide` on to the convener, one at a time, with who sent it and what they may
    decide. The convener's `Decided` or `Refused` goes back to that sender. It tells people when a
    meeting is overdue, and when a task's meeting opens. A run's manager tells them of its own.
    """

    def __init__(self, store: Store) -> None:
        rules = {
            Convene: _convene,
            Adjourn: _adjourn,
            AddNote: _add_note,
            Overdue: _remind,
            Decide: self._decide,
            Decided: self._decided,
            Refused: self._refused,
        }
        super().__init__(State, rules, lambda state: not state.waiting)
        self._store = store

    def _decide(self, state: State, _: Decide, envelope: Envelope) -> Steps:
        state.waiting.append(envelope)
        if len(state.waiting) == 1:
            yield from self._forward_next(state)

    def _forward_next(self, state: State) -> Steps:
        """Send the first waiting decision to the convener. Refuse those that come too late."""
        while state.waiting:
            envelope = state.waiting[0]
            decide = envelope.open(Decide)
            refusal = _refusal_if_late(state.meeting, decide, envelope.sender)
            if not refusal:
                matters = self._allowed_matters(envelope.sender)
                vouched = replace(decide, by=envelope.sender, may=matters)
                yield Send(state.convener, vouched, envelope.ref, id=_forwarded_id(envelope))
                return
            yield answer(state.waiting.pop(0), refusal)

    def _allowed_matters(self, address: str) -> list[str]:
        """Go by the sender's card, whatever its message claims."""
        with self._store.read() as txn:
            actor = ACTORS.get(txn, address)
        return matters_allowed_by(actor.card.capabilities if actor else ())

    def _decided(self, state: State, decided: Decided, envelope: Envelope) -> Steps:
        """Record a decision that the convener has carried out, and answer whoever made it."""
        request = _pop_answered(state, envelope)
        meeting = state.meeting
        if not request or not meeting:
            raise Refusal("No decision is waiting for that answer.")
        decide = request.open(Decide)
        target = decided.target
        decision = MeetingDecision(
            by=request.sender,
            time=envelope.time,
            verb=decide.verb,
            target=target,
            prompt=decide.prompt,
            outcome=decided.outcome,
        )
        meeting.decisions.append(decision)
        facts: Facts = {"meeting": meeting.id, "decision": decide.verb, "by": request.sender}
        yield Announce("meeting.decided", decided.outcome, {**facts, "target": target})
        text = f"{decide.verb}: {decided.outcome}\n{decide.prompt}".strip()
        branch = "" if target in ("pm", "tester", "spec") else target
        yield _archive(request, "decision", meeting.id, text, branch, meeting.snapshot)
        if decided.closes:
            yield from _close(meeting, envelope.time, decided.outcome, facts)
        yield Put(MEETINGS, meeting.id, meeting)
        yield answer(request, decided)
        yield from self._forward_next(state)

    def _refused(self, state: State, refused: Refused, envelope: Envelope) -> Steps:
        if request := _pop_answered(state, envelope):
            yield answer(request, refused)
            yield from self._forward_next(state)


def _archive(
    cause: Envelope, kind: EntryKind, meeting: str, text: str, branch: str, snapshot: str = ""
) -> Append[DecisionLogEntry]:
    entry = DecisionLogEntry(
        run=cause.run,
        branch=branch,
        time=cause.time,
        kind=kind,
        area="evidence",
        by=cause.sender,
        text=text,
        snapshot=snapshot,
        meeting=meeting,
        message=cause.id,
    )
    return Append(DECISION_LOG, entry)


def _convene(state: State, call: Convene, envelope: Envelope) -> Steps:
    yield from _adjourn(state, Adjourn(f"Meeting {call.meeting} took its place."), envelope)
    meeting = Meeting(
        id=call.meeting,
        run=envelope.run,
        reason=call.reason,
        materials=envelope.ref,
        snapshot=call.snapshot,
        invited=call.invited,
        opened=envelope.time,
        task=call.task,
        earlier=list(state.notes),
    )
    state.meeting = meeting
    state.convener = envelope.sender
    state.notes[meeting.id] = 0
    if call.closed:
        meeting.closed = envelope.time
        meeting.ending = "The verdict needs no decision."
        yield Put(MEETINGS, meeting.id, meeting)
        yield answer(envelope, Opened(meeting.id, closed=True))
        return
    yield from (Join(f"#meeting/{meeting.id}", member) for member in meeting.invited)
    yield Put(MEETINGS, meeting.id, meeting)
    yield Remind(REMINDER, call.remind_after, Overdue())
    opened = Opened(meeting.id, reason=call.reason)
    yield _archive(envelope, "meeting", meeting.id, _opening_text(opened), "", meeting.snapshot)
    yield answer(envelope, opened)
    if call.task:  # The task names its meeting already.
        yield from announce_opening(opened)


def announce_opening(opened: Opened) -> Steps:
    """Tell people and listeners that a meeting is open.

    They may act on that at once, so the run or the task must name the meeting by this commit.
    """
    text = _opening_text(opened)
    yield notify_people(text)
    yield Announce("meeting.opened", text, {"meeting": opened.meeting})


def _opening_text(opened: Opened) -> str:
    return f"Meeting {opened.meeting} is open: {opened.reason}"


def _adjourn(state: State, adjourn: Adjourn, envelope: Envelope) -> Steps:
    meeting = state.meeting
    if meeting and meeting.closed is None:
        yield from _close(meeting, envelope.time, adjourn.why, {"meeting": meeting.id})
        yield Put(MEETINGS, meeting.id, meeting)


def _close(meeting: Meeting, now: float, why: str, facts: Facts) -> Steps:
    meeting.closed = now
    meeting.ending = why
    yield Announce("meeting.closed", why, {**facts, "seconds": round(now - meeting.opened, 3)})
    yield Cancel(REMINDER)
    yield from (Join(f"#meeting/{meeting.id}", member, leave=True) for member in meeting.invited)


def _add_note(state: State, note: AddNote, envelope: Envelope) -> Steps:
    count = state.notes.get(note.meeting)
    if count is None:
        raise Refusal(f"This run has no meeting {note.meeting[:100]}.")
    if count >= MAX_NOTES:
        raise Refusal(f"A meeting takes at most {MAX_NOTES} notes.")
    state.notes[note.meeting] += 1
    remark = Remark(
        by=envelope.sender,
        time=envelope.time,
        text=note.text,
        branch=note.branch,
        path=note.path,
        line=note.line,
    )
    yield Put(NOTES, f"{note.meeting}|{numbered(count)}", remark)
    yield Announce("meeting.noted", f"{envelope.sender} left a note.", {"meeting": note.meeting})
    yield _archive(envelope, "note", note.meeting, note.text, note.branch)
    yield answer(envelope, remark)


def _remind(state: State, _: Overdue, envelope: Envelope) -> Steps:
    meeting = state.meeting
    if meeting and meeting.closed is None:
        text = f"Meeting {meeting.id} is still waiting for a decision."
        yield notify_people(text, Priority.HIGH)
        yield Announce("meeting.overdue", text, {"meeting": meeting.id})


def _refusal_if_late(meeting: Meeting | None, decide: Decide, by: str) -> Refused | None:
    """Return a refusal if the meeting is closed, or another person has decided on the target.

    The first to decide on a target wins, and the second is told what happened.
    """
    if not meeting or meeting.id != decide.meeting:
        return Refused(f"Meeting {decide.meeting} is closed.", "See `folkmoot meeting list`.")
    if meeting.closed is not None:
        return _closed_refusal(meeting)
    if decide.overrule or not decide.target:
        return None
    for earlier in meeting.decisions:
        if earlier.target == decide.target and earlier.by != by:
            return Refused(
                f"{earlier.by} has decided to {earlier.verb} {earlier.target}.",
                "To reverse that, decide again with --overrule.",
                facts={"confirm_with": ["overrule"]},
            )
    return None


def _closed_refusal(meeting: Meeting) -> Refused:
    why = meeting.ending
    last = meeting.decisions[-1] if meeting.decisions else None
    if last and last.outcome == meeting.ending:
        why = f"{last.by} decided to {last.verb}. {why}"
    if meeting.task:
        hint = f"See `folkmoot task show {meeting.task}`."
    else:
        hint = f"To decide again: folkmoot meeting open {meeting.run}"
    return Refused(f"Meeting {meeting.id} is closed: {why}", hint)


def _forwarded_id(request: Envelope) -> str:
    return f"{request.id}:passed"


def _pop_answered(state: State, envelope: Envelope) -> Envelope | None:
    """Take the first waiting decision off the queue, if `envelope` answers it."""
    if state.waiting and envelope.answers == _forwarded_id(state.waiting[0]):
        return state.waiting.pop(0)
    return None
