"""Making new branches from a branch's files and context."""

from ...agents.messages import notify_people
from ...kernel.instructions import Announce
from ..records import MAIN, Run, Steps
from ..snapshot_tree import add_node
from . import assignments
from .records import Branch, CoderNotes, RoundCounts


def fork(run: Run, parent: Branch, reason: str, directions: list[str]) -> Steps:
    """Suspend `parent`, and start a branch from it for each of its coder's directions."""
    parent.move("suspended")
    parent.stoppage.suspension = "fork"
    parent.stoppage.reason = reason
    parent.stoppage.suggestion = ""
    parent.coder.failure_note = reason
    yield from add_node(run, parent, reason, kind="fork")
    prefix = "b" if parent.id == MAIN else f"{parent.id}."
    names: list[str] = []
    for direction in directions:
        child = add_branch(run, free_name(run, prefix), parent, direction)
        assignments.queue_coding(run, child, "follow", direction=direction)
        names.append(child.id)
    text = f"{parent.id} forks into {', '.join(names)}."
    yield notify_people(text)
    yield Announce("branch.suspended", text, {"kind": "fork"}, branch=parent.id)


def free_name(run: Run, prefix: str) -> str:
    """Return `prefix` with the lowest number that no branch has."""
    names = (f"{prefix}{number}" for number in range(1, len(run.branches) + 2))
    return next(name for name in names if name not in run.branches)


def add_branch(run: Run, name: str, origin: Branch, direction: str) -> Branch:
    """Add and return a branch with the files and the context of `origin`."""
    run.branches[name] = Branch(
        id=name,
        parent=origin.id,
        depth=origin.depth + 1,
        direction=direction,
        repairs=origin.id if origin.submission else origin.repairs,
        snapshot=origin.snapshot,
        tree=origin.tree,
        context=origin.context,
        coder=CoderNotes(
            news=origin.coder.news if origin.stale or origin.submission else "",
            last_result=origin.coder.last_result,
        ),
        round_counts=RoundCounts(limit=assignments.repair_rounds(run)),
        version=origin.version,
        stale=origin.version != run.version,
    )
    return run.branches[name]
