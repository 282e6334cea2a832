"""A branch's modules, and the interfaces between them."""

import msgspec

from ....actors.agents.control_tools.reports import Spec
from ....actors.evidence import graph
from ....actors.evidence.graph import Graph
from ....actors.kernel.documents import load
from ....actors.runs.records import Branch, Run
from ....storage.content import snapshots
from ....storage.content.snapshots import Snapshot
from ....storage.errors import Error
from ..base import Caller, Operation
from ..finding import find_run_meeting


def _frozen(caller: Caller, meeting: str, target: str) -> tuple[Run, Branch]:
    run = load(caller.store, find_run_meeting(caller, meeting).materials, Run)
    if not (branch := run.branches.get(target.lower())):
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
        run, branch = _frozen(caller, self.meeting, self.target)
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
        store, (run, branch) = caller.store, _frozen(caller, self.meeting, self.target)
        with store.read() as txn:
            line = snapshots.lineage(txn, branch.snapshot)
        history, before = list[Revision](), list[str]()
        for node in line:
            now = list(graph.public_names(store, node.tree, self.path).values())
            added, gone = [s for s in now if s not in before], [s for s in before if s not in now]
            history += [Revision(node, added, gone)] if added or gone else []
            before = now
        asked = load(store, run.test_inputs.spec, Spec).contract if run.test_inputs.spec else ()
        contract = "\n".join(module.signatures for module in asked if module.path == self.path)
        return Interface(
            self.path, graph.public_names(store, branch.tree, self.path), contract, history
        )
