"""The actor that takes people's file requests, and the effects that carry them out."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.db.store import Store
from ...storage.files.checkout import checkout
from ...storage.files.user_folders import scan_user_folder
from ...storage.files.workspaces import Workspaces
from ..agents.tool_call import WORKSPACE_TOOLS
from ..kernel import documents
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Envelope, Failed, Refused
from ..kernel.instructions import Instruction, Send, Start
from ..kernel.machine import Machine
from ..sandbox import process
from ..sandbox.extras import Extras
from ..sandbox.workspace import SandboxWorkspace
from ..tools.base import Result, ToolContext, parse
from ..tools.files import Save
from ..tools.toolbox import RunCommand, use
from . import scratch
from .apply import deliver
from .requests import (
    ADDRESS,
    CheckedOut,
    Checkout,
    Deliver,
    Delivered,
    Export,
    FileRequest,
    Finished,
    Take,
    Taken,
    TryOut,
    UseTool,
)

BEHAVIOUR = ADDRESS
R = TypeVar("R", bound=FileRequest)


class State(msgspec.Struct):
    askers: dict[str, tuple[str, str]] = {}  # By envelope id: its sender and run.


class UserFiles(Machine[State]):
    """Runs each request as an effect, and passes its result on.

    Receives a `FileRequest`: `Take`, `Checkout`, `UseTool`, `TryOut`, `Deliver` or `Export`. From
    the request's effect it receives `Finished` or `Failed`.

    Sends whoever asked `Finished`, which names a document with the result, or `Refused`.
    """

    def __init__(self) -> None:
        rules = {
            Take: _start,
            Checkout: _start,
            UseTool: _start,
            TryOut: _start,
            Deliver: _start,
            Export: _start,
            Finished: _answer,
            Failed: _answer,
        }
        super().__init__(State, rules, lambda state: not state.askers)


def _start(state: State, request: FileRequest, envelope: Envelope) -> Iterator[Instruction]:
    state.askers[envelope.id] = (envelope.sender, envelope.run)
    yield Start(envelope.id, request)


def _answer(state: State, result: Finished | Failed, envelope: Envelope) -> Iterator[Instruction]:
    sender, run = state.askers.pop(envelope.slot)
    body = Refused(result.error) if isinstance(result, Failed) else result
    yield Send(sender, body, answers=envelope.slot, run=run)


class FileEffects:
    """The work behind each `FileRequest`. Its methods run in the effects' threads."""

    def __init__(self, store: Store, workspaces: Workspaces, home: Path) -> None:
        self._store = store
        self._workspaces = workspaces
        self._home = home

    def effects(self) -> list[Effect[Any]]:
        return [
            self._effect(Take, self._take_snapshot, pool="scan", size=2),
            self._effect(Checkout, self._checkout, pool="scan", size=2),
            self._effect(UseTool, self._use_tool, pool="person's tool", size=8),
            self._effect(TryOut, self._try_out, pool="scratch", size=1),
            self._effect(Deliver, self._deliver, pool="apply", size=1),
            self._effect(Export, self._export, pool="scan", size=2),
        ]

    def _effect(
        self, kind: type[R], perform: Callable[[R, Job], object], *, pool: str, size: int
    ) -> Effect[R]:
        def run(request: R, job: Job) -> Finished:
            return Finished(documents.publish(self._store, "", "desk", perform(request, job)))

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

    def _try_out(self, request: TryOut, job: Job) -> Result:
        return scratch.try_out(self._store, self._workspaces, self._home, request, job)

    def _deliver(self, request: Deliver, job: Job) -> Delivered:
        return deliver(self._store, self._home, request)

    def _export(self, request: Export, job: Job) -> Delivered:
        as_patch = Deliver(request.run, "patch", line=request.line, tests_only=request.tests_only)
        return deliver(self._store, self._home, as_patch)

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
