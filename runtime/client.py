"""A client for the HTTP API, for agents in other processes. The names in `__all__` are public."""

import os
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import msgspec

from ..storage.errors import Error, coded

__all__ = ["Client", "Error", "Message"]
POLL_SECONDS = 30
RETRIED_STATUSES = (429, 502, 503)


class Message(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    time: float
    sender: str
    kind: str
    topic: str
    text: str
    data: dict[str, Any]
    ref: str  # For `pull`.
    run: str
    answers: str  # The id of the message that it answers.


class Client:
    """A connection to a service. `url` and `token` default to FOLKMOOT_URL and FOLKMOOT_TOKEN.

    Once it has reached the service, it waits up to `patience` seconds for it to come back. A
    refusal raises `Error`, which has a `code`, a `message` and a `hint`.
    """

    def __init__(self, url: str = "", token: str = "", *, patience: float = 120) -> None:
        import httpx2  # Slow to import, and most commands need only `Message`.

        self._url = (url or os.environ.get("FOLKMOOT_URL") or "http://127.0.0.1:8083").strip()
        token = (token or os.environ.get("FOLKMOOT_TOKEN", "")).strip()
        if not self._url.lower().startswith(("http://", "https://")):
            raise Error(f"{self._url!r} is not a URL.", "Start it with http:// or https://")
        if not (token and token.isascii() and token.isprintable()):
            raise coded(
                "unauthenticated", f"{self._url} needs a valid token.", "Set FOLKMOOT_TOKEN."
            )
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {token}"}, timeout=httpx2.Timeout(None, connect=10)
        )
        self._patience = patience
        self._has_reached = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, /, **query: Any) -> Any:
        return self.request("GET", path, query)

    def post(self, path: str, /, **fields: Any) -> Any:
        return self.request("POST", path, fields)

    def request(self, method: str, path: str, fields: Mapping[str, Any] | None = None) -> Any:
        """Send a request, again if the service is busy or away, and return the answer's JSON."""
        import httpx2

        options = _request_options(method, fields)
        failing_since = None
        while True:
            try:
                response = self._http.request(method, self._url.rstrip("/") + path, **options)
            except (httpx2.TransportError, httpx2.InvalidURL) as error:
                trouble = f"{self._url} cannot be reached: {error}"
            else:
                if response.status_code not in RETRIED_STATUSES:
                    self._has_reached = True
                    return self._read(response.status_code, response.content)
                if response.status_code == 429:  # The others may come from a proxy.
                    self._has_reached = True
                trouble = f"{self._url} keeps answering {response.status_code}."
            failing_since = failing_since or time.monotonic()
            if not self._has_reached or time.monotonic() - failing_since >= self._patience:
                raise coded("unavailable", trouble, "Is `folkmoot serve` running there?")
            time.sleep(0.5)

    def _read(self, status: int, content: bytes) -> Any:
        try:
            body = msgspec.json.decode(content)
            if status >= 300:
                raise coded(body.pop("error"), body.pop("detail"), body.pop("hint"), body)
        except (msgspec.DecodeError, KeyError, TypeError, AttributeError) as error:
            raise Error(f"{self._url} answered {status}, and not as Folkmoot does.") from error
        return body

    def receive(self, wait: float = POLL_SECONDS) -> list[Message]:
        """The mail that is not yet answered or acknowledged, or nothing after `wait` seconds."""
        return msgspec.convert(self.get("/api/inbox", wait=wait)["items"], list[Message])

    def messages(self) -> Iterator[Message]:
        """Mail without end. Each is acknowledged when the next is asked for: at least once."""
        while True:
            for message in self.receive():
                yield message
                self.acknowledge(message)

    def acknowledge(self, *messages: Message) -> None:
        self.post("/api/inbox/acknowledgements", ids=[message.id for message in messages])

    def reply(self, message: Message, text: str = "", *, ref: str = "", **fields: Any) -> None:
        self.post(f"/api/inbox/{message.id}/reply", text=text, ref=ref, data=fields)

    def send(
        self, to: str, text: str = "", *, topic: str = "text", ref: str = "", **fields: Any
    ) -> str:
        """Send a message, and return the id that a reply will answer."""
        return self.post("/api/messages", to=to, text=text, topic=topic, ref=ref, data=fields)["id"]

    def ask(self, to: str, text: str, *, wait: float = POLL_SECONDS) -> Message | None:
        """The answer, or None if there is none within `wait` seconds, which is at most 60."""
        fields = self.post("/api/messages", to=to, text=text, wait=wait)["answer"]
        if not fields:
            return None
        answer = msgspec.convert(fields, Message)
        self.acknowledge(answer)
        return answer

    def join(self, group: str) -> None:
        self.post("/api/groups", group=group)

    def leave(self, group: str) -> None:
        self.post("/api/groups", group=group, leave=True)

    def share(self, content: object, readers: Sequence[str] = ()) -> str:
        """Store content that is too large for a message, and get a reference to send."""
        return self.post("/api/content", content=content, readers=list(readers))["ref"]

    def pull(self, ref: str) -> Any:
        return self.get("/api/content", ref=ref)["content"]


def _request_options(method: str, fields: Mapping[str, Any] | None) -> dict[str, Any]:
    if method == "POST":  # With an idempotency key, so that it can be repeated.
        return {"json": fields or {}, "headers": {"Idempotency-Key": secrets.token_hex(16)}}
    if method == "DELETE" and fields and "seen" in fields:
        return {"params": {**fields, "seen": msgspec.json.encode(fields["seen"]).decode()}}
    return {"params": fields}
