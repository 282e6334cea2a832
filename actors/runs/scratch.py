"""A meeting's scratch copy of a frozen branch with its tests, and the edits made in it."""

from ...storage import trees
from ...storage.database import Table
from ...storage.errors import Error
from ...storage.store import Store
from ...storage.text import headline, shown
from ...storage.trees import Change
from ..agents.messages import tell
from ..kernel import documents
from ..kernel.instructions import Put, Send
from ..meetings.records import MEETINGS, Adjourn
from ..testing import layout
from ..testing.records import load_suite
from .common import Steps
from .records import Run

SCRATCH = Table("scratch", str)  # meeting|branch
CACHES = {b"__pycache__", b".pytest_cache"}
Edited = dict[str, list[str]]  # Each branch whose copy has edits, and the files that have them.


def trees_of(store: Store, meeting: str, run: Run, branch: str) -> tuple[str, str]:
    """As it was frozen, and as it is now."""
    if branch not in run.branches:
        raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(run.branches)}.")
    suite = load_suite(store, run.tests)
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
    files = load_suite(store, run.tests).files
    blind, copies = {c.path for c in files}, {c.new.ref for c in files if c.new and c.new.size}
    return [
        change
        for change in all_edits(store, meeting, run, branch)
        if change.path not in blind
        if not (change.new and change.new.ref in copies)
    ]


def edited_in(store: Store, meeting: str) -> Edited:
    with store.read() as txn:
        found = MEETINGS.get(txn, meeting) if meeting else None
        used = [key.partition("|")[2] for key, _ in SCRATCH.items(txn, f"{meeting}|")]
    if not (found and used):
        return {}
    run = documents.load(store, found.materials, Run)
    changes = {branch: all_edits(store, meeting, run, branch) for branch in used}
    return {branch: [shown(c.path) for c in changes[branch]] for branch in used if changes[branch]}


def listed(edited: Edited) -> str:
    places = (f"{branch}: {', '.join(paths)}" for branch, paths in edited.items())
    return headline("; ".join(places), 500)


def adjourn(meeting: str, why: str, unused: Edited) -> Steps:
    """Close a meeting without a decision, and say where to find the edits that it leaves."""
    if unused:
        command = f"folkmoot meeting show {meeting} --diff scratch/{next(iter(unused))}"
        said = f"Scratch edits were left unused, in {listed(unused)}. To see them: {command}"
        yield tell(f"Meeting {meeting} is closed. {said}")
        why = f"{why} {said}"
    yield Send("@chair", Adjourn(why))


def carry_over(store: Store, run: Run, successor: str) -> Steps:
    """A meeting that takes the open one's place gets its copies of the branches that are as they
    were."""
    with store.read() as txn:
        meeting = MEETINGS.get(txn, run.meeting) if run.meeting else None
    if not meeting:
        return
    before = documents.load(store, meeting.materials, Run)
    unused: Edited = {}
    for branch, paths in edited_in(store, meeting.id).items():
        frozen, edited = trees_of(store, meeting.id, before, branch)
        if trees_of(store, successor, run, branch)[0] == frozen:
            yield Put(SCRATCH, f"{successor}|{branch}", edited)
        else:
            unused[branch] = paths
    if unused:
        yield from adjourn(meeting.id, f"Meeting {successor} took its place.", unused)
