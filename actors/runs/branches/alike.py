"""Branches that all fail alike: the same tests, with the same values.

Different tries that end the same point to a wrong test or a gap in the spec, which no further fork
can mend. One of those branches goes on with its repairs, in which it can dispute the test.
"""

from ....storage.text import headline
from ..records import Run
from .records import Branch

SUGGESTION = "If a test is wrong, use adjust-requirement or resume the tester. If not, give a hint."


def failing_like(run: Run, branch: Branch) -> list[Branch]:
    """Return the tested branches of the fork that made `branch`, if they all fail as it does.

    An only child is compared with its parent. Without two to compare, the list is empty.
    """
    if not branch.depth or not branch.tested or not branch.tested.failure_hash:
        return []
    fork = [b for b in run.branches.values() if b.parent == branch.parent and b.depth]
    if len(fork) == 1:
        fork.append(run.branches[branch.parent])
    # One that has handed nothing in since the fork shows nothing, even if it was tested again.
    tried = [b for b in fork if b.round_counts.total and not b.stale]
    hashes = [b.tested.failure_hash for b in tried if b.tested]
    if len(hashes) < 2 or set(hashes) != {branch.tested.failure_hash} or branch not in tried:
        return []
    return [b for b in tried if b.tested]


def why_stopped(run: Run, branch: Branch) -> str:
    """Return why the round that `branch` has queued is not worth starting, or "" if it is."""
    round = branch.round
    group = failing_like(run, branch)
    if not group or not branch.tested or not round.assignment or round.kind == "test":
        return ""
    goes_on = branch.requested or branch is next(b for b in group if b.live)
    if round.kind == "code" and (goes_on or round.assignment.task != "repair"):
        return ""
    names = ", ".join(b.id for b in group)
    tests = headline(", ".join(branch.tested.failing), 500)
    return f"{names} fail the same tests with the same values, so a fork would not help: {tests}."
