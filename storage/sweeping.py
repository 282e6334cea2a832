"""Freeing the objects that nothing names, beside work that goes on.

Whatever looks like an address counts as one, in any record and in any object but a file's
content. So a new kind of record, or a plugin's own state, needs no code here to be safe.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from . import trees
from .database import Txn
from .store import DIGEST, FRESH, OBJECT, Store

BATCH = 2000
_HEX = re.compile(rb"[0-9a-f]{%d,}" % DIGEST)


def records(txn: Txn) -> Iterator[tuple[bytes, bytes]]:
    """All that is not an object."""
    with txn.cursor() as cursor:
        for key, data in cursor.iternext():
            if key.startswith(OBJECT):
                break
            yield key, data
        yield from cursor.iternext() if cursor.set_range(OBJECT + b"\xff") else ()


def addresses(txn: Txn) -> Iterator[str]:
    with txn.cursor() as cursor:
        for key in cursor.iternext(values=False) if cursor.set_range(OBJECT) else ():
            if not key.startswith(OBJECT):
                return
            yield key[len(OBJECT) :].decode()


def _digests(data: bytes) -> Iterator[str]:
    """The byte that gives a text's length can look like a part of it, so every place counts."""
    for found in _HEX.finditer(data):
        run = found[0].decode()
        yield from (run[at : at + DIGEST] for at in range(len(run) - DIGEST + 1))


class _Marks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._opened: set[str] = set()
        self.kept: set[str] = set()  # Digests, so that those which collide stay together.

    def follow(self, digests: Iterable[str]) -> None:
        """A damaged object raises: what it names is unknown, so nothing is safe to free."""
        for first in digests:
            pending = [first]
            while pending:
                digest = address = pending.pop()
                collisions = 0
                while (collisions or digest not in self._opened) and self._store.has(address):
                    self._opened.add(digest)
                    self.kept.add(digest)
                    pending += self._named_by(self._store.peek(address))
                    address = f"{digest}-{(collisions := collisions + 1)}"

    def _named_by(self, data: bytes) -> set[str]:
        with suppress(msgspec.DecodeError, RecursionError):
            entries = [entry for _, entry in trees.LISTING.decode(data)]
            self.kept.update(entry.ref[:DIGEST] for entry in entries)
            return {e.ref[:DIGEST] for e in entries if e.kind == "dir" or e.size > trees.CHUNK}
        return set(_digests(data))


def sweep(store: Store, held: object = ()) -> int:
    """Returns how many objects it freed. Addresses within `held` are kept too."""
    marks, since = _Marks(store), time.monotonic() - FRESH
    marks.follow(_digests(msgspec.msgpack.encode(held)))
    store.flush()
    with store.read() as txn:
        for key, data in records(txn):
            marks.follow(_digests(key + b" " + data))
        unnamed = [address for address in addresses(txn) if address[:DIGEST] not in marks.kept]

    def catch_up() -> None:
        nonlocal since
        was, since = since, time.monotonic()
        marks.follow(store.fresh(was - 1))  # A use is timed just before it is listed.

    def choose() -> list[str]:
        catch_up()
        batch[:] = [address for address in batch if address[:DIGEST] not in marks.kept]
        return batch

    freed = 0
    for start in range(0, len(unnamed), BATCH):
        batch = unnamed[start : start + BATCH]
        catch_up()  # Most of it before `drop`, which holds everyone else up.
        store.drop(choose)
        freed += len(batch)
    return freed
