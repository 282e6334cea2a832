"""Who is looking at which meeting. It is held in memory alone, and lapses."""

import math
import threading

from cachetools import TTLCache

STAY_SECONDS = 90  # A browser lets a tab in the background run its timers once a minute.


class Presence:
    def __init__(self) -> None:
        self._here = TTLCache[tuple[str, str], bool](maxsize=math.inf, ttl=STAY_SECONDS)
        self._lock = threading.Lock()

    def people_in(self, meeting: str) -> list[str]:
        with self._lock:
            return sorted(person for viewed, person in self._here if viewed == meeting)

    def mark(self, meeting: str, person: str, *, here: bool) -> bool:
        """Note that `person` is here or has left, and return whether that is a change."""
        with self._lock:
            was_here = self._here.pop((meeting, person), False)
            if here:
                self._here[meeting, person] = True
        return was_here != here
