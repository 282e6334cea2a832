"""The files behind `accept`: a three-way merge of two branches, tested if it is new."""

from ....storage.content import snapshots
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.errors import Error
from ....storage.files.merge import merge_trees
from ....storage.text import path_text
from ...kernel.effects import Effect, Job
from ...kernel.envelope import SystemMessage
from ...verdicts import layout
from ...verdicts.effects import BranchTested, Check, CheckBranch, Checks, pool
from ...verdicts.records import load_suite
from ..records import Run

REPLACE = "Pass --replace to take the branch's files as they are."


class Merge(Check, frozen=True):
    ours: str
    theirs: str
    replace: bool
    testable: bool
    tested: BranchTested | None = None  # Of `theirs`.
    test_changes: list[str] = []  # The coder's, by file, that are to be delivered too.


class Merged(SystemMessage, frozen=True):
    tree: str
    tested: BranchTested | None  # If what would be delivered had not been tested yet.
    delivered: str = ""


def effect(store: Store, checks: Checks) -> Effect[Merge]:
    def merge(request: Merge, job: Job) -> Merged:
        tree, is_new = _merged_tree(store, request)
        names = request.test_changes
        laid = checks.judge(request.inputs, tree, job).work.layout
        if strangers := [name for name in names if name not in laid.withheld]:
            raise Error(
                f"No change to {strangers[0]} is being left out.",
                f"These are: {', '.join(laid.withheld) or 'none'}.",
            )
        if names:
            laid = checks.judge(request.inputs, tree, job, names).work.layout
        earlier = request.tested
        if earlier and earlier.ok:
            is_new |= laid.delivered != (earlier.delivered or laid.guarded)
        if not (is_new and request.testable):
            return Merged(tree, None, laid.delivered)
        again = CheckBranch(
            request.inputs, request.parallel, tree, earlier.verdict if earlier else ""
        )
        return Merged(tree, checks.check_branch(again, job, names), laid.delivered)

    return Effect(Merge, merge, pool, awaited=True)


def _merged_tree(store: Store, request: Merge) -> tuple[str, bool]:
    """The tree, and whether it differs from that of the branch that is accepted."""
    with store.read() as txn:
        ours, theirs = snapshots.get(txn, request.ours), snapshots.get(txn, request.theirs)
        base = snapshots.common_ancestor(txn, ours.id, theirs.id)
    if request.replace or not base:
        return theirs.tree, False
    tree, conflicts = merge_trees(store, base.tree, ours.tree, theirs.tree)
    if conflicts:
        names = ", ".join(map(path_text, conflicts[:20]))
        raise Error(f"{theirs.branch} conflicts with {ours.branch} in {names}.", REPLACE)
    return tree, tree != theirs.tree


def tree_to_deliver(store: Store, txn: Txn, run: Run) -> str:
    """The accepted files, with their blind tests."""
    if run.accepted_tree:
        return run.accepted_tree
    # A store of format 1 can hold an acceptance of a whole branch, which stands as it was given.
    tests = load_suite(store, run.accepted_suite).files
    return layout.with_tests(store, snapshots.get(txn, run.accepted).tree, tests)
