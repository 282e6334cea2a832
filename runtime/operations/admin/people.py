"""People and their tokens."""

import importlib.metadata
import re
import socket
import time

import msgspec

from ....actors.board.messages import ForgetPerson
from ....actors.board.people import has_things
from ....actors.cards import Card
from ....actors.kernel.instructions import Announce, Delete, Put, Retire
from ....actors.kernel.records import HUMAN, REPLIES
from ....actors.meetings.records import Matter
from ....storage.errors import Conflict, Denied, Error, NotFound
from ...home import identity
from ...home.identity import USERS, Level, User
from ..base import Caller, Operation
from ..edits import Seen, require_unchanged
from ..paging import Page, Paged, page_by_rank


class Me(msgspec.Struct, frozen=True):
    address: str
    card: Card
    version: str
    machine: str
    service: str  # Its URL. Empty if a command holds the home.


class WhoAmI(Operation[Me], frozen=True):
    """Show the caller's address and card, and where the runtime is."""

    ROUTE = "GET /api/me"
    NEEDS = "gate"

    def perform(self, caller: Caller) -> Me:
        return Me(
            address=caller.me.address,
            card=caller.me.card,
            version=importlib.metadata.version("folkmoot"),
            machine=socket.gethostname(),
            service=caller.runtime.url,
        )


class Issued(msgspec.Struct, frozen=True):
    name: str
    level: Level
    token: str  # Shown this once.


def _user_name(name: str) -> str:
    return name.strip().lower().removeprefix(HUMAN)


def _find(caller: Caller, name: str) -> User:
    with caller.store.read() as txn:
        if user := USERS.get(txn, _user_name(name)):
            return user
    raise NotFound(f"There is no user {name!r}.")


def _require_revocable(name: str) -> None:
    """Refuse to revoke a token that would go on working."""
    if identity.token_from_environment() and HUMAN + _user_name(name) == identity.local_person():
        raise Conflict(
            f"The token of {name} is FOLKMOOT_TOKEN, in the process with the data directory.",
            "Change or unset that variable, and start the service again.",
        )


def _require_allowed(user: User) -> None:
    if user.decides is not None and user.level != "reviewer":
        raise Error("Only a reviewer is granted some decisions and not others.")
    if HUMAN + user.name == identity.local_person() and user.level != "owner":
        why = f"{user.name} is the account that holds the data directory, and so an owner."
        raise Conflict(why)


def _forget(caller: Caller, address: str) -> None:
    """Leave nothing under their name that the next to get it would inherit.

    The account that holds the data directory stays the same person, with or without a token.
    """
    if address == identity.local_person():
        return
    with caller.store.read() as txn:
        answers = [key for key, reply in REPLIES.items(txn) if reply.recipient == address]
        on_the_board = has_things(txn, address)
    if answers:
        caller.kernel.submit(caller.me, [Delete(REPLIES, key) for key in answers])
    if on_the_board:
        caller.for_step("forget").propose(ForgetPerson(address=address))


def _issue_token(caller: Caller, user: User) -> Issued:
    me = user.registration()
    with caller.store.read() as txn:
        token, changes = identity.issue(txn, me.address, caller.key)
    caller.kernel.register(me)
    event = Announce("user.token", f"{user.name} has a new token.", {"level": user.level})
    caller.kernel.submit(caller.me, [Put(USERS, user.name, user), *changes, event])
    return Issued(user.name, user.level, token)


class ListUsers(Paged[User], frozen=True):
    """List the people, oldest first."""

    ROUTE = "GET /api/users"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[User]:
        with caller.store.read() as txn:
            return page_by_rank(self, USERS.values(txn), lambda user: user.added)


class AddUser(Operation[Issued], frozen=True):
    """Add a person, and make their token."""

    ROUTE = "POST /api/users"
    NEEDS = "manage"
    name: str
    level: Level = "viewer"
    decides: tuple[Matter, ...] | None = None

    def perform(self, caller: Caller) -> Issued:
        name = self.name.strip().lower()
        if not re.fullmatch(r"\w[\w.@-]{0,59}", name, re.ASCII):
            raise Error(f"{name[:80]!r} cannot be a name.", "Use a-z, digits and . @ _ -")
        user = User(name, self.level, time.time(), self.decides)
        _require_allowed(user)
        with caller.runtime.management_lock:
            with caller.store.read() as txn:
                known = USERS.get(txn, name)
                if known and not identity.is_repeat(txn, HUMAN + name, caller.key):
                    raise Conflict(
                        f"There is a user {name} already.", "Renew their token, or remove them."
                    )
            if not known:  # A removal may have been cut off.
                _forget(caller, HUMAN + name)
            return _issue_token(caller, user)


class ChangeUser(Operation[User], frozen=True):
    """Change a person's level, or what a reviewer decides on. Their token stays as it is."""

    ROUTE = "POST /api/users/{name}"
    NEEDS = "manage"
    name: str
    level: Level | None = None
    decides: tuple[Matter, ...] | None = None
    seen: Seen = {}

    def perform(self, caller: Caller) -> User:
        if self.level is None and self.decides is None:
            raise Error("Nothing is changed.", "Give a level, or what they decide on.")
        with caller.runtime.management_lock:
            known = _find(caller, self.name)
            if caller.already_committed:
                return known
            require_unchanged(f"the user {known.name}", self.seen, known)
            user = self._changed(known)
            _require_allowed(user)
            text = f"The level of {user.name} is {user.level}."
            event = Announce("user.changed", text, {"level": user.level})
            caller.kernel.register(user.registration())
            caller.kernel.submit(caller.me, [Put(USERS, user.name, user), event], caller.key)
        return user

    def _changed(self, user: User) -> User:
        level = self.level or user.level
        decides = self.decides
        if decides is None and level == user.level:
            decides = user.decides
        return msgspec.structs.replace(user, level=level, decides=decides)


class RenewToken(Operation[Issued], frozen=True):
    """Give a person a new token, and revoke the old one."""

    ROUTE = "POST /api/users/{name}/token"
    NEEDS = "manage"
    name: str

    def perform(self, caller: Caller) -> Issued:
        _require_revocable(self.name)
        with caller.runtime.management_lock:
            return _issue_token(caller, _find(caller, self.name))


class RemoveUser(Operation[User], frozen=True):
    """Remove a person, revoke their token, and release their tasks."""

    ROUTE = "DELETE /api/users/{name}"
    NEEDS = "manage"
    name: str
    seen: Seen = {}

    def perform(self, caller: Caller) -> User:
        _require_revocable(self.name)
        with caller.runtime.management_lock:
            user = _find(caller, self.name)
            require_unchanged(f"the user {user.name}", self.seen, user)
            address = HUMAN + user.name
            with caller.store.read() as txn:
                changes = identity.revoke(txn, address)
            changes += [Delete(USERS, user.name), Announce("user.removed", user.name)]
            if address != identity.local_person():
                changes.append(Retire(address))
            caller.kernel.submit(caller.me, changes)
            # Someone who has removed themselves can ask for no more. `AddUser` then does this.
            if address != caller.me.address:
                _forget(caller, address)
        return user


class SignInLink(msgspec.Struct, frozen=True):
    path: str  # After the service's URL.


class MakeSignInLink(Operation[SignInLink], frozen=True):
    """Make a link that signs one browser in as you, within five minutes."""

    ROUTE = "POST /api/me/link"
    NEEDS = "view"

    def perform(self, caller: Caller) -> SignInLink:
        if not caller.me.address.startswith(HUMAN):
            raise Denied("Only a person can sign in.")
        with caller.store.read() as txn:
            code = caller.runtime.sign_in_codes.issue(txn, caller.me.address)
        return SignInLink(f"/sign-in#{code}")
