"""Reading the files of a snapshot, a meeting's scratch copy or a person's folder."""

import msgspec

from ....actors.kernel import documents
from ....actors.kernel.instructions import Announce, Delete
from ....actors.runs.outcome import scratch
from ....actors.runs.records import Run
from ....storage.content import trees
from ....storage.content.trees import Entry
from ....storage.db.store import Store
from ....storage.errors import Conflict, Error, NotFound
from ....storage.files.user_folders import scan_user_folder
from ....storage.text import path_text
from ..admin.messages import MAX_CONTENT, Done
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..finding import find_run_meeting, open_snapshot
from .comparing import File, file_of


class Browsed(msgspec.Struct, frozen=True):
    tree: str  # It changes whenever a file does.
    folder: str  # The one at `path`, or the one that holds it.
    entries: list[str]  # Its content. Folders come first, and end in a slash.
    file: File | None


def _find(store: Store, tree: str, path: str) -> Entry:
    """By its name as it is shown, which for one that is not UTF-8 differs from its bytes."""
    entry: Entry | None = Entry("dir", tree)
    for name in filter(None, path.split("/")):
        held = trees.listing(store, trees.subtree(entry))
        entry = next((found for known, found in held.items() if path_text(known) == name), None)
    if entry is None:
        raise NotFound(f"There is no file {path}.")
    return entry


def _browse(store: Store, tree: str, path: str) -> Browsed:
    file = trees.leaf(_find(store, tree, path := path.strip("/")))
    folder = path.rpartition("/")[0] if file else path
    held = trees.listing(store, _find(store, tree, folder).ref)
    names = sorted(
        (e.kind != "dir", path_text(n) + "/" * (e.kind == "dir")) for n, e in held.items()
    )
    return Browsed(tree, folder, [name for _, name in names], file and file_of(store, path, file))


class BrowseSnapshot(Operation[Browsed], frozen=True):
    """Show a folder or a file of a snapshot."""

    ROUTE = "GET /api/snapshots/{snapshot}/files"
    NEEDS = "view"
    snapshot: str
    path: str = ""

    def perform(self, caller: Caller) -> Browsed:
        return _browse(caller.store, open_snapshot(caller, self.snapshot).tree, self.path)


class Download(msgspec.Struct, frozen=True):
    content: bytes


class DownloadFile(Operation[Download], frozen=True):
    """Give the exact bytes of a snapshot's file."""

    ROUTE = "GET /api/snapshots/{snapshot}/bytes"
    NEEDS = "view"
    snapshot: str
    path: str

    def perform(self, caller: Caller) -> Download:
        entry = _find(caller.store, open_snapshot(caller, self.snapshot).tree, self.path)
        if entry.kind == "dir" or entry.size > MAX_CONTENT:
            raise Error(
                f"{self.path} is not a file of up to {MAX_CONTENT >> 20} MiB.", "Check it out."
            )
        return Download(trees.content(caller.store, entry))


class BrowseScratch(Operation[Browsed], frozen=True):
    """Show a folder or a file of a meeting's scratch copy of a branch."""

    ROUTE = "GET /api/meetings/{meeting}/scratch/{branch}"
    NEEDS = "view"
    meeting: str
    branch: str
    path: str = ""

    def perform(self, caller: Caller) -> Browsed:
        store, meeting = caller.store, find_run_meeting(caller, self.meeting)
        caller.authorise_read("evidence", meeting.run, meeting.materials)
        run = documents.load(store, meeting.materials, Run)
        tree = scratch.trees_of(store, meeting.id, run, self.branch.lower())[1]
        return _browse(store, tree, self.path)


class ResetScratch(Operation[Done], frozen=True):
    """Discard the edits in a meeting's scratch copy of a branch."""

    ROUTE = "DELETE /api/meetings/{meeting}/scratch/{branch}"
    NEEDS = "decide"
    meeting: str
    branch: str
    seen: Seen = {}  # Of the copy, as `BrowseScratch` shows it.

    def perform(self, caller: Caller) -> Done:
        meeting, branch = find_run_meeting(caller, self.meeting), self.branch.lower()
        if meeting.closed is not None:
            raise Conflict(f"Meeting {meeting.id} is closed.")
        if branch not in caller.run(meeting.run).branches:
            raise NotFound(f"There is no branch {branch!r}.")
        told = Announce("meeting.edited", "", {"meeting": meeting.id}, meeting.run, branch=branch)
        discard = Delete(scratch.SCRATCH, f"{meeting.id}|{branch}")
        copy = BrowseScratch(meeting.id, branch)
        with guarded_edit(caller, f"the scratch copy of {branch}", self.seen, copy.perform):
            caller.kernel.submit(caller.me, [discard, told])
        return Done()


class BrowseFolder(Operation[Browsed], frozen=True):
    """Show a folder or a file beneath `dir`, as a snapshot of it would hold them."""

    ROUTE = "GET /api/folders"
    NEEDS = "manage"
    dir: str
    path: str = ""

    def perform(self, caller: Caller) -> Browsed:
        found = scan_user_folder(caller.store, caller.runtime.home, caller.folder(self.dir))
        return _browse(caller.store, found.tree, self.path)
