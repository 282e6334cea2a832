"""One thread that calls back when it is time, so that no actor has to poll."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable


class Clock:
    """Callbacks run in the clock's thread and must be quick."""

    def __init__(self) -> None:
        self._due: list[tuple[float, int]] = []
        self._calls: dict[int, Callable[[], None]] = {}
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._stopped = False
        threading.Thread(target=self._run, name="folkmoot-clock", daemon=True).start()

    def after(self, seconds: float, call: Callable[[], None]) -> int:
        with self._changed:
            number = next(self._numbers)
            self._calls[number] = call
            heapq.heappush(self._due, (time.monotonic() + seconds, number))
            self._changed.notify()
            return number

    def cancel(self, number: int) -> None:
        with self._changed:
            self._calls.pop(number, None)
            if len(self._due) > 2 * len(self._calls) + 100:
                self._due = sorted(due for due in self._due if due[1] in self._calls)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                if self._stopped:
                    return
                wait = self._due[0][0] - time.monotonic() if self._due else 3600
                if wait > 0:
                    self._changed.wait(min(wait, 3600))
                    continue
                call = self._calls.pop(heapq.heappop(self._due)[1], None)
            if call:
                call()
