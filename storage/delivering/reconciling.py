"""Which part of some work a person's folder still lacks, judged by what is in the folder.

A record of earlier deliveries only says what to look for. Since then the person may have edited
the work, stashed it, switched to another branch or renamed files.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..content import trees
from ..content.trees import Change, Entry
from ..db.store import Store
from ..files import git
from ..files.merge import merge_entry
from ..files.scan import Unreadable
from .delivery import current

MARKER = b"<<<<<<< yours"
Versions = list[Entry | None]  # Of one path: at the start, then as each delivery had it.


@dataclass
class Due:
    changes: list[Change] = field(default_factory=list[Change])  # To be merged with the folder.
    renamed: dict[bytes, bytes] = field(default_factory=dict[bytes, bytes])  # That were followed.
    conflicts: list[bytes] = field(default_factory=list[bytes])  # That no marker can show.


def due(store: Store, root: Path, earlier: Sequence[str], work: str, folder: str | None) -> Due:
    """`earlier` is the tree that `work` began on, and then those that were delivered.

    `folder` is a tree of `root`, in which renamed files are looked for.
    """
    versions, wanted = _versions(store, earlier, work)
    result = Due()
    moves = {} if folder is None else _moves(store, root, versions, [*earlier, work], folder)
    for path in sorted(versions):
        places = moves.get(path, {path})
        place = min(places)
        if place != path and (len(places) > 1 or not wanted[path]):
            if trees.leaf(wanted[path] or versions[path][-1]):
                result.conflicts.append(path)
            continue
        if place != path and trees.leaf(wanted[path]):
            result.renamed[path] = place
        try:
            now = current(store, root, place)
        except Unreadable:
            result.conflicts.append(place)
            continue
        if now not in (*versions[path], wanted[path]) and MARKER in _lines(store, now):
            result.conflicts.append(place)
            continue
        base = _base(store, versions[path], now, goes_on=earlier[-1] != work)
        if base != wanted[path]:
            result.changes.append(Change(place, base, wanted[path]))
    return result


def _versions(
    store: Store, earlier: Sequence[str], work: str
) -> tuple[dict[bytes, Versions], dict[bytes, Entry | None]]:
    """Of each path that is not the same in all of them: what it was, and what it is in `work`."""
    diffs = [{change.path: change for change in trees.diff(store, tree, work)} for tree in earlier]
    wanted = {path: change.new for diff in diffs for path, change in diff.items()}
    versions: dict[bytes, Versions] = {}
    for path in wanted:
        found = versions[path] = []
        for diff in diffs:
            entry = diff[path].old if path in diff else wanted[path]
            if not found or entry != found[-1]:
                found.append(entry)
    return versions, wanted


def _base(store: Store, versions: Versions, now: Entry | None, *, goes_on: bool) -> Entry | None:
    """The latest version that `now` was made from."""
    if now in versions:
        return now
    for number in range(len(versions) - 1, 0, -1):
        sources = {versions[0], versions[number - 1]}
        if all(_has(store, now, old, versions[number], goes_on) for old in sources):
            return versions[number]
    return versions[0]


def _has(
    store: Store, now: Entry | None, old: Entry | None, new: Entry | None, goes_on: bool
) -> bool:
    """Whether `now` has the change from `old` to `new`, perhaps with edits on top.

    Where its lines are like neither side, that cannot be known. Work that `goes_on` from there
    leaves them to the person. Delivering the same work again must not claim that it is there.
    """
    merged = merge_entry(store, old, now, new)
    if not merged.conflict:
        return merged.entry == now
    lines = _lines(store, now)
    from_old = _distance(lines, _lines(store, old))
    from_new = _distance(lines, _lines(store, new))
    if goes_on:
        return from_new <= from_old or old is None or now is None
    return now is not None and from_new < from_old


def _lines(store: Store, entry: Entry | None) -> Counter[bytes]:
    file = trees.leaf(entry)
    return Counter(trees.content(store, file).splitlines() if file else ())


def _distance(one: Counter[bytes], other: Counter[bytes]) -> int:
    return (one - other).total() + (other - one).total()


def _moves(
    store: Store, root: Path, versions: dict[bytes, Versions], known: list[str], folder: str
) -> dict[bytes, set[bytes]]:
    """Where the person has moved those of the paths that are gone, as git sees it.

    A new file follows its folder, which may have gone to several places.
    """
    start = known[0]

    def is_gone(path: bytes) -> bool:
        return not os.path.lexists(trees.join(bytes(root), path))

    def moved_folder(path: bytes) -> bytes | None:
        for parent in reversed(trees.parents(path)):
            if trees.subtree(trees.lookup(store, start, parent)):
                return parent if is_gone(parent) else None
        return None

    gone = [path for path in versions if is_gone(path)]
    parents = {path: parent for path in gone if (parent := moved_folder(path))}
    latest = {path: file for path in gone if (file := trees.leaf(versions[path][-1]))}
    first = {path: file for path in latest if (file := trees.leaf(versions[path][0]))}
    for parent in set(parents.values()):
        inside = trees.files(store, trees.subtree(trees.lookup(store, start, parent)))
        first |= {trees.join(parent, name): file for name, file in inside.items()}
    if not latest and not first:
        return {}

    added = {
        change.path: file
        for change in trees.diff(store, start, folder)
        if (file := trees.leaf(change.new))
        and not any(trees.lookup(store, tree, change.path) for tree in known)
    }
    renames = git.renames(store, first | latest, added)
    renames |= git.renames(
        store,
        {path: file for path, file in first.items() if path in latest and path not in renames},
        {path: file for path, file in added.items() if path not in renames.values()},
    )
    moves = {path: {renames[path]} for path in gone if path in renames}
    for path, parent in parents.items():
        is_new = versions[path][0] is None
        if is_new and path not in moves and (places := _places(parent, renames)):
            moves[path] = {trees.join(place, path[len(parent) + 1 :]) for place in places}
    return moves


def _places(folder: bytes, renames: dict[bytes, bytes]) -> set[bytes]:
    """The folders to which the files of `folder` have gone."""
    places: set[bytes] = set()
    for old, new in renames.items():
        rest = old.removeprefix(folder)
        if old.startswith(folder + b"/") and (b"/" + new).endswith(rest):
            places.add((b"/" + new).removesuffix(rest)[1:])
    return places


def is_taken_back(store: Store, start: str, work: str, folder: str) -> bool:
    """Whether the tree `folder` is without `work`, as after a stash or a switch of branch.

    New files that were never added stay behind then, so they count only if there are no others.
    """
    changes = [c for c in trees.diff(store, start, work) if trees.leaf(c.old) or trees.leaf(c.new)]
    telling = [change for change in changes if trees.leaf(change.old)] or changes

    def is_there(change: Change) -> bool:
        now = trees.flat(trees.lookup(store, folder, change.path))
        return _base(store, [change.old, change.new], now, goes_on=True) == change.new

    return bool(telling) and not any(map(is_there, telling))
