"""The chair: opens a run's meetings, takes decisions one at a time, and keeps the record."""

from collections.abc import Iterator

import msgspec

from ..kernel.actor import Machine
from ..kernel.envelope import Envelope, Inner, Notice, Priority, Refusal, Refused
from ..kernel.instructions import Announce, Cancel, Instruction, Join, Put, Remind, Send, answer
from ..kernel.records import numbered
from ..kernel.routing import PEOPLE
from .records import (
    MEETINGS,
    NOTES,
    AddNote,
    Convene,
    Decide,
    Decided,
    Decision,
    Meeting,
    Opened,
    Remark,
)

BEHAVIOUR = "chair"
REMINDER = "reminder"
MAX_NOTES = 1000
Steps = Iterator[Instruction]


class Overdue(Inner, frozen=True):
    pass


class State(msgspec.Struct):
    meeting: Meeting | None = None
    # Decisions in the order that they came. The first is with the manager.
    waiting: list[Envelope] = []
    notes: dict[str, int] = {}  # How many each of its meetings has.


def _convene(state: State, call: Convene, envelope: Envelope) -> Steps:
    state.meeting = meeting = Meeting(
        id=call.meeting,
        run=envelope.run,
        reason=call.reason,
        materials=envelope.ref,
        invited=call.invited,
        opened=envelope.time,
    )
    yield from (Join(f"#meeting/{meeting.id}", member) for member in meeting.invited)
    yield Put(MEETINGS, meeting.id, meeting)
    yield Remind(REMINDER, call.remind_after, Overdue())
    yield Send(PEOPLE, Notice(f"Meeting {meeting.id} is open: {call.reason}"))
    said = f"Meeting {meeting.id} is open: {call.reason}"
    yield Announce("meeting.opened", said, {"meeting": meeting.id})
    yield answer(envelope, Opened(meeting.id))
    state.notes[meeting.id] = 0


def _note(state: State, note: AddNote, envelope: Envelope) -> Steps:
    if (count := state.notes.get(note.meeting)) is None:
        raise Refusal(f"This run has no meeting {note.meeting[:100]}.")
    if count >= MAX_NOTES:
        raise Refusal(f"A meeting takes at most {MAX_NOTES} notes.")
    state.notes[note.meeting] += 1
    remark = Remark(envelope.sender, envelope.time, note.text, note.branch, note.path, note.line)
    yield Put(NOTES, f"{note.meeting}|{numbered(count)}", remark)
    yield Announce("meeting.noted", f"{envelope.sender} left a note.", {"meeting": note.meeting})
    yield answer(envelope, remark)


def _overdue(state: State, _: Overdue, envelope: Envelope) -> Steps:
    if (meeting := state.meeting) and meeting.closed is None:
        text = f"Meeting {meeting.id} is still waiting for a decision."
        yield Send(PEOPLE, Notice(text), priority=Priority.HIGH)
        yield Announce("meeting.overdue", text, {"meeting": meeting.id})


def _decide(state: State, _: Decide, envelope: Envelope) -> Steps:
    state.waiting.append(envelope)
    if len(state.waiting) == 1:
        yield from _next(state)


def _next(state: State) -> Steps:
    while state.waiting:
        envelope = state.waiting[0]
        decide, meeting = envelope.open(Decide), state.meeting
        if meeting and meeting.id == decide.meeting and meeting.closed is None:
            yield Send("@manager", decide, envelope.ref, id=f"{envelope.id}:passed")
            return
        yield answer(state.waiting.pop(0), _too_late(meeting, decide))


def _too_late(meeting: Meeting | None, decide: Decide) -> Refused:
    if not meeting or meeting.id != decide.meeting:
        return Refused(f"Meeting {decide.meeting} is closed.", "See `folkmoot meeting list`.")
    last = meeting.decisions[-1]
    return Refused(
        f"Meeting {meeting.id} is closed: {last.by} decided to {last.verb}. {last.outcome}",
        f"To decide again: folkmoot meeting open {meeting.run}",
    )


def _asker(state: State, envelope: Envelope) -> Envelope | None:
    if state.waiting and envelope.answers == f"{state.waiting[0].id}:passed":
        return state.waiting.pop(0)
    return None


def _decided(state: State, decided: Decided, envelope: Envelope) -> Steps:
    asked, meeting = _asker(state, envelope), state.meeting
    if not asked or not meeting:
        raise Refusal("No decision is waiting for that answer.")
    decide = asked.open(Decide)
    meeting.decisions.append(
        Decision(
            asked.sender, envelope.time, decide.verb, decided.target, decide.prompt, decided.outcome
        )
    )
    facts = {"meeting": meeting.id, "decision": decide.verb, "by": asked.sender}
    yield Announce("meeting.decided", decided.outcome, {**facts, "target": decided.target})
    if decided.closes:
        meeting.closed = envelope.time
        waited = round(meeting.closed - meeting.opened, 3)
        yield Announce("meeting.closed", decided.outcome, {**facts, "seconds": waited})
        yield Cancel(REMINDER)
        yield from (
            Join(f"#meeting/{meeting.id}", member, leave=True) for member in meeting.invited
        )
    yield Put(MEETINGS, meeting.id, meeting)
    yield answer(asked, decided)
    yield from _next(state)


def _refused(state: State, refused: Refused, envelope: Envelope) -> Steps:
    if asked := _asker(state, envelope):
        yield answer(asked, refused)
        yield from _next(state)


def chair() -> Machine[State]:
    rules = {
        Convene: _convene,
        AddNote: _note,
        Overdue: _overdue,
        Decide: _decide,
        Decided: _decided,
        Refused: _refused,
    }
    return Machine(State, rules, lambda state: not state.waiting)
