"""The desk's actor, which runs each errand as an effect and answers with its result."""

import time
from collections.abc import Callable, Iterator
from functools import partial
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
from ..kernel.actor import Machine
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Envelope, Failed, Refused
from ..kernel.instructions import Instruction, Send, Start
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
    Export,
    FileRequest,
    Finished,
    Take,
    Taken,
    TryOut,
    UseTool,
)

BEHAVIOUR = ADDRESS
E = TypeVar("E", bound=FileRequest)


class State(msgspec.Struct):
    askers: dict[str, tuple[str, str]] = {}  # By envelope id: its sender and run.


def _errand(state: State, request: FileRequest, envelope: Envelope) -> Iterator[Instruction]:
    state.askers[envelope.id] = envelope.sender, envelope.run
    yield Start(envelope.id, request)


def _ended(state: State, result: Finished | Failed, envelope: Envelope) -> Iterator[Instruction]:
    sender, run = state.askers.pop(envelope.slot)
    body = Refused(result.error) if isinstance(result, Failed) else result
    yield Send(sender, body, answers=envelope.slot, run=run)


class UserFiles(Machine[State]):
    def __init__(self) -> None:
        rules = dict.fromkeys((Take, Checkout, UseTool, TryOut, Deliver, Export), _errand)
        super().__init__(State, {**rules, Finished: _ended, Failed: _ended}, lambda s: not s.askers)


class FileEffects:
    """Runs in effects' threads."""

    def __init__(self, store: Store, workspaces: Workspaces, home: Path) -> None:
        self._try_out = partial(scratch.try_out, store, workspaces, home)
        self._deliver = partial(deliver, store, home)
        self._store = store
        self._home = home

    def effects(self) -> list[Effect[Any]]:
        return [
            self._effect(Take, self._take, "scan", 2),
            self._effect(Checkout, self._checkout, "scan", 2),
            self._effect(UseTool, self._use, "person's tool", 8),
            self._effect(TryOut, self._try_out, "scratch", 1),
            self._effect(Deliver, lambda errand, _: self._deliver(errand), "apply", 1),
            self._effect(
                Export,
                lambda e, _: self._deliver(Deliver(e.run, "patch", line=e.line)),
                "scan",
                2,
            ),
        ]

    def _effect(
        self, kind: type[E], do: Callable[[E, Job], object], pool: str, size: int
    ) -> Effect[E]:
        def run(request: E, job: Job) -> Finished:
            return Finished(documents.publish(self._store, "", "desk", do(request, job)))

        # Whoever asked may be gone, so nothing is begun again after a crash.
        return Effect(kind, run, lambda _: (pool, size), lambda _: False, costly=True)

    def _take(self, take: Take, job: Job) -> Taken:
        store, found = self._store, scan_user_folder(self._store, self._home, Path(take.folder))
        now = time.time()
        id = snapshot_id(found.tree, take.folder, now)
        snapshot = Snapshot(
            id=id, kind="root", tree=found.tree, author=take.by, time=now, reason=take.folder
        )
        with store.write() as txn:
            SNAPSHOTS.put(txn, id, snapshot)
        return Taken(id, found.files, found.skipped)

    def _checkout(self, request: Checkout, job: Job) -> CheckedOut:
        return CheckedOut(request.folder, checkout(self._store, request.tree, Path(request.folder)))

    def _use(self, request: UseTool, job: Job) -> Result:
        store, folder = self._store, Path(request.settings.repo)
        kind = Save if request.tool == Save.NAME else WORKSPACE_TOOLS[request.tool]
        tool = parse(kind, store.get(request.arguments).decode())

        def tree() -> str:
            return scan_user_folder(store, self._home, folder).tree

        site = SandboxWorkspace(request.settings, folder, self._home)
        extras = Extras(
            network=tool.for_person(request.settings) if isinstance(tool, RunCommand) else None
        )
        return use(tool, ToolContext(store, site, job, tree, process.MAX_OUTPUT, extras))
