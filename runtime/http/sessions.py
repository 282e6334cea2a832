"""Who a request comes from: by its token, or by the cookie of a browser that has signed in."""

import hmac
import secrets
import time
from collections.abc import Mapping

import msgspec

from ...actors.kernel.instructions import Announce, Delete, Put
from ...actors.kernel.records import HUMAN, Registration
from ...storage.database import Table, Txn
from .. import identity
from ..assembly import Runtime
from ..identity import CREDENTIALS, USERS, digest

LASTS = 30 * 86_400
MAX_SESSIONS = 50  # For one person. Past that, the oldest ends.
Headers = Mapping[str, str]


class Session(msgspec.Struct, frozen=True):
    address: str
    seal: str  # A digest of the cookie and its holder's token, so it ends with that token.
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
        with self._runtime.store.read() as txn:
            session = SESSIONS.get(txn, digest(cookie := cookie_of(headers)))
            if not session or session.until < time.time():
                return None
            sealed = session.seal == self._seal(txn, cookie, session.address)
            return self._person(txn, session.address) if sealed else None

    def _holder(self, token: str) -> Registration | None:
        if token and hmac.compare_digest(token.encode(), self._owner_token.encode()):
            return self._owner
        with self._runtime.store.read() as txn:
            found = identity.holder(txn, token) or self._runtime.badges.holder(token)
        return None if found and self._given(found.address) else found

    def _given(self, address: str) -> bool:
        return bool(self._owner_token) and address == self._owner.address

    def _person(self, txn: Txn, address: str) -> Registration | None:
        if address == self._owner.address:
            return self._owner
        user = USERS.get(txn, address.removeprefix(HUMAN)) if address.startswith(HUMAN) else None
        return user and user.registration()

    def _seal(self, txn: Txn, cookie: str, address: str) -> str:
        held = CREDENTIALS.get(txn, address)
        token = self._owner_token if self._given(address) else held.digest if held else ""
        return digest(f"{cookie} {token}")

    def begin(self, secret: str) -> str | None:
        """The cookie for a person's token or link."""
        holder, cookie, now = self._holder(secret), secrets.token_urlsafe(32), time.time()
        address = holder.address if holder else self._runtime.passes.redeem(secret)
        with self._runtime.store.read() as txn:
            if not address or not (me := self._person(txn, address)):
                return None
            session = Session(address, self._seal(txn, cookie, address), now + LASTS)
            held = sorted(SESSIONS.items(txn), key=lambda item: -item[1].until)
        ended = [key for key, old in held if old.address == address][MAX_SESSIONS - 1 :]
        ended += [key for key, old in held if old.until < now]
        fresh = [Put(SESSIONS, digest(cookie), session), Announce("user.signed_in", address)]
        self._runtime.kernel.submit(me, [*(Delete(SESSIONS, key) for key in ended), *fresh])
        return cookie

    def end(self, me: Registration, cookie: str) -> None:
        self._runtime.kernel.submit(me, [Delete(SESSIONS, digest(cookie))])
