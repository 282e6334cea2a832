"""The routes: one for each operation, and the few that are not operations."""

import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any, cast

import anyio
import anyio.to_thread
import msgspec
import prometheus_client
from litestar import Litestar, Request, Response, route
from litestar.handlers import HTTPRouteHandler
from litestar.response import Stream

from ...storage.errors import Error
from ..home.runtime import Runtime
from ..operations.base import Caller
from ..operations.catalog import OPERATIONS, OperationType, route_of
from ..problems import Problem
from ..service.metrics import Metrics
from ..web.visit import VIEWS, View, plain_text
from . import errors, openapi, pages, reading
from .errors import as_json
from .guard import SIGN_IN, Guard, wants_page
from .idempotency import IdempotencyKeys
from .reading import Incoming
from .sessions import KEY_HEADER
from .streams import Streams

THREADS = 1000  # Long polls hold one each. The guard bounds how many one caller can have.
Handle = Callable[[Incoming], Awaitable[Response[Any]]]


class EventFilter(msgspec.Struct, forbid_unknown_fields=True):
    after: Annotated[int, msgspec.Meta(ge=0, lt=10**15)] | None = None
    run: str = ""
    type: Annotated[str, msgspec.Meta(max_length=500)] = "*"


class Api:
    """The handlers of all routes. Make it in the event loop; what may block goes to threads."""

    def __init__(self, runtime: Runtime, guard: Guard, metrics: Metrics, heartbeat: float) -> None:
        self._runtime = runtime
        self._guard = guard
        self._metrics = metrics
        self._streams = Streams(runtime.kernel, heartbeat)
        self._keys = IdempotencyKeys(runtime)
        self._threads = anyio.CapacityLimiter(THREADS)
        self._document = functools.cache(openapi.document)

    def app(self) -> Litestar:
        handlers: list[HTTPRouteHandler] = []
        for kind in OPERATIONS.values():
            method, path, _ = route_of(kind)
            handlers.append(_route(method, path, functools.partial(self._operation, kind)))
        others = {
            "/healthz": self._health,
            "/metrics": self._scrape,
            "/openapi.json": self._openapi,
            "/api/events": self._events,
            "/api/inbox/stream": self._inbox,
            "/static/{digest}/{name}": self._asset,
            SIGN_IN: self._sign_in_page,
        }
        others |= {path: functools.partial(self._page, view) for path, view in VIEWS.items()}
        handlers += [
            _route("POST", SIGN_IN, self._sign_in),
            _route("POST", "/sign-out", self._sign_out),
        ]
        return Litestar(
            handlers + [_route("GET", path, handle) for path, handle in others.items()],
            exception_handlers={Exception: self._error_response},
            openapi_config=None,
            logging_config=None,
            request_max_body_size=2 * reading.MAX_BODY,
        )

    def _error_response(self, request: Incoming, error: Exception) -> Response[Any]:
        if wants_page(request):
            return pages.error_page(self._runtime, request, error)
        if KEY_HEADER in request.headers:
            return pages.form_error(self._runtime, request, error)
        return errors.to_response(error)

    async def _in_thread(self, work: Callable[[], Any]) -> Any:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)

    async def _operation(self, kind: OperationType, request: Incoming) -> Response[Any]:
        operation = await reading.operation_of(request, kind)
        key = request.headers.get("idempotency-key", "") if request.method == "POST" else ""
        return await self._in_thread(
            lambda: as_json(self._keys.perform(request.user, operation, key))
        )

    async def _page(self, view: View, request: Incoming) -> Response[Any]:
        return await self._in_thread(lambda: pages.render_view(self._runtime, view, request))

    async def _asset(self, request: Incoming) -> Response[Any]:
        return pages.asset(request)

    async def _sign_in_page(self, _: Incoming) -> Response[Any]:
        return await self._in_thread(pages.sign_in_page)

    async def _sign_in(self, request: Incoming) -> Response[Any]:
        fields = await reading.fields_of(request)
        return await self._in_thread(lambda: pages.sign_in(self._guard.sessions, request, fields))

    async def _sign_out(self, request: Incoming) -> Response[Any]:
        return await self._in_thread(lambda: pages.sign_out(self._guard.sessions, request))

    async def _health(self, _: Incoming) -> Response[Any]:
        if fault := self._runtime.kernel.fault:
            return as_json(Problem(fault.code, "The last commit failed.", "See the log."), 503)
        return as_json({"ok": True})

    async def _scrape(self, _: Incoming) -> Response[Any]:
        text = await self._in_thread(
            lambda: prometheus_client.generate_latest(self._metrics.registry)
        )
        return Response(text, media_type="text/plain; version=0.0.4")

    async def _openapi(self, _: Incoming) -> Response[Any]:
        return as_json(await self._in_thread(self._document))

    async def _events(self, request: Incoming) -> Response[Any]:
        caller = Caller(self._runtime, request.user, "")
        await self._in_thread(lambda: caller.require("view", "GET /api/events"))
        wanted = _event_filter(request)
        run = caller.run(wanted.run).id if wanted.run else ""
        patterns = wanted.type.replace(",", " ").split() or ["*"]
        # A page shows an event's text in a notification. A program may want its ids.
        worded = functools.partial(plain_text, caller) if KEY_HEADER in request.headers else str
        allowed = self._is_still_allowed(request)
        return _event_stream(
            self._streams.events(caller, wanted.after, run, patterns, allowed, worded)
        )

    async def _inbox(self, request: Incoming) -> Response[Any]:
        caller = Caller(self._runtime, request.user, "")
        await self._in_thread(lambda: caller.require("gate", "GET /api/inbox/stream"))
        return _event_stream(self._streams.inbox(caller, self._is_still_allowed(request)))

    def _is_still_allowed(self, request: Incoming) -> Callable[[], bool]:
        """Return a check that ends a stream when its token is revoked or its card changes."""
        return lambda: self._guard.sessions.identify(request.headers) == request.user


def _event_filter(request: Incoming) -> EventFilter:
    query = dict(request.query_params)
    if last_id := request.headers.get("last-event-id"):
        query["after"] = last_id
    try:
        return msgspec.convert(query, EventFilter, strict=False)
    except msgspec.ValidationError as error:
        raise Error(f"{error}.", "It takes: after (or Last-Event-ID), run, type.") from error


def _event_stream(chunks: AsyncIterator[bytes]) -> Response[Any]:
    return Stream(chunks, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


def _route(method: str, path: str, handle: Handle) -> HTTPRouteHandler:
    async def handler(request: Request[Any, Any, Any]) -> Response[Any]:
        return await handle(request)

    typed = re.sub(r"{(\w+)}", r"{\1:str}", path)
    return route(typed, http_method=cast(Any, method), status_code=200)(handler)
