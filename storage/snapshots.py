"""The snapshot tree: immutable nodes that pair a file tree with an agent's context."""

from typing import Literal

import msgspec
import xxhash

from .database import Table, Txn
from .errors import StoreError


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: Literal["root", "fork", "suspend"]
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


def common_ancestor(txn: Txn, one: str, other: str) -> Snapshot | None:
    """The newest node that both descend from, counting both sources of a merge."""
    ours, theirs = _ancestors(txn, one), _ancestors(txn, other)
    shared = [node for id, node in ours.items() if id in theirs]
    older = {source for node in shared for source in (node.parent, node.merged)}
    return max((n for n in shared if n.id not in older), key=lambda n: n.time, default=None)


def _ancestors(txn: Txn, id: str) -> dict[str, Snapshot]:
    found: dict[str, Snapshot] = {}
    pending = [id]
    while pending:
        if (id := pending.pop()) and id not in found:
            node = found[id] = get(txn, id)
            pending += [node.parent, node.merged]
    return found
