"""A meeting's scratch copy of a frozen branch with its tests, and the edits made in it."""

from ...storage import trees
from ...storage.database import Table
from ...storage.errors import Error
from ...storage.store import Store
from ...storage.trees import Change
from ..testing import layout
from ..testing.records import load_suite
from .records import Run

SCRATCH = Table("scratch", str)  # meeting|branch
CACHES = {b"__pycache__", b".pytest_cache"}


def trees_of(store: Store, meeting: str, run: Run, branch: str) -> tuple[str, str]:
    """As it was frozen, and as it is now."""
    if branch not in run.branches:
        raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(run.branches)}.")
    suite = load_suite(store, run.tests)
    frozen = layout.with_tests(store, run.branches[branch].tree, suite.files)
    with store.read() as txn:
        edited = SCRATCH.get(txn, f"{meeting}|{branch}")
    return frozen, frozen if edited is None else edited


def edits(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Those that a coder may see: no blind test's file, no copy of one, and no cache."""
    files = load_suite(store, run.tests).files
    blind, copies = {c.path for c in files}, {c.new.ref for c in files if c.new and c.new.size}
    return [
        change
        for change in trees.diff(store, *trees_of(store, meeting, run, branch))
        if change.path not in blind and CACHES.isdisjoint(change.path.split(b"/"))
        if not (change.new and change.new.ref in copies)
    ]
