"""Who is calling: people, their levels, and tokens, of which only hashes are stored."""

import getpass
import hashlib
import math
import os
import re
import secrets
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Literal, NamedTuple

import msgspec
from cachetools import TTLCache
from msgspec.structs import replace

from ...actors.cards import Card
from ...actors.kernel.instructions import Delete, Instruction, Put
from ...actors.kernel.records import ACTORS, HUMAN, PERSON, REQUESTS, Registration
from ...actors.meetings.records import Matter
from ...storage.db.database import Table, Txn
from ...storage.errors import Conflict
from ..config import cards

OWN_TASK = "task:"  # A capability that names a task, and rules out all else.
SIGN_IN_CODE_SECONDS = 300
Level = Literal["viewer", "reviewer", "owner"]


class User(msgspec.Struct, frozen=True):
    name: str
    level: Level
    added: float
    decides: tuple[Matter, ...] | None = None  # For a reviewer, in the place of the card's.

    @property
    def matters(self) -> list[str]:
        """What their card lets them decide on."""
        capabilities = self.registration().card.capabilities
        return [name.removeprefix("decide:") for name in capabilities if name.startswith("decide:")]

    def registration(self) -> Registration:
        card = cards.shipped(self.level)
        if self.decides is not None:
            others = (name for name in card.capabilities if not name.startswith("decide:"))
            decisions = (f"decide:{matter}" for matter in self.decides)
            card = replace(card, capabilities=(*others, *decisions))
        return Registration(HUMAN + self.name, PERSON, card)


class Credential(msgspec.Struct, frozen=True):
    digest: str
    key: str  # Of the call that first made it.


USERS = Table("user", User)  # name
TOKENS = Table("token", str)  # A digest, and its holder's address.
CREDENTIALS = Table("credential", Credential)  # address
KEYS = Table("http-key", str)  # A caller's idempotency key, and a digest of its first use.


def local_person() -> str:
    """Return the address of whoever runs this process."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = ""
    return HUMAN + (re.sub(r"[^\w.-]", "_", name.lower(), flags=re.ASCII)[:40] or "owner")


def token_from_environment() -> str:
    """The token of `local_person`, if the environment gives one. No other then works."""
    return os.environ.get("FOLKMOOT_TOKEN", "").strip()


def digest(token: str) -> str:
    # A token has 256 random bits, so it needs neither a salt nor a slow hash.
    return hashlib.sha256(token.encode()).hexdigest()


def _new_token() -> str:
    return "fm_" + secrets.token_urlsafe(32)


def issue(txn: Txn, address: str, key: str) -> tuple[str, list[Instruction]]:
    """Return a new token, and the instructions that put it in the place of any earlier one."""
    if REQUESTS.get(txn, key) is not None and not is_repeat(txn, address, key):
        raise Conflict("This request was carried out before, and its token has been revoked since.")
    token = _new_token()
    hashed = digest(token)
    return token, [
        *revoke(txn, address),
        Put(TOKENS, hashed, address),
        Put(CREDENTIALS, address, Credential(hashed, key)),
        Put(REQUESTS, key, time.time()),
    ]


def revoke(txn: Txn, address: str) -> list[Instruction]:
    credential = CREDENTIALS.get(txn, address)
    if not credential:
        return []
    return [Delete(TOKENS, credential.digest), Delete(CREDENTIALS, address)]


def is_repeat(txn: Txn, address: str, key: str) -> bool:
    """Whether this same call made the token. Its answer was lost, so it gets a new one."""
    credential = CREDENTIALS.get(txn, address)
    return credential is not None and credential.key == key


def holder(txn: Txn, token: str) -> Registration | None:
    """Return the person or the agent whose token this is."""
    address = TOKENS.get(txn, digest(token))
    if address is None:
        return None
    if address.startswith(HUMAN):
        user = USERS.get(txn, address.removeprefix(HUMAN))
        return user.registration() if user else None
    return ACTORS.get(txn, address)


def token_digest(txn: Txn, address: str) -> str:
    """Return the digest of the token of `address`, or "" if it has none."""
    credential = CREDENTIALS.get(txn, address)
    return credential.digest if credential else ""


class _SignIn(NamedTuple):
    address: str
    token_digest: str  # Of the token that its maker had.


class SignInCodes:
    """Codes that sign a browser in, once and soon, while their maker's token lasts.

    They are held in memory alone.
    """

    def __init__(self) -> None:
        self._by_digest = TTLCache[str, _SignIn](maxsize=math.inf, ttl=SIGN_IN_CODE_SECONDS)
        self._lock = threading.Lock()

    def issue(self, txn: Txn, address: str) -> str:
        code = secrets.token_urlsafe(24)
        with self._lock:
            self._by_digest[digest(code)] = _SignIn(address, token_digest(txn, address))
        return code

    def redeem(self, txn: Txn, code: str) -> str | None:
        """Use up `code`, and return the address that it signs in if it is still good."""
        with self._lock:
            sign_in = self._by_digest.pop(digest(code), None)
        if not sign_in or sign_in.token_digest != token_digest(txn, sign_in.address):
            return None
        return sign_in.address


def own_task(capabilities: Iterable[str]) -> str:
    """Return the one task that `capabilities` are limited to, or "" if they are not."""
    return next((c.removeprefix(OWN_TASK) for c in capabilities if c.startswith(OWN_TASK)), "")


class TaskTokens:
    """Tokens with which an external agent reaches its task, for one invocation. Never stored."""

    def __init__(self) -> None:
        self._by_digest: dict[str, Registration] = {}

    @contextmanager
    def issued(self, worker: Registration, task: str) -> Generator[str]:
        """Yield a token that works until the block ends."""
        card = Card(worker.card.role, sends={"board": ("query",)}, capabilities=(OWN_TASK + task,))
        token = _new_token()
        self._by_digest[digest(token)] = replace(worker, card=card)
        try:
            yield token
        finally:
            del self._by_digest[digest(token)]

    def holder(self, token: str) -> Registration | None:
        return self._by_digest.get(digest(token))
