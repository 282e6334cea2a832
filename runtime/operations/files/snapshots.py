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
            readable = (s for _, s in SNAPSHOTS.items(txn) if caller.me.card.may_read(area_of(s)))
            return page_by_rank(self, readable, lambda snapshot: -snapshot.time)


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
        snapshot = open_snapshot(caller, self.snapshot)
        folder = caller.folder(self.dir, must_exist=False)
        return caller.ask_user_files(Checkout(snapshot.tree, str(folder)), CheckedOut, snapshot.run)


class Step(msgspec.Struct, frozen=True):
    """A node, and what was changed and thought on the way to it from the one before."""

    snapshot: Snapshot
    files: trees.Summary
    messages: list[ChatMessage]


def _messages(store: Store, context: str, earlier: str = "") -> list[ChatMessage]:
    """Return the messages that `context` adds to `earlier`, as people read them."""
    messages = contexts.since(store, context, earlier)
    return [msgspec.structs.replace(message, reasoning="", standing={}) for message in messages]


def _steps(
    store: Store, txn: Txn, end: Snapshot, after: Snapshot | None = None, last: int = 0
) -> list[Step]:
    """Return the steps to `end` from the root, or from `after`: all, or only the `last` few."""
    shared = {node.id for node in snapshots.lineage(txn, after.id)} if after else set[str]()
    nodes = [node for node in snapshots.lineage(txn, end.id) if node.id not in shared]
    if last:
        nodes = nodes[-last:]
    steps: list[Step] = []
    for node in nodes:
        before = snapshots.get(txn, node.parent) if node.parent else node
        files = trees.summarise(trees.diff(store, before.tree, node.tree))
        steps.append(Step(node, files, _messages(store, node.context, before.context)))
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
            return page_by_position(self, snapshots.side_chain(txn, snapshot))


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
        store = caller.store
        a = open_snapshot(caller, self.snapshot)
        b = open_snapshot(caller, self.other)
        changes = list(trees.diff(store, a.tree, b.tree))
        files = trees.summarise(changes)
        patch = git.patch(store, changes).decode(errors="replace") if self.patch else ""
        with store.read() as txn:
            ancestor = snapshots.common_ancestor(txn, a.id, b.id)
            return Difference(
                added=files.added,
                modified=files.modified,
                removed=files.removed,
                ancestor=ancestor.id if ancestor else None,
                a=_steps(store, txn, a, after=ancestor) if ancestor else [],
                b=_steps(store, txn, b, after=ancestor) if ancestor else [],
                patch=patch,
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
            view = run_view(txn, caller.kernel, run, caller.me.card)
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
        store = caller.store
        run = caller.run(self.run)
        activity = find_activity(caller, run.id, self.agent)
        changes = list(trees.diff(store, run.test_inputs.start, activity.tree))
        return Work(
            agent=activity.address,
            files=trees.summarise(changes),
            tree=activity.tree,
            patch=git.patch(store, changes).decode(errors="replace"),
            messages=_messages(store, activity.context),
        )
