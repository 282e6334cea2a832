"""What runs on a Dask worker. It has a cache of objects, and neither the store nor a model key."""

import functools
import importlib.metadata
import pickle
import threading
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import distributed
from msgspec.structs import replace

from ...storage.content import transfer
from ...storage.db.store import Store
from ...storage.errors import Error, explain
from ...storage.files.workspaces import Workspaces
from ..cards import Card
from ..kernel.effects import Cancelled, Job
from ..kernel.records import Registration
from ..sandbox import dependencies
from ..sandbox.workspace import SandboxWorkspace
from ..settings.run import RunSettings
from . import install
from .workspace_request import ExecutionContext, WorkspaceRequest

VERSION = importlib.metadata.version("folkmoot")
TOPIC = "folkmoot"  # Of the scheduler's events.
POLL = 0.5
_opening, _installing = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class Parcel:
    order: WorkspaceRequest[Any]
    settings: RunSettings
    slot: int
    needs: str  # A tree, on which to run the set-up command first.

    def packed(self, objects: transfer.Objects) -> tuple[str, bytes]:
        """So that the scheduler passes it on without looking into it."""
        return VERSION, pickle.dumps((self, objects))


@dataclass(frozen=True)
class Answer:
    worker: str
    lacks: list[str] = field(default_factory=list[str])
    result: Any = None
    objects: transfer.Objects = field(default_factory=transfer.Objects)
    error: tuple[str, str, str] | None = None


@functools.cache
def _cache(home: Path) -> tuple[Store, Workspaces, set[str]]:
    home.mkdir(mode=0o700, exist_ok=True)
    return (store := Store(home / "cache")), Workspaces(store, home / "workspaces"), set()


def receive(packed: tuple[str, bytes]) -> Answer:
    me: Any = distributed.get_worker()
    try:
        if packed[0] != VERSION:
            raise Error(f"It has Folkmoot {VERSION}, and the runtime has {packed[0]}.")
        return _carry_out(me, *pickle.loads(packed[1]))
    except Error as error:
        return Answer(me.address, error=(error.code, error.message, error.hint))
    except (OSError, Cancelled) as error:
        return Answer(me.address, error=(Error.code, explain(error), ""))


@contextmanager
def _while_wanted(me: Any) -> Generator[Job]:
    """Dask stops no task that has begun. It only marks one that is cancelled, or whose client has
    gone, so this watches for that mark."""
    job, over = Job(Registration("worker", "", Card("worker"))), threading.Event()
    task = me.state.tasks[me.get_current_task()]

    def watch() -> None:
        while not over.wait(POLL):
            if task.state == "cancelled":
                job.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield job
    finally:
        over.set()


def _carry_out(me: Any, parcel: Parcel, objects: transfer.Objects) -> Answer:
    home, order = Path(me.local_directory, "folkmoot"), parcel.order
    with _opening:
        store, workspaces, whole = _cache(home)
    transfer.unpack(store, objects)
    if objects:
        me.log_event(TOPIC, {"objects": len(objects), "bytes": sum(map(len, objects.values()))})
    needed = {order.tree, parcel.needs, parcel.settings.surroundings}
    if lacks := [
        address for tree in needed for address in transfer.missing_objects(store, tree, whole)
    ]:
        return Answer(me.address, lacks)
    me.log_event(TOPIC, {"order": type(order).__name__})
    try:
        with _while_wanted(me) as job:
            job.slot = parcel.slot
            place = ExecutionContext(store, workspaces, home, parcel.settings, job)
            if parcel.settings.tests.setup and parcel.needs:
                settings = replace(parcel.settings, installed=str(_prepared(place, parcel.needs)))
                place = ExecutionContext(store, workspaces, home, settings, job)
            result = order.carry_out(place)
    finally:
        workspaces.release(order.workspace_owner)
    objects = transfer.changed_objects(store, order.tree, order.resulting_tree(result))
    return Answer(me.address, result=result, objects=objects)


def _prepared(context: ExecutionContext, tree: str) -> Path:
    target = dependencies.of_tree(context.store, context.settings, tree, context.home)
    with _installing:
        if not target.is_dir():
            with context.workspaces.lease(tree) as workspace:
                site = SandboxWorkspace(context.settings, workspace.path, context.home, "tests")
                if (done := install.install(site, context.job, 2000, target)).exit_code:
                    raise Error(f"`{context.settings.tests.setup}` failed: {done.output.strip()}")
    return target
