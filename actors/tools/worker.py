"""What runs on a Dask worker. It has a cache of objects, and neither the store nor a model key."""

import functools
import importlib.metadata
import pickle
import threading
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import distributed
from msgspec.structs import replace

from ...storage.content import transfer
from ...storage.db.store import Store
from ...storage.errors import Error, explain
from ...storage.files.workspaces import Workspaces
from ...storage.test_repository import history
from ..cards import Card
from ..kernel.effects import Cancelled, Job
from ..kernel.records import Registration
from ..sandbox import repositories
from ..settings.run import RunSettings
from . import install
from .workspace_request import ExecutionContext, WorkspaceRequest

VERSION = importlib.metadata.version("folkmoot")
TOPIC = "folkmoot"  # Of the scheduler's events.
POLL = 0.5
_opening = threading.Lock()


@dataclass(frozen=True)
class Parcel:
    """What the runtime sends to a worker."""

    request: WorkspaceRequest[Any]
    settings: RunSettings
    slot: int
    setup_tree: str  # The tree on which to run the set-up command first, if any.
    history_tree: str | None = None  # The copy of the git history, once a worker has asked.

    def packed(self, objects: transfer.Objects) -> tuple[str, bytes]:
        """Return the version and a pickle, which the scheduler passes on without opening it."""
        return VERSION, pickle.dumps((self, objects))


class Failure(NamedTuple):
    """The parts of an `Error` that was raised on a worker."""

    code: str
    message: str
    hint: str = ""


@dataclass(frozen=True)
class Answer:
    """What a worker sends back: the objects that it needs first, an error, or the result."""

    worker: str
    missing: list[str] = field(default_factory=list[str])
    lacks_history: bool = False  # It has neither the repository nor a copy of its history.
    result: Any = None
    objects: transfer.Objects = field(default_factory=transfer.Objects)  # Those that it made.
    error: Failure | None = None


class _Cache(NamedTuple):
    store: Store
    workspaces: Workspaces
    complete_trees: set[str]  # Known to have all their objects in `store`.


@functools.cache
def _open_cache(home: Path) -> _Cache:
    home.mkdir(mode=0o700, exist_ok=True)
    store = Store(home / "cache")
    return _Cache(store, Workspaces(store, home / "workspaces"), complete_trees=set())


def receive(packed: tuple[str, bytes]) -> Answer:
    """Carry a packed parcel out. This is the task that Dask runs."""
    worker: Any = distributed.get_worker()
    version, pickled = packed
    try:
        if version != VERSION:
            raise Error(f"It has Folkmoot {VERSION}, and the runtime has {version}.")
        parcel, objects = pickle.loads(pickled)
        return _carry_out(worker, parcel, objects)
    except Error as error:
        return Answer(worker.address, error=Failure(error.code, error.message, error.hint))
    except (OSError, Cancelled) as error:
        return Answer(worker.address, error=Failure(Error.code, explain(error)))


@contextmanager
def _job_of_task(worker: Any) -> Generator[Job]:
    """Yield a job that is cancelled when the current task is.

    Dask stops no task that has begun. It only marks one that is cancelled, or whose client has
    gone, so a thread watches for that mark.
    """
    job = Job(Registration("worker", "", Card("worker")))
    ended = threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not ended.wait(POLL):
            if task.state == "cancelled":
                job.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield job
    finally:
        ended.set()


def _carry_out(worker: Any, parcel: Parcel, objects: transfer.Objects) -> Answer:
    home = Path(worker.local_directory, "folkmoot")
    request = parcel.request
    with _opening:
        store, workspaces, complete_trees = _open_cache(home)
    transfer.unpack(store, objects)
    if objects:
        size = sum(map(len, objects.values()))
        worker.log_event(TOPIC, {"objects": len(objects), "bytes": size})
    settings = parcel.settings
    may_ask_for_history = settings.head and parcel.history_tree is None
    if may_ask_for_history and not repositories.history_of(settings, home):
        return Answer(worker.address, lacks_history=True)
    needed = {
        request.tree,
        parcel.setup_tree,
        parcel.history_tree,
        settings.start,
        settings.surroundings,
    }
    missing: list[str] = []
    for tree in filter(None, needed):
        missing += transfer.missing_objects(store, tree, complete_trees)
    if missing:
        return Answer(worker.address, missing=missing)
    if parcel.history_tree:
        cache_folder = repositories.cache_folder(settings, home)
        history.from_tree(store, parcel.history_tree, settings.head, cache_folder)

    worker.log_event(TOPIC, {"order": type(request).__name__})
    try:
        with _job_of_task(worker) as job:
            job.slot = parcel.slot
            context = ExecutionContext(store, workspaces, home, parcel.settings, job)
            if parcel.settings.tests.setup and parcel.setup_tree:
                installed = install.once(
                    store, workspaces, home, parcel.settings, parcel.setup_tree, job
                )
                settings = replace(parcel.settings, installed=str(installed))
                context = ExecutionContext(store, workspaces, home, settings, job)
            result = request.carry_out(context)
    finally:
        workspaces.release(request.workspace_owner)
    new_objects = transfer.changed_objects(store, request.tree, request.resulting_tree(result))
    return Answer(worker.address, result=result, objects=new_objects)
