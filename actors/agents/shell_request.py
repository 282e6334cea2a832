"""Running an agent's shell command, here or on a worker, and saving what a tool changed."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Self

import msgspec

from ...storage.files.ignore import OuterRules
from ...storage.files.scan import Scan
from ...storage.files.user_folders import is_clutter
from ...storage.files.workspaces import Workspace, rules_around
from ...storage.text import clip, path_text
from ..network.hosts import Network, Refusals
from ..safety import passwords
from ..sandbox import repositories
from ..sandbox.extras import Extras
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import RunSettings
from ..tools.base import Result, Tool, ToolContext
from ..tools.files import EditFile, WriteFile
from ..tools.toolbox import RunCommand, use
from ..tools.workspace_request import ExecutionContext, WorkspaceRequest

MAX_UNCUT_OUTPUT = 4 << 20  # Output is searched for a password before it is cut.
MAX_NAMED = 20
NOTHING_IS_KEPT = "Nothing that your commands write is kept, not even for your next command."


class ToolOutcome(msgspec.Struct, frozen=True):
    """What a tool did: its result, and the files after it."""

    result: Result
    tree: str
    lost: list[str] = []  # What was left out of `tree`.
    refused: list[str] = []  # The hosts that it tried, and had no grant for.


class ShellRequest(WorkspaceRequest[ToolOutcome], frozen=True):
    tool: RunCommand
    agent: str
    role: str
    limit: int  # On its output, in characters.
    network: Network | None
    write: list[str]  # The paths outside the workspace that it has been granted.
    password: str
    read_only: bool = False  # What it writes is dropped.
    sees_start: bool = False  # Whether git may show it the starting code and its history.
    ignore_rules: OuterRules | None = None  # For a worker, which cannot see the repository.

    @property
    def workspace_owner(self) -> str:
        return self.agent

    @property
    def may_run_remotely(self) -> bool:
        """A granted path is of this machine, and a password does not leave it."""
        return not (self.write or self.password)

    def for_worker(self, context: ExecutionContext) -> Self:
        rules = rules_around(context.store, self.tree, Path(context.settings.repo))
        return msgspec.structs.replace(self, ignore_rules=rules)

    def resulting_tree(self, result: ToolOutcome) -> str:
        return result.tree

    def carry_out(self, context: ExecutionContext) -> ToolOutcome:
        refusals = Refusals()
        network = self.network and replace(self.network, ask=refusals.note)
        extras = Extras(write=list(map(Path, self.write)), network=network)
        side = side_of(self.role, read_only=self.read_only)
        git = repositories.for_agent(
            context.store, context.settings, context.home, self.tree, sees_start=self.sees_start
        )
        with context.workspaces.lease(self.tree, self.agent) as workspace:
            if self.ignore_rules:
                workspace.outer = self.ignore_rules
            sandbox = SandboxWorkspace(context.settings, workspace.path, context.home, side, git)
            tool_context = ToolContext(
                context.store, sandbox, context.job, lambda: self.tree, self.limit, extras
            )
            if self.password:
                result = self._run_with_password(tool_context, workspace)
            else:
                result = use(self.tool, tool_context)
            if sandbox.salvage.failed:
                workspace.tree = None
            if result.exceeded != "disk":
                outcome = save_changes(
                    workspace, self.tool, context.settings, ToolOutcome(result, self.tree)
                )
                if self.read_only and (outcome.tree != self.tree or outcome.lost):
                    workspace.tree = None
                    outcome = ToolOutcome(result.noted(NOTHING_IS_KEPT), self.tree)
                return msgspec.structs.replace(outcome, refused=list(refusals.hosts))
            workspace.tree = None
        with context.workspaces.lease(self.tree, self.agent):  # This frees the space.
            return ToolOutcome(result.noted("None of its changes were kept."), self.tree)

    def _run_with_password(self, context: ToolContext, workspace: Workspace) -> Result:
        began = time.time()
        password = self.password
        with passwords.supplied(self.tool.command, context.extras, password) as (line, extras):
            piped = msgspec.structs.replace(self.tool, command=line)
            result = use(piped, replace(context, extras=extras, limit=MAX_UNCUT_OUTPUT))
        output = clip(result.output.replace(password, passwords.HIDDEN), context.limit)
        if passwords.left_in(workspace.path, password, began):
            workspace.tree = None
            note = "It wrote the password to a file, so none of its changes were kept."
            return Result(False, f"{output}\n[{note}]", result.exit_code)
        return msgspec.structs.replace(result, output=output)


def side_of(role: str, *, read_only: bool) -> str:
    """Return whose build caches an agent uses. A read-only copy may have heard the other side."""
    return f"{role}.read-only" if read_only else role


def save_changes(
    workspace: Workspace, tool: Tool, settings: RunSettings, outcome: ToolOutcome
) -> ToolOutcome:
    """Return `outcome` with the files as the tool left them, unless those have been dropped."""
    if tool.RIGHT == "read" or workspace.tree is None:
        return outcome
    written = tool.path if isinstance(tool, WriteFile | EditFile) and outcome.result.ok else ""
    dependency_dirs = {name.encode() for name in settings.dependency_dirs}
    repo = Path(settings.repo)
    if written and (tree := workspace.save_file(written.encode(), dependency_dirs, repo)):
        return ToolOutcome(outcome.result, tree)
    scan = workspace.save(dependency_dirs, repo)
    return ToolOutcome(outcome.result, scan.tree, not_kept(workspace, scan, settings, written))


def not_kept(
    workspace: Workspace, scan: Scan, settings: RunSettings, written: str = ""
) -> list[str]:
    """Return the paths that `scan` has left out, each with the cause, for the agent to read.

    An ignored path is named when it appears, and whenever a file tool has `written` there.
    """
    target = written.removeprefix("./") + "/"
    lost = [f"{skip.path} ({skip.why})" for skip in scan.skipped]
    for path in sorted(scan.ignored):
        name = path_text(path)
        is_expected = (
            path in workspace.reported or name in settings.dependency_dirs or is_clutter(path)
        )
        if not is_expected or target.startswith(name + "/"):
            lost.append(f"{name} (ignored)")
    workspace.reported = set(scan.ignored)
    if len(lost) > MAX_NAMED:
        return [*lost[:MAX_NAMED], f"and {len(lost) - MAX_NAMED:,} more"]
    return lost


def not_kept_note(lost: list[str]) -> str:
    return f"[Not kept with your work: {', '.join(lost)}]"
