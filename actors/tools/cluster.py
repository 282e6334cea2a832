"""Sending an order to a Dask worker, with the objects that it asks for."""

import secrets
import threading
import time
from pathlib import Path
from typing import Any, TypeVar, cast

import distributed
from msgspec.structs import replace

from ...storage.content import transfer, trees
from ...storage.errors import Error, coded, explain
from ..sandbox import dependencies, sandboxes
from ..settings.run import Cluster, RunSettings
from . import worker
from .worker import Answer, Parcel
from .workspace_request import ExecutionContext, WorkspaceRequest

T = TypeVar("T")
BATCH = 32 << 20
POLL = 0.5
_clients: dict[Cluster, Any] = {}
_connecting = threading.Lock()
_last: dict[str, str] = {}  # Where each agent's ignored files are.
MAX_AGENTS = 1000


def execute(context: ExecutionContext, request: WorkspaceRequest[T]) -> T:
    store = context.store
    settings = context.settings
    job = context.job
    needs = (
        dependencies.approved(store, settings, request.tree, context.home)
        if settings.tests.setup
        else ""
    )
    parcel = Parcel(request.for_worker(context), _stripped(settings), job.slot, needs)
    at = _last.get(job.owner.address)
    objects = transfer.Objects()
    while (answer := _send(context, parcel, objects, at)).lacks:
        at = answer.worker
        objects = transfer.pack(store, answer.lacks, BATCH)
    if answer.error:
        raise coded(answer.error[0], f"On {answer.worker}: {answer.error[1]}", answer.error[2])
    transfer.unpack(store, answer.objects)
    if (made := request.resulting_tree(answer.result)) != request.tree:
        trees.require(store, ((c.path, c.new) for c in trees.diff(store, request.tree, made)))
    if request.workspace_owner:
        if len(_last) > MAX_AGENTS:
            _last.clear()
        _last[job.owner.address] = answer.worker
    return answer.result


def _stripped(settings: RunSettings) -> RunSettings:
    """All that a worker is told. It uses the sandbox that the meeting will name."""
    kind: Any = sandboxes.require(settings)
    same = settings.sandbox if kind == sandboxes.NONE else replace(settings.sandbox, kind=kind)
    return RunSettings(
        repo=settings.repo,
        tests=settings.tests,
        sandbox=same,
        head=settings.head,
        surroundings=settings.surroundings,
    )


def _send(
    context: ExecutionContext, parcel: Parcel, objects: transfer.Objects, at: str | None
) -> Answer:
    """If a worker dies, the scheduler gives the same parcel to another."""
    settings = context.settings.cluster
    job = context.job
    try:
        client = _client(settings)
        wish = {"workers": [at], "allow_other_workers": True} if at else {}
        key = f"folkmoot-{secrets.token_hex(8)}"
        future = client.submit(worker.receive, parcel.packed(objects), key=key, **wish)
        staffed = time.monotonic()
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())  # pyright: ignore[reportUnknownLambdaType]
        while not job.cancelled:
            if done.wait(POLL):
                return cast(Answer, future.result())
            staffed = time.monotonic() if client.nthreads() else staffed
            if time.monotonic() - staffed > settings.wait:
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
    with _connecting:
        if (client := _clients.get(settings)) is None or client.status != "running":
            files = {"tls_ca_file": settings.ca, "tls_client_cert": settings.cert}
            files["tls_client_key"] = settings.key or settings.cert
            given = {name: str(Path(path).expanduser()) for name, path in files.items()}
            dask: Any = distributed
            security = dask.Security(require_encryption=True, **given) if settings.ca else None
            client = _clients[settings] = dask.Client(
                settings.scheduler, timeout=settings.wait, security=security, set_as_default=False
            )
        return client
