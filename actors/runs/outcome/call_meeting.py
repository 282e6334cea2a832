"""Calling a meeting, and closing it."""

from ....storage.content.snapshots import snapshot_id
from ....storage.db.store import Store
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Send, answer
from ...meetings.chair import announce_opening
from ...meetings.records import Convene, Decided, Opened
from .. import controls
from ..branches import suspension
from ..messages import CallMeeting
from ..records import SPECIFIERS, WORKING, Run, RunState, Steps
from ..spec import versions
from ..verifying import course
from . import scratch, verdict_events


def when_nothing_moves(run: Run, store: Store) -> Steps:
    """Call people to a meeting. One that would only hear a verdict is just put on record."""
    yield from convene(run, store, reason_to_meet(run), closed=course.awaits_no_decision(run))


def convene(
    run: Run, store: Store, reason: str, *, work_goes_on: bool = False, closed: bool = False
) -> Steps:
    """Ask the chair to open a meeting, with a frozen copy of the run as its materials."""
    run.meetings.called = snapshot_id(run.new_id())[:10]
    run.meetings.awaited = not work_goes_on
    run.meetings.snapshots = {b.id: b.snapshot for b in run.branches.values() if not b.live}
    specifiers = [run.address(role) for role in SPECIFIERS if run.specifier(role).context]
    coders = [run.address("coder", b.id) for b in run.branches.values() if b.context]
    call = Convene(
        meeting=run.meetings.called,
        reason=reason,
        invited=[run.meta.by, *specifiers, *coders],
        remind_after=run.settings.limits.remind_after,
        snapshot=run.bookkeeping.newest_snapshot or run.meta.root,
        closed=closed,
    )
    if not work_goes_on:
        for branch in run.branches.values():
            yield suspension.cancel_reminder(branch)
    yield from scratch.carry_over(store, run, run.meetings.called)
    yield Send("@chair", call, ref=documents.publish(store, run.id, "evidence", run))


def reason_to_meet(run: Run) -> str:
    """Say why a run in which nothing can move needs a meeting."""
    if run.spec_is_suspended:
        return "the spec is suspended."
    role = "pm" if run.state == "planning" else "tester"
    if run.specifier(role).stage == "stuck":
        return f"the {role} cannot go on."
    current = [b for b in run.branches.values() if not b.stale and not b.abandoned]
    reasons = [f"{b.id} holds a risky step" for b in current if b.stoppage.suspension == "risk"]
    reasons += [f"{b.id} lacks knowledge" for b in current if b.stoppage.suspension == "cognitive"]
    doubt = "is not verified" if run.verification else "has an unverified criterion"
    reasons += [f"{b.id} {doubt}" for b in current if b.verdict == "unverified"]
    passing = ", ".join(branch.id for branch in current if branch.passes)
    reasons.append(f"{passing or 'no branch'} passed.")
    return "; ".join(reasons)


def on_opened(run: Run, opened: Opened, envelope: Envelope) -> Steps:
    run.meetings.open = "" if opened.closed else opened.meeting
    run.meetings.opened.append(opened.meeting)
    if run.meetings.awaited and opened.meeting == run.meetings.called:
        if run.state in WORKING:  # Otherwise a person has only called it together again.
            yield from verdict_events.announce(run, opened.meeting)
        run.move("concluded" if opened.closed else "meeting")
        run.meetings.awaited = False
    if not opened.closed:
        yield from announce_opening(opened)


def on_call_meeting(store: Store, run: Run, call: CallMeeting, envelope: Envelope) -> Steps:
    """Call a meeting for a person. Calling again, while work goes on, freezes new materials."""
    if run.pending_acceptance:
        raise Refusal("A merge is under way.", "Try again in a moment.")
    if call.spec:
        if not run.latest_version.spec or run.latest_version.step == "writing":
            raise Refusal("The pm is still writing the spec.", "Steer it, or pause the run.")
        controls.pause(run)
        yield from versions.suspend(run, f"{envelope.sender} suspended it.")
    if not run.meetings.awaited and (run.state != "meeting" or call.spec):
        work_goes_on = run.state in (*WORKING, "checkpoint")
        yield from convene(run, store, f"{envelope.sender} called it.", work_goes_on=work_goes_on)
    yield answer(envelope, Opened(run.meetings.called))


def answer_decision(
    run: Run, request_id: str, target: str, outcome: str, next_state: RunState | None
) -> Steps:
    """Tell the chair and people what a decision did. With a `next_state`, the meeting closes."""
    if next_state:
        if next_state in ("planning", "executing"):
            yield from controls.unpause(run)
        run.move(next_state)
        run.close_meeting()
    yield Send("@chair", Decided(target, outcome, closes=bool(next_state)), answers=request_id)
    yield notify_people(outcome)


def adjourn(store: Store, run: Run, why: str) -> Steps:
    """Close the open meeting, which the run has moved on from without a decision."""
    if run.meetings.open:
        yield from scratch.adjourn(
            run.meetings.open, why, scratch.edited_in(store, run.meetings.open)
        )
    run.close_meeting()
