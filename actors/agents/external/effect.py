"""The effect that invokes an external agent. To the loop it is a model's long reply."""

import json
import secrets
import tempfile
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

import msgspec

from ....storage.content import contexts
from ....storage.content.contexts import Call, ChatMessage
from ....storage.content.snapshots import snapshot_id
from ....storage.db.store import Store
from ....storage.files.checkout import remove
from ....storage.files.workspaces import Workspace, Workspaces
from ....storage.test_repository.repository import Repository
from ....storage.text import clip
from ...kernel.effects import Effect, Job
from ...kernel.envelope import Body
from ...kernel.kernel import Kernel
from ...kernel.records import STATES, Registration
from ...sandbox import dependencies, repositories
from ...sandbox.workspace import SandboxWorkspace
from ...settings.run import RunSettings, settings_of
from ...tools.install import InstallDependencies
from ...tools.toolbox import TOOLS
from ..control_tools.reports import Reply, Submit
from ..messages import EXTERNAL_PREFIX
from ..model_call import ModelCalled, specs_of
from ..shell_request import not_kept, side_of
from ..state import State
from ..tool_call import KeepChanges
from . import launching, prompting, reply_file
from .invocation import BoardAccess, Invocation, Step
from .permissions import Permissions
from .reply_file import PlannedCall
from .repo_settings import Renamed
from .updates import Updates

AT_ONCE = 8


class InvokeProgram(Body, frozen=True, kw_only=True):
    """The request for the effect, which the loop makes in the place of a model call."""

    TOPIC = "work"
    context: str
    tree: str
    allowed: tuple[str, ...]  # The names of the tools that the agent may call.
    default_tool: str = msgspec.field(name="usual")  # The one that it is expected to hand in with.
    keeps_changes: bool = msgspec.field(name="keeps")  # Whether its changes to files are wanted.
    aside: bool
    was_idle: bool = msgspec.field(name="idle")  # Its last invocation did nothing.
    # After this it is interrupted, so that its work so far is kept.
    max_seconds: float = msgspec.field(name="lasts")

    def summary(self) -> str:
        return "its program's invocation"


class Host(Protocol):
    """What the effect needs of the runtime."""

    @property
    def kernel(self) -> Kernel: ...

    def board_access(self, worker: Registration) -> AbstractContextManager[BoardAccess | None]: ...


class SessionMark(msgspec.Struct, frozen=True):
    """Where a session stood after an invocation. It is kept with that invocation's last message."""

    session: str
    agent: str
    token: str
    folder: str  # Some agents go on working there, wherever they are told that they are.


@dataclass
class ExternalAgents:
    """Carries out `InvokeProgram` in an effect's thread, and returns `ModelCalled`.

    The agent's changes to files and its hand-in become the tool calls of one reply.
    """

    store: Store
    workspaces: Workspaces
    home: Path
    host: Host
    mask: Callable[[str], str]  # Hides the secrets in a text.

    def __post_init__(self) -> None:
        self._latest_tokens: dict[str, str] = {}  # The token of each session's last invocation.

    def effect(self) -> Effect[InvokeProgram]:
        return Effect(InvokeProgram, self._invoke, lambda _: ("program", AT_ONCE), costly=True)

    def _invoke(self, request: InvokeProgram, job: Job) -> ModelCalled:
        me = job.owner
        settings = settings_of(self.store, me.run)
        program = me.card.program
        self.store.require_room()
        job.progress = f"{program.name} is at work"
        self.mask("")  # This takes note of the agent's tokens, before it can renew them.
        renamed = Renamed.of(self.store, settings.repo, request.tree)
        with (
            self.workspaces.lease(renamed.tree, me.address) as workspace,
            self._agents_home(me, request.aside) as home,
            self.host.board_access(me) as board_access,
            closing(Permissions(self.host.kernel, job, settings)) as permissions,
        ):
            side = side_of(me.card.role, read_only=not request.keeps_changes)
            git = self._repository(me, settings, renamed)
            sandbox = SandboxWorkspace(settings, workspace.path, self.home, side, git)
            invocation = self._prepare(request, job, sandbox, board_access, renamed, permissions)
            trouble = launching.run(invocation, sandbox, home, permissions)
            calls = reply_file.handed_in(workspace.path, request.default_tool)
            if request.keeps_changes and not invocation.filled_the_disk:
                tree, lost = self._save(workspace, settings, renamed)
            else:
                workspace.tree = None
                tree = request.tree
                lost = []
        if invocation.filled_the_disk:
            with self.workspaces.lease(renamed.tree, me.address):
                pass  # That empties the workspace of what it wrote.

        if trouble or invocation.cut_short:
            calls = []
        else:
            calls = calls or _implied_calls(request, invocation, tree)
            if calls:
                calls = self._installing_first(calls, request, settings, tree)
            elif tree == request.tree and request.was_idle:
                trouble = invocation.failed("handed nothing in, twice", invocation.steps[-1].text)
        if tree != request.tree or lost:
            calls.insert(0, PlannedCall(KeepChanges.NAME, json.dumps({"tree": tree, "lost": lost})))
        return ModelCalled(
            self._record(request, invocation, calls, resumable=not trouble),
            invocation.usage,
            provider=program.name,
            seconds=time.monotonic() - invocation.began,
            interrupted=invocation.cut_short,
            trouble=(f"{program.name} {trouble}", trouble.advice) if trouble else None,
        )

    def _repository(self, me: Registration, settings: RunSettings, renamed: Renamed) -> Repository:
        """Return the agent's git repository, in which the renaming of settings is no change."""
        if settings.start:
            start = Renamed.of(self.store, settings.repo, settings.start).tree
            settings = msgspec.structs.replace(settings, start=start)
        sees_start = me.card.may_read("start")
        return repositories.for_agent(
            self.store, settings, self.home, renamed.tree, sees_start=sees_start
        )

    def _installing_first(
        self, calls: list[PlannedCall], request: InvokeProgram, settings: RunSettings, tree: str
    ) -> list[PlannedCall]:
        """Return `calls`, led by an install if the agent has changed the dependencies."""
        install = InstallDependencies.NAME
        if install in request.allowed and dependencies.changed(
            self.store, settings, request.tree, tree
        ):
            return [PlannedCall(install, "{}"), *(call for call in calls if call.tool != install)]
        return calls

    def _save(
        self, workspace: Workspace, settings: RunSettings, renamed: Renamed
    ) -> tuple[str, list[str]]:
        """Return the tree that the invocation leaves, and the paths that are left out of it."""
        scan = workspace.save(
            {name.encode() for name in settings.dependency_dirs}, Path(settings.repo)
        )
        return renamed.restored(self.store, scan.tree), not_kept(workspace, scan, settings)

    @contextmanager
    def _agents_home(self, me: Registration, aside: bool) -> Generator[Path]:
        """Yield the role's home. A copy's is thrown away, since it may hear the other side."""
        root = self.workspaces.root / "homes"
        root.mkdir(exist_ok=True)
        if not aside:
            home = root / snapshot_id(*me.address.split("/")[:2])
            home.mkdir(exist_ok=True)
            yield home
            return
        home = Path(tempfile.mkdtemp(dir=root))
        try:
            yield home
        finally:
            remove(bytes(home))

    def _prepare(
        self,
        request: InvokeProgram,
        job: Job,
        sandbox: SandboxWorkspace,
        board_access: BoardAccess | None,
        renamed: Renamed,
        permissions: Permissions,
    ) -> Invocation:
        """Write the invocation's prompts, and find the session in which it can go on."""
        me = job.owner
        card = me.card
        folder = str(sandbox.seen_as)
        history = contexts.since(self.store, request.context)
        heard = max((n + 1 for n, m in enumerate(history) if m.role == "assistant"), default=0)
        mark = _mark_in(history[heard - 1], me, request.aside)
        must_fork = mark.agent != me.address
        if must_fork:
            latest_token = self._latest_tokens.get(mark.session)
        else:
            latest_token = self._latest_tokens.pop(mark.session, None)
        # A session that has gone on since, or that a crash cut off, knows more than this context.
        is_usable = latest_token == mark.token and mark.folder == folder

        names = [name for name in request.allowed if name not in TOOLS]
        tools = specs_of(names, card, sandbox.settings, self.home, job)
        instructions = prompting.instructions(
            tools, request.default_tool, request.keeps_changes, board_access, renamed.names
        )
        news = prompting.news(history[heard:]) or "Carry on."
        parts = (card.prompt, prompting.summary(history[:heard]), news, instructions)
        deadline = time.monotonic() + request.max_seconds
        return Invocation(
            program=card.program,
            job=job,
            folder=folder,
            full_prompt="\n\n".join(filter(None, parts)),
            follow_up_prompt=f"{news}\n\n{instructions}",
            session=mark.session if is_usable else "",
            must_fork=must_fork,
            board_access=board_access,
            permits=permissions.permits_tool,
            should_interrupt=lambda: is_interrupted(self.store, me) or time.monotonic() > deadline,
            updates=Updates(job, partial(self._masked, board_access)),
        )

    def _masked(self, board_access: BoardAccess | None, text: str) -> str:
        return self.mask(text.replace(board_access.token, "…") if board_access else text)

    def _record(
        self,
        request: InvokeProgram,
        invocation: Invocation,
        calls: list[PlannedCall],
        resumable: bool,
    ) -> str:
        """Return the context with all that the agent said and did, and the calls yet to be made."""
        context = request.context
        for step in invocation.steps[:-1]:
            context = _record_step(self.store, context, step)
        mark = SessionMark(
            session=invocation.session,
            agent=invocation.job.owner.address,
            token=secrets.token_hex(8),
            folder=invocation.folder,
        )
        if resumable and invocation.session and not request.aside:
            self._latest_tokens[invocation.session] = mark.token
        open_calls = tuple(
            Call(f"call_{context[:16]}_{number}", call.tool, call.arguments)
            for number, call in enumerate(calls)
        )
        last = ChatMessage(
            "assistant",
            invocation.steps[-1].text,
            open_calls,
            reasoning=msgspec.json.encode(mark).decode(),
            model=_model(invocation.program.name),
        )
        return contexts.extend(self.store, context, last)


def is_interrupted(store: Store, agent: Registration) -> bool:
    """Whether the agent's loop has had a pause, a steer or a recall, which ends the invocation."""
    with store.read() as txn:
        stored = STATES.get(txn, agent.address)
    state = msgspec.msgpack.decode(stored, type=State) if stored else State()
    return state.is_held_by_pause or state.is_recalled or state.has_new_steer


def _record_step(store: Store, context: str, step: Step) -> str:
    """Return `context` with a tool that the agent used by itself, as a call and its result."""
    arguments = {"title": step.title, "input": clip(json.dumps(step.input, default=str), 4000)}
    call = Call(f"call_{context[:16]}", step.tool, json.dumps(arguments))
    context = contexts.extend(store, context, ChatMessage("assistant", step.text, (call,)))
    result = ChatMessage("tool", step.output, answers=call.id, failed=step.failed)
    return contexts.extend(store, context, result)


def _mark_in(message: ChatMessage, me: Registration, aside: bool) -> SessionMark:
    """Return the mark that this agent's program left in `message`, or one of no session."""
    if message.model == _model(me.card.program.name) and message.reasoning and not aside:
        return msgspec.json.decode(message.reasoning, type=SessionMark)
    return SessionMark(session="", agent=me.address, token="", folder="")


def _implied_calls(request: InvokeProgram, invocation: Invocation, tree: str) -> list[PlannedCall]:
    """Take the agent's last words as its answer or, if it changed something, as its summary."""
    words = invocation.steps[-1].text.strip()[-2000:]
    if request.default_tool == Reply.NAME and words:
        return [PlannedCall(Reply.NAME, json.dumps({"text": words}))]
    if request.default_tool == Submit.NAME and tree != request.tree:
        return [PlannedCall(Submit.NAME, json.dumps({"summary": words}))]
    return []


def _model(name: str) -> str:
    return EXTERNAL_PREFIX + name
