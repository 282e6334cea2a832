"""Putting a branch and the blind tests together: the trees that are tested and delivered."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ...storage.content import trees
from ...storage.content.trees import Change, Entry
from ...storage.db.store import Store
from ...storage.files import hunks
from ...storage.files.hunks import Hunk
from ...storage.files.merge import merge_entry
from ...storage.text import path_text
from .additions import hunks_only_add
from .mixed import SETTINGS_KEY, Mixture
from .runners.cases import title_of
from .sides import Sides

MAX_SPLIT = 1 << 20  # The size up to which a file is taken hunk by hunk.
MAX_HUNKS = 200


@dataclass(frozen=True)
class Layout:
    guarded: str  # The branch's code under tests that it had no hand in.
    delivered: str  # With the tests that it added, too.
    withheld: list[str]  # Its changes that could weaken a test, and that neither tree has.
    displaced: list[str]  # Its new files that have the names of the tester's.


def lay_out(
    store: Store,
    start: str,
    branch: str,
    blind: list[Change],
    sides: Sides,
    superseded: Collection[str] = (),
    accepted: Collection[str] = (),
) -> Layout:
    """Put a branch and the `blind` tests together.

    `accepted` are files whose change a person has accepted, whatever it does.
    """
    testers = {change.path: change for change in blind}
    guarded: dict[bytes, Entry | None] = {change.path: change.new for change in blind}
    delivered = dict(guarded)
    withheld: list[str] = []
    displaced: list[str] = []
    for change in trees.diff(store, start, branch):
        path = change.path
        tester = testers.get(change.path)
        if not (trees.leaf(change.old) or trees.leaf(change.new)):
            continue
        if mixture := sides.mixture(path):
            freed = _superseded_names(path_text(path), superseded)
            entry, complete = _delivered_mixed_file(store, change, tester, mixture, freed)
            guarded[path] = delivered[path] = entry
        elif tester and not tester.old:
            if change.new != tester.new:
                displaced.append(path_text(path))
            continue
        elif tester or sides.belongs_to_tests(path):
            guarded.setdefault(path, change.old)
            entry, complete = _delivered_test_file(store, change, tester, sides, start)
            delivered[path] = entry
        else:
            continue
        if not complete and path_text(path) in accepted:
            delivered[path] = _merge_file(store, change, tester)
        elif not complete:
            withheld.append(path_text(path))
    return Layout(
        guarded=_apply_edits(store, start, branch, guarded),
        delivered=_apply_edits(store, start, branch, delivered),
        withheld=withheld,
        displaced=displaced,
    )


def _apply_edits(store: Store, start: str, branch: str, edits: dict[bytes, Entry | None]) -> str:
    """Return `branch` with `edits`, and without the folders that they empty."""
    emptied = {
        folder: None
        for path, entry in edits.items()
        if entry is None
        for folder in trees.parents(path)
        if trees.lookup(store, start, path) or not trees.lookup(store, start, folder)
        if not trees.leaf(trees.lookup(store, branch, folder))
    }
    return trees.update(store, branch, emptied | edits)


def _delivered_test_file(
    store: Store, change: Change, tester: Change | None, sides: Sides, start: str
) -> tuple[Entry | None, bool]:
    """Return the file as it is delivered, and whether that has all of the coder's change."""
    without = tester.new if tester else change.old
    if change.new == without:
        return without, True
    if sides.sets_runner(change.path) or not adds_only(store, change, sides, start):
        return without, False
    if not tester:
        return change.new, True
    if not tester.new:
        return None, False
    if _names_defined_by(store, change) & _names_defined_by(store, tester):
        return without, False  # The later definition would hide the earlier.
    return _combine_hunks(store, change, hunks.hunks_of(store, change), tester)


def _names_defined_by(store: Store, change: Change) -> set[bytes]:
    added = b"".join(lines_added(store, change))
    return set(re.findall(rb"\b(?:def|class|func|fn|fun|function|void) +(\w+)", added))


def lines_added(store: Store, change: Change) -> list[bytes]:
    return [line for hunk in hunks.hunks_of(store, change) for line in hunk.lines]


def rewritten_files(store: Store, changes: list[Change], sides: Sides, start: str) -> set[str]:
    """Return the existing files of the tests to which `changes` do more than add."""
    return {
        path_text(change.path)
        for change in changes
        if change.old and not adds_only(store, change, sides, start)
    }


def adds_only(store: Store, change: Change, sides: Sides, start: str) -> bool:
    """Whether a change to a file of the tests leaves the existing tests as strong as they are."""
    old = trees.leaf(change.old)
    new = trees.leaf(change.new)
    is_conftest = change.path.rpartition(b"/")[2] == b"conftest.py"
    if not old and not is_conftest:
        return True
    if not new or new.kind == "link" or max(new.size, old.size if old else 0) > MAX_SPLIT:
        return False
    edits = hunks.hunks_of(store, change)
    if not sides.profile.is_test(change.path) and not _is_source(change.path, sides):
        return all(hunk.start == hunk.stop for hunk in edits)  # New rows of data.
    taken = _fixture_names(store, start) if is_conftest else ()
    return len(edits) <= MAX_HUNKS and hunks_only_add(hunks.lines_of(store, old), edits, taken)


def _is_source(path: bytes, sides: Sides) -> bool:
    return path_text(path).endswith(sides.profile.sources)


def _fixture_names(store: Store, start: str) -> set[bytes]:
    """Return the names that a new fixture must avoid, since the nearer `conftest.py` wins."""
    files = trees.files(store, start)
    texts = (trees.content(store, files[path]) for path in files if path.endswith(b"conftest.py"))
    return {name for text in texts for name in re.findall(rb"def (\w+)", text)}


def _superseded_names(path: str, superseded: Collection[str]) -> set[str] | None:
    """Return the names in a mixed file whose tests the spec supersedes, or None for all."""
    if path in superseded:
        return None
    titles = [title_of(test) for test in superseded if _may_be_in(test, path)]
    names = {re.split(r"[. ]", title)[-1] for title in titles}
    module = re.split(r"[./]", path.removesuffix(".py").removesuffix("/__init__"))[-1]
    return names | {"<module>"} if module in names else names


def _may_be_in(test: str, path: str) -> bool:
    """Whether `test` is in `path`. Cargo names a unit test by its crate's root and its modules."""
    root, _, inner = test.partition("::")
    folder = root.rpartition("/")[0] + "/"
    if root == path or not (path.endswith(".rs") and path.startswith(folder)):
        return root == path
    module = path.removeprefix(folder).removesuffix(".rs").removesuffix("/mod")
    return inner.startswith(module.replace("/", "::") + "::")


def _delivered_mixed_file(
    store: Store, change: Change, tester: Change | None, mixture: Mixture, freed: set[str] | None
) -> tuple[Entry | None, bool]:
    """Return the file without the coder's hunks that weaken its tests, and whether none did."""
    old = hunks.lines_of(store, change.old)
    before = mixture.tests(b"".join(old))
    wanted = b"".join(hunks.lines_of(store, tester.new) if tester else old)
    revised = mixture.tests(wanted)
    written = b"".join(hunks.lines_of(store, change.new))
    if SETTINGS_KEY in revised and mixture.tests(written) == revised:
        return change.new, True
    if (grafted := mixture.grafted(written, wanted)) is not None:
        return trees.put_bytes(store, grafted), mixture.tests(written) == before

    def weakens(data: bytes) -> bool:
        after = mixture.tests(data)
        for name, pieces in before.items():
            is_free = (freed is None or name in freed) and revised.get(name) == pieces
            if not is_free and not pieces <= after.get(name, set()):
                return True
        return mixture.bends([b"".join(old), wanted], data)

    weakened = weakens(written)
    if not weakened and not tester:
        return change.new, True
    if not change.new and tester:  # The coder has removed the code, and its tests go with it.
        is_emptied = not any(revised.values())
        return (None, True) if is_emptied else (tester.new, False)
    return _without_weakening_hunks(store, change, tester, weakens)


def _without_weakening_hunks(
    store: Store, change: Change, tester: Change | None, weakens: Callable[[bytes], bool]
) -> tuple[Entry | None, bool]:
    """Return the file with the coder's hunks that weaken no test, and whether that is all."""
    old = hunks.lines_of(store, change.old)
    edits = hunks.hunks_of(store, change)
    if len(edits) > MAX_HUNKS or not change.new:
        return (tester.new if tester else change.old), False
    theirs = hunks.hunks_of(store, tester) if tester else []
    kept = [hunk for hunk in edits if hunk in theirs or not weakens(hunks.apply(old, [hunk]))]
    if weakens(hunks.apply(old, [hunk for hunk in kept if hunk not in theirs])):
        kept = []
    if not kept:
        return (tester.new if tester else change.old), False
    entry, complete = _combine_hunks(store, change, kept, tester)
    return entry, complete and len(kept) == len(edits)


def _combine_hunks(
    store: Store, change: Change, ours: list[Hunk], tester: Change | None
) -> tuple[Entry, bool]:
    """Return the file with the tester's hunks and the coder's, and whether all had room."""
    assert change.new is not None
    theirs = hunks.hunks_of(store, tester) if tester else []
    only_ours = [hunk for hunk in ours if hunk not in theirs]
    fitting = [hunk for hunk in only_ours if not any(map(hunk.overlaps, theirs))]
    old = hunks.lines_of(store, change.old)
    data = hunks.apply(old, [*theirs, *fitting])
    return trees.put_bytes(store, data, change.new.kind), fitting == only_ours


def _merge_file(store: Store, change: Change, tester: Change | None) -> Entry | None:
    """Merge the coder's change with the tester's. In a conflict the tester's file wins."""
    if not tester:
        return change.new
    merged = merge_entry(store, tester.old, change.new, tester.new)
    return tester.new if merged.conflict else merged.entry


def test_part(store: Store, change: Change, mixture: Mixture) -> Change | None:
    """Return what a change to a mixed file does to its tests alone, if anything."""
    old = hunks.lines_of(store, change.old)
    tests = mixture.tests(b"".join(old))
    code = mixture.code(b"".join(old))
    new = trees.leaf(change.new)
    if new and new.size > MAX_SPLIT:
        return None
    written = b"".join(hunks.lines_of(store, new))
    if mixture.tests(written) == tests:
        return None
    if (grafted := mixture.grafted(b"".join(old), written)) is not None:
        return Change(change.path, change.old, trees.put_bytes(store, grafted))
    if not new:
        return None
    kept: list[Hunk] = []
    for hunk in hunks.hunks_of(store, change)[:MAX_HUNKS]:
        data = hunks.apply(old, [hunk])
        if mixture.tests(data) != tests and mixture.code(data) == code:
            kept.append(hunk)
    if not kept:
        return None
    return Change(change.path, change.old, trees.put_bytes(store, hunks.apply(old, kept), new.kind))


def test_side(store: Store, changes: list[Change], sides: Sides) -> list[Change]:
    """Return what `changes` do to the tests, their support and the runner's settings."""
    parts: list[Change] = []
    for change in changes:
        mixture = sides.mixture(change.path)
        if sides.belongs_to_tests(change.path):
            parts.append(change)
        elif mixture and (part := test_part(store, change, mixture)):
            parts.append(part)
    return parts


def fitting_tests(store: Store, start: str, tree: str, blind: list[Change]) -> list[Change]:
    """Return the changes that add `blind` files to `tree`, where nothing of its own is lost."""
    authors = {c.path: c for c in trees.diff(store, start, tree) if trees.leaf(c.new or c.old)}
    fitting: list[Change] = []
    for tester in blind:
        ours = authors.get(tester.path)
        folder = tester.path.rpartition(b"/")[0]
        # In Go, all the files of a folder share their names.
        rivals = [
            change
            for path, change in authors.items()
            if change is ours or (path.endswith(b".go") and path.rpartition(b"/")[0] == folder)
        ]
        names = _names_defined_by(store, tester)
        if any(names & _names_defined_by(store, rival) for rival in rivals):
            continue
        if not ours:
            fitting.append(tester)
        elif ours.old and ours.new and tester.new:
            entry, complete = _combine_hunks(store, ours, hunks.hunks_of(store, ours), tester)
            if complete:
                fitting.append(Change(tester.path, ours.new, entry))
    return fitting


def overlay(store: Store, tree: str, changes: list[Change]) -> str:
    return trees.update(store, tree, {change.path: change.new for change in changes})


def with_tests(store: Store, tree: str, blind: list[Change]) -> str:
    """Return all of a branch, with the blind tests merged in."""
    edits: dict[bytes, Entry | None] = {}
    for tester in blind:
        ours = trees.flat(trees.lookup(store, tree, tester.path))
        edits[tester.path] = _merge_file(store, Change(tester.path, tester.old, ours), tester)
    return trees.update(store, tree, edits)
