"""One thread that calls back when it is time, so that no actor has to poll."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

LONGEST_SLEEP = 3600


class _Alarm(NamedTuple):
    due: float
    number: int


class Clock:
    """Tells the time, and calls functions after a delay, in a thread that they must not hold up.

    A test can set the time. A delay is always in real seconds.
    """

    def __init__(self) -> None:
        self._heap: list[_Alarm] = []  # Cancelled alarms stay here for a while.
        self._calls: dict[int, Callable[[], None]] = {}
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._stopped = False
        self._ahead = 0.0  # Of the system's time.
        self._stands_at: float | None = None
        threading.Thread(target=self._run, name="folkmoot-clock", daemon=True).start()

    def now(self) -> float:
        stands_at = self._stands_at
        return time.time() + self._ahead if stands_at is None else stands_at

    def set(self, now: float, running: bool) -> None:
        self._ahead = now - time.time()
        self._stands_at = None if running else now

    @property
    def is_running(self) -> bool:
        return self._stands_at is None

    def after(self, seconds: float, call: Callable[[], None]) -> int:
        """Set an alarm, and return the number by which to cancel it."""
        with self._changed:
            number = next(self._numbers)
            self._calls[number] = call
            heapq.heappush(self._heap, _Alarm(time.monotonic() + seconds, number))
            if self._heap[0].number == number:  # Or else the thread wakes in time as it is.
                self._changed.notify()
            return number

    def cancel(self, number: int) -> None:
        with self._changed:
            self._calls.pop(number, None)
            if len(self._heap) > 2 * len(self._calls) + 100:
                self._heap = sorted(alarm for alarm in self._heap if alarm.number in self._calls)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._stopped:
                    return
                wait = self._heap[0].due - time.monotonic() if self._heap else LONGEST_SLEEP
                if wait > 0:
                    self._changed.wait(min(wait, LONGEST_SLEEP))
                    continue
                call = self._calls.pop(heapq.heappop(self._heap).number, None)
            if call:
                call()
