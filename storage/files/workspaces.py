"""A pool of plain directories, re-pointed at trees by difference.

A workspace is only a cache of a tree. Losing one loses nothing that was committed.
"""

import os
import threading
from collections.abc import Collection, Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from ..content import trees
from ..db.store import Store
from .checkout import remove, repoint
from .ignore import NO_RULES, Checker, OuterRules, outer_rules, read
from .scan import Scan, admits, capture, scan
from .statcache import UNSEEN

SPARE = 8


def build_folder(workspace: Path) -> Path:
    """A folder for what is built from a workspace, which goes when that does."""
    return workspace.with_name(f"{workspace.name}.built")


def rules_around(store: Store, tree: str, source: Path) -> OuterRules:
    """The ignore rules of the person's folder `source` that `tree` does not hold."""
    outer = outer_rules(source)
    if trees.lookup(store, tree, b".gitignore"):
        return outer
    # A `.gitignore` that ignores itself is in no snapshot.
    return replace(outer, fallback=read(bytes(source / ".gitignore")))


class Workspace:
    """A directory that caches a tree, and what is known of its state."""

    def __init__(self, store: Store, path: Path) -> None:
        self._store = store
        self.path = path
        self.seen = UNSEEN
        self.owner = ""
        self.tree: str | None = None  # What it holds. None if that is unknown.
        self.leased = False
        self.reserved = False  # For its owner, between leases.
        self.outer: OuterRules | None = None  # They are read once after each re-pointing.
        self.reported: set[bytes] = set()  # The ignored paths that its owner has been told of.
        self._checker: Checker | None = None  # It serves a series of calls of `save_file`.

    def switch_to(self, tree: str, owner: str) -> None:
        """Make the directory hold `tree` and nothing else."""
        self.tree = None
        self.outer = None
        self.reported = set()
        self.stop_git()
        self.path.mkdir(exist_ok=True, parents=True)
        self.path.chmod(0o700)
        self.seen = repoint(self._store, tree, bytes(self.path), self.seen)
        self.owner = owner
        self.tree = tree

    def stop_git(self) -> None:
        checker = self._checker
        self._checker = None
        if checker is not None:
            checker.close()

    def _running_checker(self, source: Path | None) -> Checker:
        if self._checker is None:
            root = bytes(self.path) + b"/"
            outer = self._outer_rules(source)
            self._checker = Checker(root, b"", outer, in_place=False, scratch=self.path.parent)
        return self._checker

    def _outer_rules(self, source: Path | None) -> OuterRules:
        if self.outer is None:
            self.outer = rules_around(self._store, self.tree or "", source) if source else NO_RULES
        return self.outer

    def save(self, leave_out: Collection[bytes] = (), source: Path | None = None) -> Scan:
        """Read the directory back as a tree.

        `source` is the person's folder that it stands for. What git would ignore there stays out.
        """
        self.stop_git()  # A `.gitignore` may have changed.
        result = scan(
            self._store,
            self.path,
            self.tree or "",
            seen=self.seen,
            outer=self._outer_rules(source),
            also_ignore=leave_out.__contains__,
        )
        self.tree = result.tree
        self.seen = result.seen
        return result

    def save_file(
        self, path: bytes, leave_out: Collection[bytes] = (), source: Path | None = None
    ) -> str | None:
        """Return the tree, given that nothing but `path` has changed.

        None if only a scan can say what is kept.
        """
        old = trees.lookup(self._store, self.tree or "", path)
        if old:
            is_kept = old.kind in ("file", "exec")
        else:
            is_kept = admits(self.path, path, leave_out.__contains__, self._running_checker(source))
        if not is_kept or path.endswith(b".gitignore"):
            return None
        full = trees.join(bytes(self.path), path)
        entry = capture(self._store, full, os.lstat(full))
        self.tree = trees.update(self._store, self.tree or "", {path: entry})
        return self.tree


class Workspaces:
    """The pool. Any thread may call. A workspace is in one thread's hands while it is leased."""

    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self.root = root
        self._all: list[Workspace] = []
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, tree: str, owner: str = "") -> Generator[Workspace]:
        """A directory that holds `tree`.

        An `owner` gets the same one each time, with its ignored files, until it is released.
        Otherwise nothing of the last user is left in it.
        """
        workspace = self._take(owner)
        try:
            if not (owner and workspace.owner == owner and workspace.tree == tree):
                workspace.switch_to(tree, owner)
            yield workspace
        except BaseException:
            workspace.tree = None
            raise
        finally:
            self._give_back(workspace)

    def release(self, owner: str) -> None:
        """End the reservation of `owner`, so that anyone may get its workspace."""
        with self._lock:
            for workspace in self._all:
                if workspace.owner == owner:
                    workspace.reserved = False
                    if not workspace.leased:
                        workspace.stop_git()

    def remembered(self) -> list[object]:
        """Return the workspaces' trees and stat caches, which later snapshots build on."""
        with self._lock:
            return [(workspace.tree, workspace.seen) for workspace in self._all]

    def clear(self) -> None:
        with self._lock:
            for workspace in self._all:
                if not workspace.leased:
                    workspace.stop_git()
        remove(bytes(self.root))

    def _take(self, owner: str) -> Workspace:
        """Lease the owner's workspace, or else one that nobody has reserved, or a new one."""
        with self._lock:
            idle = [each for each in self._all if not each.leased]
            usable = [each for each in idle if owner and each.owner == owner]
            unreserved = [each for each in idle if not each.reserved]
            usable += sorted(unreserved, key=lambda each: bool(each.owner))
            if usable:
                workspace = usable[0]
            else:
                self.root.mkdir(mode=0o700, exist_ok=True)
                workspace = Workspace(self._store, Path(mkdtemp(dir=self.root)))
                self._all.append(workspace)
            workspace.leased = True
            workspace.reserved = bool(owner)
            if not workspace.path.is_dir():
                workspace.tree = None
            return workspace

    def _give_back(self, workspace: Workspace) -> None:
        """End a lease, and delete the free workspaces beyond `SPARE`."""
        with self._lock:
            if not workspace.reserved:
                workspace.stop_git()
            workspace.leased = False
            free = [each for each in self._all if not each.leased and not each.reserved]
            surplus = free[SPARE:]
            self._all = [each for each in self._all if each not in surplus]
        for extra in surplus:
            remove(bytes(extra.path))
            remove(bytes(build_folder(extra.path)))
