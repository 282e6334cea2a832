"""What all of a run's rules do: add nodes to the snapshot tree, and keep the archive."""

from collections.abc import Iterator
from typing import Literal

from ...storage.content.archive import ARCHIVE, ArchiveEntry, EntryKind
from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ..kernel.instructions import Append, Instruction, Put
from .records import Author, Branch, Run

Steps = Iterator[Instruction]
AREAS = {"pm": "spec", "tester": "tests"}


def archive(
    run: Run,
    kind: EntryKind,
    area: str,
    by: str,
    text: str,
    branch: str = "",
    snapshot: str = "",
    *,
    meeting: str = "",
) -> Append[ArchiveEntry]:
    entry = ArchiveEntry(
        run=run.id,
        branch=branch,
        time=run.now,
        kind=kind,
        area=area,
        by=by,
        text=text,
        snapshot=snapshot,
        meeting=meeting,
        message=run.envelope_id,
    )
    return Append(ARCHIVE, entry)


def frozen(
    run: Run,
    holder: Branch | Author,
    name: str,
    kind: Literal["fork", "suspend", "side"],
    reason: str,
    *tags: str,
    merged: str = "",
) -> Snapshot:
    """The work of `holder`: a branch, or the author `name`."""
    is_branch = isinstance(holder, Branch)
    return Snapshot(
        id=snapshot_id(run.new_id()),
        kind=kind,
        tree=holder.tree,
        context=holder.context,
        parent=holder.snapshot or run.root,
        merged=merged,
        run=run.id,
        branch=name if is_branch else "",
        version=holder.version if is_branch else run.latest_version.number,
        author=run.address("coder", name) if is_branch else run.address(name),
        time=run.now,
        reason=reason,
        tags=tags,
    )


def node(
    run: Run,
    holder: Branch | Author,
    name: str,
    reason: str,
    *tags: str,
    kind: Literal["fork", "suspend"] = "suspend",
    merged: str = "",
) -> Steps:
    """Freeze the work of `holder` as its newest node."""
    made = frozen(run, holder, name, kind, reason, *tags, merged=merged)
    holder.snapshot = run.newest_snapshot = made.id
    yield Put(SNAPSHOTS, made.id, made)
    yield archive(
        run, "snapshot", AREAS.get(name, "code"), made.author, reason, made.branch, made.id
    )
