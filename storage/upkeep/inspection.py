"""Finding what is damaged in a store: its objects, its trees, and what its records name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast, get_args

import msgspec
import xxhash

from ..content import trees
from ..db.database import Table, Txn
from ..db.store import DIGEST, Store
from ..errors import StoreError
from ..text import path_text
from . import pages
from .garbage import addresses, records

# The fields and tables whose texts are addresses. Any other may hold a person's own words.
NAMING = {
    *("tree", "base", "start", "origin", "candidate", "untouched", "tester_tree", "checked_tree"),
    *("challenged_tree", "landed", "scratch", "skills", "context", "seen", "arguments", "ref"),
    *("result", "requirement", "change", "spec", "spec.text", "handed_in", "tests", "suite"),
    *("suites", "last_suite", "baseline", "verdict", "feedback", "appraisal", "materials"),
    *("background", "told", "delivered", "surroundings", "without_work", "accepted_as"),
    *("open", "closed", "before", "after", "message", "plugin_code"),
}
_ADDRESS = re.compile(rf"[0-9a-f]{{{DIGEST}}}(-\d+)?")
_ENCODED_STRUCT = re.compile(rb"[\x80-\x8f\xde]")  # How a map begins in MessagePack.


class Damage(msgspec.Struct, frozen=True):
    what: str  # `object ADDRESS`, or a record as `TABLE KEY`.
    why: str

    @property
    def key(self) -> bytes:
        """Its key in the database."""
        return self.what.replace(" ", ":", 1).encode()


def with_places(store: Store, damage: list[Damage]) -> list[Damage]:
    """Add to each damaged object or record the pages that hold it."""
    if not damage:
        return []
    places = pages.walk(store, {each.key for each in damage}).places
    return [Damage(each.what, f"{each.why} {places.get(each.key, '')}".strip()) for each in damage]


class Inspection:
    """A check of the store as one transaction sees it. `run` fills in `damage` and the counts."""

    def __init__(self, store: Store, txn: Txn) -> None:
        self._store = store
        self._txn = txn
        self._sizes: dict[str, int] = {}  # Of the sound objects.
        self._faults: dict[str, str] = {}  # What is wrong with each of the others.
        self.reached: set[str] = set()  # The addresses that some record leads to.
        self.damage: list[Damage] = []
        self.objects = 0
        self.records = 0

    def run(self) -> None:
        for address in addresses(self._txn):
            self.objects += 1
            self._check_object(address)
        for key, data in records(self._txn):
            table, _, name = path_text(key).partition(":")
            if key != b"format":
                self.records += 1
                self._check_record(table, name, data)
        for address, why in self._faults.items():
            if address not in self.reached:
                self.damage.append(Damage(f"object {address}", f"It {why}. Nothing needs it."))

    def _check_object(self, address: str) -> None:
        try:
            data = self._store.peek(address, self._txn)
        except (StoreError, MemoryError):  # A garbled size can be vast.
            self._faults[address] = "cannot be unpacked"
            return
        if xxhash.xxh3_128_hexdigest(data) == address[:DIGEST]:
            self._sizes[address] = len(data)
        else:
            self._faults[address] = "does not hold what its address says"

    def _check_record(self, table: str, key: str, data: bytes) -> None:
        try:
            if table in Table.ALL:
                Table.ALL[table].decode(data)
            value = msgspec.msgpack.decode(data)
            if table == "state" and _ENCODED_STRUCT.match(value):  # It is encoded twice.
                msgspec.msgpack.decode(value, type=msgspec.Raw)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self.damage.append(Damage(f"{table} {key}", f"It cannot be read: {error}."))
            return
        pending = [(entry, b"") for entry in _references(value, table)]
        while pending:
            entry, path = pending.pop()
            holder = f"{table} {key}" + (f", for {path_text(path)}" if path else "")
            if entry.ref and entry.ref not in self.reached:
                self.reached.add(entry.ref)
                for name, inner in self._follow(entry, holder):
                    pending.append((inner, trees.join(path, name) or path))

    def _follow(self, entry: trees.Entry, holder: str) -> list[tuple[bytes, trees.Entry]]:
        """Check the object that `holder` names, and return what that object names in its turn."""
        what = f"object {entry.ref}"
        if entry.ref not in self._sizes:
            why = self._faults.get(entry.ref, "is missing")
            self.damage.append(Damage(what, f"It {why}. It is needed by {holder}."))
            return []
        if entry.kind != "dir" and entry.size <= trees.CHUNK:
            if entry.size and entry.size != self._sizes[entry.ref]:
                self.damage.append(Damage(what, f"It has another size than {holder} says."))
            return []
        data = self._store.peek(entry.ref, self._txn)
        with suppress(msgspec.DecodeError):
            if entry.kind != "dir":
                chunks = msgspec.msgpack.decode(data, type=list[str])
                return [(b"", trees.Entry("file", ref)) for ref in chunks]
            return trees.LISTING.decode(data)
        return [(b"", inner) for inner in _references(data, "")]


def _references(value: object, field: str) -> Iterator[trees.Entry]:
    """Yield the objects that a decoded value names. `field` is where the value was found.

    An object of unknown kind is given as a folder, since it may name more.
    """
    match value:
        case str() if field in NAMING and _ADDRESS.fullmatch(value):
            yield trees.Entry("dir", value)
        case bytes():
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                codec = msgspec.json if value[:1] in b'{["' else msgspec.msgpack
                yield from _references(codec.decode(value), field)
        # What people, plugins and outside agents keep and send can look like anything.
        case {"area": "shared"}:
            pass
        case {"sender": str(sender)} if not re.fullmatch(r"router|board|desk|\w+/.+", sender):
            pass
        case dict():
            for name, inner in cast(dict[object, object], value).items():
                if name != "kept":  # A plugin's state.
                    yield from _references(inner, f"{field}.text" if name == "text" else str(name))
        case [str(kind), str(ref), int(size)] if kind in get_args(trees.Kind):
            yield trees.Entry(cast(trees.Kind, kind), ref, size)
        case [str(before), object(), bool()]:  # A link of a context.
            yield trees.Entry("dir", before)
        case list():
            for inner in cast(list[object], value):
                yield from _references(inner, field)
        case _:
            pass
