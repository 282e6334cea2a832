"""Once a branch passes, the others stop spending. They go back to work if the pass is refuted."""

from ...agents import prompts
from ...agents.messages import Recall, notify_people, send_ahead, spawn_agent
from .. import consults
from ..activity import coder_assignment_id
from ..records import Run, Steps
from . import assignments, suspension
from .records import Branch


def is_unneeded(run: Run, branch: Branch) -> bool:
    """Whether nothing more is to be spent on `branch`, because another has passed."""
    if run.settings.limits.finish_siblings or branch.requested:
        return False
    return run.passing_branch is not None and not branch.passes


def stop_or_wake(run: Run) -> Steps:
    """Stop the coders that a pass has made unneeded or, with no pass in sight, wake them."""
    if passing := run.passing_branch:
        reason = f"{passing.id} passed, so this branch stopped spending."
        for branch in run.branches.values():
            if branch.live and branch.round.kind in ("code", "fork") and is_unneeded(run, branch):
                yield from _stop(run, branch, reason)
    elif not _is_pass_awaited(run):
        for branch in run.branches.values():
            if branch.stoppage.suspension == "unneeded" and not (branch.stale or branch.abandoned):
                yield from _wake(run, branch)


def _stop(run: Run, branch: Branch, reason: str) -> Steps:
    """Suspend a branch whose round is only queued. A coder at work first finishes its step."""
    round = branch.round
    if not round.id:
        if round.assignment and round.assignment.task == "follow":  # It has yet to hear this.
            values = {"feedback": "", "direction": branch.direction}
            branch.coder.news = prompts.prompt("follow", values)
        yield from suspension.suspend_unneeded(run, branch, reason)
    elif not round.recalled:
        round.recalled = True
        coder = run.address("coder", branch.id)
        # The branch spawns its coder, but its `Round` may still be in its mailbox.
        spawn = spawn_agent(coder, run.cards["coder"], branch.id)
        spawn.parent = run.address("branch", branch.id)
        yield spawn
        yield send_ahead(coder, Recall(coder_assignment_id(round.id), reason))


def _is_pass_awaited(run: Run) -> bool:
    """Whether a pass is being checked again, or a branch that a person chose is at work."""
    if run.tester.busy or consults.under_way(run, "review"):
        return True
    for branch in run.branches.values():
        if branch.live and (branch.requested or branch.round.kind == "test"):
            return True
    return False


def _wake(run: Run, branch: Branch) -> Steps:
    assignments.resume(run, branch, "repair", prompt="")
    yield notify_people(f"No branch passes now, so {branch.id} is back at work.")
