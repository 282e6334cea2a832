"""The effect behind `accept`: a three-way merge of two branches, tested if it is new."""

from ....storage.content import snapshots
from ....storage.content.snapshots import Snapshot
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.errors import Error
from ....storage.files.merge import merge_trees
from ....storage.text import path_text
from ...kernel.effects import Effect, Job
from ...kernel.envelope import SystemMessage
from ...verdicts import layout
from ...verdicts.checks import Checks
from ...verdicts.effects import BranchTested, Check, CheckBranch, pool
from ...verdicts.findings import Submission
from ...verdicts.records import load_suite
from ..records import Run

REPLACE_HINT = "Pass --replace to take the branch's files as they are."


class Merge(Check, frozen=True):
    ours: str  # The snapshot of the branch that is merged into.
    theirs: str  # That of the branch that is accepted.
    replace: bool  # Take the files of `theirs` as they are.
    testable: bool
    tested: BranchTested | None = None  # Of `theirs`.
    test_changes: list[str] = []  # The coder's, by file, that are to be delivered too.
    submitted: Submission | None = None  # The change that `theirs` is or grew from.


class Merged(SystemMessage, frozen=True):
    tree: str
    tested: BranchTested | None  # If what would be delivered had not been tested yet.
    delivered: str = ""  # The tree that `apply` would write.


def effect(store: Store, checks: Checks) -> Effect[Merge]:
    def merge(request: Merge, job: Job) -> Merged:
        with store.read() as txn:
            ours = snapshots.get(txn, request.ours)
            theirs = snapshots.get(txn, request.theirs)
            base = snapshots.common_ancestor(txn, ours.id, theirs.id)
        tree = theirs.tree
        if base and not request.replace:
            tree = _merge_files(store, base, ours, theirs)
        if request.submitted:
            return _with_submitted(checks, request, tree, job)

        files = _layout_to_deliver(checks, request, tree, job)
        is_new = tree != theirs.tree
        earlier = request.tested
        if earlier and earlier.ok and files.delivered != (earlier.delivered or files.guarded):
            is_new = True
        tested = None
        if is_new and request.testable:
            last_verdict = earlier.verdict if earlier else ""
            test_run = CheckBranch(request.inputs, request.parallel, tree, last_verdict)
            tested = checks.check_branch(test_run, job, request.test_changes)
        return Merged(tree, tested, files.delivered)

    return Effect(Merge, merge, pool, awaited=True)


def _with_submitted(checks: Checks, request: Merge, tree: str, job: Job) -> Merged:
    """Deliver a submitted change, or its repair, just as it is tested."""
    earlier = request.tested
    if earlier and earlier.tree == tree and not request.test_changes:
        return Merged(tree, None, earlier.delivered or tree)
    test_run = CheckBranch(request.inputs, request.parallel, tree, submitted=request.submitted)
    tested = checks.check_branch(test_run, job, request.test_changes)
    return Merged(tree, tested, tested.delivered or tree)


def _merge_files(store: Store, base: Snapshot, ours: Snapshot, theirs: Snapshot) -> str:
    tree, conflicts = merge_trees(store, base.tree, ours.tree, theirs.tree)
    if conflicts:
        paths = ", ".join(map(path_text, conflicts[:20]))
        raise Error(f"{theirs.branch} conflicts with {ours.branch} in {paths}.", REPLACE_HINT)
    return tree


def _layout_to_deliver(checks: Checks, request: Merge, tree: str, job: Job) -> layout.Layout:
    """Lay `tree` out with the blind tests, and with the coder's test changes that are accepted."""
    usual = checks.judge(request.inputs, tree, job).work.layout
    if not request.test_changes:
        return usual
    for path in request.test_changes:
        if path not in usual.withheld:
            raise Error(
                f"No change to {path} is being left out.",
                f"These are: {', '.join(usual.withheld) or 'none'}.",
            )
    return checks.judge(request.inputs, tree, job, request.test_changes).work.layout


def tree_to_deliver(store: Store, txn: Txn, run: Run) -> str:
    """Return the accepted files, with their blind tests."""
    accepted = run.accepted
    assert accepted is not None
    if accepted.tree:
        return accepted.tree
    # A store of format 1 can hold an acceptance of a whole branch, which stands as it was given.
    tests = load_suite(store, accepted.suite).files
    return layout.with_tests(store, snapshots.get(txn, accepted.snapshot).tree, tests)
