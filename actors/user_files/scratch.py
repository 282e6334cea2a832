"""Using a tool in a meeting's scratch copy.

Each use has a workspace of its own, so a long command holds nobody up. What it changed is merged
with the copy as that is when it ends.
"""

from pathlib import Path
from typing import NamedTuple

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Conflict, Denied, Error
from ...storage.files.merge import merge_trees
from ...storage.files.workspaces import Workspaces
from ...storage.text import headline, path_text
from ..kernel import documents
from ..kernel.effects import Job
from ..meetings.records import MEETINGS
from ..runs.outcome.scratch import SCRATCH, ScratchTrees, edits_between, trees_of
from ..runs.records import Run
from ..sandbox import process, repositories
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import settings_of
from ..tools.base import Result, ToolContext, parse
from ..tools.files import Save
from ..tools.toolbox import TOOLS, use
from .requests import TryOut


class Copy(NamedTuple):
    run: str
    meeting: str
    branch: str
    trees: ScratchTrees


class Tried(NamedTuple):
    result: Result
    tree: str  # The tool's workspace, as it left that.


def open_copy(store: Store, meeting_id: str, branch: str) -> Copy:
    """Return a branch's scratch copy, if its meeting is open."""
    with store.read() as txn:
        meeting = MEETINGS.find(txn, meeting_id, "meeting").require_run()
    if meeting.closed is not None:
        raise Conflict(f"Meeting {meeting.id} is closed.")
    run = documents.load(store, meeting.materials, Run)
    return Copy(meeting.run, meeting.id, branch, trees_of(store, meeting.id, run, branch))


def try_out(store: Store, workspaces: Workspaces, home: Path, request: TryOut, job: Job) -> Tried:
    """Use a tool on a branch's scratch copy, and keep what it changes.

    A reviewer can send this, so it takes nothing from the message that widens the sandbox.
    """
    copy = open_copy(store, request.meeting, request.branch)
    kind = Save if request.tool == Save.NAME else TOOLS.get(request.tool)
    if not kind:
        raise Error(f"There is no tool {request.tool!r}.", f"The tools: {', '.join(TOOLS)}.")
    settings = settings_of(store, copy.run)
    tool = parse(kind, request.arguments)
    if tool.RIGHT == "run" and not settings.sandbox.enabled:
        raise Denied("This run has no sandbox, so its meeting runs no commands.", "Check it out.")
    tree = copy.trees.edited
    git = None
    if tool.RIGHT == "run":
        git = repositories.for_agent(store, settings, home, tree, sees_start=True)
    with workspaces.lease(tree) as workspace:
        sandbox = SandboxWorkspace(settings, workspace.path, home, git=git)
        result = use(tool, ToolContext(store, sandbox, job, lambda: tree, process.MAX_OUTPUT))
        if sandbox.salvage.failed:
            return Tried(result, tree)
        leave_out = {name.encode() for name in settings.dependency_dirs}
        after = workspace.save(leave_out, Path(settings.repo)).tree
    edits = edits_between(store, tree, after)
    if isinstance(tool, Save) and result.ok and not tool.version and not edits:
        raise Conflict(f"{tool.path} is ignored, so the scratch copy cannot keep it.")
    job.check()
    edited = trees.update(store, tree, {edit.path: edit.new for edit in edits})
    conflicts = merge_into_copy(store, copy, edited) if edits else []
    if not conflicts:
        return Tried(result, edited)
    paths = headline(", ".join(map(path_text, conflicts)), 300)
    changed = f"Someone has changed {paths} meanwhile."
    if tool.RIGHT != "run":
        raise Conflict(changed, "Nothing was written. Read it again.")
    return Tried(result.noted(f"{changed} So none of this command's edits are kept."), edited)


def merge_into_copy(store: Store, copy: Copy, edited: str) -> list[bytes]:
    """Merge a tree that was made from `copy` with the copy as it is now, unless they conflict."""
    key = f"{copy.meeting}|{copy.branch}"
    while True:
        with store.read() as txn:
            stored = SCRATCH.get(txn, key)
        current = copy.trees.frozen if stored is None else stored
        merged, conflicts = merge_trees(store, copy.trees.edited, current, edited)
        if conflicts:
            return conflicts
        with store.write() as txn:
            if SCRATCH.get(txn, key) == stored:
                SCRATCH.put(txn, key, merged)
                return []
