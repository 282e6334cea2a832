"""When each object was last used. Only the latest uses are in memory, which so stays flat."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

# Work under way may hold an address that no record names yet. No effect lasts longer than this.
FRESH = 6 * 3600
HELD = 1000
_PAGE = "SELECT digest FROM digests WHERE digest > ? AND value >= ? ORDER BY digest LIMIT ?"


class Uses:
    """It lasts as long as the process, like the work that it protects. Any thread may call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[str, float] = {}
        self._shelf: sqlite3.Connection | None = None
        self._shelved = self._aged = time.monotonic()

    def add(self, digest: str) -> None:
        with self._lock:
            new, self._latest[digest] = digest not in self._latest, time.monotonic()
            if new and len(self._latest) % HELD == 0:
                with suppress(sqlite3.OperationalError):  # On a full disk they stay in memory.
                    self._shelve()

    def since(self, moment: float) -> Iterator[str]:
        """The digests that were used from that monotonic time on, some perhaps twice."""
        with self._lock:
            page = [digest for digest, at in self._latest.items() if at >= moment]
            shelf, last = self._shelf if moment <= self._shelved else None, ""
        yield from page
        while shelf:
            with self._lock:
                page = [digest for (digest,) in shelf.execute(_PAGE, [last, moment, HELD])]
            if not page:
                return
            yield from page
            last = page[-1]

    def forget(self) -> None:
        with self._lock:
            if self._shelf:
                self._shelf.close()
            self._latest, self._shelf = {}, None

    def _shelve(self) -> None:
        now, self._shelf = time.monotonic(), self._shelf or on_disk()
        with self._shelf as shelf:
            shelf.executemany("REPLACE INTO digests VALUES (?, ?)", sorted(self._latest.items()))
            if now > self._aged + FRESH / 10:
                self._aged = now
                shelf.execute("DELETE FROM digests WHERE value < ?", [now - FRESH])
        self._latest, self._shelved = {}, now


def on_disk() -> sqlite3.Connection:
    """A table of digests that takes little memory. SQLite has already unlinked its file."""
    shelf = sqlite3.connect("", check_same_thread=False)
    shelf.execute("PRAGMA cache_size = -512")
    shelf.execute("CREATE TABLE digests (digest TEXT PRIMARY KEY, value REAL) WITHOUT ROWID")
    return shelf
