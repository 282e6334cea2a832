"""Freeing the objects that nothing names, beside work that goes on.

Whatever looks like an address counts as one, in any record and in any object but a file's
content. So a new kind of record, or a plugin's own state, needs no code here to be safe.
"""

import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

import msgspec

from ..content import trees
from ..db.database import Txn
from ..db.store import DIGEST, OBJECT, Store
from ..db.uses import FRESH, on_disk
from ..errors import StoreError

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


def addresses(txn: Txn, after: str = "") -> Iterator[str]:
    with txn.cursor() as cursor:
        found = cursor.set_range(OBJECT + after.encode() + b"\0")
        for key in cursor.iternext(values=False) if found else ():
            if not key.startswith(OBJECT):
                return
            yield key[len(OBJECT) :].decode()


def digests(data: bytes) -> Iterator[str]:
    """The byte that gives a text's length can look like a part of it, so every place counts."""
    for found in _HEX.finditer(data):
        run = found[0].decode()
        yield from (run[at : at + DIGEST] for at in range(len(run) - DIGEST + 1))


class _Marks:
    """By digest, so that objects which collide stay together. The value is 1 once it is opened."""

    def __init__(self, store: Store, table: sqlite3.Connection) -> None:
        self._store = store
        self._table = table

    def _mark(self, digest: str) -> float | None:
        row = self._table.execute("SELECT value FROM digests WHERE digest = ?", [digest]).fetchone()
        return row and row[0]

    def unmarked(self, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if self._mark(address[:DIGEST]) is None]

    def follow(self, digests: Iterable[str]) -> None:
        """A damaged object raises: what it names is unknown, so nothing is safe to free."""
        for first in digests:
            pending = [first]
            while pending:
                digest = address = pending.pop()
                collisions = 0
                while (collisions or not self._mark(digest)) and self._store.has(address):
                    self._table.execute("REPLACE INTO digests VALUES (?, 1)", [digest])
                    pending += self._named_by(self._store.peek(address))
                    address = f"{digest}-{(collisions := collisions + 1)}"

    def _named_by(self, data: bytes) -> set[str]:
        with suppress(msgspec.DecodeError, RecursionError):
            entries = [entry for _, entry in trees.LISTING.decode(data)]
            kept = ([entry.ref[:DIGEST]] for entry in entries)
            self._table.executemany("INSERT OR IGNORE INTO digests VALUES (?, 0)", kept)
            return {e.ref[:DIGEST] for e in entries if e.kind == "dir" or e.size > trees.CHUNK}
        return set(digests(data))


def sweep(store: Store, held: object = ()) -> int:
    """Returns how many objects it freed. Addresses within `held` are kept too."""
    try:
        with closing(on_disk()) as table:
            return _sweep(store, _Marks(store, table), held)
    except sqlite3.OperationalError as error:
        hint = "It needs a little room in the folder for temporary files."
        raise StoreError(f"The sweep failed: {error}.", hint) from error


def _sweep(store: Store, marks: _Marks, held: object) -> int:
    since = time.monotonic() - FRESH
    marks.follow(digests(msgspec.msgpack.encode(held)))
    store.flush()
    with store.read() as txn:
        for key, data in records(txn):
            marks.follow(digests(key + b" " + data))

    def catch_up() -> None:
        nonlocal since
        was, since = since, time.monotonic()
        marks.follow(store.uses.since(was - 1))  # A use is timed just before it is listed.

    def choose() -> list[str]:
        catch_up()
        batch[:] = marks.unmarked(batch)
        return batch

    freed, last = 0, ""
    while True:
        with store.read() as txn:
            page = list(islice(addresses(txn, last), BATCH))
        if not page:
            return freed
        if batch := marks.unmarked(page):
            catch_up()  # Most of it before `drop`, which holds everyone else up.
            store.drop(choose)
        freed, last = freed + len(batch), page[-1]
