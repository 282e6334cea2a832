"""A person's folder as a tree. Only what changed since an earlier look is read."""

import functools
from collections.abc import Callable
from pathlib import Path

import msgspec
import xxhash

from .database import Table
from .scan import NOTHING, Scan, scan
from .statcache import UNSEEN, Seen
from .store import Store


class Look(msgspec.Struct, frozen=True):
    folder: bytes
    seen: str  # An address.
    size: int  # Of that object.


LOOKS = Table("look", Look)  # A digest of the folder's path.


@functools.lru_cache(maxsize=1)
def _load(store: Store, address: str) -> Seen:
    return store.load(address, Seen)


def look(
    store: Store, home: Path, folder: Path, also_ignore: Callable[[bytes], bool] = NOTHING
) -> Scan:
    store.require_room()
    key, seen = xxhash.xxh3_64_hexdigest(bytes(folder)), UNSEEN
    with store.read() as txn:
        if last := LOOKS.get(txn, key):
            store.keep(last.seen)
    if last:
        seen = _load(store, last.seen)
    found = scan(store, folder, seen=seen, home=home, ask_git=True, also_ignore=also_ignore)
    # An older record is still true of what it covers, and a few files are quicker read again.
    if not last or found.effort > last.size:
        data = msgspec.msgpack.encode(found.seen)
        last = Look(bytes(folder), store.put(data), len(data))
    with store.write() as txn:
        LOOKS.put(txn, key, last)
    return found
