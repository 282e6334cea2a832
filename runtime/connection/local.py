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
from .protocol import Answer, Call

if TYPE_CHECKING:
    from .owner import Owner

DRAIN = 120  # Seconds that a leaving owner waits for model calls and commands.
PATIENCE = 300  # Seconds to wait for a process that holds the home and does not answer.
RETRY_DELAY = 0.05
T = TypeVar("T")


def take_lock(home: Path) -> int | None:
    """Return a descriptor that holds the home until it is closed, or None if it is held already."""
    if home.is_file():
        raise Error(f"{home} is a file.", "Set FOLKMOOT_HOME to a folder.")
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(home / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        hint = "Folkmoot must be able to write to its data directory, which FOLKMOOT_HOME names."
        raise Error(f"{explain(error)}.", hint) from error
    with ExitStack() as on_failure:
        on_failure.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        account = os.fstat(lock).st_uid
        if os.geteuid() == 0 and account != 0:
            raise Error(
                f"{home} is the data directory of the account with the id {account}, which "
                "could not use the files that root would write there.",
                f"Run this as that account: sudo -u '#{account}' …",
            )
        on_failure.pop_all()
    return lock


class LocalConnection:
    """Calls operations in this process if it can own the home, and else on the owner's socket."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.warning = ""  # What the person should hear, whatever they asked.
        self.owner: Owner | None = None

    def call(self, operation: Operation[T], agent: str = "") -> T:
        key = new_id()
        arguments = msgspec.Raw(msgspec.json.encode(operation))
        waited = 0.0
        while waited < PATIENCE:
            if owner := self.try_to_own():
                owner.hosts_runs |= operation.WAKES
                result = owner.perform(operation, key, agent)
                self.warning = owner.runtime.store.warning
                return result
            if answer := self._ask_owner(Call(operation.public_name(), key, arguments, agent)):
                if answer.error:
                    raise coded(*answer.error)
                self.warning = answer.warning
                result_type: Any = operation.result_type()
                return msgspec.json.decode(answer.result, type=result_type)
            time.sleep(RETRY_DELAY)
            waited += RETRY_DELAY
        raise Error(f"Another process holds {self.home} and does not answer.")

    def try_to_own(self) -> "Owner | None":
        """Make this process the home's owner, unless another is. Return None if another is."""
        if not self.owner and (lock := take_lock(self.home)) is not None:
            try:
                from .owner import Owner  # With all of the runtime, which takes a while.

                self.owner = Owner(self.home, lock)
            finally:
                if not self.owner:
                    os.close(lock)
        return self.owner

    def close(self, waiting: Callable[[], None] | None = None, grace: float = DRAIN) -> None:
        """Give up the home, if this process owns it. The arguments are as for `Owner.leave`."""
        owner = self.owner
        self.owner = None
        if owner:
            owner.leave(waiting, grace)

    def _ask_owner(self, call: Call) -> Answer | None:
        """Return None if nobody answers. The lock file holds the path of the owner's socket."""
        with suppress(OSError, msgspec.DecodeError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect((self.home / "lock").read_bytes())
            connection.sendall(msgspec.json.encode(call) + b"\n")
            with connection.makefile("rb") as stream:
                return msgspec.json.decode(stream.readline(), type=Answer)
        return None
