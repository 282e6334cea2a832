"""Putting an agent back to work for a steer that came as it handed in, or after that.

Each steer calls an agent back once at most. An agent that is stuck waits for a person, and reads
its steers when it is resumed.
"""

from ...storage.db.store import Store
from ..agents.messages import ACTIVITY, Steer
from ..agents.prompts import prompt
from .branches import appraisals, assignments
from .branches.records import Branch
from .records import SPECIFIERS, Run, Steps
from .spec import specifiers


def call_back(run: Run, store: Store) -> Steps:
    for steer in run.controls.steers:
        # A steer with no receipt is from a release that kept no record of reading.
        if not steer.receipt or steer.number in run.controls.called_back_for:
            continue
        if steer.to in SPECIFIERS:
            yield from _call_specifier_back(run, store, steer)
        else:
            yield from _call_coder_back(run, store, steer)


def _call_specifier_back(run: Run, store: Store, steer: Steer) -> Steps:
    role = steer.to
    if not _can_go_back(run, role) or _has_read(store, run, run.address(role), steer):
        return
    run.controls.called_back_for.append(steer.number)
    if role == "pm":
        run.latest_version.step = "writing"
    yield from specifiers.resume(run, role, prompt("came-meanwhile"), allow=False)


def _call_coder_back(run: Run, store: Store, steer: Steer) -> Steps:
    branch = _finished_branch(run, steer)
    if not branch or _has_read(store, run, run.address("coder", branch.id), steer):
        return
    run.controls.called_back_for.append(steer.number)
    yield from appraisals.cancel(branch)
    assignments.resume(run, branch, "resume", prompt("came-meanwhile"))


def _can_go_back(run: Run, role: str) -> bool:
    if run.specifier(role).stage != "done" or run.spec_is_suspended:
        return False
    return run.state == ("planning" if role == "pm" else "executing")


def _finished_branch(run: Run, steer: Steer) -> Branch | None:
    """Return the branch that the steer is for, if that waits for review and no coder is at work."""
    if run.state != "executing" or run.spec_is_suspended:
        return None
    if any(branch.live for branch in run.branches.values()):
        return None
    branch = run.branches.get(steer.to) or run.furthest_branch(run.version)
    if not branch or branch.stale or branch.abandoned or not branch.context:
        return None
    return branch if branch.stoppage.suspension == "review" else None


def _has_read(store: Store, run: Run, address: str, steer: Steer) -> bool:
    with store.read() as txn:
        activity = ACTIVITY.get(txn, f"{run.id}|{address}")
    return activity is not None and activity.last_read_steer >= steer.number
