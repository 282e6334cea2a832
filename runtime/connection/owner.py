"""One process owns a home, by `flock`, and serves the operations on a private Unix socket."""

import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ...actors.kernel.records import ACTORS, OUTSIDE
from ...storage.errors import Denied, Error, explain
from ..config import cards
from ..home.identity import local_person
from ..home.runtime import Runtime
from ..operations.base import Caller, Operation
from ..operations.catalog import OPERATIONS
from ..problems import to_problem
from .protocol import Answer, Call, Failure
from .wiring import wire

MAX_SOCKET_PATH = 100
BRIEF_COMMAND = 2  # Seconds within which a command that follows no run is taken to be gone.
T = TypeVar("T")


class Owner:
    """The process that holds a home. It performs its own operations and other commands'.

    Whoever can open the socket can open the store too, so all who call have an owner's rights.
    """

    def __init__(self, home: Path, lock: int) -> None:
        self._lock = lock
        os.ftruncate(lock, 0)
        self.runtime = Runtime(home, wire)
        self.hosts_runs = False
        self._started = time.monotonic()
        self._leaving = threading.Event()
        self._socket_folder = home / "private"
        if len(bytes(self._socket_folder)) > MAX_SOCKET_PATH - len("/socket"):
            self._socket_folder = Path(tempfile.mkdtemp(prefix="folkmoot-"))
        self._socket_folder.mkdir(mode=0o700, exist_ok=True)
        path = self._socket_folder / "socket"
        path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(bytes(path))
        self._listener.listen(128)
        os.pwrite(lock, bytes(path), 0)
        threading.Thread(target=self._accept, name="folkmoot-socket", daemon=True).start()

    def perform(self, operation: Operation[T], key: str, agent: str = "") -> T:
        me = self.runtime.kernel.register_person(local_person(), cards.shipped("owner"))
        if agent:
            with self.runtime.store.read() as txn:
                me = ACTORS.get(txn, agent)
            if not me or me.behaviour != OUTSIDE:
                raise Denied(f"{agent} has been detached.")
        return Caller(self.runtime, me, key).perform(operation)

    def leave(self, waiting: Callable[[], None] | None, grace: float) -> None:
        """Stop serving, close the runtime and release the lock.

        With `waiting`, steps in flight get `grace` seconds to finish, and `waiting` is called if
        they take a while.
        """
        self._leaving.set()
        try:
            with suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            with suppress(Error):
                if waiting and self.hosts_runs:  # Plugins and hooks get to hear the last event.
                    self.runtime.kernel.wait_for_turns(2)
                if waiting and not self.runtime.kernel.drain(1):
                    waiting()
                    self.runtime.kernel.drain(grace)
        finally:
            self.runtime.close()
            shutil.rmtree(self._socket_folder, ignore_errors=True)
            os.close(self._lock)

    def _accept(self) -> None:
        while not self._leaving.is_set():
            try:
                connection, _ = self._listener.accept()
            except OSError:
                self._leaving.wait(0.1)
            else:
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        """Answer one call. With no answer, the caller repeats its call to the next owner."""
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            try:
                call, operation = _decode(stream.readline())
                if self._leaves_before(operation):
                    return
                result = self.perform(operation, call.key, call.agent)
                encoded = msgspec.Raw(msgspec.json.encode(result))
                answer = Answer(encoded, warning=self.runtime.store.warning)
            except Exception as error:
                if self._leaving.is_set():
                    return
                problem = to_problem(error)
                failure = Failure(problem.error, problem.detail, problem.hint, problem.facts)
                answer = Answer(error=failure)
            connection.sendall(msgspec.json.encode(answer) + b"\n")

    def _leaves_before(self, operation: Operation[Any]) -> bool:
        """Whether this owner is leaving, after a wait to see if `operation` starts paid work.

        A `status` must not take on paid work that it will drop a moment later.
        """
        if operation.WAKES and not self.hosts_runs:
            return self._leaving.wait(self._started + BRIEF_COMMAND - time.monotonic())
        return self._leaving.is_set()


def _decode(line: bytes) -> tuple[Call, Operation[Any]]:
    try:
        call = msgspec.json.decode(line, type=Call)
        return call, msgspec.json.decode(call.arguments, type=OPERATIONS[call.operation])
    except (msgspec.DecodeError, UnicodeError, KeyError) as error:  # The caller's mistake.
        raise Error(explain(error)) from error
