"""The effect in which an agent uses a tool, with whatever a person has granted for it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call, ChatMessage
from ...storage.content.trees import Change
from ...storage.db.store import Store
from ...storage.files.workspaces import Workspaces
from ...storage.text import headline
from ..cards import Card
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, SystemMessage
from ..kernel.instructions import Announce
from ..models import calling
from ..network import hosts
from ..network.hosts import Network, Refusals
from ..safety import approvals, guardrails
from ..safety.approvals import Need
from ..safety.guardrails import Trip
from ..sandbox import process, sandboxes
from ..sandbox.extras import Extras
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import RunSettings, settings_of
from ..tools import mcp_servers
from ..tools.base import MAX_READ, Arguments, Result, Tool, ToolContext, parse
from ..tools.executor import execute
from ..tools.install import InstallDependencies
from ..tools.mcp_servers import ServerCall
from ..tools.toolbox import TOOLS, RunCommand, use
from ..tools.workspace_request import ExecutionContext
from . import network_grants, roles
from .knowledge import SearchKnowledge
from .shell_request import ShellRequest, ToolOutcome, not_kept_note, save_changes
from .skills import LoadSkill

WORKSPACE_TOOLS: dict[str, type[Tool]] = TOOLS | {
    tool.NAME: tool for tool in (SearchKnowledge, LoadSkill, InstallDependencies)
}
MAX_PARALLEL_CALLS = 8
MAX_SEARCHED = 4 << 20  # Of a file that an external agent changed.
MAX_SEARCHED_FILES = 1000
APPROVAL = Need("approval")


class _Denial(NamedTuple):
    """What a call failed for want of."""

    need: Need
    evidence: str = ""  # The line of its output that shows it.


def _held_grants(
    store: Store, run: str, settings: RunSettings, tool: Tool, allowed: list[Need]
) -> set[Need]:
    """Return the needs that are met for a call: those `allowed` once, and the standing grants."""
    line = command_of(tool, settings)
    if not line:
        return set(allowed)
    with store.read() as txn:
        return {*allowed, *approvals.granted(txn, run, settings.repo, line)}


def _first_unmet_need(tool: Tool, settings: RunSettings, held: set[Need]) -> Need | None:
    """Return what a person must grant before the tool runs at all."""
    if isinstance(tool, ServerCall) and tool.tool in tool.server.ask:
        return None if APPROVAL in held else APPROVAL
    wanted = network_grants.wanted(tool, settings)
    if not wanted:
        return None
    is_remote = isinstance(tool, ServerCall) and tool.server.url
    if not is_remote and settings.sandbox.enabled and not sandboxes.filters_hosts(settings):
        wanted = (hosts.UNFILTERED,)  # The sandbox can open nothing less.
    return network_grants.missing(wanted, held)


def missing_grant(store: Store, run: str, settings: RunSettings, tool: Tool) -> Need | None:
    """Return what the call lacks.

    This runs in an actor's turn, so the grants are read only if the call needs one.
    """
    if not _first_unmet_need(tool, settings, set()):
        return None
    return _first_unmet_need(tool, settings, _held_grants(store, run, settings, tool, []))


def command_of(tool: Arguments, settings: RunSettings) -> str:
    """Return the line that guardrails, grants and people judge a call by."""
    if isinstance(tool, InstallDependencies):
        return settings.tests.setup
    if isinstance(tool, ServerCall):
        return tool.line
    return tool.command if isinstance(tool, RunCommand) else ""


class KeepChanges(Tool, frozen=True):
    """An external agent's changes, as a step that guardrails can hold. No model may call it."""

    NAME = "keep_changes"
    RIGHT = "write"
    tree: str
    lost: list[str] = []  # What was left out of it.


def tool_of(card: Card, call: Call) -> Tool:
    if call.name in mcp_servers.listed(card):
        return ServerCall.of(card, call.name, call.arguments)
    return parse(WORKSPACE_TOOLS.get(call.name, KeepChanges), call.arguments)


class CallTool(Body, frozen=True):
    """Make the first call in `context` that has no result."""

    TOPIC = "act"
    tool: str
    context: str
    tree: str
    allowed: list[Need] = []  # Granted for this call alone.
    password: str = ""  # The id of the request that one was given for.
    lacks: Need | None = None  # If set, nothing runs, so a crash leaves no outcome unknown.
    read_only: bool = False  # What a command writes is dropped.
    count: int = 1  # More makes the next calls too. Then all are reads.

    def summary(self) -> str:
        return self.tool if self.count == 1 else f"{self.count} reads"


class ToolCalled(SystemMessage, frozen=True):
    """The result of a `CallTool`: the context with the call's result, and the files after it."""

    TOPIC = "acted"
    tool: str
    ok: bool
    context: str
    tree: str
    need: Need | None = None  # It failed for want of this, and may be made again.
    denial: str = ""  # The line of its output that shows that.
    line: str = ""  # What a person is asked about.
    trip: Trip | None = None  # Its result stands only if a person allows that.

    def summary(self) -> str:
        return "ok" if self.ok else "failed"

    def announced(self) -> Announce:
        return Announce("tool.called", self.tool, {"tool": self.tool, "outcome": self.summary()})


class ToolsCalled(SystemMessage, frozen=True):
    """The results of several reads, in order. One that trips a guardrail is the last."""

    results: list[ToolCalled]

    def summary(self) -> str:
        return ", ".join(result.summary() for result in self.results)


class ToolCaller:
    """Carries out `CallTool`, in the effects' threads."""

    def __init__(
        self, store: Store, workspaces: Workspaces, home: Path, vault: dict[str, str]
    ) -> None:
        """`vault` holds passwords by their approval request's id, until their one use."""
        self._store = store
        self._workspaces = workspaces
        self._home = home
        self._vault = vault

    def effect(self) -> Effect[CallTool]:
        return Effect(
            CallTool, self._call, lambda _: ("tool", MAX_PARALLEL_CALLS), _is_harmless, costly=True
        )

    def _call(self, request: CallTool, job: Job) -> ToolCalled | ToolsCalled:
        """Make the calls in order, since they share a workspace and a guardrail may stop one."""
        results = [self._call_first(request, job)]
        while len(results) < request.count and not results[-1].trip:
            job.check()
            rest = msgspec.structs.replace(request, context=results[-1].context)
            results.append(self._call_first(rest, job))
        return results[0] if len(results) == 1 else ToolsCalled(results)

    def _call_first(self, request: CallTool, job: Job) -> ToolCalled:
        return job.step(request, lambda: self._make_first_call(request, job))

    def _make_first_call(self, request: CallTool, job: Job) -> ToolCalled:
        store = self._store
        settings = settings_of(store, job.owner.run)
        call = contexts.unanswered(store, request.context)[0]
        tool = tool_of(job.owner.card, call)
        if isinstance(tool, KeepChanges):
            return self._keep_changes(tool, request, call, settings)
        context = ExecutionContext(store, self._workspaces, self._home, settings, job)
        outcome, denial = self._run(tool, request, context)

        text = outcome.result.output
        if outcome.result.exit_code is not None:
            text += f"\n[exit code {outcome.result.exit_code}]"
        if outcome.lost:
            text += f"\n{not_kept_note(outcome.lost)}"
        message = ChatMessage(
            "tool",
            text,
            answers=call.id,
            failed=not outcome.result.ok,
            sources=outcome.result.sources,
        )
        changes = trees.diff(store, request.tree, outcome.tree)
        return ToolCalled(
            tool=call.name,
            ok=outcome.result.ok,
            context=contexts.extend(store, request.context, message),
            tree=outcome.tree,
            need=denial.need if denial else None,
            denial=headline(denial.evidence, 300) if denial else "",
            line=command_of(tool, settings),
            trip=guardrails.on_output(settings.guardrails, text, changes),
        )

    def _run(
        self, tool: Tool, request: CallTool, context: ExecutionContext
    ) -> tuple[ToolOutcome, _Denial | None]:
        """Run the tool with the grants that it holds, unless it is known to lack one."""
        me = context.job.owner
        settings = context.settings
        limit = min(process.MAX_OUTPUT, _room_for_result(context))
        held = _held_grants(self._store, me.run, settings, tool, request.allowed)
        if need := request.lacks or _first_unmet_need(tool, settings, held):
            return ToolOutcome(Result(False, "Not run."), request.tree), _Denial(need)
        if isinstance(tool, RunCommand):
            return self._run_command(tool, request, context, held, limit)
        outcome = _run_in_workspace(tool, request.tree, context, held, limit)
        return outcome, _refused_hosts(outcome, command_of(tool, settings), held, settings)

    def _keep_changes(
        self, tool: KeepChanges, request: CallTool, call: Call, settings: RunSettings
    ) -> ToolCalled:
        changes = list(trees.diff(self._store, request.tree, tool.tree))
        trip = _tripped_by_changes(self._store, changes, settings)
        text = not_kept_note(tool.lost) if tool.lost else contexts.ACKNOWLEDGED
        message = ChatMessage("tool", text, answers=call.id)
        context = contexts.extend(self._store, request.context, message)
        return ToolCalled(request.tool, ok=True, context=context, tree=tool.tree, trip=trip)

    def _run_command(
        self,
        tool: RunCommand,
        request: CallTool,
        context: ExecutionContext,
        held: set[Need],
        limit: int,
    ) -> tuple[ToolOutcome, _Denial | None]:
        """Run a shell command and, if it fails, work out whether a grant would help."""
        me = context.job.owner
        settings = context.settings
        password = self._vault.pop(request.password, "")

        def run(network: Network | None) -> ToolOutcome:
            shell_request = ShellRequest(
                tree=request.tree,
                tool=tool,
                agent=me.address,
                role=me.card.role,
                limit=limit,
                network=network,
                write=[need.path for need in held if need.path],
                password=password,
                read_only=request.read_only,
                sees_start=me.card.may_read("start"),
            )
            return execute(context, shell_request)

        network = network_grants.network(held, tool.command, settings)
        outcome = run(network)
        if refusal := _refused_hosts(outcome, tool.command, held, settings):
            return outcome, refusal
        output = "" if outcome.result.ok else outcome.result.output
        in_output = approvals.denial(output, settings, self._home)
        if not in_output:
            return outcome, None
        need, evidence = in_output
        if need in held or (password and need.kind == "password"):
            return outcome, None
        if need.kind != "network":
            return outcome, _Denial(need, evidence)
        if network and network.unfiltered:
            return outcome, None
        if not sandboxes.filters_hosts(settings):
            return outcome, _Denial(Need("network", hosts=(hosts.UNFILTERED,)), evidence)
        if not network:
            # A proxy that refuses every host learns which ones the command wants.
            probe = run(Network())
            if refusal := _refused_hosts(probe, tool.command, held, settings):
                return outcome, _Denial(refusal.need, evidence)
        result = outcome.result.noted(network_grants.IGNORED_THE_PROXY)
        return msgspec.structs.replace(outcome, result=result), None


def _room_for_result(context: ExecutionContext) -> int:
    """Return how many bytes of its context the agent can spare for the result of one call."""
    model = roles.model_of(context.job.owner.card, context.settings)
    return calling.room(model, context.settings)[0] // 6


def _is_harmless(request: CallTool) -> bool:
    """Whether the call may be made again after a crash.

    A file tool starts again from the committed tree. A command or an MCP tool may reach beyond it.
    """
    is_mcp_tool = "__" in request.tool
    return bool(request.lacks) or not (request.tool == RunCommand.NAME or is_mcp_tool)


def _tripped_by_changes(store: Store, changes: list[Change], settings: RunSettings) -> Trip | None:
    """Return the first guardrail that the changes trip, or that the changed files' text does."""
    if trip := guardrails.on_output(settings.guardrails, "", changes):
        return trip
    files = (trees.leaf(change.new) for change in changes)
    small = [file for file in files if file and file.size <= MAX_SEARCHED]
    for file in small[:MAX_SEARCHED_FILES]:
        text = trees.content(store, file).decode(errors="replace")
        if trip := guardrails.on_output(settings.guardrails, text):
            return trip
    return None


def _refused_hosts(
    outcome: ToolOutcome, line: str, held: set[Need], settings: RunSettings
) -> _Denial | None:
    """Return the hosts to ask for, if the call failed after the proxy refused it some."""
    if outcome.result.ok or not outcome.refused:
        return None
    need = network_grants.after_refusal(outcome.refused, line, held, settings)
    return _Denial(need, f"The sandbox refused it {hosts.described(outcome.refused)}.")


def _run_in_workspace(
    tool: Tool, tree: str, context: ExecutionContext, held: set[Need], limit: int
) -> ToolOutcome:
    """Run any tool but a shell command, always on this machine."""
    me = context.job.owner
    settings = context.settings
    refusals = Refusals()
    network = network_grants.network(held, command_of(tool, settings), settings)
    if not network and isinstance(tool, InstallDependencies):
        network = Network()  # It knows no registry. The proxy learns which hosts to ask for.
    extras = Extras(network=network and replace(network, ask=refusals.note))
    with context.workspaces.lease(tree, me.address) as workspace:
        sandbox = SandboxWorkspace(settings, workspace.path, context.home, me.card.role)
        read_limit = min(MAX_READ, _room_for_result(context))
        tool_context = ToolContext(
            context.store, sandbox, context.job, lambda: tree, limit, extras, read_limit
        )
        result = use(tool, tool_context)
        if result.exceeded == "disk" or (isinstance(tool, ServerCall) and not tool.server.writes):
            workspace.tree = None  # Its changes are dropped.
        outcome = save_changes(workspace, tool, settings, ToolOutcome(result, tree))
    return msgspec.structs.replace(outcome, refused=list(refusals.hosts))
