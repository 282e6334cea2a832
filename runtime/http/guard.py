"""What every request passes before any route: Host, Origin, token or session, and rate."""

import logging
import re
import time
from collections import Counter
from typing import Any, cast
from urllib.parse import quote, urlsplit

from litestar import Request, Response
from litestar.types import ASGIApp, HTTPScope, Message, Receive, Scope, Send

from ...actors.kernel.supervision import Bucket
from ...storage.errors import Denied, Error, coded
from ..config.settings import Settings
from ..service.metrics import Metrics
from . import errors, pages
from .sessions import KEY_HEADER, Sessions, cookie_of

log = logging.getLogger(__name__)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_OPEN = 100  # Requests and streams that one caller may have open.
MAX_CALLERS = 10_000
SIGN_IN = "/sign-in"
# Unless an answer has its own.
DEFAULT_HEADERS = {
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"content-security-policy": b"default-src 'none'; script-src 'self'; style-src 'self'; "
    b"img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    b"frame-ancestors 'none'",
}


def host_of(text: str) -> str:
    """Return the host in `HOST`, `HOST:PORT` or a URL."""
    if text.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:]+", text):  # A bare IPv6 address.
        return text.lower()
    try:
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


def wants_page(request: Request[Any, Any, Any]) -> bool:
    is_api = request.scope["path"].startswith("/api/")
    accepts_html = "text/html" in request.headers.get("accept", "")
    return request.method == "GET" and accepts_html and not is_api


def _refusal(request: Request[Any, Any, Any], error: Error) -> Response[Any]:
    """Return the error as JSON, or else lead a browser that has not signed in to do so."""
    if error.code != "unauthenticated" or not wants_page(request):
        return errors.to_response(error)
    if cookie_of(request.headers) and KEY_HEADER not in request.headers:
        return pages.opening_page()
    query = request.scope["query_string"].decode("latin-1")
    path = request.scope["path"]
    back = quote(f"{path}?{query}" if query else path)
    return Response(b"", status_code=303, headers={"Location": f"{SIGN_IN}?next={back}"})


def _with_default_headers(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    present = {name.lower() for name, _ in headers}
    return headers + [
        (name, value) for name, value in DEFAULT_HEADERS.items() if name not in present
    ]


def _unauthenticated(headers: dict[str, str]) -> Error:
    has_token = "authorization" in headers
    message = "That token is wrong or revoked." if has_token else "There is no token."
    hint = "Send `Authorization: Bearer TOKEN`, or set FOLKMOOT_TOKEN."
    return coded("unauthenticated", message, hint)


class Guard:
    """Admits or refuses each request, then counts and logs it. It runs in the event loop."""

    def __init__(self, sessions: Sessions, settings: Settings, metrics: Metrics) -> None:
        self.sessions = sessions
        self._metrics = metrics
        self._rate = settings.service.rate
        self._public_paths = {"/healthz", SIGN_IN}
        if not settings.service.metrics_token:
            self._public_paths.add("/metrics")
        configured_hosts = map(host_of, (settings.service.host, *settings.allowed_hosts))
        self._hosts = {*LOOPBACK, *configured_hosts} - {""}
        self._buckets: dict[str, Bucket] = {}
        self._open_requests = Counter[str]()

    def around(self, app: ASGIApp) -> ASGIApp:
        """Return `app` behind this guard."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.monotonic()
            path = scope["path"]  # Before the router changes it.
            status = 0
            caller = ""

            async def send_with_headers(message: Message) -> None:
                nonlocal status
                if message["type"] == "http.response.start":
                    status = message["status"]
                    message["headers"] = _with_default_headers([*message["headers"]])
                await send(message)

            try:
                caller = self._admit(scope)
            except Error as error:
                refusal = _refusal(Request[Any, Any, Any](scope), error)
                await errors.send_response(refusal, scope, receive, send_with_headers)
            else:
                self._open_requests[caller] += 1
                try:
                    await app(scope, receive, send_with_headers)
                finally:
                    self._open_requests -= Counter([caller])  # This also drops a count of zero.
            self._metrics.requests.labels(f"{status // 100}xx").inc()
            method = cast(HTTPScope, scope)["method"]
            if status >= 400 or method != "GET":
                facts: dict[str, object] = {"method": method, "path": path[:200], "status": status}
                facts |= {"caller": caller, "seconds": round(time.monotonic() - began, 3)}
                log.info("request", extra={"facts": facts})

        return guarded

    def _admit(self, scope: Scope) -> str:
        """Raise, or else set the request's user and return the name that its limits go by."""
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        self._check_host_and_origin(headers)
        me = self.sessions.identify(headers)
        client_address = scope["client"][0] if scope["client"] else ""
        # A stranger can give any text as X-Forwarded-For, but no actor's address has a space.
        caller = me.address if me else f"from {client_address[:50]}"
        is_public = scope["path"] in self._public_paths or scope["path"].startswith("/static/")
        self._check_rate(caller, is_public)
        if not me and not is_public:
            raise _unauthenticated(headers)
        scope["user"] = me
        return caller

    def _check_host_and_origin(self, headers: dict[str, str]) -> None:
        host = headers.get("host", "")
        if host_of(host) not in self._hosts:
            raise Denied(f"This service is not {host[:100]!r}.", "Add that to allowed_hosts.")
        origin = headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise Denied(f"Requests from the pages of {origin[:100]!r} are refused.")

    def _check_rate(self, caller: str, is_public: bool) -> None:
        """Count one request, or raise. Public paths and the rest each have their own allowance."""
        if len(self._buckets) > MAX_CALLERS:
            self._buckets.clear()
        bucket = self._buckets.setdefault(f"{caller} {is_public}", Bucket())
        if bucket.delay(self._rate, time.monotonic()) or self._open_requests[caller] >= MAX_OPEN:
            limits = f"{self._rate} requests a second, and {MAX_OPEN} at once"
            raise coded("too_fast", f"One caller may make {limits}.", "Wait, and try again.")
        bucket.debt += 1
