"""Who a request comes from: by its token, or by the session of a browser that has signed in.

A browser sends a cookie to every port of a host, so the cookie is only half of a session. The
other half is a key that the page keeps in its local storage, which is its own port's alone, and
sends in a header.
"""

import hmac
import secrets
import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from ...actors.kernel.instructions import Announce, Delete, Put
from ...actors.kernel.records import HUMAN, Registration
from ...storage.db.database import Table, Txn
from ..home import identity
from ..home.identity import USERS, digest
from ..home.runtime import Runtime

LASTS = 30 * 86_400
MAX_SESSIONS = 50  # For one person. Past that, the oldest ends.
KEY_HEADER = "folkmoot-session-key"
Headers = Mapping[str, str]


class Halves(NamedTuple):
    cookie: str
    key: str


class Session(msgspec.Struct, frozen=True):
    address: str
    seal: str  # A digest of both halves and its holder's token, so it ends with that token.
    until: float


SESSIONS = Table("session", Session)  # A digest of the cookie.


def cookie_name(headers: Headers) -> str:
    """A browser keeps no port with a cookie, so two services on one host need two names."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"folkmoot-{port}" if port.isascii() and port.isdigit() else "folkmoot"


def cookie_of(headers: Headers) -> str:
    pairs = (pair.strip().partition("=") for pair in headers.get("cookie", "").split(";"))
    return next((value for name, _, value in pairs if name == cookie_name(headers)), "")


class Sessions:
    """`owner_token` is one from the environment, which is never stored."""

    def __init__(self, runtime: Runtime, owner: Registration, owner_token: str) -> None:
        self._runtime = runtime
        self._owner, self._owner_token = owner, owner_token

    def identify(self, headers: Headers) -> Registration | None:
        if "authorization" in headers:
            scheme, _, token = headers["authorization"].partition(" ")
            return self._holder(token.strip()) if scheme.lower() == "bearer" else None
        halves = Halves(cookie_of(headers), headers.get(KEY_HEADER, ""))
        with self._runtime.store.read() as txn:
            session = SESSIONS.get(txn, digest(halves.cookie))
            if not session or session.until < time.time():
                return None
            sealed = session.seal == self._seal(txn, halves, session.address)
            return self._person(txn, session.address) if sealed else None

    def _holder(self, token: str) -> Registration | None:
        if token and hmac.compare_digest(token.encode(), self._owner_token.encode()):
            return self._owner
        with self._runtime.store.read() as txn:
            found = identity.holder(txn, token) or self._runtime.task_tokens.holder(token)
        return None if found and self._given(found.address) else found

    def _given(self, address: str) -> bool:
        return bool(self._owner_token) and address == self._owner.address

    def _person(self, txn: Txn, address: str) -> Registration | None:
        if address == self._owner.address:
            return self._owner
        user = USERS.get(txn, address.removeprefix(HUMAN)) if address.startswith(HUMAN) else None
        return user and user.registration()

    def _seal(self, txn: Txn, halves: Halves, address: str) -> str:
        token = self._owner_token if self._given(address) else identity.token_digest(txn, address)
        return digest(f"{halves.cookie} {digest(halves.key)} {token}")

    def begin(self, secret: str) -> Halves | None:
        """The session for a person's token or link."""
        holder, now = self._holder(secret), time.time()
        halves = Halves(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        with self._runtime.store.read() as txn:
            address = holder.address if holder else self._runtime.sign_in_codes.redeem(txn, secret)
            if not address or not (me := self._person(txn, address)):
                return None
            session = Session(address, self._seal(txn, halves, address), now + LASTS)
            held = sorted(SESSIONS.items(txn), key=lambda item: -item[1].until)
        ended = [key for key, old in held if old.address == address][MAX_SESSIONS - 1 :]
        ended += [key for key, old in held if old.until < now]
        fresh = [Put(SESSIONS, digest(halves.cookie), session), Announce("user.signed_in", address)]
        self._runtime.kernel.submit(me, [*(Delete(SESSIONS, key) for key in ended), *fresh])
        return halves

    def end(self, me: Registration, cookie: str) -> None:
        self._runtime.kernel.submit(me, [Delete(SESSIONS, digest(cookie))])
