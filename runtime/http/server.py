"""The service's life: taking its port, recovering, serving, and stopping on a signal."""

import asyncio
import signal
import socket
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, cast

import uvicorn
from litestar.types import ASGIApp

from ...storage.errors import Error
from ..home.runtime import Runtime
from ..service.metrics import Metrics
from . import mcp
from .app import Api
from .guard import Guard


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Take the port, and return the listening socket and its URL."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
        # Connections inherit it. Asyncio sets it only on sockets that it made itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except (OSError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise Error(
            f"Cannot listen on {host}:{port}: {why}.", "Pass another --host or --port."
        ) from error
    name = f"[{host}]" if ":" in host else host
    return listener, f"http://{name}:{listener.getsockname()[1]}"


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Stop on a signal. Uvicorn would raise it again, before the runtime has stopped."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield
        for number in (signal.SIGINT, signal.SIGTERM):  # A second one leaves at once.
            signal.signal(number, signal.default_int_handler)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.kernel.end_polls()
        await super().shutdown(sockets)


def application(runtime: Runtime, guard: Guard, metrics: Metrics, heartbeat: float) -> ASGIApp:
    """Return the routes and MCP, behind the guard. Call it in the event loop."""
    routes = Api(runtime, guard, metrics, heartbeat).app()
    return guard.around(mcp.beside(routes, runtime))


def serve(
    runtime: Runtime,
    guard: Guard,
    metrics: Metrics,
    heartbeat: float,
    listener: socket.socket,
    ready: Callable[[], None],
) -> None:
    """Serve until SIGTERM or Ctrl-C, and return once the streams and long polls have ended."""

    async def main() -> None:
        config = uvicorn.Config(
            cast(Any, application(runtime, guard, metrics, heartbeat)),
            log_config=None,
            access_log=False,
            lifespan="off",
            # If it were installed, httptools would be used. It takes headers of any size, and
            # drops the body of a request that offers an upgrade to HTTP/2.
            http="h11",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        server = _Server(config, runtime)
        serving = asyncio.create_task(server.serve([listener]))
        await asyncio.sleep(0)  # It now has the signals.
        ready()
        await serving

    asyncio.run(main())
