"""The effect in which an agent uses a tool, with whatever a person has granted for it."""

import time
from dataclasses import replace
from pathlib import Path

import msgspec

from ...storage import contexts, trees
from ...storage.contexts import Message
from ...storage.store import Store
from ...storage.text import clip, headline, shown
from ...storage.workspaces import Workspace, Workspaces
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, Inner
from ..kernel.instructions import Announce
from ..models import calling
from ..safety import approvals, guardrails, passwords
from ..safety.approvals import Need
from ..safety.guardrails import Trip
from ..settings import Setup, setup_of
from ..tools import process
from ..tools.base import Arguments, Bench, Result, Tool, parse
from ..tools.installing import InstallDependencies
from ..tools.sandbox import Extras, Site
from ..tools.toolbox import TOOLS, RunCommand, use
from .knowledge import SearchKnowledge
from .skills import LoadSkill

USABLE: dict[str, type[Tool]] = TOOLS | {
    tool.NAME: tool for tool in (SearchKnowledge, LoadSkill, InstallDependencies)
}
COMMANDS = 8
WHOLE = 4 << 20  # Output is searched for a password before it is cut.
NETWORK = Need("network")
NOT_GRANTED = Result(False, "Not run: the network is not granted."), (NETWORK, "")


def command_of(tool: Arguments, setup: Setup) -> str:
    """The line that guardrails, grants and people judge a call by."""
    if isinstance(tool, InstallDependencies):
        return setup.tests.setup
    return tool.command if isinstance(tool, RunCommand) else ""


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
            lambda act: act.tool != RunCommand.NAME,
            costly=True,
        )

    def _act(self, act: Act, job: Job) -> Acted:
        store, setup = self._store, setup_of(self._store, job.owner.run)
        call = contexts.unanswered(store, act.context)[0]
        tool = parse(USABLE[call.name], call.arguments)
        room = calling.room(job.owner.card.model or setup.model, setup)[0]
        limit, tree, denied = min(process.MAX_OUTPUT, room // 6), act.tree, None
        line = command_of(tool, setup)
        with self._workspaces.lease(act.tree, job.owner.address) as workspace:
            site = Site(setup, workspace.path, self._home, job.owner.card.role)
            bench = Bench(store, site, job, lambda: act.tree, limit)
            if isinstance(tool, RunCommand):
                result, denied = self._command(tool, act, bench, workspace)
            elif isinstance(tool, InstallDependencies) and NETWORK not in self._held(
                act, line, job
            ):
                result, denied = NOT_GRANTED
            else:
                result = use(tool, bench)
            text = result.output
            if result.exit_code is not None:
                text += f"\n[exit code {result.exit_code}]"
            if tool.RIGHT != "read" and workspace.tree is not None:
                tree, lost = _save(workspace, tool, setup)
                text += f"\n[Not kept with your work: {', '.join(lost)}]" if lost else ""
        message = Message("tool", text, answers=call.id, failed=not result.ok)
        context = contexts.extend(store, act.context, message)
        trip = guardrails.on_output(setup.guardrails, text, trees.diff(store, act.tree, tree))
        need, said = denied or (None, "")
        return Acted(act.tool, result.ok, context, tree, need, headline(said, 300), line, trip)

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
            return NOT_GRANTED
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
