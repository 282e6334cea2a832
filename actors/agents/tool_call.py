"""The effect in which an agent uses a tool, with whatever a person has granted for it."""

from dataclasses import replace
from pathlib import Path

import msgspec

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call, ChatMessage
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
from ..sandbox.workspace import Extras, SandboxWorkspace
from ..settings.run import RunSettings, settings_of
from ..tools import mcp_servers
from ..tools.base import Arguments, Result, Tool, ToolContext, parse
from ..tools.executor import ExecutionContext, execute
from ..tools.install import InstallDependencies
from ..tools.mcp_servers import ServerCall
from ..tools.toolbox import TOOLS, RunCommand, use
from . import network_grants
from .knowledge import SearchKnowledge
from .shell_request import ShellRequest, Used, not_kept_note, saved
from .skills import LoadSkill

USABLE: dict[str, type[Tool]] = TOOLS | {
    tool.NAME: tool for tool in (SearchKnowledge, LoadSkill, InstallDependencies)
}
COMMANDS = 8
MAX_SEARCHED = 4 << 20  # Of a file that a program changed.
APPROVAL = Need("approval")
Denial = tuple[Need, str]  # With the line that shows it.


def _held(
    store: Store, run: str, settings: RunSettings, tool: Tool, allowed: list[Need]
) -> set[Need]:
    line = command_of(tool, settings)
    with store.read() as txn:
        return {*allowed, *(approvals.granted(txn, run, settings.repo, line) if line else ())}


def _missing(tool: Tool, settings: RunSettings, held: set[Need]) -> Need | None:
    """What a person must grant before it runs at all."""
    if isinstance(tool, ServerCall) and tool.tool in tool.server.ask:
        return None if APPROVAL in held else APPROVAL
    wanted = network_grants.wanted(tool, settings)
    if not wanted:
        return None
    is_remote = isinstance(tool, ServerCall) and tool.server.url
    if not is_remote and settings.sandbox.enabled and not sandboxes.filters_hosts(settings):
        wanted = (hosts.UNFILTERED,)  # The sandbox can open nothing less.
    return network_grants.missing(wanted, held)


def lacking(store: Store, run: str, settings: RunSettings, tool: Tool) -> Need | None:
    """For an actor's turn, so the grants are read only if it needs one."""
    if not _missing(tool, settings, set()):
        return None
    return _missing(tool, settings, _held(store, run, settings, tool, []))


def command_of(tool: Arguments, settings: RunSettings) -> str:
    """The line that guardrails, grants and people judge a call by."""
    if isinstance(tool, InstallDependencies):
        return settings.tests.setup
    if isinstance(tool, ServerCall):
        return tool.line
    return tool.command if isinstance(tool, RunCommand) else ""


class KeepChanges(Tool, frozen=True):
    """A program's changes, as one step that guardrails can hold. Only the runtime calls it."""

    NAME = "keep_changes"
    RIGHT = "write"
    tree: str
    lost: list[str] = []  # What was left out of it.


def tool_of(card: Card, call: Call) -> Tool:
    if call.name in mcp_servers.listed(card):
        return ServerCall.of(card, call.name, call.arguments)
    return parse(USABLE.get(call.name, KeepChanges), call.arguments)


class Act(Body, frozen=True):
    """Make the first call in `context` that has no result."""

    tool: str
    context: str
    tree: str
    allowed: list[Need] = []  # For this call alone.
    password: str = ""  # The id of the request that one was given for.
    lacks: Need | None = None  # Then nothing runs, so a crash leaves no outcome unknown.

    def summary(self) -> str:
        return self.tool


class Acted(SystemMessage, frozen=True):
    tool: str
    ok: bool
    context: str
    tree: str
    need: Need | None = None  # It failed for want of this, and may be made again.
    denial: str = ""
    line: str = ""  # What a person is asked about.
    trip: Trip | None = None  # Its result stands only if a person allows that.

    def summary(self) -> str:
        return "ok" if self.ok else "failed"

    def announced(self) -> Announce:
        return Announce("tool.called", self.tool, {"tool": self.tool, "outcome": self.summary()})


class Acting:
    """Runs in effects' threads. `vault` holds passwords by request, until their one use."""

    def __init__(
        self, store: Store, workspaces: Workspaces, home: Path, vault: dict[str, str]
    ) -> None:
        self._store = store
        self._workspaces = workspaces
        self._home = home
        self._vault = vault

    def effect(self) -> Effect[Act]:
        # A file tool starts again from the committed tree. A command may reach beyond it.
        return Effect(
            Act,
            self._act,
            lambda _: ("tool", COMMANDS),
            lambda act: bool(act.lacks) or (act.tool != RunCommand.NAME and "__" not in act.tool),
            costly=True,
        )

    def _act(self, act: Act, job: Job) -> Acted:
        store, settings = self._store, settings_of(self._store, job.owner.run)
        call = contexts.unanswered(store, act.context)[0]
        if isinstance(tool := tool_of(job.owner.card, call), KeepChanges):
            return self._keep(tool, act, call, settings)
        room = calling.room(job.owner.card.model or settings.model, settings)[0]
        limit, line = min(process.MAX_OUTPUT, room // 6), command_of(tool, settings)
        place = ExecutionContext(store, self._workspaces, self._home, settings, job)
        held, denied = _held(store, job.owner.run, settings, tool, act.allowed), None
        if need := act.lacks or _missing(tool, settings, held):
            used = Used(Result(False, "Not run."), act.tree)
            denied = need, ""
        elif isinstance(tool, RunCommand):
            used, denied = self._command(tool, act, place, held, limit)
        else:
            used = _use(tool, act, place, held, limit)
            denied = _refusal(used, line, held, settings)
        result, tree, text = used.result, used.tree, used.result.output
        if result.exit_code is not None:
            text += f"\n[exit code {result.exit_code}]"
        if used.lost:
            text += f"\n{not_kept_note(used.lost)}"
        message = ChatMessage("tool", text, answers=call.id, failed=not result.ok)
        context = contexts.extend(store, act.context, message)
        trip = guardrails.on_output(settings.guardrails, text, trees.diff(store, act.tree, tree))
        need, said = denied or (None, "")
        return Acted(act.tool, result.ok, context, tree, need, headline(said, 300), line, trip)

    def _keep(self, tool: KeepChanges, act: Act, call: Call, settings: RunSettings) -> Acted:
        store, changes = self._store, list(trees.diff(self._store, act.tree, tool.tree))
        added = (trees.leaf(change.new) for change in changes)
        small = [entry for entry in added if entry and entry.size <= MAX_SEARCHED][:1000]
        texts = (trees.content(store, entry).decode(errors="replace") for entry in small)
        trips = (guardrails.on_output(settings.guardrails, text) for text in texts)
        trip = guardrails.on_output(settings.guardrails, "", changes) or next(
            filter(None, trips), None
        )
        text = not_kept_note(tool.lost) if tool.lost else "Noted."
        context = contexts.extend(store, act.context, ChatMessage("tool", text, answers=call.id))
        return Acted(act.tool, True, context, tool.tree, trip=trip)

    def _command(
        self, tool: RunCommand, act: Act, context: ExecutionContext, held: set[Need], limit: int
    ) -> tuple[Used, Denial | None]:
        me = context.job.owner
        settings = context.settings
        password = self._vault.pop(act.password, "")
        write = [need.path for need in held if need.path]

        def run(network: Network | None) -> Used:
            order = ShellRequest(
                act.tree, tool, me.address, me.card.role, limit, network, write, password
            )
            return execute(context, order)

        network = network_grants.network(held, tool.command, settings)
        used = run(network)
        if refusal := _refusal(used, tool.command, held, settings):
            return used, refusal
        output = "" if used.result.ok else used.result.output
        denied = approvals.denial(output, settings, self._home)
        if not denied or denied[0] in held or (password and denied[0].kind == "password"):
            return used, None
        if denied[0].kind != "network":
            return used, denied
        if network and network.unfiltered:
            return used, None
        if not sandboxes.filters_hosts(settings):
            return used, (Need("network", hosts=(hosts.UNFILTERED,)), denied[1])
        # A proxy that refuses every host learns which ones the command wants.
        if not network and (refusal := _refusal(run(Network()), tool.command, held, settings)):
            return used, (refusal[0], denied[1])
        result = used.result.noted(network_grants.IGNORED_THE_PROXY)
        return msgspec.structs.replace(used, result=result), None


def _refusal(used: Used, line: str, held: set[Need], settings: RunSettings) -> Denial | None:
    if used.result.ok or not used.refused:
        return None
    need = network_grants.after_refusal(used.refused, line, held, settings)
    return need, f"The sandbox refused it {hosts.described(used.refused)}."


def _use(tool: Tool, act: Act, context: ExecutionContext, held: set[Need], limit: int) -> Used:
    me = context.job.owner
    refusals = Refusals()
    network = network_grants.network(held, command_of(tool, context.settings), context.settings)
    if not network and isinstance(tool, InstallDependencies):
        network = Network()  # It knows no registry. The proxy learns which hosts to ask for.
    extras = Extras(network=network and replace(network, ask=refusals.note))
    with context.workspaces.lease(act.tree, me.address) as workspace:
        site = SandboxWorkspace(context.settings, workspace.path, context.home, me.card.role)
        result = use(
            tool, ToolContext(context.store, site, context.job, lambda: act.tree, limit, extras)
        )
        if result.exceeded == "disk" or (isinstance(tool, ServerCall) and not tool.server.writes):
            workspace.tree = None
        used = saved(workspace, tool, context.settings, Used(result, act.tree))
    return msgspec.structs.replace(used, refused=list(refusals.hosts))
