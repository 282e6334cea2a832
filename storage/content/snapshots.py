"""The snapshot tree: immutable nodes that pair a file tree with an agent's context."""

from collections.abc import Collection
from typing import Literal

import msgspec
import xxhash
from msgspec.structs import replace

from ..db.database import Table, Txn
from ..errors import StoreError


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: Literal["root", "fork", "suspend", "side"]
    tree: str
    context: str = ""
    parent: str = ""
    merged: str = ""  # For the result of a merge, its second source.
    run: str = ""
    branch: str = ""
    version: int = 0  # Of the requirement.
    author: str
    time: float
    reason: str = ""
    tags: tuple[str, ...] = ()


SNAPSHOTS = Table("snapshot", Snapshot)
SIDES = Table("side", str)  # author|the node that the work went on from|id


def snapshot_id(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def get(txn: Txn, id: str) -> Snapshot:
    if snapshot := SNAPSHOTS.get(txn, id):
        return snapshot
    raise StoreError(f"Snapshot {id} is missing from the store.")


def lineage(txn: Txn, id: str) -> list[Snapshot]:
    """The path from the root to `id`."""
    path: list[Snapshot] = []
    while id:
        path.append(get(txn, id))
        id = path[-1].parent
    return path[::-1]


def _resumes(node: Snapshot, parent: Snapshot) -> bool:
    """Whether `parent` is a suspension that was sent back to work, which led to `node`."""
    if parent.kind != "suspend" or parent.author != node.author:
        return False
    if node.merged or parent.merged:
        return False
    return "spec" not in parent.tags and "tests" not in parent.tags


def side_chain(txn: Txn, node: Snapshot) -> list[Snapshot]:
    """Return the saved steps on the way to `node`, newest first, and the resumed suspensions."""
    chain: list[Snapshot] = []
    while True:
        for id in SIDES.values(txn, f"{node.author}|{node.parent}|"):
            step = get(txn, id)
            if step.time <= node.time and id != node.id:
                chain.append(step)
        parent = get(txn, node.parent) if node.parent else None
        if not parent or not _resumes(node, parent):
            return sorted(chain, key=lambda step: -step.time)
        chain.append(parent)
        node = parent


def tree(txn: Txn, tips: Collection[str]) -> list[Snapshot]:
    """The nodes that lead to `tips`, oldest first, each with the nearest of them as its parent.

    A suspension that was resumed is left to the side chain, unless something else grew from it.
    """
    nodes = _ancestors(txn, *tips)
    kept = {*tips, *(node.id for node in nodes.values() if not node.parent)}
    for node in nodes.values():
        if not node.parent:
            continue
        kept.add(node.merged)
        if not _resumes(node, nodes[node.parent]):
            kept.add(node.parent)

    def nearest_kept(id: str) -> str:
        while id and id not in kept:
            id = nodes[id].parent
        return id

    relinked = (
        replace(node, parent=nearest_kept(node.parent))
        for node in nodes.values()
        if node.id in kept
    )
    return sorted(relinked, key=lambda node: node.time)


def common_ancestor(txn: Txn, one: str, other: str) -> Snapshot | None:
    """The newest node that both descend from, counting both sources of a merge."""
    ours = _ancestors(txn, one)
    theirs = _ancestors(txn, other)
    shared = [node for id, node in ours.items() if id in theirs]
    older = {source for node in shared for source in (node.parent, node.merged)}
    latest = (node for node in shared if node.id not in older)
    return max(latest, key=lambda node: node.time, default=None)


def _ancestors(txn: Txn, *ids: str) -> dict[str, Snapshot]:
    """Return those snapshots and all that they descend from, by id."""
    nodes: dict[str, Snapshot] = {}
    pending = [*ids]
    while pending:
        id = pending.pop()
        if id and id not in nodes:
            node = get(txn, id)
            nodes[id] = node
            pending += [node.parent, node.merged]
    return nodes
