"""Who is calling: people, their levels, and tokens, of which only hashes are stored."""

import getpass
import hashlib
import os
import re
import secrets
import time
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...actors.cards import Card
from ...actors.kernel.instructions import Delete, Instruction, Put
from ...actors.kernel.records import ACTORS, HUMAN, PERSON, REQUESTS, Registration
from ...actors.meetings.records import Matter
from ...storage.db.database import Table, Txn
from ...storage.errors import Conflict
from ..config import cards

OWN_TASK = "task:"  # A capability that names a task, and rules out all else.
PASS = 300  # Seconds.
Level = Literal["viewer", "reviewer", "owner"]


class User(msgspec.Struct, frozen=True):
    name: str
    level: Level
    added: float
    decides: tuple[Matter, ...] | None = None  # For a reviewer, in the place of the card's.

    def registration(self) -> Registration:
        card = cards.shipped(self.level)
        if self.decides is not None:
            kept = (held for held in card.capabilities if not held.startswith("decide:"))
            card = replace(card, capabilities=(*kept, *(f"decide:{m}" for m in self.decides)))
        return Registration(HUMAN + self.name, PERSON, card)


class Credential(msgspec.Struct, frozen=True):
    digest: str
    key: str  # Of the call that first made it.


USERS = Table("user", User)  # name
TOKENS = Table("token", str)  # A digest, and its holder's address.
CREDENTIALS = Table("credential", Credential)  # address
KEYS = Table("http-key", str)  # A caller's idempotency key, and a digest of its first use.


def local_person() -> str:
    """Whoever runs this process."""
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


def issue(txn: Txn, address: str, key: str) -> tuple[str, list[Instruction]]:
    """A token that takes the place of any earlier one, once the instructions commit."""
    if REQUESTS.get(txn, key) is not None and not is_repeat(txn, address, key):
        raise Conflict("This request was carried out before, and its token has been revoked since.")
    hashed = digest(token := "fm_" + secrets.token_urlsafe(32))
    fresh = [Put(TOKENS, hashed, address), Put(CREDENTIALS, address, Credential(hashed, key))]
    return token, [*revoke(txn, address), *fresh, Put(REQUESTS, key, time.time())]


def revoke(txn: Txn, address: str) -> list[Instruction]:
    held = CREDENTIALS.get(txn, address)
    return [Delete(TOKENS, held.digest), Delete(CREDENTIALS, address)] if held else []


def is_repeat(txn: Txn, address: str, key: str) -> bool:
    """Whether this same call made the token. Its answer was lost, so it gets a new one."""
    return (held := CREDENTIALS.get(txn, address)) is not None and held.key == key


def holder(txn: Txn, token: str) -> Registration | None:
    if (address := TOKENS.get(txn, digest(token))) is None:
        return None
    if address.startswith(HUMAN):
        user = USERS.get(txn, address.removeprefix(HUMAN))
        return user and user.registration()
    return ACTORS.get(txn, address)


def token_digest(txn: Txn, address: str) -> str:
    """Empty for someone who has no token."""
    held = CREDENTIALS.get(txn, address)
    return held.digest if held else ""


class Pass(NamedTuple):
    address: str
    token: str  # The digest of the token that its holder had.
    until: float


class SignInCodes:
    """Codes that sign a browser in, once and soon, while their maker's token lasts.

    They are held in memory alone.
    """

    def __init__(self) -> None:
        self._held: dict[str, Pass] = {}

    def issue(self, txn: Txn, address: str) -> str:
        now, code = time.monotonic(), secrets.token_urlsafe(24)
        for stale in [key for key, held in self._held.copy().items() if held.until < now]:
            self._held.pop(stale, None)
        self._held[digest(code)] = Pass(address, token_digest(txn, address), now + PASS)
        return code

    def redeem(self, txn: Txn, code: str) -> str | None:
        held = self._held.pop(digest(code), None)
        if not held or held.until < time.monotonic():
            return None
        return held.address if held.token == token_digest(txn, held.address) else None


def own_task(capabilities: Iterable[str]) -> str:
    """The one task that they are limited to, if they are."""
    return next((c.removeprefix(OWN_TASK) for c in capabilities if c.startswith(OWN_TASK)), "")


class TaskTokens:
    """Tokens with which a worker's program reaches its own task, for one turn. Never stored."""

    def __init__(self) -> None:
        self._held: dict[str, Registration] = {}

    @contextmanager
    def issued(self, worker: Registration, task: str) -> Generator[str]:
        card = Card(worker.card.role, sends={"board": ("query",)}, capabilities=(OWN_TASK + task,))
        self._held[hashed := digest(token := "fm_" + secrets.token_urlsafe(32))] = replace(
            worker, card=card
        )
        try:
            yield token
        finally:
            del self._held[hashed]

    def holder(self, token: str) -> Registration | None:
        return self._held.get(digest(token))
