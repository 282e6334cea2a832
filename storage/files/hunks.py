"""The change to one file as separate hunks, of which some can be made and others left out."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..content import trees
from ..content.trees import Change, Entry
from ..db.store import Store
from . import git


@dataclass(frozen=True, order=True)
class Hunk:
    """`lines` take the place of the old lines from `start` up to `stop`."""

    start: int
    stop: int
    lines: tuple[bytes, ...]

    def overlaps(self, other: "Hunk") -> bool:
        return self.start < other.stop and other.start < self.stop


def lines_of(store: Store, entry: Entry | None) -> list[bytes]:
    file = trees.leaf(entry)
    return io.BytesIO(trees.content(store, file)).readlines() if file else []


def hunks_of(store: Store, change: Change) -> list[Hunk]:
    new = lines_of(store, change.new)
    if not (trees.leaf(change.old) and trees.leaf(change.new)):
        return [Hunk(0, len(lines_of(store, change.old)), tuple(new))]
    return [
        Hunk(old.start, old.stop, tuple(new[added.start : added.stop]))
        for old, added in git.hunks(store, change)
    ]


def apply(old: Sequence[bytes], hunks: Iterable[Hunk]) -> bytes:
    """Return the lines `old` with `hunks` made, as a file's content. No two may overlap."""
    lines: list[bytes] = []
    position = 0
    for hunk in sorted(hunks):
        lines += [*old[position : hunk.start], *hunk.lines]
        position = hunk.stop
    return b"".join([*lines, *old[position:]])
