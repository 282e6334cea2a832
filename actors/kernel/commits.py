"""How other threads learn of the router's commits."""

import threading
from collections.abc import Callable

from ...storage.errors import Error
from .records import Audit


class Commits:
    """Counts commits, so that a thread can wait for the next one instead of polling."""

    def __init__(self) -> None:
        self.count = 0
        self.fault: Error | None = None  # Why the last commit failed.
        self._lock = threading.Lock()
        self._waiting: dict[threading.Event, str] = {}  # Each with its `recipient`.
        self._observers: list[Callable[[list[Audit]], None]] = []

    def observe(self, observer: Callable[[list[Audit]], None]) -> None:
        self._observers.append(observer)

    def announce(self, fault: Error | None = None, audits: list[Audit] | None = None) -> None:
        """Call the observers in this thread, and then wake the threads that the commit concerns.

        With no `audits`, as for a fault, it concerns them all.
        """
        for observer in self._observers:
            observer(audits or [])
        recipients = {audit.recipient for audit in audits or ()}
        with self._lock:
            self.count += 1
            self.fault = fault
            for woken, recipient in self._waiting.items():
                if audits is None or not recipient or recipient in recipients:
                    woken.set()

    def wait_past(self, count: int, timeout: float | None, recipient: str = "") -> bool:
        """Return whether a commit after number `count` came in time. Raise its fault, if any.

        With a `recipient`, a commit that routes nothing to that address may be slept through.
        """
        woken = threading.Event()
        with self._lock:
            self._waiting[woken] = recipient
            if self.count != count:
                woken.set()
        try:
            if not woken.wait(timeout):
                return False
        finally:
            with self._lock:
                del self._waiting[woken]
        if fault := self.fault:
            raise fault
        return True
