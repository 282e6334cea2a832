"""Merkle trees of files. Names are bytes, and a path joins them with `/`."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from ..db.store import Store
from ..errors import StoreError
from ..text import path_text

CHUNK = 1 << 20
EMPTY = ""  # The address of the tree that holds nothing.

Kind = Literal["file", "exec", "link", "dir"]


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A name's target. Past `CHUNK` bytes, a file's `ref` is the address of a list of chunks."""

    kind: Kind
    ref: str = EMPTY
    size: int = 0


# In a walk or a diff a folder stands for itself alone; what it holds is listed after it.
FOLDER = Entry("dir")
Listing = dict[bytes, Entry]
LISTING = msgspec.msgpack.Decoder(list[tuple[bytes, Entry]])  # As it is stored, by name.


class Change(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    old: Entry | None
    new: Entry | None


class Summary(msgspec.Struct, frozen=True):
    """Changed files and links, by name."""

    added: list[str]
    modified: list[str]
    removed: list[str]


def join(folder: bytes, name: bytes) -> bytes:
    return folder + b"/" + name if folder else name


def parents(path: bytes) -> list[bytes]:
    """The folders above `path`, outermost first."""
    return [path[:at] for at, byte in enumerate(path) if byte == ord("/")]


def leaf(entry: Entry | None) -> Entry | None:
    """`entry`, unless it is a folder."""
    return None if entry is None or entry.kind == "dir" else entry


def put_stream(
    store: Store,
    read: Callable[[int], bytes],
    kind: Kind = "file",
    screen: Callable[[bytes], None] | None = None,
) -> Entry:
    """`screen` sees the start of the content before any of it is stored, and may raise."""
    refs: list[str] = []
    size, chunk = 0, read(CHUNK)
    if screen:
        screen(chunk)
    while chunk or not refs:
        while (more := read(CHUNK - len(chunk) or CHUNK)) and len(chunk) < CHUNK:
            chunk += more
        refs.append(store.put(chunk))
        size, chunk = size + len(chunk), more
    return Entry(kind, refs[0] if size <= CHUNK else store.save(refs), size)


def put_bytes(store: Store, data: bytes, kind: Kind = "file") -> Entry:
    return put_stream(store, io.BytesIO(data).read, kind)


def chunk_refs(store: Store, entry: Entry) -> list[str]:
    return [entry.ref] if entry.size <= CHUNK else store.load(entry.ref, list[str])


def chunks(store: Store, entry: Entry) -> Iterator[bytes]:
    """This counts as no use of them, since whatever gave the `entry` keeps them from `gc`."""
    return map(store.peek, chunk_refs(store, entry))


def content(store: Store, entry: Entry) -> bytes:
    return b"".join(chunks(store, entry))


def require(store: Store, entries: Iterable[tuple[bytes, Entry | None]]) -> None:
    """Fail now, before anything is written, if the content of one of `entries` is missing."""
    for path, entry in entries:
        if (file := leaf(entry)) and not all(map(store.has, chunk_refs(store, file))):
            raise StoreError(f"The content of {path_text(path)} is missing from the store.")


def listing(store: Store, tree: str) -> Listing:
    return dict(LISTING.decode(store.get(tree))) if tree else {}


def put_listing(store: Store, entries: Listing) -> str:
    return store.save(sorted(entries.items())) if entries else EMPTY


def subtree(entry: Entry | None) -> str:
    return entry.ref if entry and entry.kind == "dir" else EMPTY


def lookup(store: Store, tree: str, path: bytes) -> Entry | None:
    entry: Entry | None = Entry("dir", tree)
    for name in path.split(b"/"):
        entry = listing(store, subtree(entry)).get(name)
    return entry


def read(store: Store, tree: str, path: bytes) -> bytes | None:
    entry = leaf(lookup(store, tree, path))
    return content(store, entry) if entry else None


def files(store: Store, tree: str) -> Listing:
    """Every file and link, by path."""
    return {c.path: file for c in diff(store, EMPTY, tree) if (file := leaf(c.new))}


def diff(store: Store, old: str, new: str, folder: bytes = b"") -> Iterator[Change]:
    """What differs, a folder before its content. Equal subtrees are not read."""
    if old == new:
        return
    before, after = listing(store, old), listing(store, new)
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        if was == now:
            continue
        path = join(folder, name)
        if flat(was) != flat(now):
            yield Change(path, flat(was), flat(now))
        yield from diff(store, subtree(was), subtree(now), path)


def flat(entry: Entry | None) -> Entry | None:
    return FOLDER if entry and entry.kind == "dir" else entry


def summarise(changes: Iterable[Change]) -> Summary:
    summary = Summary([], [], [])
    for change in changes:
        old, new = leaf(change.old), leaf(change.new)
        if old or new:
            names = summary.modified if old and new else summary.added if new else summary.removed
            names.append(path_text(change.path))
    return summary


def update(store: Store, tree: str, edits: Mapping[bytes, Entry | None]) -> str:
    """`tree` with paths set or, for None, removed. A folder that still holds something stays."""
    entries = listing(store, tree)
    below: dict[bytes, dict[bytes, Entry | None]] = {}
    for path, entry in edits.items():
        name, _, rest = path.partition(b"/")
        if rest:
            below.setdefault(name, {})[rest] = entry
        else:
            below.setdefault(name, {})
    for name, inner in below.items():
        was = entries.pop(name, None)
        now = edits.get(name, flat(was))
        held = update(store, subtree(was), inner) if inner else subtree(was)
        if leaf(now) and (name in edits or not held):
            assert now is not None
            entries[name] = now
        elif held or now:
            entries[name] = Entry("dir", held)
    return put_listing(store, entries)
