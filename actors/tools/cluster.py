"""Sending a workspace request to a Dask worker, with the objects that it asks for."""

import dataclasses
import secrets
import threading
import time
from pathlib import Path
from typing import Any, TypeVar, cast

import distributed
from msgspec.structs import replace

from ...storage.content import transfer, trees
from ...storage.errors import Error, coded, explain
from ...storage.test_repository import history
from ..sandbox import dependencies, repositories, sandboxes
from ..settings.run import Cluster, RunSettings
from . import worker
from .worker import Answer, Parcel
from .workspace_request import ExecutionContext, WorkspaceRequest

T = TypeVar("T")
BATCH = 32 << 20  # Bytes of objects in one parcel.
POLL = 0.5
MAX_AGENTS = 1000
_clients: dict[Cluster, Any] = {}
_connecting = threading.Lock()
_last_worker: dict[str, str] = {}  # By agent. Its ignored files are on that worker.


def execute(context: ExecutionContext, request: WorkspaceRequest[T]) -> T:
    """Have a worker carry `request` out, and store the files that it made."""
    store = context.store
    settings = context.settings
    agent = context.job.owner.address
    setup_tree = ""
    if settings.tests.setup:
        setup_tree = dependencies.approved(store, settings, request.tree, context.home)
    parcel = Parcel(
        request=request.for_worker(context),
        settings=_settings_for_worker(settings),
        slot=context.job.slot,
        setup_tree=setup_tree,
    )

    answer = _send(context, parcel, transfer.Objects(), _last_worker.get(agent))
    while answer.missing or answer.lacks_history:
        if answer.lacks_history:
            copy = repositories.history_of(settings, context.home)
            tree = history.as_tree(store, copy) if copy else trees.EMPTY
            parcel = dataclasses.replace(parcel, history_tree=tree)
        objects = transfer.pack(store, answer.missing, BATCH)
        answer = _send(context, parcel, objects, answer.worker)
    if error := answer.error:
        raise coded(error.code, f"On {answer.worker}: {error.message}", error.hint)

    transfer.unpack(store, answer.objects)
    new_tree = request.resulting_tree(answer.result)
    if new_tree != request.tree:
        changes = trees.diff(store, request.tree, new_tree)
        trees.require(store, ((change.path, change.new) for change in changes))
    if request.workspace_owner:
        if len(_last_worker) > MAX_AGENTS:
            _last_worker.clear()
        _last_worker[agent] = answer.worker
    return answer.result


def _settings_for_worker(settings: RunSettings) -> RunSettings:
    """Return only what a worker needs. It is to use the sandbox that the meeting will name."""
    kind: Any = sandboxes.require(settings)
    sandbox = settings.sandbox if kind == sandboxes.NONE else replace(settings.sandbox, kind=kind)
    return RunSettings(
        repo=settings.repo,
        tests=settings.tests,
        sandbox=sandbox,
        head=settings.head,
        start=settings.start,
        surroundings=settings.surroundings,
    )


def _send(
    context: ExecutionContext,
    parcel: Parcel,
    objects: transfer.Objects,
    preferred_worker: str | None,
) -> Answer:
    """Submit `parcel` and wait. If a worker dies, the scheduler gives the parcel to another."""
    settings = context.settings.cluster
    job = context.job
    try:
        client = _client(settings)
        placement: dict[str, Any] = {}
        if preferred_worker:
            placement = {"workers": [preferred_worker], "allow_other_workers": True}
        key = f"folkmoot-{secrets.token_hex(8)}"
        future = client.submit(worker.receive, parcel.packed(objects), key=key, **placement)
        last_had_workers = time.monotonic()
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())  # pyright: ignore[reportUnknownLambdaType]
        while not job.cancelled:
            if ended.wait(POLL):
                return cast(Answer, future.result())
            if client.nthreads():
                last_had_workers = time.monotonic()
            if time.monotonic() - last_had_workers > settings.wait:
                future.cancel()
                raise Error(f"{settings.scheduler} has no worker.", "Start one with `dask worker`.")
        future.cancel()
    except Error:
        raise
    except Exception as error:
        job.check()
        raise Error(
            f"The cluster at {settings.scheduler} failed: {explain(error)}",
            "Check that it runs, and that it has this version of Folkmoot everywhere.",
        ) from error
    job.check()
    raise AssertionError


def _client(settings: Cluster) -> Any:
    """Return the Dask client for a cluster, connecting if there is none that runs."""
    with _connecting:
        client = _clients.get(settings)
        if client is None or client.status != "running":
            client = _connect(settings)
            _clients[settings] = client
        return client


def _connect(settings: Cluster) -> Any:
    dask: Any = distributed
    files = {
        "tls_ca_file": settings.ca,
        "tls_client_cert": settings.cert,
        "tls_client_key": settings.key or settings.cert,
    }
    paths = {name: str(Path(path).expanduser()) for name, path in files.items()}
    security = dask.Security(require_encryption=True, **paths) if settings.ca else None
    return dask.Client(
        settings.scheduler, timeout=settings.wait, security=security, set_as_default=False
    )
