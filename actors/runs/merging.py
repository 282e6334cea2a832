"""The files behind `accept`: a three-way merge of two branches, tested if it is new."""

from ...storage import snapshots
from ...storage.database import Txn
from ...storage.errors import Error
from ...storage.merge import merge_trees
from ...storage.store import Store
from ...storage.text import shown
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Inner
from ..testing import layout
from ..testing.effects import Check, Checks, Examine, Tested, pool
from ..testing.records import load_suite
from .records import Run

REPLACE = "Pass --replace to take the branch's files as they are."


class Merge(Check, frozen=True):
    ours: str
    theirs: str
    replace: bool
    testable: bool


class Merged(Inner, frozen=True):
    tree: str
    tested: Tested | None  # If the tree is not that of `theirs`.


def effect(store: Store, checks: Checks) -> Effect[Merge]:
    def merge(request: Merge, job: Job) -> Merged:
        with store.read() as txn:
            ours, theirs = snapshots.get(txn, request.ours), snapshots.get(txn, request.theirs)
            base = snapshots.common_ancestor(txn, ours.id, theirs.id)
        if request.replace or not base:
            return Merged(theirs.tree, None)
        tree, conflicts = merge_trees(store, base.tree, ours.tree, theirs.tree)
        if conflicts:
            names = ", ".join(map(shown, conflicts[:20]))
            raise Error(f"{theirs.branch} conflicts with {ours.branch} in {names}.", REPLACE)
        if tree == theirs.tree or not request.testable:
            return Merged(tree, None)
        return Merged(tree, checks.examine(Examine(request.grounds, request.parallel, tree), job))

    return Effect(Merge, merge, pool, awaited=True)


def delivered(store: Store, txn: Txn, run: Run) -> str:
    """The accepted files, with their blind tests."""
    tests = load_suite(store, run.accepted_suite).files
    return layout.with_tests(store, snapshots.get(txn, run.accepted).tree, tests)
