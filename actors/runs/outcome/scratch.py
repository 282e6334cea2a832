"""A meeting's scratch copy of a frozen branch with its tests, and the edits made in it."""

from ....storage.content import trees
from ....storage.content.trees import Change
from ....storage.db.database import Table
from ....storage.db.store import Store
from ....storage.errors import Error
from ...kernel import documents
from ...kernel.instructions import Put
from ...meetings.records import MEETINGS
from ...verdicts import layout
from ...verdicts.records import load_suite
from ..records import Run
from ..snapshot_tree import Steps

SCRATCH = Table("scratch", str)  # meeting|branch
CACHES = {b"__pycache__", b".pytest_cache"}


def trees_of(store: Store, meeting: str, run: Run, branch: str) -> tuple[str, str]:
    """As it was frozen, and as it is now."""
    if branch not in run.branches:
        raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(run.branches)}.")
    suite = load_suite(store, run.last_suite)
    frozen = layout.with_tests(store, run.branches[branch].tree, suite.files)
    with store.read() as txn:
        edited = SCRATCH.get(txn, f"{meeting}|{branch}")
    return frozen, frozen if edited is None else edited


def all_edits(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Without the caches that running the tests leaves."""
    changes = trees.diff(store, *trees_of(store, meeting, run, branch))
    return [change for change in changes if CACHES.isdisjoint(change.path.split(b"/"))]


def edits(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Those that a coder may see: no blind test's file, and no copy of one."""
    files = load_suite(store, run.last_suite).files
    blind, copies = {c.path for c in files}, {c.new.ref for c in files if c.new and c.new.size}
    return [
        change
        for change in all_edits(store, meeting, run, branch)
        if change.path not in blind
        if not (change.new and change.new.ref in copies)
    ]


def carry_over(store: Store, run: Run, successor: str) -> Steps:
    """A meeting that takes the open one's place gets its copies of the branches that are as they
    were."""
    with store.read() as txn:
        meeting = MEETINGS.get(txn, run.meeting) if run.meeting else None
    if not meeting:
        return
    before = documents.load(store, meeting.materials, Run)
    for branch in before.branches:
        frozen, edited = trees_of(store, meeting.id, before, branch)
        if edited != frozen and trees_of(store, successor, run, branch)[0] == frozen:
            yield Put(SCRATCH, f"{successor}|{branch}", edited)
