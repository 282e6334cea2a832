"""Deriving a project's main line from its folder as it is now.

A sync writes nothing to the folder or the board, and can be repeated. It reads only the open
changes and the new commits, unless the person has left commits behind, as by a reset.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.delivering.reconciling import MARKER, lines_of
from ....storage.errors import Error
from ....storage.files import commits, git
from ....storage.files.user_folders import is_clutter, scan_user_folder
from ....storage.text import path_text
from ..records import MainLine, Project
from . import moving, upgrading
from .arrivals import Arrivals
from .recognising import Search
from .records import (
    HANDOUTS,
    IN_CONFLICT,
    AcceptedChange,
    Handout,
    closed_changes,
    in_order,
    open_changes,
    with_changes,
)

MAX_CONFLICTS = 20  # The paths that are kept of one change's conflict.


def sync(store: Store, home: Path, project: Project, undone: Collection[int] = ()) -> MainLine:
    """Read the project's folder, and return its main line.

    `undone` are the numbers of the changes that `apply --undo` has just taken out of the folder.
    """
    if not project.path:
        raise Error(f"The project {project.id} has no directory, and so no main line.")
    folder = Path(project.path)
    if not folder.is_dir():
        raise Error(
            f"There is no folder {folder}.",
            f"If you moved it: folkmoot project set {project.id} --dir DIR",
        )
    scan = scan_user_folder(store, home, folder, is_clutter)
    return sync_with(store, project, scan.tree, undone)


def sync_with(store: Store, project: Project, tree: str, undone: Collection[int] = ()) -> MainLine:
    """Return the project's main line, given its folder as a tree."""
    folder = Path(project.path)
    head = git.head(folder)
    line = project.line or MainLine(origin=tree, tree=tree, epoch=1, head=head)
    if not line.open:
        line = upgrading.split(store, project.id, line)
    return _Sync(store, folder, line, tree, head).run(undone)


def derive(store: Store, line: MainLine, changes: Sequence[AcceptedChange]) -> MainLine:
    """Return `line` with these open changes, and with its tree made anew from its folder's."""
    tree = line.origin
    withdrawn = withdrawn_among(changes, present=("applied", "marked"))
    judged: list[AcceptedChange] = []
    for change in in_order(changes):
        if change.number in withdrawn:
            judged.append(change.becomes("withdrawn"))
        elif change.state in ("applied", "marked"):
            judged.append(change)
        elif (moved := moving.onto(store, change, tree)).conflicts:
            paths = [path_text(path) for path in moved.conflicts[:MAX_CONFLICTS]]
            judged.append(replace(change, state="conflict", conflicts=paths))
        else:
            judged.append(change.becomes("waiting"))
            tree = moved.tree
    # Whatever has left Folkmoot may still arrive, and its revert is then due.
    handouts = handouts_of(store, judged)
    ended = [c for c in judged if c.number in withdrawn and (c.reverts or c.number) not in handouts]
    still_open = [change for change in judged if change not in ended]
    return with_changes(store, replace(line, tree=tree), still_open, ended)


def withdrawn_among(changes: Sequence[AcceptedChange], present: Collection[str] = ()) -> set[int]:
    """Return the changes that have a revert, and those reverts, unless they are `present`."""
    absent = {change.number for change in changes if change.state not in present}
    reverts = [change for change in changes if change.reverts in absent]
    return {number for change in reverts for number in (change.number, change.reverts)}


def handouts_of(store: Store, changes: Sequence[AcceptedChange]) -> dict[int, Handout]:
    """Return, by number, the changes that may have left Folkmoot."""
    handouts: dict[int, Handout] = {}
    with store.read() as txn:
        for change in changes:
            handout = HANDOUTS.get(txn, change.id)
            if handout or change.out_elsewhere:
                handouts[change.number] = handout or Handout()
    return handouts


@dataclass
class _Sync:
    """One sync, from `line` to the folder whose files are `tree` and whose commit is `head`."""

    store: Store
    folder: Path
    line: MainLine
    tree: str
    head: str

    def run(self, undone: Collection[int]) -> MainLine:
        changes = in_order([*open_changes(self.store, self.line), *self._reopen(undone)])
        changes = [c.becomes("waiting") if c.number in undone else c for c in changes]
        handouts = handouts_of(self.store, changes)
        arrived: dict[int, str] = {}
        if changes and self.head and self.head != self.line.head:
            arrivals = Arrivals(self.store, self.folder, changes, handouts)
            arrived = arrivals.since(self.line.head, self.head)
        delivered = [
            c.becomes("delivered", arrived[c.number]) for c in changes if c.number in arrived
        ]
        changes = self._judge_by_folder([c for c in changes if c.number not in arrived], handouts)
        committed = self._committed([change for change in changes if change.state == "applied"])
        delivered += [change.becomes("delivered", self.head) for change in committed]
        line = replace(self.line, origin=self.tree, head=self.head)
        line = with_changes(self.store, line, [], delivered)
        return derive(self.store, line, [change for change in changes if change not in committed])

    def _reopen(self, undone: Collection[int]) -> list[AcceptedChange]:
        """Take from the closed changes those whose delivery was undone, or left behind in git."""
        line = self.line
        has_left = bool(line.head and self.head) and not self._is_in_history(line.head)
        if not (has_left or undone):
            return []
        closed = closed_changes(self.store, line)
        delivered = [change for change in closed if change.state == "delivered"]
        reopened = [c for c in delivered if c.number in undone and not c.commit]
        if has_left:
            lost = self._lost({change.commit for change in delivered} - {""})
            reopened += self._not_reverted([c for c in delivered if c.commit in lost])
        kept = [change for change in closed if change not in reopened]
        self.line = replace(line, closed=self.store.save(kept))
        return [
            change.becomes("applied" if self._is_same(change, line.origin) else "waiting")
            for change in reopened
        ]

    def _is_in_history(self, commit: str) -> bool:
        return commit == self.head or git.is_ancestor(self.folder, commit, self.head)

    def _lost(self, known: set[str]) -> set[str]:
        """Return those of the `known` commits that the line's history had, and HEAD's lacks."""
        if git.has_commit(self.folder, self.line.head):
            return known & commits.only_in(self.folder, self.line.head, self.head)
        return {commit for commit in known if not self._is_in_history(commit)}

    def _not_reverted(self, changes: list[AcceptedChange]) -> list[AcceptedChange]:
        """Leave out the changes that people had taken out again, before they left those commits."""
        if not changes or not git.has_commit(self.folder, self.line.head):
            return changes
        left = self._files_in(self.line.head, changes)
        held = Search(self.store, changes, {change.number for change in changes}).held_by(left)
        kept: list[AcceptedChange] = []
        for change in changes:
            moved = moving.onto(self.store, change, left)
            if change.number in held or moved.conflicts:
                kept.append(change)
            else:
                left = moved.tree
        return kept

    def _judge_by_folder(
        self, changes: list[AcceptedChange], handouts: dict[int, Handout]
    ) -> list[AcceptedChange]:
        """Mark the changes that the folder holds as applied, and the others as waiting."""
        numbers = {change.number for change in changes}
        sought = [c for c in changes if c.state != "withdrawn" and c.reverts not in numbers]
        held = Search(self.store, sought, in_folder=True).held_by(self.tree)
        if any(c.number in handouts and c.number not in held for c in sought):
            # Work that only looks like the change was there before, as when a task is done again.
            search = Search(self.store, sought, handouts, in_folder=True)
            held |= search.held_by(self.tree) - search.held_by(self.line.origin)
        judged: list[AcceptedChange] = []
        for change in changes:
            if change.state in IN_CONFLICT and self._has_markers(change):
                judged.append(replace(change, state="marked"))
            else:
                judged.append(change.becomes("applied" if change.number in held else "waiting"))
        return judged

    def _has_markers(self, change: AcceptedChange) -> bool:
        paths = (path.encode() for path in change.conflicts)
        files = (trees.lookup(self.store, self.tree, path) for path in paths)
        return any(MARKER in lines_of(self.store, file) for file in files)

    def _committed(self, applied: list[AcceptedChange]) -> list[AcceptedChange]:
        """Return those of the folder's changes that HEAD has too."""
        if not (applied and self.head):
            return []
        in_head = self._files_in(self.head, applied)
        exact = Search(self.store, [c.becomes("waiting") for c in applied]).held_by(in_head)
        # A file that was renamed in the folder is missing on both sides.
        unchanged = [c for c in applied if self._is_same(c, in_head)]
        held = exact | Search(self.store, unchanged).held_by(in_head)
        return [change for change in applied if change.number in held]

    def _files_in(self, commit: str, changes: Sequence[AcceptedChange]) -> str:
        paths = {path for change in changes for path in change.paths(self.store)}
        return commits.tree_of(self.store, self.folder, commit, paths)

    def _is_same(self, change: AcceptedChange, other: str) -> bool:
        """Whether the change's files are in the tree `other` as they are in the folder."""
        return all(
            trees.lookup(self.store, other, path) == trees.lookup(self.store, self.tree, path)
            for path in change.paths(self.store)
        )
