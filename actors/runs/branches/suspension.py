"""Suspending a branch, reminding people of it, and testing it again when the tests change."""

from ....storage.text import counted
from ...agents.messages import AssignmentFailed, Stop, notify_people
from ...kernel.envelope import Envelope, Priority
from ...kernel.instructions import Announce, Cancel, Remind, Send
from ..messages import SuspensionOverdue
from ..records import Run, Steps
from ..snapshot_tree import add_node
from .records import SUSPENSION_WORDS, Branch, RoundState, Suspension

REMINDER_SLOT_PREFIX = "overdue/"  # Before the branch's name.
USUAL_SUGGESTION = "Resume it with a hint, or fork."


def suspend(
    run: Run, branch: Branch, kind: Suspension, reason: str, suggestion: str = USUAL_SUGGESTION
) -> Steps:
    """Stop `branch` at a new node. If a person stopped it, there is no suggestion or reminder."""
    yield from _stop(run, branch, kind, reason)
    branch.stoppage.suggestion = suggestion
    branch.stoppage.needs_ruling = kind in ("technical", "risk")
    why = SUSPENSION_WORDS[kind]
    yield notify_people(f"{branch.id} is suspended ({why}): {reason} {suggestion}".strip())
    yield Announce("branch.suspended", reason, {"kind": kind}, branch=branch.id)
    if suggestion:
        slot = REMINDER_SLOT_PREFIX + branch.id
        yield Remind(slot, run.settings.limits.remind_after, SuspensionOverdue(branch.snapshot))
    else:
        yield cancel_reminder(branch)


def _stop(run: Run, branch: Branch, kind: Suspension, reason: str) -> Steps:
    branch.move("suspended")
    branch.round = RoundState()
    branch.stoppage.suspension = kind
    branch.stoppage.suspension_to_restore = None
    branch.stoppage.reason = reason
    yield from add_node(run, branch, reason, kind)


def suspend_submitted(run: Run, branch: Branch) -> Steps:
    """Stop a submitted change after its test run, whatever came of that. It waits for nobody."""
    if branch.tested:
        kind = "review" if branch.tests_pass else "failed"
        yield from _stop(run, branch, kind, f"{branch.tested.summary()}.")
    else:
        yield from _stop(run, branch, "technical", branch.stoppage.reason)


def suspend_for_failure(run: Run, branch: Branch, failure: AssignmentFailed) -> Steps:
    if failure.recalled:
        yield from suspend_unneeded(run, branch, failure.reason)
        return
    suggestion = failure.suggestion or USUAL_SUGGESTION
    yield from suspend(run, branch, failure.kind, failure.reason, suggestion)


def suspend_unneeded(run: Run, branch: Branch, reason: str) -> Steps:
    yield from suspend(run, branch, "unneeded", reason, "Resume it to let it finish.")
    yield cancel_reminder(branch)  # It waits for nobody.


def suspend_out_of_rounds(run: Run, branch: Branch) -> Steps:
    reason = f"Its tests still fail after {counted(branch.round_counts.since_resume, 'round')}."
    yield from suspend(run, branch, "technical", reason)


def suspend_crashed(run: Run, branch: Branch, reason: str) -> Steps:
    """Suspend a branch whose actor cannot report. Its siblings go on."""
    yield Send(run.address("coder", branch.id), Stop())
    yield Send(run.address("branch", branch.id), Stop())
    yield from suspend(run, branch, "technical", reason, "See the log, then resume it.")


def cancel_reminder(branch: Branch) -> Cancel:
    return Cancel(REMINDER_SLOT_PREFIX + branch.id)


def on_overdue(run: Run, overdue: SuspensionOverdue, envelope: Envelope) -> Steps:
    """Remind people of a branch that waits while others work. A meeting has its own reminder."""
    branch = run.branches[envelope.slot.removeprefix(REMINDER_SLOT_PREFIX)]
    still_waits = branch.snapshot == overdue.snapshot and not (branch.live or branch.abandoned)
    if still_waits and run.state in ("executing", "checkpoint"):
        text = f"{branch.id} is still suspended. To decide now: folkmoot meeting open {run.id}"
        yield notify_people(text, Priority.HIGH)
        yield Announce("branch.overdue", text, branch=branch.id)


def retest_outdated_branches(run: Run) -> None:
    """Drop the results from before the spec or the tests changed, and queue the test runs due."""
    for branch in run.branches.values():
        if branch.stale:
            continue
        outdated = branch.tested is not None and not branch.tested.is_under(run.test_inputs)
        if outdated:
            branch.tested = None
        if branch.state == "suspended" and not branch.abandoned:
            if outdated or branch.round.kind == "test":
                _wake_for_test(branch, suspend_again=outdated or bool(branch.blocking_failure))
        elif outdated and branch.live and not branch.round.id and branch.round.kind == "fork":
            branch.round.kind = "test"


def _wake_for_test(branch: Branch, *, suspend_again: bool) -> None:
    """Queue a test run. With `suspend_again`, its suspension returns unless its verdict turns."""
    branch.move("active")
    branch.stoppage.suspension_to_restore = branch.stoppage.suspension if suspend_again else None
    branch.stoppage.suspension = None
    branch.round.kind = "test"
