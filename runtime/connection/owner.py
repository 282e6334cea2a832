"""One process owns a home, by `flock`, and serves the operations on a private Unix socket."""

import logging
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ...actors.kernel.records import ACTORS, OUTSIDE
from ...storage.errors import Denied, Error, explain
from ..config import cards
from ..home.identity import local_person
from ..home.runtime import Runtime
from ..operations.base import Caller, Operation
from ..operations.catalog import OPERATIONS
from .local import DRAIN, Answer, Call
from .wiring import wire

log = logging.getLogger(__name__)
MAX_SOCKET_PATH = 100
PASSING = 2  # Seconds within which a command that follows no run is taken to be gone.
T = TypeVar("T")


class Owner:
    """Whoever can open the socket can open the store too, so all who call are its owner."""

    def __init__(self, home: Path, lock: int) -> None:
        self._lock = lock
        os.ftruncate(lock, 0)
        self.runtime = Runtime(home, wire)
        self.hosts_runs = False
        self._since = time.monotonic()
        self._leaving = threading.Event()
        self._folder = home / "private"
        if len(bytes(self._folder)) > MAX_SOCKET_PATH - len("/socket"):
            self._folder = Path(tempfile.mkdtemp(prefix="folkmoot-"))
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (path := self._folder / "socket").unlink(missing_ok=True)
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

    def leave(self, waiting: Callable[[], None] | None, grace: float = DRAIN) -> None:
        """With `waiting`, steps in flight finish first, and it is called if they take a while."""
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
            shutil.rmtree(self._folder, ignore_errors=True)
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
        """With no answer, the caller repeats its call to the next owner."""
        with suppress(OSError), connection, connection.makefile("rb") as stream:
            try:
                call = msgspec.json.decode(stream.readline(), type=Call)
                operation = msgspec.json.decode(call.arguments, type=OPERATIONS[call.operation])
                # A `status` must not take on paid work that it will drop a moment later.
                passing = operation.WAKES and not self.hosts_runs
                if self._leaving.wait(self._since + PASSING - time.monotonic() if passing else 0):
                    return
                result = self.perform(operation, call.key, call.agent)
                encoded = msgspec.Raw(msgspec.json.encode(result))
                answer = Answer(encoded, warning=self.runtime.store.warning)
            except Exception as error:
                if self._leaving.is_set():
                    return
                if not isinstance(error, Error | OSError):
                    log.exception("An operation failed")
                said = error if isinstance(error, Error) else Error(explain(error))
                answer = Answer(error=(said.code, said.message, said.hint, said.facts))
            connection.sendall(msgspec.json.encode(answer) + b"\n")
