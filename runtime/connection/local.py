"""A command's way to the operations: through the home's owner, or by becoming it."""

import fcntl
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from ...actors.kernel.envelope import new_id
from ...storage.errors import Error, coded, explain
from ..operations.base import Operation

if TYPE_CHECKING:
    from .owner import Owner

DRAIN = 120  # Seconds that a leaving owner waits for model calls and commands.
PATIENCE = 300
T = TypeVar("T")


class Call(msgspec.Struct):
    operation: str
    key: str
    arguments: msgspec.Raw
    agent: str = ""  # One from another process, in whose name and by whose card it is made.


class Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: tuple[str, str, str, dict[str, list[str]]] | None = None
    warning: str = ""


def take_lock(home: Path) -> int | None:
    """A descriptor that holds the home until it is closed, unless another process does."""
    if home.is_file():
        raise Error(f"{home} is a file.", "Set FOLKMOOT_HOME to a folder.")
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(home / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        hint = "Folkmoot must be able to write to its data directory, which FOLKMOOT_HOME names."
        raise Error(f"{explain(error)}.", hint) from error
    with ExitStack() as failing:
        failing.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if os.geteuid() == 0 and (account := os.fstat(lock).st_uid):
            raise Error(
                f"{home} is the data directory of the account with the id {account}, which "
                "could not use the files that root would write there.",
                f"Run this as that account: sudo -u '#{account}' …",
            )
        failing.pop_all()
    return lock


class LocalConnection:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.warning = ""  # What the person should hear, whatever they asked.
        self.owner: Owner | None = None

    def call(self, operation: Operation[T], agent: str = "") -> T:
        key, request = new_id(), msgspec.Raw(msgspec.json.encode(operation))
        unanswered = 0.0
        while unanswered < PATIENCE:
            if owner := self.try_to_own():
                owner.hosts_runs |= operation.WAKES
                done = owner.perform(operation, key, agent)
                self.warning = owner.runtime.store.warning
                return done
            if answer := self._ask(Call(operation.public_name(), key, request, agent)):
                if answer.error:
                    raise coded(*answer.error)
                self.warning = answer.warning
                result: Any = operation.result_type()
                return msgspec.json.decode(answer.result, type=result)
            time.sleep(0.05)
            unanswered += 0.05
        raise Error(f"Another process holds {self.home} and does not answer.")

    def try_to_own(self) -> "Owner | None":
        if not self.owner and (lock := take_lock(self.home)) is not None:
            try:
                from .owner import Owner  # With all of the runtime, which takes a while.

                self.owner = Owner(self.home, lock)
            finally:
                if not self.owner:
                    os.close(lock)
        return self.owner

    def close(self, waiting: Callable[[], None] | None = None, grace: float = DRAIN) -> None:
        owner, self.owner = self.owner, None
        if owner:
            owner.leave(waiting, grace)

    def _ask(self, call: Call) -> Answer | None:
        with suppress(OSError, msgspec.DecodeError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect((self.home / "lock").read_bytes())
            connection.sendall(msgspec.json.encode(call) + b"\n")
            with connection.makefile("rb") as stream:
                return msgspec.json.decode(stream.readline(), type=Answer)
        return None
