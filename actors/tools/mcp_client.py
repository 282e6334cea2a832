"""One conversation with an MCP server: a program in the sandbox, or a URL."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from ...storage.errors import Error, explain
from ...storage.text import headline
from ..cards import Server
from ..kernel.effects import Job
from ..sandbox import access, credentials
from ..sandbox.json_lines import Lines
from ..sandbox.limits import OverLimit
from ..sandbox.process import Running
from ..sandbox.workspace import SandboxWorkspace

T = TypeVar("T")
POLL = 0.25


def talk(
    server: Server,
    sandbox: SandboxWorkspace,
    job: Job,
    home: Path,
    use: Callable[[Client], Awaitable[T]],
) -> T:
    """Connect to `server` and return what `use` gets of it. A program has `home` as its home."""

    async def converse(transport: AbstractAsyncContextManager[Any]) -> T:
        async with anyio.create_task_group() as group:
            group.start_soon(_until_cancelled, job)
            with anyio.fail_after(server.timeout):
                async with Client(transport) as client:  # pyright: ignore[reportArgumentType]
                    result = await use(client)
            group.cancel_scope.cancel()
            return result
        raise AssertionError

    def attempt(transport: AbstractAsyncContextManager[Any], running: Running | None) -> T:
        try:
            return anyio.run(converse, transport)
        except Exception as error:
            job.check()
            raise _failure(server, error, running) from error

    if server.url:
        return attempt(_over_http(server), None)
    with credentials.lent(server, home) as signed_in:
        argv, extras = access.granted(signed_in, home)
        with sandbox.started(argv, job, extras, talks=True) as running:
            try:
                return attempt(_over_pipes(running), running)
            finally:  # A limit that it met is the cause of whatever else went wrong.
                running.stop()
                if running.exceeded:
                    raise OverLimit(f"The MCP server {server.name}", running.exceeded)


def _failure(server: Server, error: Exception, running: Running | None) -> Error:
    """Describe the first cause in a group of errors, with the server's last output as the hint."""
    cause: BaseException = error
    while inner := getattr(cause, "exceptions", None):
        cause = inner[0]
    if isinstance(cause, TimeoutError):
        reason = f"It gave no answer in {server.timeout:g} s"
    else:
        reason = explain(cause)
    output = running.finish(0).output.strip()[-500:] if running else ""
    hint = headline(output, 500) or "Check its entry in the card."
    return Error(f"The MCP server {server.name} failed: {headline(reason, 500)}.", hint)


async def _until_cancelled(job: Job) -> None:
    while True:
        job.check()
        await anyio.sleep(POLL)


@asynccontextmanager
async def _over_http(server: Server) -> AsyncGenerator[Any]:
    token = os.environ.get(server.token_env, "").strip()
    if not (token.isascii() and token.isprintable()):  # The client's own error would quote it.
        raise Error(f"{server.token_env} holds characters that no token has")

    async def raise_if_refused(response: httpx2.Response) -> None:
        """The SDK's error does not tell a refusal from any other status."""
        if response.status_code not in (401, 403) or response.request.method != "POST":
            return
        if token:
            reason = f"it refuses {server.token_env}"
        elif server.token_env:
            reason = f"{server.token_env} is not set"
        else:
            reason = "it has no token_env"
        raise Error(f"It answered {response.status_code}, and {reason}")

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    hooks = {"response": [raise_if_refused]}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=server.timeout, event_hooks=hooks) as http,
        streamable_http_client(server.url, http_client=http) as streams,
    ):
        yield streams


@asynccontextmanager
async def _over_pipes(running: Running) -> AsyncGenerator[Any]:
    """Yield a transport to a running program. The SDK's would start one outside the sandbox."""
    lines = Lines(running)
    deliver, received = anyio.create_memory_object_stream[SessionMessage]()
    send, sent = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with deliver, suppress(anyio.BrokenResourceError, ValidationError):
            while (message := await lines.receive()) is not None:
                parsed = mcp_types.jsonrpc_message_adapter.validate_python(message)
                await deliver.send(SessionMessage(parsed))

    async def write() -> None:
        with sent, suppress(ConnectionError):
            async for item in sent:
                await lines.send(item.message.model_dump(by_alias=True, exclude_unset=True))

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        group.start_soon(write)
        with received, send:
            yield received, send
        group.cancel_scope.cancel()
