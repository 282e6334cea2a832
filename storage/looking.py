"""A person's folder as a tree. Only what changed since an earlier look is read."""

import functools
from pathlib import Path

from .database import Table
from .scan import Scan, scan
from .statcache import UNSEEN, Seen
from .store import Store

SEEN = Table("folder", Seen)  # The address of a folder's path.


@functools.lru_cache(maxsize=1)
def _decoded(stored: bytes) -> Seen:
    return SEEN.decode(stored) if stored else UNSEEN


def look(store: Store, home: Path, folder: Path) -> Scan:
    key = store.put(bytes(folder))
    with store.read() as txn:
        stored = SEEN.get_encoded(txn, key) or b""
    found = scan(store, folder, seen=_decoded(stored), home=home, ask_git=True)
    with store.write() as txn:
        # An older record is still true of what it covers, and a few files are quicker read again.
        if found.effort > len(stored):
            SEEN.put(txn, key, found.seen)
    return found
