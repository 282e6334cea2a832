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
from ..db.uses import FRESH, digest_table
from ..errors import StoreError
from ..text import path_text

BATCH = 2000
_HEX = re.compile(rb"[0-9a-f]{%d,}" % DIGEST)


def records(txn: Txn) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and the value of all that is not an object."""
    with txn.cursor() as cursor:
        for key, data in cursor.iternext():
            if key.startswith(OBJECT):
                break
            yield key, data
        if cursor.set_range(OBJECT + b"\xff"):
            yield from cursor.iternext()


def addresses(txn: Txn, after: str = "") -> Iterator[str]:
    """Yield the objects' addresses in order, beginning past `after`."""
    with txn.cursor() as cursor:
        if not cursor.set_range(OBJECT + after.encode() + b"\0"):
            return
        for key in cursor.iternext(values=False):
            if not key.startswith(OBJECT):
                return
            yield path_text(key[len(OBJECT) :])


def digests(data: bytes) -> Iterator[str]:
    """Yield all in `data` that looks like a digest.

    The byte that gives a text's length can look like a part of it, so every offset counts.
    """
    for match in _HEX.finditer(data):
        digits = match[0].decode()
        yield from (digits[at : at + DIGEST] for at in range(len(digits) - DIGEST + 1))


class _Marks:
    """The objects to keep, by digest, so that objects which collide stay together.

    A mark is 0 for an object that is only kept, and 1 once what it names has been followed.
    """

    def __init__(self, store: Store, table: sqlite3.Connection) -> None:
        self._store = store
        self._table = table

    def _mark(self, digest: str) -> float | None:
        row = self._table.execute("SELECT value FROM digests WHERE digest = ?", [digest]).fetchone()
        return row and row[0]

    def unmarked(self, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if self._mark(address[:DIGEST]) is None]

    def follow(self, digests: Iterable[str]) -> None:
        """Mark those objects and all that they lead to.

        A damaged object raises: what it names is unknown, so nothing is safe to free.
        """
        for first in digests:
            pending = [first]
            while pending:
                digest = pending.pop()
                if self._mark(digest):
                    continue
                address = digest
                collisions = 0
                while self._store.has(address):
                    self._table.execute("REPLACE INTO digests VALUES (?, 1)", [digest])
                    pending += self._to_follow(self._store.peek(address))
                    collisions += 1
                    address = f"{digest}-{collisions}"

    def _to_follow(self, data: bytes) -> set[str]:
        """Return the digests in `data` that may name more. A folder's files are marked unread."""
        with suppress(msgspec.DecodeError, RecursionError):
            entries = [entry for _, entry in trees.LISTING.decode(data)]
            kept = ([entry.ref[:DIGEST]] for entry in entries)
            self._table.executemany("INSERT OR IGNORE INTO digests VALUES (?, 0)", kept)
            return {
                entry.ref[:DIGEST]
                for entry in entries
                if entry.kind == "dir" or entry.size > trees.CHUNK
            }
        return set(digests(data))


def sweep(store: Store, held: object = ()) -> int:
    """Free the objects that nothing names, and return their number.

    Addresses anywhere within `held` are kept too.
    """
    try:
        with closing(digest_table()) as table:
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

    unused: list[str] = []  # Of the current page.

    def mark_new_uses() -> None:
        nonlocal since
        previous = since
        since = time.monotonic()
        marks.follow(store.uses.since(previous - 1))  # A use is timed just before it is listed.

    def still_unused() -> list[str]:
        nonlocal unused
        mark_new_uses()
        unused = marks.unmarked(unused)
        return unused

    freed = 0
    last = ""
    while True:
        with store.read() as txn:
            page = list(islice(addresses(txn, last), BATCH))
        if not page:
            return freed
        unused = marks.unmarked(page)
        if unused:
            mark_new_uses()  # Most of them before `drop`, which holds everyone else up.
            store.drop(still_unused)
        freed += len(unused)
        last = page[-1]
