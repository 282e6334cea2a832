"""The effect in which an agent uses a tool, with whatever a person has granted for it."""

from dataclasses import replace
from pathlib import Path

import msgspec

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call, ChatMessage
from ...storage.db.store import Store
from ...storage.files.workspaces import Workspaces
from ...storage.text import headline
from ..kernel.cards import Card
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


def _held(store: Store, run: str, setup: RunSettings, tool: Tool, allowed: list[Need]) -> set[Need]:
    line = command_of(tool, setup)
    with store.read() as txn:
        return {*allowed, *(approvals.granted(txn, run, setup.repo, line) if line else ())}


def _missing(tool: Tool, setup: RunSettings, held: set[Need]) -> Need | None:
    """What a person must grant before it runs at all."""
    if isinstance(tool, ServerCall) and tool.tool in tool.server.ask:
        return None if APPROVAL in held else APPROVAL
    wanted = network_grants.wanted(tool, setup)
    if not wanted:
        return None
    is_remote = isinstance(tool, ServerCall) and tool.server.url
    if not is_remote and setup.sandbox.enabled and not sandboxes.filters_hosts(setup):
        wanted = (hosts.UNFILTERED,)  # The sandbox can open nothing less.
    return network_grants.missing(wanted, held)


def lacking(store: Store, run: str, setup: RunSettings, tool: Tool) -> Need | None:
    """For an actor's turn, so the grants are read only if it needs one."""
    if not _missing(tool, setup, set()):
        return None
    return _missing(tool, setup, _held(store, run, setup, tool, []))


def command_of(tool: Arguments, setup: RunSettings) -> str:
    """The line that guardrails, grants and people judge a call by."""
    if isinstance(tool, InstallDependencies):
        return setup.tests.setup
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
        store, setup = self._store, settings_of(self._store, job.owner.run)
        call = contexts.unanswered(store, act.context)[0]
        if isinstance(tool := tool_of(job.owner.card, call), KeepChanges):
            return self._keep(tool, act, call, setup)
        room = calling.room(job.owner.card.model or setup.model, setup)[0]
        limit, line = min(process.MAX_OUTPUT, room // 6), command_of(tool, setup)
        place = ExecutionContext(store, self._workspaces, self._home, setup, job)
        held, denied = _held(store, job.owner.run, setup, tool, act.allowed), None
        if need := act.lacks or _missing(tool, setup, held):
            used = Used(Result(False, "Not run."), act.tree)
            denied = need, ""
        elif isinstance(tool, RunCommand):
            used, denied = self._command(tool, act, place, held, limit)
        else:
            used = _use(tool, act, place, held, limit)
            denied = _refusal(used, line, held, setup)
        result, tree, text = used.result, used.tree, used.result.output
        if result.exit_code is not None:
            text += f"\n[exit code {result.exit_code}]"
        if used.lost:
            text += f"\n{not_kept_note(used.lost)}"
        message = ChatMessage("tool", text, answers=call.id, failed=not result.ok)
        context = contexts.extend(store, act.context, message)
        trip = guardrails.on_output(setup.guardrails, text, trees.diff(store, act.tree, tree))
        need, said = denied or (None, "")
        return Acted(act.tool, result.ok, context, tree, need, headline(said, 300), line, trip)

    def _keep(self, tool: KeepChanges, act: Act, call: Call, setup: RunSettings) -> Acted:
        store, changes = self._store, list(trees.diff(self._store, act.tree, tool.tree))
        added = (trees.leaf(change.new) for change in changes)
        small = [entry for entry in added if entry and entry.size <= MAX_SEARCHED][:1000]
        texts = (trees.content(store, entry).decode(errors="replace") for entry in small)
        trips = (guardrails.on_output(setup.guardrails, text) for text in texts)
        trip = guardrails.on_output(setup.guardrails, "", changes) or next(
            filter(None, trips), None
        )
        text = not_kept_note(tool.lost) if tool.lost else "Noted."
        context = contexts.extend(store, act.context, ChatMessage("tool", text, answers=call.id))
        return Acted(act.tool, True, context, tool.tree, trip=trip)

    def _command(
        self, tool: RunCommand, act: Act, place: ExecutionContext, held: set[Need], limit: int
    ) -> tuple[Used, Denial | None]:
        me = place.job.owner
        setup = place.setup
        password = self._vault.pop(act.password, "")
        write = [need.path for need in held if need.path]

        def run(network: Network | None) -> Used:
            order = ShellRequest(
                act.tree, tool, me.address, me.card.role, limit, network, write, password
            )
            return execute(place, order)

        network = network_grants.network(held, tool.command, setup)
        used = run(network)
        if refusal := _refusal(used, tool.command, held, setup):
            return used, refusal
        output = "" if used.result.ok else used.result.output
        denied = approvals.denial(output, setup, self._home)
        if not denied or denied[0] in held or (password and denied[0].kind == "password"):
            return used, None
        if denied[0].kind != "network":
            return used, denied
        if network and network.unfiltered:
            return used, None
        if not sandboxes.filters_hosts(setup):
            return used, (Need("network", hosts=(hosts.UNFILTERED,)), denied[1])
        # A proxy that refuses every host learns which ones the command wants.
        if not network and (refusal := _refusal(run(Network()), tool.command, held, setup)):
            return used, (refusal[0], denied[1])
        result = used.result.noted(network_grants.IGNORED_THE_PROXY)
        return msgspec.structs.replace(used, result=result), None


def _refusal(used: Used, line: str, held: set[Need], setup: RunSettings) -> Denial | None:
    if used.result.ok or not used.refused:
        return None
    need = network_grants.after_refusal(used.refused, line, held, setup)
    return need, f"The sandbox refused it {hosts.described(used.refused)}."


def _use(tool: Tool, act: Act, place: ExecutionContext, held: set[Need], limit: int) -> Used:
    me = place.job.owner
    refusals = Refusals()
    network = network_grants.network(held, command_of(tool, place.setup), place.setup)
    if not network and isinstance(tool, InstallDependencies):
        network = Network()  # It knows no registry. The proxy learns which hosts to ask for.
    extras = Extras(network=network and replace(network, ask=refusals.note))
    with place.workspaces.lease(act.tree, me.address) as workspace:
        site = SandboxWorkspace(place.setup, workspace.path, place.home, me.card.role)
        result = use(
            tool, ToolContext(place.store, site, place.job, lambda: act.tree, limit, extras)
        )
        if result.exceeded == "disk" or (isinstance(tool, ServerCall) and not tool.server.writes):
            workspace.tree = None
        used = saved(workspace, tool, place.setup, Used(result, act.tree))
    return msgspec.structs.replace(used, refused=list(refusals.hosts))
