"""A meeting's scratch copy of a frozen branch with its tests, and the edits made in it."""

from typing import NamedTuple

from ....storage.content import trees
from ....storage.content.trees import Change
from ....storage.db.database import Table
from ....storage.db.store import Store
from ....storage.errors import Error
from ....storage.text import headline, path_text
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.instructions import Announce, Delete, Instruction, Put, Send
from ...meetings.records import MEETINGS, Adjourn, Decide, Meeting, Verb
from ...verdicts import layout
from ...verdicts.records import load_suite
from ..records import Run, Steps

SCRATCH = Table("scratch", str)  # The edited tree, by meeting|branch.
CACHES = {b"__pycache__", b".pytest_cache"}
# The decisions that close a meeting.
CLOSING: tuple[Verb, ...] = ("accept", "resume", "fork", "adjust-requirement", "terminate")
Edited = dict[str, list[str]]  # Each branch whose copy has edits, and the files that have them.


class ScratchTrees(NamedTuple):
    frozen: str  # The branch with the blind tests, as the meeting froze it.
    edited: str  # As it is now.


def require_branch(run: Run, branch: str) -> None:
    if branch not in run.branches:
        raise Error(f"There is no branch {branch!r}.", f"Name one of: {', '.join(run.branches)}.")


def trees_of(store: Store, meeting: str, run: Run, branch: str) -> ScratchTrees:
    require_branch(run, branch)
    suite = load_suite(store, run.checks.last_suite)
    frozen = layout.with_tests(store, run.branches[branch].tree, suite.files)
    with store.read() as txn:
        edited = SCRATCH.get(txn, f"{meeting}|{branch}")
    return ScratchTrees(frozen, frozen if edited is None else edited)


def edits_between(store: Store, old: str, new: str) -> list[Change]:
    """Return the changes, without the caches that running the tests leaves."""
    changes = trees.diff(store, old, new)
    return [change for change in changes if CACHES.isdisjoint(change.path.split(b"/"))]


def all_edits(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    copy = trees_of(store, meeting, run, branch)
    return edits_between(store, copy.frozen, copy.edited)


def edits_for_coder(store: Store, meeting: str, run: Run, branch: str) -> list[Change]:
    """Return the edits that a coder may see: no blind test's file, and no copy of one."""
    blind_files = load_suite(store, run.checks.last_suite).files
    blind_paths = {file.path for file in blind_files}
    blind_contents = {file.new.ref for file in blind_files if file.new and file.new.size}
    return [
        change
        for change in all_edits(store, meeting, run, branch)
        if change.path not in blind_paths
        if not (change.new and change.new.ref in blind_contents)
    ]


def edited_in(store: Store, meeting: str) -> Edited:
    with store.read() as txn:
        record = MEETINGS.get(txn, meeting) if meeting else None
        used = [key.partition("|")[2] for key, _ in SCRATCH.items(txn, f"{meeting}|")]
    if not (record and used):
        return {}
    run = documents.load(store, record.materials, Run)
    changes = {branch: all_edits(store, meeting, run, branch) for branch in used}
    return {
        branch: [path_text(c.path) for c in changes[branch]] for branch in used if changes[branch]
    }


def dropped_by(store: Store, run: Run, decide: Decide, fork_from: str) -> Edited:
    """Return the edits that a decision would drop, by closing the meeting."""
    on_spec = decide.target in ("", "spec") and run.latest_version.state == "suspended"
    if decide.verb not in CLOSING and not (decide.verb == "abandon" and on_spec):
        return {}
    left = edited_in(store, decide.meeting)
    if decide.edits and not decide.target and len(left) == 1:
        return {}  # They go to that branch's coder, or the decision is refused.
    if decide.edits:
        forked = (
            name for name, snapshot in run.meetings.snapshots.items() if snapshot == fork_from
        )
        left.pop(next(forked, decide.target), None)
    return left


def edit_event(meeting: Meeting, branch: str) -> Announce:
    return Announce("meeting.edited", "", {"meeting": meeting.id}, meeting.run, branch=branch)


def discard(meeting: Meeting, branch: str) -> list[Instruction]:
    """Return the instructions that drop the edits in the scratch copy of `branch`."""
    return [Delete(SCRATCH, f"{meeting.id}|{branch}"), edit_event(meeting, branch)]


def listed(edited: Edited) -> str:
    places = (f"{branch}: {', '.join(paths)}" for branch, paths in edited.items())
    return headline("; ".join(places), 500)


def adjourn(meeting: str, why: str, unused: Edited) -> Steps:
    """Close a meeting without a decision, and say where to find the edits that it leaves."""
    if unused:
        command = f"`folkmoot meeting show {meeting} --diff scratch/{next(iter(unused))}`"
        notice = f"Scratch edits were left unused, in {listed(unused)}. To see them: {command}"
        yield notify_people(f"Meeting {meeting} is closed. {notice}")
        why = f"{why} {notice}"
    yield Send("@chair", Adjourn(why))


def carry_over(store: Store, run: Run, next_meeting: str) -> Steps:
    """Give the meeting that replaces the open one its scratch copies of unchanged branches."""
    if not run.meetings.open:
        return
    with store.read() as txn:
        meeting = MEETINGS.get(txn, run.meetings.open)
    if not meeting:
        return
    materials = documents.load(store, meeting.materials, Run)
    unused: Edited = {}
    for branch, paths in edited_in(store, meeting.id).items():
        copy = trees_of(store, meeting.id, materials, branch)
        if trees_of(store, next_meeting, run, branch).frozen == copy.frozen:
            yield Put(SCRATCH, f"{next_meeting}|{branch}", copy.edited)
        else:
            unused[branch] = paths
    if unused:
        yield from adjourn(meeting.id, f"Meeting {next_meeting} took its place.", unused)
