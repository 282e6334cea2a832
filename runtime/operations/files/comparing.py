"""Two trees side by side, a file at a time, for a reader who wants more than a patch."""

from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from ....actors.board.records import PROJECTS
from ....actors.board.tasks.records import TASKS
from ....actors.kernel import documents
from ....actors.runs.outcome import scratch
from ....actors.runs.records import Run
from ....actors.tools.files import version_of
from ....actors.verdicts import layout
from ....actors.verdicts.records import load_suite
from ....storage.content import trees
from ....storage.content.trees import Change, Entry
from ....storage.db.store import Store
from ....storage.errors import Error, NotFound
from ....storage.files import git
from ....storage.text import path_text
from ..base import Caller, Operation
from ..board.main_line import current_line
from ..finding import find_activity, find_run_meeting, open_snapshot

MAX_SHOWN = 2 << 20
Of = Annotated[
    str,
    Meta(
        max_length=300,
        description="snapshots/A/B, work/RUN/AGENT, tasks/ID/files, projects/ID/line, or "
        "meetings/ID/ and then a branch, tests or scratch/BRANCH.",
    ),
]


class _Sides(NamedTuple):
    """The two trees that are compared."""

    old: str
    new: str


def changes_of(caller: Caller, of: str) -> list[Change]:
    """Return the changes that `of` names, if the caller may read them."""
    sides = _open_sides(caller, of)
    return list(trees.diff(caller.store, sides.old, sides.new))


def _open_sides(caller: Caller, of: str) -> _Sides:
    match of.lower().split("/", 2):
        case ["snapshots", old, new]:
            return _Sides(open_snapshot(caller, old).tree, open_snapshot(caller, new).tree)
        case ["work", run, agent]:
            return _Sides(caller.run(run).test_inputs.start, find_activity(caller, run, agent).tree)
        case ["meetings", meeting, target]:
            return _sides_in_meeting(caller, meeting, target)
        case ["tasks", id, "files"]:
            with caller.store.read() as txn:
                task = TASKS.find(txn, id, "task")
            sides = _Sides(task.code.base or "", task.code.tree or "")
        case ["projects", id, "line"]:
            with caller.store.read() as txn:
                project = PROJECTS.find(txn, id, "project")
            line = current_line(caller, project)
            sides = _Sides(line.origin, line.tree) if line else _Sides("", "")
        case _:
            raise Error(f"{of!r} names nothing to compare.", "Name snapshots/A/B, for one.")
    caller.authorise_read("code", "", sides.new)
    return sides


def _sides_in_meeting(caller: Caller, prefix: str, target: str) -> _Sides:
    store = caller.store
    meeting = find_run_meeting(caller, prefix)
    run = documents.load(store, meeting.materials, Run)
    start = run.test_inputs.start
    if target == "tests":
        caller.authorise_read("tests", run.id, run.test_inputs.suite)
        files = load_suite(store, run.test_inputs.suite).files
        return _Sides(start, layout.overlay(store, start, files))
    if target.startswith("scratch/"):
        caller.authorise_read("evidence", run.id, meeting.materials)
        copy = scratch.trees_of(store, meeting.id, run, target.removeprefix("scratch/"))
        return _Sides(copy.frozen, copy.edited)
    branch = run.branches.get(target)
    if not branch:
        raise Error(f"There is no branch {target!r}.", f"Name tests, {', '.join(run.branches)}.")
    caller.authorise_read("code", run.id, branch.snapshot)
    return _Sides(start, branch.tree)


class File(msgspec.Struct, frozen=True):
    path: str
    kind: str
    size: int
    text: str | None  # None if it is binary or too large.
    exact: bool  # It is UTF-8, so `text` can be written back.
    version: str = ""  # Of its content, for saving it.


def file_of(store: Store, path: str, entry: Entry) -> File:
    data = trees.content(store, entry) if entry.size <= MAX_SHOWN else None
    if data is None or b"\0" in data:
        return File(path, entry.kind, entry.size, text=None, exact=False)
    text = data.decode(errors="replace")
    exact = text.encode() == data
    return File(path, entry.kind, entry.size, text=text, exact=exact, version=version_of(data))


class ListChanges(Operation[trees.Summary], frozen=True):
    """List the files that differ between two trees."""

    ROUTE = "GET /api/changes"
    NEEDS = "view"
    of: Of

    def perform(self, caller: Caller) -> trees.Summary:
        return trees.summarise(changes_of(caller, self.of))


class Hunk(msgspec.Struct, frozen=True):
    """Lines are counted from 0, and each pair is a first line and the one after the last."""

    old: tuple[int, int]
    new: tuple[int, int]


class FileChange(msgspec.Struct, frozen=True):
    old: File | None
    new: File | None
    hunks: list[Hunk]


class ShowChange(Operation[FileChange], frozen=True):
    """Show both sides of one changed file, and which lines differ."""

    ROUTE = "GET /api/changes/file"
    NEEDS = "view"
    of: Of
    path: str

    def perform(self, caller: Caller) -> FileChange:
        for change in changes_of(caller, self.of):
            if path_text(change.path) == self.path:
                return _file_change(caller.store, change)
        raise NotFound(f"{self.path} is not among the changes.")


def _file_change(store: Store, change: Change) -> FileChange:
    entries = (trees.leaf(change.old), trees.leaf(change.new))
    old, new = (file_of(store, path_text(change.path), e) if e else None for e in entries)
    if any(file and file.text is None for file in (old, new)):
        return FileChange(old, new, hunks=[])
    # Git would take a change of kind for a removal and an addition.
    as_plain_files = (Entry("file", e.ref, e.size) if e else None for e in entries)
    hunks = [
        Hunk((old_lines.start, old_lines.stop), (new_lines.start, new_lines.stop))
        for old_lines, new_lines in git.hunks(store, Change(change.path, *as_plain_files))
    ]
    return FileChange(old, new, hunks)
