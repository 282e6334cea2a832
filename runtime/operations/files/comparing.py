"""Two trees side by side, a file at a time, for a reader who wants more than a patch."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ....actors.board.records import PROJECTS, TASKS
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


def changes_of(caller: Caller, of: str) -> list[Change]:
    """Through the gate."""
    match of.lower().split("/", 2):
        case ["snapshots", one, other]:
            ends = open_snapshot(caller, one).tree, open_snapshot(caller, other).tree
        case ["work", run, agent]:
            ends = caller.run(run).test_inputs.start, find_activity(caller, run, agent).tree
        case ["meetings", meeting, target]:
            ends = _in_meeting(caller, meeting, target)
        case ["tasks", id, "files"]:
            with caller.store.read() as txn:
                task = TASKS.find(txn, id, "task")
            ends = task.base or "", task.tree or ""
            caller.authorise_read("code", "", ends[1])
        case ["projects", id, "line"]:
            with caller.store.read() as txn:
                line = PROJECTS.find(txn, id, "project").line
            ends = (line.origin, line.tree) if line else ("", "")
            caller.authorise_read("code", "", ends[1])
        case _:
            raise Error(f"{of!r} names nothing to compare.", "Name snapshots/A/B, for one.")
    return list(trees.diff(caller.store, *ends))


def _in_meeting(caller: Caller, prefix: str, target: str) -> tuple[str, str]:
    store, meeting = caller.store, find_run_meeting(caller, prefix)
    run = documents.load(store, meeting.materials, Run)
    if target == "tests":
        caller.authorise_read("tests", run.id, run.test_inputs.suite)
        files = load_suite(store, run.test_inputs.suite).files
        return run.test_inputs.start, layout.overlay(store, run.test_inputs.start, files)
    if target.startswith("scratch/"):
        caller.authorise_read("evidence", run.id, meeting.materials)
        return scratch.trees_of(store, meeting.id, run, target.removeprefix("scratch/"))
    if not (branch := run.branches.get(target)):
        raise Error(f"There is no branch {target!r}.", f"Name tests, {', '.join(run.branches)}.")
    caller.authorise_read("code", run.id, branch.snapshot)
    return run.test_inputs.start, branch.tree


class File(msgspec.Struct, frozen=True):
    path: str
    kind: str
    size: int
    text: str | None  # None if it is binary or too large.
    exact: bool  # It is UTF-8, so `text` can be written back.
    version: str = ""  # Of its content, for saving it.


def file_of(store: Store, path: str, entry: Entry) -> File:
    data = trees.content(store, entry) if entry.size <= MAX_SHOWN else b"\0"
    if b"\0" in data:
        return File(path, entry.kind, entry.size, None, False)
    text = data.decode(errors="replace")
    return File(path, entry.kind, entry.size, text, text.encode() == data, version_of(data))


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
        store = caller.store
        for change in (c for c in changes_of(caller, self.of) if path_text(c.path) == self.path):
            ends = trees.leaf(change.old), trees.leaf(change.new)
            old, new = (entry and file_of(store, self.path, entry) for entry in ends)
            readable = all(file.text is not None for file in (old, new) if file)
            # Git takes a change of kind for a removal and an addition.
            plain = (entry and Entry("file", entry.ref, entry.size) for entry in ends)
            found = git.hunks(store, Change(change.path, *plain)) if readable else []
            return FileChange(
                old, new, [Hunk((a.start, a.stop), (b.start, b.stop)) for a, b in found]
            )
        raise NotFound(f"{self.path} is not among the changes.")
