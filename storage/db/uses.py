"""When each object was last used. Older uses spill to disk, so that memory stays flat."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

# Work under way may hold an address that no record names yet. No effect lasts longer than this.
FRESH = 6 * 3600
IN_MEMORY = 1000  # Uses, before they spill to disk.
# One statement, since with one for each row, the thread would wait for the interpreter after each.
_SPILL = "REPLACE INTO digests SELECT key, value FROM json_each(?)"
_PAGE = "SELECT digest FROM digests WHERE digest > ? AND value >= ? ORDER BY digest LIMIT ?"


class Uses:
    """The time of each object's last use. Any thread may call.

    The record lasts as long as the process, like the work that it protects from a sweep.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[str, float] = {}
        self._spilled: sqlite3.Connection | None = None
        self._spilled_at = time.monotonic()
        self._pruned_at = self._spilled_at

    def add(self, digest: str) -> None:
        with self._lock:
            is_new = digest not in self._latest
            self._latest[digest] = time.monotonic()
            if is_new and len(self._latest) % IN_MEMORY == 0:
                with suppress(sqlite3.OperationalError):  # On a full disk they stay in memory.
                    self._spill()

    def since(self, moment: float) -> Iterator[str]:
        """Yield the digests that were used from that monotonic time on, some perhaps twice."""
        with self._lock:
            page = [digest for digest, used_at in self._latest.items() if used_at >= moment]
            spilled = self._spilled if moment <= self._spilled_at else None
        yield from page
        last = ""
        while spilled:
            with self._lock:
                page = [digest for (digest,) in spilled.execute(_PAGE, [last, moment, IN_MEMORY])]
            if not page:
                return
            yield from page
            last = page[-1]

    def forget(self) -> None:
        with self._lock:
            if self._spilled:
                self._spilled.close()
            self._latest = {}
            self._spilled = None

    def _spill(self) -> None:
        now = time.monotonic()
        if self._spilled is None:
            self._spilled = digest_table()
        with self._spilled as table:
            table.execute(_SPILL, [msgspec.json.encode(self._latest, order="sorted").decode()])
            if now > self._pruned_at + FRESH / 10:
                self._pruned_at = now
                table.execute("DELETE FROM digests WHERE value < ?", [now - FRESH])
        self._latest = {}
        self._spilled_at = now


def digest_table() -> sqlite3.Connection:
    """Make a table of digests that takes little memory. SQLite has already unlinked its file."""
    table = sqlite3.connect("", check_same_thread=False)
    table.execute("PRAGMA cache_size = -512")
    table.execute("CREATE TABLE digests (digest TEXT PRIMARY KEY, value REAL) WITHOUT ROWID")
    return table
