"""Reading the files of a snapshot, a meeting's scratch copy or a person's folder."""

import msgspec

from ....actors.kernel import documents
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
from ..finding import find_meeting_to_read, find_run_meeting, open_snapshot
from .comparing import File, file_of


class Browsed(msgspec.Struct, frozen=True):
    tree: str  # It changes whenever a file does.
    folder: str  # The one at `path`, or the one that holds it.
    entries: list[str]  # Its content. Folders come first, and end in a slash.
    file: File | None


def _find(store: Store, tree: str, path: str) -> Entry:
    """Find a file by its name as it is shown, which differs from its bytes if they are no UTF-8."""
    entry: Entry | None = Entry("dir", tree)
    for part in filter(None, path.split("/")):
        listing = trees.listing(store, trees.subtree(entry))
        entry = next((child for name, child in listing.items() if path_text(name) == part), None)
    if entry is None:
        raise NotFound(f"There is no file {path}.")
    return entry


def _browse(store: Store, tree: str, path: str) -> Browsed:
    path = path.strip("/")
    file = trees.leaf(_find(store, tree, path))
    folder = path.rpartition("/")[0] if file else path
    listing = trees.listing(store, _find(store, tree, folder).ref).items()
    folders = sorted(f"{path_text(name)}/" for name, entry in listing if entry.kind == "dir")
    files = sorted(path_text(name) for name, entry in listing if entry.kind != "dir")
    return Browsed(tree, folder, [*folders, *files], file_of(store, path, file) if file else None)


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
        store = caller.store
        meeting = find_meeting_to_read(caller, self.meeting)
        run = documents.load(store, meeting.materials, Run)
        copy = scratch.trees_of(store, meeting.id, run, self.branch.lower())
        return _browse(store, copy.edited, self.path)


class ResetScratch(Operation[Done], frozen=True):
    """Discard the edits in a meeting's scratch copy of a branch."""

    ROUTE = "DELETE /api/meetings/{meeting}/scratch/{branch}"
    NEEDS = "decide"
    meeting: str
    branch: str
    seen: Seen = {}  # Of the copy, as `BrowseScratch` shows it.

    def perform(self, caller: Caller) -> Done:
        meeting = find_run_meeting(caller, self.meeting)
        branch = self.branch.lower()
        if meeting.closed is not None:
            raise Conflict(f"Meeting {meeting.id} is closed.")
        if branch not in caller.run(meeting.run).branches:
            raise NotFound(f"There is no branch {branch!r}.")
        copy = BrowseScratch(meeting.id, branch)
        with guarded_edit(caller, f"the scratch copy of {branch}", self.seen, copy.perform):
            caller.kernel.submit(caller.me, scratch.discard(meeting, branch))
        return Done()


class BrowseFolder(Operation[Browsed], frozen=True):
    """Show a folder or a file beneath `dir`, as a snapshot of it would hold them."""

    ROUTE = "GET /api/folders"
    NEEDS = "manage"
    dir: str
    path: str = ""

    def perform(self, caller: Caller) -> Browsed:
        scan = scan_user_folder(caller.store, caller.runtime.home, caller.folder(self.dir))
        return _browse(caller.store, scan.tree, self.path)
