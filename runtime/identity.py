"""Who is calling: people, their levels, and tokens, of which only hashes are stored."""

import getpass
import hashlib
import re
import secrets
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..actors.kernel.instructions import Delete, Instruction, Put
from ..actors.kernel.records import ACTORS, PERSON, Registration
from ..actors.meetings.records import Matter
from ..storage.database import Table, Txn
from . import cards

HUMAN = "human://"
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


def local_person() -> str:
    """Whoever runs this process."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = ""
    return HUMAN + (re.sub(r"[^\w.-]", "_", name.lower(), flags=re.ASCII)[:40] or "owner")


def _digest(token: str) -> str:
    # A token has 256 random bits, so it needs neither a salt nor a slow hash.
    return hashlib.sha256(token.encode()).hexdigest()


def issue(txn: Txn, address: str, key: str) -> tuple[str, list[Instruction]]:
    """A token that takes the place of any earlier one, once the instructions commit."""
    digest = _digest(token := "fm_" + secrets.token_urlsafe(32))
    fresh = [Put(TOKENS, digest, address), Put(CREDENTIALS, address, Credential(digest, key))]
    return token, [*revoke(txn, address), *fresh]


def revoke(txn: Txn, address: str) -> list[Instruction]:
    held = CREDENTIALS.get(txn, address)
    return [Delete(TOKENS, held.digest), Delete(CREDENTIALS, address)] if held else []


def repeats(txn: Txn, address: str, key: str) -> bool:
    """Whether this same call made the token. Its answer was lost, so it gets a new one."""
    return (held := CREDENTIALS.get(txn, address)) is not None and held.key == key


def holder(txn: Txn, token: str) -> Registration | None:
    if (address := TOKENS.get(txn, _digest(token))) is None:
        return None
    if address.startswith(HUMAN):
        user = USERS.get(txn, address.removeprefix(HUMAN))
        return user and user.registration()
    return ACTORS.get(txn, address)
