"""A person's folder as a tree. Only what changed since an earlier scan is read."""

import functools
from collections.abc import Callable
from pathlib import Path

import msgspec
import xxhash

from ..db.database import Table
from ..db.store import Store
from .scan import NOTHING, Scan, scan
from .statcache import UNSEEN, Seen

# Never part of the work, even where no .gitignore says so.
CLUTTER = frozenset([b".venv", b"venv", b"node_modules", b"__pycache__", b".pytest_cache"])


def is_clutter(path: bytes) -> bool:
    return path.rpartition(b"/")[2] in CLUTTER


class LastScan(msgspec.Struct, frozen=True):
    """Where the stat cache of a person's folder is kept between scans."""

    folder: bytes
    seen: str  # An address.
    size: int  # Of that object.
    screened: bool = False  # For secret files. An older scan may hold some, and is not used.


LAST_SCANS = Table("look", LastScan)  # A digest of the folder's path.


@functools.lru_cache(maxsize=1)
def _load(store: Store, address: str) -> Seen:
    return store.load(address, Seen)


def scan_user_folder(
    store: Store, home: Path, folder: Path, also_ignore: Callable[[bytes], bool] = NOTHING
) -> Scan:
    """Read a person's folder into a tree, by its git rules, and keep the stat cache."""
    store.require_room()
    key = xxhash.xxh3_64_hexdigest(bytes(folder))
    with store.read() as txn:
        last = LAST_SCANS.get(txn, key)
        if last and last.screened:
            store.keep(last.seen)
        else:
            last = None
    seen = _load(store, last.seen) if last else UNSEEN
    result = scan(store, folder, seen=seen, home=home, ask_git=True, also_ignore=also_ignore)
    # An older record is still true of what it covers, and a few files are quicker read again.
    if not last or result.effort > last.size:
        data = msgspec.msgpack.encode(result.seen)
        last = LastScan(bytes(folder), store.put(data), len(data), screened=True)
    with store.write() as txn:
        LAST_SCANS.put(txn, key, last)
    return result
