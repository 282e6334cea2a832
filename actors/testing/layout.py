"""Which files belong to the tests, and how they are laid over a branch."""

import configparser
import tomllib
from collections.abc import Iterable

from ...storage import trees
from ...storage.merge import merge_entry
from ...storage.store import Store
from ...storage.text import shown
from ...storage.trees import Change, Entry
from ..stacks import Stack, matches

_SHARED_SETTINGS = (b"pyproject.toml", b"setup.cfg", b"tox.ini")


class Sides:
    """Tells the tests' files from the code's."""

    def __init__(self, stack: Stack, paths: Iterable[bytes], known: Iterable[str] = ()) -> None:
        """`known` are files that the runner has found tests in, whatever their names."""
        self.stack = stack
        found = {path.encode() for path in known}
        self._folders = {
            folder
            for path in paths
            if path in found or (b"test" in path and stack.is_test(path))
            for folder in trees.parents(path)
            if folder.rpartition(b"/")[2] in (b"tests", b"test")
        }
        # A module of the code may hold doctests, so a known file must also be named like a test.
        self._files = {path for path in found if path.rpartition(b"/")[2].startswith(b"test")}

    def of_tests(self, path: bytes) -> bool:
        return (
            self.stack.is_test(path)
            or path in self._files
            or matches(self.stack.support, path)
            or not self._folders.isdisjoint([*trees.parents(path), path])
        )


def lay(
    store: Store, start: str, branch: str, blind: list[Change], sides: Sides
) -> tuple[str, list[str]]:
    """The tree to test, and the branch's changes that were left out of it."""
    undone = [
        change
        for change in trees.diff(store, start, branch)
        if sides.of_tests(change.path) or _steers(store, sides.stack, change)
    ]
    tree = trees.update(store, branch, {change.path: change.old for change in undone})
    # The branch's own new tests are simply not run. Nobody needs warning of them.
    touched = [
        shown(change.path)
        for change in undone
        if trees.leaf(change.old)
        or (trees.leaf(change.new) and not sides.stack.is_test(change.path))
    ]
    return overlay(store, tree, blind), touched


def overlay(store: Store, tree: str, blind: list[Change]) -> str:
    return trees.update(store, tree, {change.path: change.new for change in blind})


def with_tests(store: Store, tree: str, blind: list[Change]) -> str:
    """What is delivered: the branch and the blind tests. In a conflict the tester's file wins."""
    edits: dict[bytes, Entry | None] = {}
    for change in blind:
        ours = trees.flat(trees.lookup(store, tree, change.path))
        merged = merge_entry(store, change.old, ours, change.new)
        edits[change.path] = change.new if merged.conflict else merged.entry
    return trees.update(store, tree, edits)


def _steers(store: Store, stack: Stack, change: Change) -> bool:
    name = change.path.rpartition(b"/")[2]
    if name in _SHARED_SETTINGS:
        return _settings(store, name, change.old) != _settings(store, name, change.new)
    return matches(stack.steering, change.path)


def _settings(store: Store, name: bytes, entry: Entry | None) -> object:
    """Pytest's part of a file that other tools use too."""
    if not (file := trees.leaf(entry)):
        return None
    try:
        text = trees.content(store, file).decode("utf-8-sig")
        if name.endswith(b".toml"):
            return tomllib.loads(text).get("tool", {}).get("pytest")
        ini = configparser.RawConfigParser(strict=False)
        ini.read_string(text)
        return [ini.items(section) for section in ini.sections() if "pytest" in section] or None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return file
