"""Calling a meeting."""

from ....storage.content.snapshots import snapshot_id
from ....storage.db.store import Store
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Cancel, Send, answer
from ...meetings.records import Convene, Decided, Opened
from .. import consults, controls
from ..messages import CallMeeting
from ..records import AUTHORS, WORKING, Run, RunState
from ..snapshot_tree import Steps
from ..spec import versions
from . import scratch


def convene(run: Run, store: Store, reason: str, *, waits: bool = True) -> Steps:
    """Unless the run `waits` for it, the materials are frozen while the work goes on."""
    id = run.called_meeting = snapshot_id(run.new_id())[:10]
    run.awaits_meeting = waits
    run.meeting_snapshots = {b.id: b.snapshot for b in run.branches.values() if not b.live}
    invited = [run.by, *(run.address(r) for r in AUTHORS if run.author(r).context)]
    invited += [run.address("coder", b.id) for b in run.branches.values() if b.context]
    call = Convene(
        id, reason, invited, run.settings.limits.remind_after, run.newest_snapshot or run.root
    )
    yield from (Cancel(f"overdue/{name}") for name in run.branches if waits)
    yield from scratch.carry_over(store, run, id)
    yield Send("@chair", call, documents.publish(store, run.id, "evidence", run))


def why(run: Run) -> str:
    if run.latest_version.state == "suspended":
        return "the spec is suspended."
    role = "pm" if run.state == "planning" else "tester"
    if run.author(role).stage == "stuck":
        return f"the {role} cannot go on."
    current = [b for b in run.branches.values() if not b.stale and not b.abandoned]
    held = [f"{b.id} holds a risky step" for b in current if b.suspension == "risk"]
    held += [f"{b.id} lacks knowledge" for b in current if b.suspension == "cognitive"]
    passing = ", ".join(branch.id for branch in current if branch.passes)
    held += [f"{b.id} has an unverified criterion" for b in current if b.verdict == "unverified"]
    return "; ".join([*held, f"{passing or 'no branch'} passed."])


def opened(run: Run, opened: Opened, envelope: Envelope) -> Steps:
    run.meeting = opened.meeting
    run.meetings.append(opened.meeting)
    if run.awaits_meeting and opened.meeting == run.called_meeting:
        run.move("meeting")
        run.awaits_meeting = False
    yield from ()


def called(store: Store, run: Run, call: CallMeeting, envelope: Envelope) -> Steps:
    """Calling one again, while the work goes on, freezes the materials afresh."""
    if run.pending_acceptance:
        raise Refusal("A merge is under way.", "Try again in a moment.")
    if call.spec:
        if not run.latest_version.spec or run.latest_version.step == "writing":
            raise Refusal("The pm is still writing the spec.", "Steer it, or pause the run.")
        controls.pause(run, "")
        yield from consults.dismiss(run, "examples", "align")
        yield from versions.suspend(run, f"{envelope.sender} suspended it.")
    going = run.state in (*WORKING, "checkpoint")
    if not run.awaits_meeting and (run.state != "meeting" or call.spec):
        yield from convene(run, store, f"{envelope.sender} called it.", waits=not going)
    yield answer(envelope, Opened(run.called_meeting))


def decided(run: Run, asked: str, target: str, outcome: str, state: RunState | None) -> Steps:
    """With no `state` the meeting stays open."""
    if state:
        if state in ("planning", "executing"):
            yield from controls.unpause(run)
        run.move(state)
        run.close_meeting()
    yield Send("@chair", Decided(target, outcome, closes=bool(state)), answers=asked)
    yield notify_people(outcome)
