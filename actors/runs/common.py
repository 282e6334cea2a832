"""What all of a run's rules do: tell people, and add nodes to the snapshot tree."""

from collections.abc import Iterator
from typing import Literal

from ...storage.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ..kernel.envelope import Notice
from ..kernel.instructions import Instruction, Put, Send
from ..kernel.routing import PEOPLE
from .records import Author, Branch, Run

Steps = Iterator[Instruction]


def tell(text: str) -> Send:
    return Send(PEOPLE, Notice(text))


def node(
    run: Run,
    holder: Branch | Author,
    name: str,
    reason: str,
    *tags: str,
    kind: Literal["fork", "suspend"] = "suspend",
    merged: str = "",
) -> Put[Snapshot]:
    """Freeze the work of `holder`, a branch or the author `name`, as its newest node."""
    is_branch = isinstance(holder, Branch)
    snapshot = Snapshot(
        id=snapshot_id(run.ticket()),
        kind=kind,
        tree=holder.tree,
        context=holder.context,
        parent=holder.snapshot or run.root,
        merged=merged,
        run=run.id,
        branch=name if is_branch else "",
        version=1,
        author=run.address("coder", name) if is_branch else run.address(name),
        time=run.now,
        reason=reason,
        tags=tags,
    )
    holder.snapshot = snapshot.id
    return Put(SNAPSHOTS, snapshot.id, snapshot)
