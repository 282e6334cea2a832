"""The effect in which an agent uses a tool, with whatever a person has granted for it."""

import time
from dataclasses import replace
from pathlib import Path

import msgspec

from ...storage import contexts, trees
from ...storage.contexts import Call, Message
from ...storage.store import Store
from ...storage.text import clip, headline, shown
from ...storage.workspaces import Workspace, Workspaces
from ..kernel.cards import Card
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, Inner
from ..kernel.instructions import Announce
from ..models import calling
from ..safety import approvals, guardrails, passwords
from ..safety.approvals import Need
from ..safety.guardrails import Trip
from ..settings import Setup, setup_of
from ..tools import process, servers
from ..tools.base import Arguments, Bench, Result, Tool, parse
from ..tools.installing import InstallDependencies
from ..tools.sandbox import Extras, Site
from ..tools.servers import ServerCall
from ..tools.toolbox import TOOLS, RunCommand, use
from .knowledge import SearchKnowledge
from .skills import LoadSkill

USABLE: dict[str, type[Tool]] = TOOLS | {
    tool.NAME: tool for tool in (SearchKnowledge, LoadSkill, InstallDependencies)
}
COMMANDS = 8
WHOLE = 4 << 20  # Output is searched for a password before it is cut.
NETWORK = Need("network")


def _not_granted(need: Need) -> tuple[Result, tuple[Need, str]]:
    return Result(False, f"Not run: {need} is not granted."), (need, "")


def _needs(tool: Tool) -> list[Need]:
    """What a person must grant before it runs at all."""
    if isinstance(tool, ServerCall):
        asks, remote = tool.tool in tool.server.ask, tool.server.network or bool(tool.server.url)
        return [Need("approval")] if asks else [NETWORK] * remote
    return [NETWORK] * isinstance(tool, InstallDependencies)


def command_of(tool: Arguments, setup: Setup) -> str:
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


def tool_of(card: Card, call: Call) -> Tool:
    if call.name in servers.listed(card):
        return ServerCall.of(card, call.name, call.arguments)
    return parse(USABLE.get(call.name, KeepChanges), call.arguments)


class Act(Body, frozen=True):
    """Make the first call in `context` that has no result."""

    tool: str
    context: str
    tree: str
    allowed: list[Need] = []  # For this call alone.
    password: str = ""  # The id of the request that one was given for.

    def summary(self) -> str:
        return self.tool


class Acted(Inner, frozen=True):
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
            lambda act: act.tool != RunCommand.NAME and "__" not in act.tool,
            costly=True,
        )

    def _act(self, act: Act, job: Job) -> Acted:
        store, setup = self._store, setup_of(self._store, job.owner.run)
        call = contexts.unanswered(store, act.context)[0]
        if isinstance(tool := tool_of(job.owner.card, call), KeepChanges):
            return self._keep(tool, act, call, setup)
        room = calling.room(job.owner.card.model or setup.model, setup)[0]
        limit, tree, denied = min(process.MAX_OUTPUT, room // 6), act.tree, None
        line = command_of(tool, setup)
        with self._workspaces.lease(act.tree, job.owner.address) as workspace:
            site = Site(setup, workspace.path, self._home, job.owner.card.role)
            bench = Bench(store, site, job, lambda: act.tree, limit)
            if isinstance(tool, RunCommand):
                result, denied = self._command(tool, act, bench, workspace)
            elif lacking := [n for n in _needs(tool) if n not in self._held(act, line, job)]:
                result, denied = _not_granted(lacking[0])
            else:
                result = use(tool, bench)
            text = result.output
            if result.exit_code is not None:
                text += f"\n[exit code {result.exit_code}]"
            if isinstance(tool, ServerCall) and not tool.server.writes:
                workspace.tree = None
            if tool.RIGHT != "read" and workspace.tree is not None:
                tree, lost = _save(workspace, tool, setup)
                text += f"\n[Not kept with your work: {', '.join(lost)}]" if lost else ""
        message = Message("tool", text, answers=call.id, failed=not result.ok)
        context = contexts.extend(store, act.context, message)
        trip = guardrails.on_output(setup.guardrails, text, trees.diff(store, act.tree, tree))
        need, said = denied or (None, "")
        return Acted(act.tool, result.ok, context, tree, need, headline(said, 300), line, trip)

    def _keep(self, tool: KeepChanges, act: Act, call: Call, setup: Setup) -> Acted:
        store, changes = self._store, list(trees.diff(self._store, act.tree, tool.tree))
        added = (trees.leaf(change.new) for change in changes)
        small = [entry for entry in added if entry and entry.size <= WHOLE][:1000]
        texts = (trees.content(store, entry).decode(errors="replace") for entry in small)
        trips = (guardrails.on_output(setup.guardrails, text) for text in texts)
        trip = guardrails.on_output(setup.guardrails, "", changes) or next(
            filter(None, trips), None
        )
        context = contexts.extend(store, act.context, Message("tool", "Noted.", answers=call.id))
        return Acted(act.tool, True, context, tool.tree, trip=trip)

    def _held(self, act: Act, line: str, job: Job) -> set[Need]:
        repo = setup_of(self._store, job.owner.run).repo
        with self._store.read() as txn:
            return {*act.allowed, *approvals.granted(txn, job.owner.run, repo, line)}

    def _command(
        self, tool: RunCommand, act: Act, bench: Bench, workspace: Workspace
    ) -> tuple[Result, tuple[Need, str] | None]:
        setup, password = bench.site.setup, self._vault.pop(act.password, "")
        held = self._held(act, tool.command, bench.job)
        network = NETWORK in held
        if tool.network and setup.sandbox.enabled and not network:
            return _not_granted(NETWORK)
        extras = Extras(write=[Path(need.path) for need in held if need.path], network=network)
        if password:
            result = _with_password(tool, replace(bench, extras=extras), password, workspace)
        else:
            result = use(tool, replace(bench, extras=extras))
        denied = None if result.ok else approvals.denial(result.output, setup, self._home)
        if denied and (denied[0] in held or (password and denied[0].kind == "password")):
            denied = None
        return result, denied


def _with_password(tool: RunCommand, bench: Bench, password: str, workspace: Workspace) -> Result:
    began = time.time()
    with passwords.supplied(tool.command, bench.extras, password) as (line, extras):
        piped = msgspec.structs.replace(tool, command=line)
        result = use(piped, replace(bench, extras=extras, limit=WHOLE))
    output = clip(result.output.replace(password, passwords.HIDDEN), bench.limit)
    if passwords.left_in(workspace.path, password, began):
        workspace.tree = None
        self_made = "It wrote the password to a file, so none of its changes were kept."
        return Result(False, f"{output}\n[{self_made}]", result.exit_code)
    return Result(result.ok, output, result.exit_code)


def _save(workspace: Workspace, tool: Tool, setup: Setup) -> tuple[str, list[str]]:
    """The new tree, and what was left out of it."""
    saved = workspace.save({name.encode() for name in setup.lent})
    lost = [f"{skip.path} ({skip.why})" for skip in saved.skipped[:5]]
    path = getattr(tool, "path", "").removeprefix("./") + "/"
    lost += [f"{shown(p)} (ignored)" for p in saved.ignored if path.startswith(shown(p) + "/")]
    return saved.tree, lost
