"""The chair: opens meetings, takes decisions one at a time, and keeps the record."""

from collections.abc import Iterator
from typing import get_args

import msgspec
from msgspec.structs import replace

from ...storage.content.archive import ARCHIVE, ArchiveEntry, EntryKind
from ...storage.db.database import numbered
from ...storage.db.store import Store
from ..agents.messages import notify_people
from ..kernel.actor import Machine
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
from ..kernel.records import ACTORS
from .records import (
    MEETINGS,
    NOTES,
    AddNote,
    Adjourn,
    Convene,
    Decide,
    Decided,
    Matter,
    Meeting,
    MeetingDecision,
    Opened,
    Remark,
)

BEHAVIOUR = "chair"
REMINDER = "reminder"
MAX_NOTES = 1000
Steps = Iterator[Instruction]


class Overdue(SystemMessage, frozen=True):
    pass


class State(msgspec.Struct):
    meeting: Meeting | None = None
    # Decisions in the order that they came. The first is with whoever called the meeting.
    waiting: list[Envelope] = []
    convener: str = ""
    notes: dict[str, int] = {}  # How many each of its meetings has.


class MeetingChair(Machine[State]):
    def __init__(self, store: Store) -> None:
        rules = {
            Convene: _convene,
            Adjourn: _adjourn,
            AddNote: _note,
            Overdue: _overdue,
            Decide: self._decide,
            Decided: self._decided,
            Refused: self._refused,
        }
        super().__init__(State, rules, lambda state: not state.waiting)
        self._store = store

    def _decide(self, state: State, _: Decide, envelope: Envelope) -> Steps:
        state.waiting.append(envelope)
        if len(state.waiting) == 1:
            yield from self._next(state)

    def _next(self, state: State) -> Steps:
        while state.waiting:
            envelope = state.waiting[0]
            decide = envelope.open(Decide)
            if not (refusal := _too_late(state.meeting, decide, envelope.sender)):
                vouched = replace(decide, by=envelope.sender, may=self._matters(envelope.sender))
                yield Send(state.convener, vouched, envelope.ref, id=f"{envelope.id}:passed")
                return
            yield answer(state.waiting.pop(0), refusal)

    def _matters(self, address: str) -> list[str]:
        """From the sender's card, whatever its message claims."""
        with self._store.read() as txn:
            held = actor.card.capabilities if (actor := ACTORS.get(txn, address)) else ()
        if "manage" in held:
            return [*get_args(Matter), "escalated"]
        return [matter for matter in get_args(Matter) if f"decide:{matter}" in held]

    def _decided(self, state: State, decided: Decided, envelope: Envelope) -> Steps:
        asked, meeting = _asker(state, envelope), state.meeting
        if not asked or not meeting:
            raise Refusal("No decision is waiting for that answer.")
        decide, by, target = asked.open(Decide), asked.sender, decided.target
        meeting.decisions.append(
            MeetingDecision(by, envelope.time, decide.verb, target, decide.prompt, decided.outcome)
        )
        facts: Facts = {"meeting": meeting.id, "decision": decide.verb, "by": by}
        yield Announce("meeting.decided", decided.outcome, {**facts, "target": target})
        text = f"{decide.verb}: {decided.outcome}\n{decide.prompt}".strip()
        branch = "" if target in ("pm", "tester", "spec") else target
        yield _archived(asked, "decision", meeting.id, text, branch, meeting.snapshot)
        if decided.closes:
            yield from _close(meeting, envelope.time, decided.outcome, facts)
        yield Put(MEETINGS, meeting.id, meeting)
        yield answer(asked, decided)
        yield from self._next(state)

    def _refused(self, state: State, refused: Refused, envelope: Envelope) -> Steps:
        if asked := _asker(state, envelope):
            yield answer(asked, refused)
            yield from self._next(state)


def _archived(
    cause: Envelope, kind: EntryKind, meeting: str, text: str, branch: str, snapshot: str = ""
) -> Append[ArchiveEntry]:
    entry = ArchiveEntry(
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
    return Append(ARCHIVE, entry)


def _convene(state: State, call: Convene, envelope: Envelope) -> Steps:
    yield from _adjourn(state, Adjourn(f"Meeting {call.meeting} took its place."), envelope)
    state.meeting = meeting = Meeting(
        id=call.meeting,
        run=envelope.run,
        reason=call.reason,
        materials=envelope.ref,
        snapshot=call.snapshot,
        invited=call.invited,
        opened=envelope.time,
        task=call.task,
    )
    state.notes[meeting.id], state.convener = 0, envelope.sender
    yield from (Join(f"#meeting/{meeting.id}", member) for member in meeting.invited)
    yield Put(MEETINGS, meeting.id, meeting)
    yield Remind(REMINDER, call.remind_after, Overdue())
    yield notify_people(said := f"Meeting {meeting.id} is open: {call.reason}")
    yield Announce("meeting.opened", said, {"meeting": meeting.id})
    yield _archived(envelope, "meeting", meeting.id, said, "", meeting.snapshot)
    yield answer(envelope, Opened(meeting.id))


def _adjourn(state: State, adjourn: Adjourn, envelope: Envelope) -> Steps:
    if (meeting := state.meeting) and meeting.closed is None:
        yield from _close(meeting, envelope.time, adjourn.why, {"meeting": meeting.id})
        yield Put(MEETINGS, meeting.id, meeting)


def _close(meeting: Meeting, now: float, why: str, facts: Facts) -> Steps:
    meeting.closed, meeting.ending = now, why
    yield Announce("meeting.closed", why, {**facts, "seconds": round(now - meeting.opened, 3)})
    yield Cancel(REMINDER)
    yield from (Join(f"#meeting/{meeting.id}", member, leave=True) for member in meeting.invited)


def _note(state: State, note: AddNote, envelope: Envelope) -> Steps:
    if (count := state.notes.get(note.meeting)) is None:
        raise Refusal(f"This run has no meeting {note.meeting[:100]}.")
    if count >= MAX_NOTES:
        raise Refusal(f"A meeting takes at most {MAX_NOTES} notes.")
    state.notes[note.meeting] += 1
    remark = Remark(envelope.sender, envelope.time, note.text, note.branch, note.path, note.line)
    yield Put(NOTES, f"{note.meeting}|{numbered(count)}", remark)
    yield Announce("meeting.noted", f"{envelope.sender} left a note.", {"meeting": note.meeting})
    yield _archived(envelope, "note", note.meeting, note.text, note.branch)
    yield answer(envelope, remark)


def _overdue(state: State, _: Overdue, envelope: Envelope) -> Steps:
    if (meeting := state.meeting) and meeting.closed is None:
        text = f"Meeting {meeting.id} is still waiting for a decision."
        yield notify_people(text, Priority.HIGH)
        yield Announce("meeting.overdue", text, {"meeting": meeting.id})


def _too_late(meeting: Meeting | None, decide: Decide, by: str) -> Refused | None:
    """The first to decide on a target wins, and the second is told what happened."""
    if not meeting or meeting.id != decide.meeting:
        return Refused(f"Meeting {decide.meeting} is closed.", "See `folkmoot meeting list`.")
    last = meeting.decisions[-1] if meeting.decisions else None
    if meeting.closed is not None:
        who = (
            f"{last.by} decided to {last.verb}. " if last and last.outcome == meeting.ending else ""
        )
        return Refused(
            f"Meeting {meeting.id} is closed: {who}{meeting.ending}",
            f"See `folkmoot task show {meeting.task}`."
            if meeting.task
            else f"To decide again: folkmoot meeting open {meeting.run}",
        )
    rivals = (d for d in meeting.decisions if d.target and d.target == decide.target and d.by != by)
    if not decide.overrule and (first := next(rivals, None)):
        said = f"{first.by} has decided to {first.verb} {first.target}."
        return Refused(said, "To reverse that, decide again with --overrule.")
    return None


def _asker(state: State, envelope: Envelope) -> Envelope | None:
    if state.waiting and envelope.answers == f"{state.waiting[0].id}:passed":
        return state.waiting.pop(0)
    return None
