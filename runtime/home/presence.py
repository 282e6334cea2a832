"""Who is looking at which meeting. It is held in memory alone, and lapses."""

import threading
import time

STAY_SECONDS = 90  # A browser lets a tab in the background run its timers once a minute.


class Presence:
    def __init__(self) -> None:
        self._until: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    def people_in(self, meeting: str) -> list[str]:
        with self._lock:
            now = time.monotonic()
            self._until = {key: until for key, until in self._until.items() if until > now}
            return sorted(person for viewed, person in self._until if viewed == meeting)

    def mark(self, meeting: str, person: str, *, here: bool) -> bool:
        """Note that `person` is here or has left, and return whether that is a change."""
        was_here = person in self.people_in(meeting)
        with self._lock:
            self._until[meeting, person] = time.monotonic() + STAY_SECONDS if here else 0
        return was_here != here
