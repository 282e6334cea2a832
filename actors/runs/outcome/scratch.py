"""A meeting's scratch copy of a frozen branch with its tests, and the edits made in it."""

from typing import NamedTuple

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
from ..records import Run, Steps

SCRATCH = Table("scratch", str)  # The edited tree, by meeting|branch.
CACHES = {b"__pycache__", b".pytest_cache"}


class ScratchTrees(NamedTuple):
    frozen: str  # The branch with the blind tests, as the meeting froze it.
    edited: str  # As it is now.


def trees_of(store: Store, meeting: str, run: Run, branch: str) -> ScratchTrees:
    if branch not in run.branches:
        raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(run.branches)}.")
    suite = load_suite(store, run.last_suite)
    frozen = layout.with_tests(store, run.branches[branch].tree, suite.files)
    with store.read() as txn:
        edited = SCRATCH.get(txn, f"{meeting}|{branch}")
    return ScratchTrees(frozen, frozen if edited is None else edited)


def all_edits(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Return the edits, without the caches that running the tests leaves."""
    copy = trees_of(store, meeting, run, branch)
    changes = trees.diff(store, copy.frozen, copy.edited)
    return [change for change in changes if CACHES.isdisjoint(change.path.split(b"/"))]


def edits_for_coder(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Return the edits that a coder may see: no blind test's file, and no copy of one."""
    blind_files = load_suite(store, run.last_suite).files
    blind_paths = {file.path for file in blind_files}
    blind_contents = {file.new.ref for file in blind_files if file.new and file.new.size}
    return [
        change
        for change in all_edits(store, meeting, run, branch)
        if change.path not in blind_paths
        if not (change.new and change.new.ref in blind_contents)
    ]


def carry_over(store: Store, run: Run, next_meeting: str) -> Steps:
    """Give the meeting that replaces the open one its scratch copies of unchanged branches."""
    if not run.meeting:
        return
    with store.read() as txn:
        meeting = MEETINGS.get(txn, run.meeting)
    if not meeting:
        return
    materials = documents.load(store, meeting.materials, Run)
    for branch in materials.branches:
        copy = trees_of(store, meeting.id, materials, branch)
        if copy.edited == copy.frozen:
            continue
        if trees_of(store, next_meeting, run, branch).frozen == copy.frozen:
            yield Put(SCRATCH, f"{next_meeting}|{branch}", copy.edited)
