"""A branch's modules, and the interfaces between them."""

import msgspec

from ....actors.agents.control_tools.reports import Spec
from ....actors.evidence import graph
from ....actors.evidence.graph import Graph
from ....actors.kernel.documents import load
from ....actors.runs.branches.records import Branch
from ....actors.runs.records import Run
from ....storage.content import snapshots
from ....storage.content.snapshots import Snapshot
from ....storage.db.store import Store
from ....storage.errors import Error
from ..base import Caller, Operation
from ..finding import find_run_meeting


def _open_branch(caller: Caller, meeting: str, target: str) -> tuple[Run, Branch]:
    """Return the run and its branch as the meeting froze them, if the caller may read code."""
    run = load(caller.store, find_run_meeting(caller, meeting).materials, Run)
    branch = run.branches.get(target.lower())
    if not branch:
        raise Error(f"There is no branch {target!r}.", f"Name {', '.join(run.branches)}.")
    caller.authorise_read("code", run.id, branch.snapshot)
    return run, branch


class ShowGraph(Operation[Graph], frozen=True):
    """Show the modules that a branch changes, their interfaces, and the imports around them."""

    ROUTE = "GET /api/meetings/{meeting}/graph"
    NEEDS = "view"
    meeting: str
    target: str

    def perform(self, caller: Caller) -> Graph:
        run, branch = _open_branch(caller, self.meeting, self.target)
        return graph.graph(
            caller.store, run.test_inputs.start, branch.tree, branch.current_explanation
        )


class Revision(msgspec.Struct, frozen=True):
    snapshot: Snapshot
    added: list[str]
    removed: list[str]


class Interface(msgspec.Struct, frozen=True):
    path: str
    signatures: dict[str, str]  # By public name.
    contract: str  # What the spec asks of it.
    history: list[Revision]  # The snapshots in which it changed, oldest first.


class ShowInterface(Operation[Interface], frozen=True):
    """Show what one module of a branch offers, its contract, and how it came to that."""

    ROUTE = "GET /api/meetings/{meeting}/interface"
    NEEDS = "view"
    meeting: str
    target: str
    path: str

    def perform(self, caller: Caller) -> Interface:
        store = caller.store
        run, branch = _open_branch(caller, self.meeting, self.target)
        contract = load(store, run.test_inputs.spec, Spec).contract if run.test_inputs.spec else ()
        return Interface(
            path=self.path,
            signatures=graph.public_names(store, branch.tree, self.path),
            contract="\n".join(
                module.signatures for module in contract if module.path == self.path
            ),
            history=_revisions(store, branch, self.path),
        )


def _revisions(store: Store, branch: Branch, path: str) -> list[Revision]:
    with store.read() as txn:
        lineage = snapshots.lineage(txn, branch.snapshot)
    revisions: list[Revision] = []
    before: list[str] = []
    for snapshot in lineage:
        after = list(graph.public_names(store, snapshot.tree, path).values())
        added = [signature for signature in after if signature not in before]
        removed = [signature for signature in before if signature not in after]
        if added or removed:
            revisions.append(Revision(snapshot, added, removed))
        before = after
    return revisions
