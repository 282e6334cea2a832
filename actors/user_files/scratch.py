"""Using a tool in a meeting's scratch copy."""

from pathlib import Path

from ...storage.db.store import Store
from ...storage.errors import Conflict, Denied, Error
from ...storage.files.workspaces import Workspaces
from ..kernel import documents
from ..kernel.effects import Job
from ..meetings.records import MEETINGS
from ..runs.outcome.scratch import SCRATCH, trees_of
from ..runs.records import Run
from ..sandbox import process, repositories
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import settings_of
from ..tools.base import Result, ToolContext, parse
from ..tools.files import Save
from ..tools.toolbox import TOOLS, use
from .requests import TryOut


def try_out(store: Store, workspaces: Workspaces, home: Path, request: TryOut, job: Job) -> Result:
    """Use a tool on a branch's scratch copy, and keep the tree that results.

    A reviewer can send this, so it takes nothing from the message that widens the sandbox.
    """
    with store.read() as txn:
        meeting = MEETINGS.find(txn, request.meeting, "meeting").require_run()
    if meeting.closed is not None:
        raise Conflict(f"Meeting {meeting.id} is closed.")
    kind = Save if request.tool == Save.NAME else TOOLS.get(request.tool)
    if not kind:
        raise Error(f"There is no tool {request.tool!r}.", f"The tools: {', '.join(TOOLS)}.")
    run = documents.load(store, meeting.materials, Run)
    settings = settings_of(store, meeting.run)
    tool = parse(kind, request.arguments)
    if tool.RIGHT == "run" and not settings.sandbox.enabled:
        raise Denied("This run has no sandbox, so its meeting runs no commands.", "Check it out.")
    tree = trees_of(store, meeting.id, run, request.branch)[1]
    git = None
    if tool.RIGHT == "run":
        git = repositories.for_agent(store, settings, home, tree, sees_start=True)
    with workspaces.lease(tree) as workspace:
        sandbox = SandboxWorkspace(settings, workspace.path, home, git=git)
        result = use(tool, ToolContext(store, sandbox, job, lambda: tree, process.MAX_OUTPUT))
        if sandbox.salvage.failed:
            return result
        leave_out = {name.encode() for name in settings.dependency_dirs}
        after = workspace.save(leave_out, Path(settings.repo)).tree
    if isinstance(tool, Save) and result.ok and not tool.version and after == tree:
        raise Conflict(f"{tool.path} is ignored, so the scratch copy cannot keep it.")
    with store.write() as txn:
        SCRATCH.put(txn, f"{meeting.id}|{request.branch}", after)
    return result
