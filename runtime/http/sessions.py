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

from ...actors.kernel.instructions import Announce, Delete, Instruction, Put
from ...actors.kernel.records import HUMAN, Registration
from ...storage.db.database import Table, Txn
from ..home import identity
from ..home.identity import USERS, digest
from ..home.runtime import Runtime

LIFETIME = 30 * 86_400  # Seconds.
MAX_SESSIONS = 50  # For one person. Past that, the oldest ends.
KEY_HEADER = "folkmoot-session-key"
Headers = Mapping[str, str]


class SessionSecrets(NamedTuple):
    cookie: str
    key: str


class Session(msgspec.Struct, frozen=True):
    address: str
    seal: str  # A digest of both halves and its holder's token, so it ends with that token.
    until: float


SESSIONS = Table("session", Session)  # A digest of the cookie.


def cookie_name(headers: Headers) -> str:
    """Name the cookie after the port, since a browser shares cookies among a host's ports."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"folkmoot-{port}" if port.isascii() and port.isdigit() else "folkmoot"


def cookie_of(headers: Headers) -> str:
    pairs = (pair.strip().partition("=") for pair in headers.get("cookie", "").split(";"))
    return next((value for name, _, value in pairs if name == cookie_name(headers)), "")


class Sessions:
    """Identifies callers, and signs browsers in and out.

    `owner_token` is one from the environment, which is never stored.
    """

    def __init__(self, runtime: Runtime, owner: Registration, owner_token: str) -> None:
        self._runtime = runtime
        self._owner = owner
        self._owner_token = owner_token

    def identify(self, headers: Headers) -> Registration | None:
        if "authorization" in headers:
            scheme, _, token = headers["authorization"].partition(" ")
            return self._token_holder(token.strip()) if scheme.lower() == "bearer" else None
        halves = SessionSecrets(cookie_of(headers), headers.get(KEY_HEADER, ""))
        with self._runtime.store.read() as txn:
            session = SESSIONS.get(txn, digest(halves.cookie))
            if not session or session.until < time.time():
                return None
            if session.seal != self._seal(txn, halves, session.address):
                return None
            return self._person(txn, session.address)

    def _token_holder(self, token: str) -> Registration | None:
        if token and hmac.compare_digest(token.encode(), self._owner_token.encode()):
            return self._owner
        with self._runtime.store.read() as txn:
            holder = identity.holder(txn, token) or self._runtime.task_tokens.holder(token)
        if holder and self._has_environment_token(holder.address):
            return None  # The token from the environment takes the place of the stored one.
        return holder

    def _has_environment_token(self, address: str) -> bool:
        return bool(self._owner_token) and address == self._owner.address

    def _person(self, txn: Txn, address: str) -> Registration | None:
        if address == self._owner.address:
            return self._owner
        if not address.startswith(HUMAN):
            return None
        user = USERS.get(txn, address.removeprefix(HUMAN))
        return user.registration() if user else None

    def _seal(self, txn: Txn, halves: SessionSecrets, address: str) -> str:
        if self._has_environment_token(address):
            token = self._owner_token
        else:
            token = identity.token_digest(txn, address)
        return digest(f"{halves.cookie} {digest(halves.key)} {token}")

    def begin(self, secret: str) -> SessionSecrets | None:
        """Start a session for a person's token or sign-in code. Return None for any other."""
        holder = self._token_holder(secret)
        now = time.time()
        halves = SessionSecrets(secrets.token_urlsafe(32), secrets.token_urlsafe(32))
        with self._runtime.store.read() as txn:
            address = holder.address if holder else self._runtime.sign_in_codes.redeem(txn, secret)
            if not address or not (me := self._person(txn, address)):
                return None
            session = Session(address, self._seal(txn, halves, address), now + LIFETIME)
            newest_first = sorted(SESSIONS.items(txn), key=lambda item: -item[1].until)
        surplus = [key for key, old in newest_first if old.address == address][MAX_SESSIONS - 1 :]
        expired = [key for key, old in newest_first if old.until < now]
        changes: list[Instruction] = [
            *(Delete(SESSIONS, key) for key in surplus + expired),
            Put(SESSIONS, digest(halves.cookie), session),
            Announce("user.signed_in", address),
        ]
        self._runtime.kernel.submit(me, changes)
        return halves

    def end(self, me: Registration, cookie: str) -> None:
        self._runtime.kernel.submit(me, [Delete(SESSIONS, digest(cookie))])
