"""Adding the work of a branch or a specifier to the run's snapshot tree."""

from typing import Literal

from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ..kernel.instructions import Put
from .branches.records import Branch
from .decision_log import add_to_decision_log
from .records import Run, Steps

AREAS = {"pm": "spec", "tester": "tests"}  # Where each specifier's work is published.


def snapshot_of(
    run: Run,
    owner: Branch | str,
    kind: Literal["fork", "suspend", "side"],
    reason: str,
    *tags: str,
    merged: str = "",
) -> Snapshot:
    """Return a new snapshot of a branch, or of the specifier whose role is `owner`."""
    if isinstance(owner, Branch):
        work = owner
        branch = owner.id
        version = owner.version
        address = run.address("coder", owner.id)
    else:
        work = run.specifier(owner)
        branch = ""
        version = run.latest_version.number
        address = run.address(owner)
    return Snapshot(
        id=snapshot_id(run.new_id()),
        kind=kind,
        tree=work.tree,
        context=work.context,
        parent=work.snapshot or run.meta.root,
        merged=merged,
        run=run.id,
        branch=branch,
        version=version,
        author=address,
        time=run.bookkeeping.now,
        reason=reason,
        tags=tags,
    )


def add_node(
    run: Run,
    owner: Branch | str,
    reason: str,
    *tags: str,
    kind: Literal["fork", "suspend"] = "suspend",
    merged: str = "",
) -> Steps:
    """Freeze the work of `owner`, a branch or a specifier's role, as its newest node."""
    node = snapshot_of(run, owner, kind, reason, *tags, merged=merged)
    run.bookkeeping.newest_snapshot = node.id
    if isinstance(owner, Branch):
        owner.snapshot = node.id
        area = "code"
    else:
        run.specifier(owner).snapshot = node.id
        area = AREAS[owner]
    yield Put(SNAPSHOTS, node.id, node)
    yield add_to_decision_log(
        run, "snapshot", reason, by=node.author, area=area, branch=node.branch, snapshot=node.id
    )
