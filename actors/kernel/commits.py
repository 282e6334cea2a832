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
        self._changed = threading.Condition()
        self._observers: list[Callable[[list[Audit]], None]] = []

    def observe(self, observer: Callable[[list[Audit]], None]) -> None:
        self._observers.append(observer)

    def announce(self, fault: Error | None = None, audits: list[Audit] | None = None) -> None:
        """Call the observers in this thread, and then wake every thread that waits."""
        for observer in self._observers:
            observer(audits or [])
        with self._changed:
            self.count += 1
            self.fault = fault
            self._changed.notify_all()

    def wait_past(self, count: int, timeout: float | None) -> bool:
        """Return whether a commit after number `count` came in time. Raise its fault, if any."""
        with self._changed:
            if self.count == count and not self._changed.wait(timeout):
                return False
            if self.fault:
                raise self.fault
            return True
