"""The snapshot store: taking, checking out, tracing and comparing."""

from typing import Annotated

import msgspec

from ....actors.user_files.requests import CheckedOut, Checkout, Take, Taken
from ....storage.content import contexts, snapshots, trees
from ....storage.content.contexts import ChatMessage
from ....storage.content.snapshots import SNAPSHOTS, Snapshot
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.files import git
from ....storage.text import path_text
from ..base import Caller, Operation
from ..finding import area_of, find_activity, open_snapshot
from ..paging import Page, Paged, page_by_position, page_by_rank
from ..runs.views import BranchView, RunView, VersionView, run_view, version_view


class TakeSnapshot(Operation[Taken], frozen=True):
    """Take a snapshot of a folder."""

    ROUTE = "POST /api/snapshots"
    NEEDS = "manage"
    dir: str

    def perform(self, caller: Caller) -> Taken:
        return caller.ask_user_files(Take(str(caller.folder(self.dir)), caller.me.address), Taken)


class ListSnapshots(Paged[Snapshot], frozen=True, kw_only=True):
    """List snapshots, newest first."""

    ROUTE = "GET /api/snapshots"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Snapshot]:
        with caller.store.read() as txn:
            found = (s for _, s in SNAPSHOTS.items(txn) if caller.me.card.may_read(area_of(s)))
            return Page(*page_by_rank(self, found, lambda snapshot: -snapshot.time))


class Contents(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    files: list[str]


class ShowSnapshot(Operation[Contents], frozen=True):
    """Show a snapshot and its paths. `/api/content` gives a file."""

    ROUTE = "GET /api/snapshots/{snapshot}"
    NEEDS = "view"
    snapshot: str

    def perform(self, caller: Caller) -> Contents:
        snapshot = open_snapshot(caller, self.snapshot)
        return Contents(snapshot, list(map(path_text, trees.files(caller.store, snapshot.tree))))


class CheckOut(Operation[CheckedOut], frozen=True):
    """Write a snapshot's files into a new or empty folder."""

    ROUTE = "POST /api/snapshots/{snapshot}/checkout"
    NEEDS = "manage"
    snapshot: str
    dir: str

    def perform(self, caller: Caller) -> CheckedOut:
        snapshot, folder = (
            open_snapshot(caller, self.snapshot),
            caller.folder(self.dir, must_exist=False),
        )
        return caller.ask_user_files(Checkout(snapshot.tree, str(folder)), CheckedOut, snapshot.run)


class Step(msgspec.Struct, frozen=True):
    """A node, and what was changed and thought on the way to it from the one before."""

    snapshot: Snapshot
    files: trees.Summary
    messages: list[ChatMessage]


def _said(store: Store, context: str, earlier: str = "") -> list[ChatMessage]:
    said = contexts.since(store, context, earlier)
    return [msgspec.structs.replace(message, reasoning="") for message in said]


def _steps(
    store: Store, txn: Txn, end: Snapshot, after: Snapshot | None = None, last: int = 0
) -> list[Step]:
    shared = {node.id for node in snapshots.lineage(txn, after.id)} if after else set[str]()
    steps: list[Step] = []
    for node in [node for node in snapshots.lineage(txn, end.id) if node.id not in shared][-last:]:
        before = snapshots.get(txn, node.parent) if node.parent else node
        messages = _said(store, node.context, before.context)
        steps.append(
            Step(node, trees.summarise(trees.diff(store, before.tree, node.tree)), messages)
        )
    return steps


class Trace(msgspec.Struct, frozen=True):
    steps: list[Step]


class TraceSnapshot(Operation[Trace], frozen=True):
    """Show the chain of thought from the root to a snapshot."""

    ROUTE = "GET /api/snapshots/{snapshot}/trace"
    NEEDS = "view"
    snapshot: str
    last: Annotated[int, msgspec.Meta(ge=0, le=10**9, description="Only so many steps.")] = 0

    def perform(self, caller: Caller) -> Trace:
        snapshot = open_snapshot(caller, self.snapshot)
        with caller.store.read() as txn:
            return Trace(_steps(caller.store, txn, snapshot, last=self.last))


class SideChain(Paged[Snapshot], frozen=True, kw_only=True):
    """List what happened on the way to a node, newest first: backups, milestones and retries."""

    ROUTE = "GET /api/snapshots/{snapshot}/side-chain"
    NEEDS = "view"
    snapshot: str

    def perform(self, caller: Caller) -> Page[Snapshot]:
        snapshot = open_snapshot(caller, self.snapshot)
        with caller.store.read() as txn:
            return Page(*page_by_position(self, snapshots.side_chain(txn, snapshot)))


class Difference(msgspec.Struct, frozen=True):
    added: list[str]
    modified: list[str]
    removed: list[str]
    ancestor: str | None
    a: list[Step]  # Each side's path from the ancestor.
    b: list[Step]
    patch: str


class DiffSnapshots(Operation[Difference], frozen=True):
    """Compare two snapshots, in files and in reasoning."""

    ROUTE = "GET /api/snapshots/{snapshot}/diff/{other}"
    NEEDS = "view"
    snapshot: str
    other: str
    patch: bool = False

    def perform(self, caller: Caller) -> Difference:
        store, a, b = (
            caller.store,
            open_snapshot(caller, self.snapshot),
            open_snapshot(caller, self.other),
        )
        changes = list(trees.diff(store, a.tree, b.tree))
        files = trees.summarise(changes)
        patch = git.patch(store, changes).decode(errors="replace") if self.patch else ""
        with caller.store.read() as txn:
            base = snapshots.common_ancestor(txn, a.id, b.id)
            one, other = (_steps(store, txn, end, base) if base else [] for end in (a, b))
        return Difference(
            files.added, files.modified, files.removed, base and base.id, one, other, patch
        )


class SnapshotTree(msgspec.Struct, frozen=True):
    run: str
    nodes: list[Snapshot]  # Oldest first.
    branches: list[BranchView]
    versions: list[VersionView]
    view: RunView


class ShowTree(Operation[SnapshotTree], frozen=True):
    """Show a run's snapshot tree."""

    ROUTE = "GET /api/runs/{run}/tree"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> SnapshotTree:
        run = caller.run(self.run)
        with caller.store.read() as txn:
            nodes = snapshots.tree(txn, run.tips)
            view = run_view(txn, caller.kernel, run)
        versions = [version_view(caller.store, version) for version in run.versions]
        return SnapshotTree(run.id, nodes, view.branches, versions, view)


class Work(msgspec.Struct, frozen=True):
    agent: str
    files: trees.Summary  # From the starting snapshot.
    tree: str  # It changes whenever a file does.
    patch: str
    messages: list[ChatMessage]


class ShowWork(Operation[Work], frozen=True):
    """Show an agent's files and chain of thought as of its last finished step."""

    ROUTE = "GET /api/runs/{run}/work"
    NEEDS = "view"
    run: str
    agent: Annotated[str, msgspec.Meta(max_length=200, description="Such as pm or coder/b1.")]

    def perform(self, caller: Caller) -> Work:
        run, store = caller.run(self.run), caller.store
        last = find_activity(caller, run.id, self.agent)
        changes = list(trees.diff(store, run.test_inputs.start, last.tree))
        patch = git.patch(store, changes).decode(errors="replace")
        return Work(
            last.address, trees.summarise(changes), last.tree, patch, _said(store, last.context)
        )
