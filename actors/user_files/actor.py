"""The actor that takes people's file requests, and the effects that carry them out."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.checkout import checkout
from ...storage.files.user_folders import scan_user_folder
from ...storage.files.workspaces import Workspaces
from ...storage.text import clip
from ..agents.messages import Understood
from ..agents.tool_call import WORKSPACE_TOOLS
from ..board.main_line.reverting import RevertPlan
from ..board.records import PROJECTS, Project
from ..kernel import documents
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Envelope, Failed, Refusal, Refused
from ..kernel.instructions import Cancel, Instruction, Send, Start, answer
from ..kernel.machine import Machine
from ..kernel.records import HUMAN
from ..sandbox import process
from ..sandbox.extras import Extras
from ..sandbox.workspace import SandboxWorkspace
from ..tools.base import Result, ToolContext, parse
from ..tools.files import Save
from ..tools.toolbox import MAX_COMMAND, RunCommand, use
from ..verdicts.runners.runner import Runner
from . import commands, project_revert, scratch
from .apply import deliver
from .commands import Command
from .project_delivery import ProjectDelivery
from .requests import (
    ADDRESS,
    CheckedOut,
    Checkout,
    Deliver,
    Delivered,
    Export,
    FileRequest,
    Finished,
    PlanRevert,
    RunInFolder,
    StopCommand,
    StopInFolder,
    Take,
    Taken,
    TryOut,
    UseTool,
)

BEHAVIOUR = ADDRESS
Steps = Iterator[Instruction]
R = TypeVar("R", bound=FileRequest)


class State(msgspec.Struct):
    askers: dict[str, tuple[str, str]] = {}  # By envelope id: its sender and run.
    commands: dict[str, Command] = {}  # Likewise, those that run in scratch copies and folders.


class UserFiles(Machine[State]):
    """Runs each request as an effect, and passes its result on.

    Receives a `FileRequest`: `Take`, `Checkout`, `UseTool`, `RunInFolder`, `StopInFolder`,
    `TryOut`, `StopCommand`, `Deliver`, `Export` or `PlanRevert`. From the request's effect it
    receives `Finished` or `Failed`.

    Sends whoever asked `Finished`, which names a document with the result, or `Refused`. A request
    that has no result gets `Understood`.
    """

    def __init__(self, store: Store, printed: Callable[[str], str]) -> None:
        """`printed` returns the output so far of the command with a given id."""
        rules = {
            Take: _start,
            Checkout: _start,
            UseTool: _start,
            RunInFolder: partial(_run_in_folder, store),
            StopInFolder: partial(_stop, store, printed),
            TryOut: partial(_try_out, store),
            StopCommand: partial(_stop, store, printed),
            Deliver: _start,
            Export: _start,
            PlanRevert: _start,
            Finished: _on_finished,
            Failed: partial(_on_failed, store),
        }
        super().__init__(State, rules, lambda state: not (state.askers or state.commands))


def _start(state: State, request: FileRequest, envelope: Envelope) -> Steps:
    state.askers[envelope.id] = (envelope.sender, envelope.run)
    yield Start(envelope.id, request)


def _try_out(store: Store, state: State, request: TryOut, envelope: Envelope) -> Steps:
    if request.tool != RunCommand.NAME:
        yield from _start(state, request, envelope)
        return
    try:
        copy = scratch.open_copy(store, request.meeting, request.branch)
        line = parse(RunCommand, request.arguments).command
    except Error as error:
        raise Refusal(error.message, error.hint) from error
    command = Command(
        id=envelope.id,
        run=copy.run,
        meeting=copy.meeting,
        branch=copy.branch,
        line=clip(line, MAX_COMMAND),
        by=envelope.sender,
        started=envelope.time,
    )
    yield from _start_command(state, command, request, envelope)


def _run_in_folder(store: Store, state: State, request: RunInFolder, envelope: Envelope) -> Steps:
    line = parse(RunCommand, store.get(request.arguments).decode()).command
    command = Command(
        id=envelope.id,
        folder=request.settings.repo,
        line=clip(line, MAX_COMMAND),
        by=envelope.sender,
        started=envelope.time,
    )
    yield from _start_command(state, command, request, envelope)


def _start_command(
    state: State, command: Command, request: TryOut | RunInFolder, envelope: Envelope
) -> Steps:
    state.commands[command.id] = command
    yield from commands.record_start(command)
    if isinstance(request, RunInFolder) or request.detached:
        yield Start(command.id, request)
        yield answer(envelope, Understood())
    else:
        yield from _start(state, request, envelope)


def _stop(
    store: Store,
    printed: Callable[[str], str],
    state: State,
    request: StopCommand | StopInFolder,
    envelope: Envelope,
) -> Steps:
    if isinstance(request, StopInFolder):
        place = commands.folder_place(request.folder)
    else:
        place = commands.scratch_place(request.meeting, request.branch)
    why = f"{envelope.sender.removeprefix(HUMAN)} stopped it."
    for command in list(state.commands.values()):
        if command.place == place and request.id in ("", command.id):
            stopped = _without_result(store, f"{printed(command.id).rstrip()}\n{why}".lstrip("\n"))
            yield Cancel(command.id)
            yield from _end_command(state, command.id, stopped)
            yield from _answer(state, command.id, stopped)
    yield answer(envelope, Understood())


def _on_finished(state: State, finished: Finished, envelope: Envelope) -> Steps:
    yield from _end_command(state, envelope.slot, finished)
    yield from _answer(state, envelope.slot, finished)


def _on_failed(store: Store, state: State, failed: Failed, envelope: Envelope) -> Steps:
    if envelope.slot in state.commands:
        yield from _end_command(state, envelope.slot, _without_result(store, failed.error))
    yield from _answer(state, envelope.slot, Refused(failed.error))


def _without_result(store: Store, why: str) -> Finished:
    """Return the end of a command that was cut short."""
    return _finished(store, Result(False, why))


def _finished(store: Store, result: object, tree: str | None = None) -> Finished:
    return Finished(documents.publish(store, "", "desk", result), tree)


def _end_command(state: State, id: str, finished: Finished) -> Steps:
    if command := state.commands.pop(id, None):
        yield from commands.record_end(replace(command, result=finished.result, tree=finished.tree))


def _answer(state: State, id: str, body: Finished | Refused) -> Steps:
    """Answer whoever waits. Nobody does for a command that is detached, or was stopped."""
    if id in state.askers:
        sender, run = state.askers.pop(id)
        yield Send(sender, body, answers=id, run=run)


def _scratch_pool(request: TryOut) -> tuple[str, int]:
    """Keep commands apart, so that no save waits for one."""
    return ("scratch command", 4) if request.tool == RunCommand.NAME else ("scratch", 1)


def _apply_pool(request: Deliver) -> tuple[str, int]:
    """Keep each project apart, so that nothing else waits for its tests."""
    return (f"apply {request.run}" if request.line else "apply", 1)


class FileEffects:
    """The work behind each `FileRequest`. Its methods run in the effects' threads."""

    def __init__(
        self,
        store: Store,
        workspaces: Workspaces,
        home: Path,
        runner_for: Callable[[Project, Job], Runner],
    ) -> None:
        """`runner_for` gives what tests a project's trees."""
        self._runner_for = runner_for
        self._store = store
        self._workspaces = workspaces
        self._home = home

    def effects(self) -> list[Effect[Any]]:
        return [
            self._effect(Take, self._take_snapshot, pool="scan", size=2),
            self._effect(Checkout, self._checkout, pool="scan", size=2),
            self._effect(UseTool, self._use_tool, pool="person's tool", size=8),
            # Not costly: a service that stops should not wait for a person's hanging test.
            Effect(TryOut, self._try_out, _scratch_pool, harmless=lambda _: False),
            Effect(
                RunInFolder,
                self._run_in_folder,
                lambda _: ("folder command", 4),
                harmless=lambda _: False,
            ),
            Effect(
                Deliver,
                self._deliver_and_finish,
                _apply_pool,
                harmless=lambda _: False,
                costly=True,
            ),
            self._effect(PlanRevert, self._plan_revert, pool="revert", size=1),
            self._effect(Export, self._export, pool="scan", size=2),
        ]

    def _effect(
        self, kind: type[R], perform: Callable[[R, Job], object], *, pool: str, size: int
    ) -> Effect[R]:
        def run(request: R, job: Job) -> Finished:
            return _finished(self._store, perform(request, job))

        # Whoever asked may be gone, so nothing is begun again after a crash.
        return Effect(kind, run, pool=lambda _: (pool, size), harmless=lambda _: False, costly=True)

    def _take_snapshot(self, request: Take, job: Job) -> Taken:
        scan = scan_user_folder(self._store, self._home, Path(request.folder))
        now = time.time()
        id = snapshot_id(scan.tree, request.folder, now)
        snapshot = Snapshot(
            id=id, kind="root", tree=scan.tree, author=request.by, time=now, reason=request.folder
        )
        with self._store.write() as txn:
            SNAPSHOTS.put(txn, id, snapshot)
        return Taken(id, scan.files, scan.skipped)

    def _try_out(self, request: TryOut, job: Job) -> Finished:
        tried = scratch.try_out(self._store, self._workspaces, self._home, request, job)
        return _finished(self._store, tried.result, tried.tree)

    def _run_in_folder(self, request: RunInFolder, job: Job) -> Finished:
        """The result is about the files that it began on, since anyone may edit them meanwhile."""
        tree = scan_user_folder(self._store, self._home, Path(request.settings.repo)).tree
        result = self._use_tool(UseTool(RunCommand.NAME, request.arguments, request.settings), job)
        return _finished(self._store, result, tree)

    def _deliver_and_finish(self, request: Deliver, job: Job) -> Finished:
        return _finished(self._store, self._deliver(request, job))

    def _deliver(self, request: Deliver, job: Job) -> Delivered:
        if not request.line:
            return deliver(self._store, self._home, request)
        project = self._project(request.run)
        make_runner = partial(self._runner_for, project, job)
        return ProjectDelivery(self._store, self._home, project, request, make_runner).carry_out()

    def _plan_revert(self, request: PlanRevert, job: Job) -> RevertPlan:
        project = self._project(request.project)
        make_runner = partial(self._runner_for, project, job)
        return project_revert.plan(self._store, self._home, project, request, make_runner)

    def _project(self, id: str) -> Project:
        with self._store.read() as txn:
            return PROJECTS.get(txn, id) or Project(id=id)

    def _export(self, request: Export, job: Job) -> Delivered:
        as_patch = Deliver(
            request.run, "patch", dry_run=True, line=request.line, tests_only=request.tests_only
        )
        return self._deliver(as_patch, job)

    def _checkout(self, request: Checkout, job: Job) -> CheckedOut:
        return CheckedOut(request.folder, checkout(self._store, request.tree, Path(request.folder)))

    def _use_tool(self, request: UseTool, job: Job) -> Result:
        store = self._store
        folder = Path(request.settings.repo)
        kind = Save if request.tool == Save.NAME else WORKSPACE_TOOLS[request.tool]
        tool = parse(kind, store.get(request.arguments).decode())

        def tree() -> str:
            return scan_user_folder(store, self._home, folder).tree

        sandbox = SandboxWorkspace(request.settings, folder, self._home)
        network = tool.for_person(request.settings) if isinstance(tool, RunCommand) else None
        extras = Extras(network=network)
        return use(tool, ToolContext(store, sandbox, job, tree, process.MAX_OUTPUT, extras))
