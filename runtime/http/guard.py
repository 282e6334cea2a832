"""What every request passes before any route: Host, Origin, token and rate."""

import hmac
import logging
import re
import time
from collections import Counter
from typing import Any, cast
from urllib.parse import urlsplit

from litestar import Request
from litestar.types import ASGIApp, HTTPScope, Message, Receive, Scope, Send

from ...actors.kernel.records import Registration
from ...actors.kernel.supervision import Bucket
from ...storage.errors import Denied, Error, coded
from .. import identity
from ..assembly import Runtime
from ..metrics import Metrics
from ..settings import Settings
from . import errors

log = logging.getLogger(__name__)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
AT_ONCE = 100  # Requests and streams that one caller may have open.
MAX_CALLERS = 10_000
ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


def host_of(text: str) -> str:
    """Of `HOST`, `HOST:PORT` or a URL."""
    if text.count(":") > 1 and re.fullmatch(r"[0-9a-fA-F:]+", text):
        return text.lower()
    try:
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """Runs in the event loop. `owner_token` is one from the environment, which is never stored."""

    def __init__(
        self,
        runtime: Runtime,
        settings: Settings,
        metrics: Metrics,
        owner: Registration,
        owner_token: str,
    ) -> None:
        self._store = runtime.store
        self._metrics = metrics
        self._owner, self._owner_token = owner, owner_token.encode()
        self._rate = settings.service.rate
        self._public = {"/healthz"} if settings.service.metrics_token else {"/healthz", "/metrics"}
        named = map(host_of, (settings.service.host, *settings.allowed_hosts))
        self._hosts = {*LOOPBACK, *named} - {""}
        self._buckets: dict[str, Bucket] = {}
        self._open = Counter[str]()

    def identify(self, authorization: str) -> Registration | None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return None
        if self._owner_token and hmac.compare_digest(token.encode(), self._owner_token):
            return self._owner
        with self._store.read() as txn:
            found = identity.holder(txn, token)
        replaced = self._owner_token and found and found.address == self._owner.address
        return None if replaced else found

    def around(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            began, status, who, path = time.monotonic(), 0, "", scope["path"]

            async def sending(message: Message) -> None:
                nonlocal status
                if message["type"] == "http.response.start":
                    status, message["headers"] = message["status"], [*message["headers"], *ALWAYS]
                await send(message)

            try:
                who = self._admit(scope)
            except Error as error:
                refusal = cast(Any, errors.answer(error)).to_asgi_response(None, Request(scope))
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
        me = self.identify(headers.get("authorization", ""))
        who = me.address if me else (scope["client"] or ("",))[0]
        if len(self._buckets) > MAX_CALLERS:
            self._buckets.clear()
        public = scope["path"] in self._public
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
