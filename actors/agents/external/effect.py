"""The effect in which a program takes a turn. To the loop it is one long reply of a model."""

import json
import secrets
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import msgspec

from ....storage.content import contexts
from ....storage.content.contexts import Call, ChatMessage
from ....storage.content.snapshots import snapshot_id
from ....storage.db.store import Store
from ....storage.files.checkout import remove
from ....storage.files.workspaces import Workspace, Workspaces
from ....storage.text import clip
from ...kernel.effects import Effect, Job
from ...kernel.envelope import Body
from ...kernel.kernel import Kernel
from ...kernel.records import Registration
from ...sandbox import access, credentials, dependencies
from ...sandbox.extras import Extras
from ...sandbox.workspace import SandboxWorkspace
from ...settings import extras as packages
from ...settings.run import RunSettings, settings_of
from ...tools.install import InstallDependencies
from ...tools.toolbox import TOOLS
from ..control_tools.reports import Reply, Submit
from ..messages import EXTERNAL_PREFIX, RUN_CONTROLS, RunControls
from ..model_call import ModelCalled, specs_of
from ..shell_request import not_kept
from ..tool_call import KeepChanges
from . import command, installed, prompting, reply_file
from .permissions import Permissions
from .repo_settings import Renamed
from .turn import BoardAccess, Trouble, Turn

AT_ONCE = 8


class TakeExternalTurn(Body, frozen=True, kw_only=True):
    """The request for the effect, which the loop makes in the place of a model call."""

    TOPIC = "work"
    context: str
    tree: str
    allowed: tuple[str, ...]  # The names of the tools that the agent may call.
    default_tool: str = msgspec.field(name="usual")  # The one that it is expected to hand in with.
    keeps_changes: bool = msgspec.field(name="keeps")  # Whether its changes to files are wanted.
    aside: bool
    was_idle: bool = msgspec.field(name="idle")  # Its last turn did nothing.
    pausable: bool
    # After this it is interrupted, so that its work so far is kept.
    max_seconds: float = msgspec.field(name="lasts")

    def summary(self) -> str:
        return "its program's turn"


class Host(Protocol):
    @property
    def kernel(self) -> Kernel: ...

    def board_access(self, worker: Registration) -> AbstractContextManager[BoardAccess | None]: ...


class _Mark(msgspec.Struct, frozen=True):
    """Where a session stood after a turn. It is kept with that turn's last message."""

    session: str
    agent: str
    token: str
    folder: str  # Some agents go on working there, wherever they are told that they are.


@dataclass
class ExternalAgents:
    """Runs in effects' threads."""

    store: Store
    workspaces: Workspaces
    home: Path
    host: Host

    def __post_init__(self) -> None:
        self._latest: dict[str, str] = {}  # The token of each session's last turn.

    def effect(self) -> Effect[TakeExternalTurn]:
        return Effect(TakeExternalTurn, self._work, lambda _: ("program", AT_ONCE), costly=True)

    def _work(self, work: TakeExternalTurn, job: Job) -> ModelCalled:
        me = job.owner
        settings = settings_of(self.store, me.run)
        program = me.card.program
        self.store.require_room()
        job.progress = f"{program.name} is at work"
        renamed = Renamed.of(self.store, settings.repo, work.tree)
        with (
            self.workspaces.lease(renamed.tree, me.address) as workspace,
            self._own_home(me, work.aside) as home,
            self.host.board_access(me) as badge,
            closing(Permissions(self.host.kernel, job, settings)) as permissions,
        ):
            site = SandboxWorkspace(settings, workspace.path, self.home, me.card.role)
            turn = self._turn(work, job, site, badge, renamed, permissions)
            trouble = _take(turn, site, home, permissions)
            calls = reply_file.handed_in(workspace.path, work.default_tool)
            if work.keeps_changes and not turn.filled_the_disk:
                tree, lost = self._saved(workspace, settings, renamed)
            else:
                workspace.tree = None
                tree = work.tree
                lost = []
        if turn.filled_the_disk:
            with self.workspaces.lease(renamed.tree, me.address):
                pass  # That empties the workspace of what it wrote.

        if trouble or turn.cut_short:
            calls = []
        else:
            calls = calls or _implied(work, turn, tree)
            if not calls and tree == work.tree and work.was_idle:
                trouble = turn.failed("handed nothing in, twice", turn.steps[-1].text)
        installs = InstallDependencies.NAME
        if (
            calls
            and installs in work.allowed
            and dependencies.changed(self.store, settings, work.tree, tree)
        ):
            calls = [(installs, "{}"), *(call for call in calls if call[0] != installs)]
        if tree != work.tree or lost:
            calls.insert(0, (KeepChanges.NAME, json.dumps({"tree": tree, "lost": lost})))
        return ModelCalled(
            self._recorded(work, turn, calls, sound=not trouble),
            turn.usage,
            provider=program.name,
            seconds=time.monotonic() - turn.began,
            interrupted=turn.cut_short,
            trouble=(f"{program.name} {trouble}", trouble.advice) if trouble else None,
        )

    def _saved(
        self, workspace: Workspace, settings: RunSettings, renamed: Renamed
    ) -> tuple[str, list[str]]:
        """The tree that the turn leaves, and what is left out of it."""
        found = workspace.save(
            {name.encode() for name in settings.dependency_dirs}, Path(settings.repo)
        )
        return renamed.restored(self.store, found.tree), not_kept(workspace, found, settings)

    @contextmanager
    def _own_home(self, me: Registration, aside: bool) -> Generator[Path]:
        """Each role has its own. A copy's is thrown away, since it may hear the other side."""
        (root := self.workspaces.root / "homes").mkdir(exist_ok=True)
        home = root / snapshot_id(*me.address.split("/")[:2])
        home = Path(tempfile.mkdtemp(dir=root)) if aside else home
        home.mkdir(exist_ok=True)
        try:
            yield home
        finally:
            if aside:
                remove(bytes(home))

    def _turn(
        self,
        work: TakeExternalTurn,
        job: Job,
        site: SandboxWorkspace,
        badge: BoardAccess | None,
        renamed: Renamed,
        permissions: Permissions,
    ) -> Turn:
        me = job.owner
        card = me.card
        history = contexts.since(self.store, work.context)
        cut = max((n + 1 for n, m in enumerate(history) if m.role == "assistant"), default=0)
        last = history[cut - 1]
        mark = _Mark(session="", agent=me.address, token="", folder="")
        if last.model == _model(card.program.name) and last.reasoning and not work.aside:
            mark = msgspec.json.decode(last.reasoning, type=_Mark)
        forks = mark.agent != me.address
        # A session that has gone on since, or that a crash cut off, knows more than this context.
        latest = self._latest.get if forks else self._latest.pop
        usable = latest(mark.session, None) == mark.token and mark.folder == str(site.seen_as)
        session = mark.session if usable else ""
        names = [name for name in work.allowed if name not in TOOLS]
        tools = specs_of(names, card, site.settings, self.home, job)
        ending = prompting.closing(
            tools, work.default_tool, work.keeps_changes, badge, renamed.names
        )
        news = prompting.news(history[cut:]) or "Carry on."
        whole = (card.prompt, prompting.summary(history[:cut]), news, ending)
        return Turn(
            card.program,
            job,
            str(site.seen_as),
            "\n\n".join(filter(None, whole)),
            f"{news}\n\n{ending}",
            session,
            forks,
            badge,
            permissions.for_tool,
            self._interruption(me, work),
        )

    def _interruption(self, me: Registration, work: TakeExternalTurn) -> Callable[[], bool]:
        """A pause or a steer ends its turn early."""

        def orders() -> RunControls:
            with self.store.read() as txn:
                return RUN_CONTROLS.get(txn, me.run) or RunControls()

        heard = len(orders().steers)
        end = time.monotonic() + work.max_seconds

        def interrupted() -> bool:
            now = orders()
            steered = any(s.to in ("", me.card.role, me.branch) for s in now.steers[heard:])
            ordered = (now.paused and work.pausable) or (steered and not work.aside)
            return ordered or time.monotonic() > end

        return interrupted

    def _recorded(
        self, work: TakeExternalTurn, turn: Turn, calls: list[tuple[str, str]], sound: bool
    ) -> str:
        """The context, with all that it said and did, and the calls that are yet to be made."""
        store = self.store
        context = work.context
        model = _model(turn.program.name)
        for step in turn.steps[:-1]:
            arguments = {
                "title": step.title,
                "input": clip(json.dumps(step.input, default=str), 4000),
            }
            call = Call(f"call_{context[:16]}", step.tool, json.dumps(arguments))
            context = contexts.extend(store, context, ChatMessage("assistant", step.text, (call,)))
            result = ChatMessage("tool", step.output, answers=call.id, failed=step.failed)
            context = contexts.extend(store, context, result)
        mark = _Mark(turn.session, turn.job.owner.address, secrets.token_hex(8), turn.folder)
        if sound and turn.session and not work.aside:
            self._latest[turn.session] = mark.token
        made = (Call(f"call_{context[:16]}_{n}", *call) for n, call in enumerate(calls))
        reasoning = msgspec.json.encode(mark).decode()
        last = ChatMessage(
            "assistant", turn.steps[-1].text, tuple(made), reasoning=reasoning, model=model
        )
        return contexts.extend(store, context, last)


def _implied(work: TakeExternalTurn, turn: Turn, tree: str) -> list[tuple[str, str]]:
    """Its last words will do as an answer or, if it changed something, to submit with."""
    words = turn.steps[-1].text.strip()[-2000:]
    if work.default_tool == Reply.NAME and words:
        return [(Reply.NAME, json.dumps({"text": words}))]
    if work.default_tool == Submit.NAME and tree != work.tree:
        return [(Submit.NAME, json.dumps({"summary": words}))]
    return []


def _model(name: str) -> str:
    return EXTERNAL_PREFIX + name


def _take(
    turn: Turn, site: SandboxWorkspace, home: Path, permissions: Permissions
) -> Trouble | None:
    """What went wrong, if anything. A limit that it met is the cause of whatever else did."""
    trouble = None
    try:
        _run(turn, site, home, permissions)
    except Trouble as error:
        trouble = error
    return turn.over_limit(turn.exceeded) if turn.exceeded else trouble


def _run(turn: Turn, site: SandboxWorkspace, home: Path, permissions: Permissions) -> None:
    try:
        installed.require(turn.program)
    except access.NotInstalled as error:
        advice = f"{error.hint or 'Fix that'}. Then resume it."
        raise Trouble(f"cannot start. {error.message}", advice) from error
    with credentials.lent(turn.program, home) as program:
        argv, extras = access.granted(program, home)
        if extras.network:
            extras = replace(extras, network=permissions.network(turn, extras.network))
        _start(turn, site, argv, extras)


def _start(turn: Turn, site: SandboxWorkspace, argv: list[str], extras: Extras) -> None:
    if badge := turn.badge:
        board = {
            "FOLKMOOT_URL": badge.url,
            "FOLKMOOT_TOKEN": badge.token,
            "FOLKMOOT_TASK": badge.task,
        }
        extras = replace(extras, env={**extras.env, **board})
    if turn.program.protocol == "command":
        command.take(turn, site, argv, extras)
        return
    packages.require("acp")
    from . import acp_client

    acp_client.take(turn, site, argv, extras)
