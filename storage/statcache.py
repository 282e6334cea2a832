"""What was last seen of each file, so that an unchanged one need not be read again."""

import os
import time

from .trees import Entry

Signature = tuple[int, int, int, int]
Known = dict[bytes, tuple[Signature, Entry]]

# File times come from a coarse clock, so a file stamped this recently could change unseen.
TICK_NS = 20_000_000
WHOLE_SECONDS_TICK_NS = 2_000_000_000


class StatCache:
    def __init__(self, known: Known | None = None) -> None:
        self.known: Known = known or {}

    def get(self, path: bytes, status: os.stat_result) -> Entry | None:
        signature, entry = self.known.get(path, (None, None))
        return entry if signature == _signature(status) else None

    def put(self, path: bytes, status: os.stat_result, entry: Entry, read_at: int) -> None:
        """Remember `entry`, read from `read_at` on, if any later write must change `status`."""
        tick = TICK_NS if status.st_ctime_ns % 1_000_000_000 else WHOLE_SECONDS_TICK_NS
        if max(status.st_mtime_ns, status.st_ctime_ns) < read_at - tick:
            self.known[path] = (_signature(status), entry)
        else:
            self.known.pop(path, None)

    @staticmethod
    def now() -> int:
        return time.time_ns()


def _signature(status: os.stat_result) -> Signature:
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
