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
AT_ONCE = 100  # Requests and streams that one caller may have open.
MAX_CALLERS = 10_000
SIGN_IN = "/sign-in"
# Unless an answer has its own.
ALWAYS = {
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-store",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"content-security-policy": b"default-src 'none'; script-src 'self'; style-src 'self'; "
    b"img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    b"frame-ancestors 'none'",
}


def host_of(text: str) -> str:
    """Of `HOST`, `HOST:PORT` or a URL."""
    if text.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:]+", text):
        return text.lower()
    try:
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


def wants_page(request: Request[Any, Any, Any]) -> bool:
    is_api = request.scope["path"].startswith("/api/")
    return (
        request.method == "GET" and not is_api and "text/html" in request.headers.get("accept", "")
    )


def _refusal(request: Request[Any, Any, Any], error: Error) -> Response[Any]:
    if error.code != "unauthenticated" or not wants_page(request):
        return errors.answer(error)
    if cookie_of(request.headers) and KEY_HEADER not in request.headers:
        return pages.opening_page()
    query = request.scope["query_string"].decode("latin-1")
    back = quote(request.scope["path"] + f"?{query}" * bool(query))
    return Response(b"", status_code=303, headers={"Location": f"{SIGN_IN}?next={back}"})


class Guard:
    """Runs in the event loop."""

    def __init__(self, sessions: Sessions, settings: Settings, metrics: Metrics) -> None:
        self.sessions = sessions
        self._metrics = metrics
        self._rate = settings.service.rate
        self._public = {"/healthz", SIGN_IN, *["/metrics"] * (not settings.service.metrics_token)}
        named = map(host_of, (settings.service.host, *settings.allowed_hosts))
        self._hosts = {*LOOPBACK, *named} - {""}
        self._buckets: dict[str, Bucket] = {}
        self._open = Counter[str]()

    def around(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            began, status, who, path = time.monotonic(), 0, "", scope["path"]

            async def sending(message: Message) -> None:
                nonlocal status
                if message["type"] == "http.response.start":
                    status, own = message["status"], [*message["headers"]]
                    named = {name.lower() for name, _ in own}
                    message["headers"] = own + [h for h in ALWAYS.items() if h[0] not in named]
                await send(message)

            try:
                who = self._admit(scope)
            except Error as error:
                request = Request[Any, Any, Any](scope)
                refusal = cast(Any, _refusal(request, error)).to_asgi_response(None, request)
                await refusal(scope, receive, sending)
            else:
                self._open[who] += 1
                try:
                    await app(scope, receive, sending)
                finally:
                    self._open -= Counter([who])
            self._metrics.requests.labels(f"{status // 100}xx").inc()
            method = cast(HTTPScope, scope)["method"]
            if status >= 400 or method != "GET":
                facts: dict[str, object] = {"method": method, "path": path[:200], "status": status}
                facts |= {"caller": who, "seconds": round(time.monotonic() - began, 3)}
                log.info("request", extra={"facts": facts})

        return guarded

    def _admit(self, scope: Scope) -> str:
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        host, origin = headers.get("host", ""), headers.get("origin")
        if host_of(host) not in self._hosts:
            raise Denied(f"This service is not {host[:100]!r}.", "Add that to allowed_hosts.")
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise Denied(f"Requests from the pages of {origin[:100]!r} are refused.")
        me = self.sessions.identify(headers)
        # A stranger can give any text as X-Forwarded-For, but no actor's address has a space.
        who = me.address if me else f"from {(scope['client'] or ('',))[0][:50]}"
        if len(self._buckets) > MAX_CALLERS:
            self._buckets.clear()
        public = scope["path"] in self._public or scope["path"].startswith("/static/")
        bucket = self._buckets.setdefault(f"{who} {public}", Bucket())
        if bucket.delay(self._rate, time.monotonic()) or self._open[who] >= AT_ONCE:
            limits = f"{self._rate} requests a second, and {AT_ONCE} at once"
            raise coded("too_fast", f"One caller may make {limits}.", "Wait, and try again.")
        bucket.debt += 1
        if not me and not public:
            said = (
                "That token is wrong or revoked."
                if "authorization" in headers
                else "There is no token."
            )
            raise coded(
                "unauthenticated",
                said,
                "Send `Authorization: Bearer TOKEN`, or set FOLKMOOT_TOKEN.",
            )
        scope["user"] = me
        return who
