"""Merkle trees of files. Names are bytes, and a path joins them with `/`."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import msgspec

from ..db.bulk import Bulk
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


def is_file_change(change: Change) -> bool:
    """Whether a file or a link is on either side, and not only folders."""
    return bool(leaf(change.old) or leaf(change.new))


def put_stream(
    store: Store | Bulk,
    read: Callable[[int], bytes],
    kind: Kind = "file",
    screen: Callable[[bytes], None] | None = None,
) -> Entry:
    """Store all that `read` returns as one file.

    `screen` sees the start of the content before any of it is stored, and may raise.
    """
    refs: list[str] = []
    size = 0
    chunk = read(CHUNK)
    if screen:
        screen(chunk)
    while chunk or not refs:  # An empty file is one empty chunk.
        # A read may be short. Once the chunk is full, `more` is the start of the next.
        while (more := read(CHUNK - len(chunk) or CHUNK)) and len(chunk) < CHUNK:
            chunk += more
        refs.append(store.put(chunk))
        size += len(chunk)
        chunk = more
    return Entry(kind, refs[0] if size <= CHUNK else store.put(msgspec.msgpack.encode(refs)), size)


def put_bytes(store: Store | Bulk, data: bytes, kind: Kind = "file") -> Entry:
    return put_stream(store, io.BytesIO(data).read, kind)


def chunk_refs(store: Store, entry: Entry) -> list[str]:
    return [entry.ref] if entry.size <= CHUNK else store.load(entry.ref, list[str])


def chunks(store: Store, entry: Entry) -> Iterator[bytes]:
    """Return a file's content in pieces.

    This counts as no use of them, since whatever gave the `entry` keeps them from `gc`.
    """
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


def within(store: Store, folder: Entry) -> Listing:
    """Return what a folder holds. As with `chunks`, this counts as no use."""
    return dict(LISTING.decode(store.peek(folder.ref))) if folder.ref else {}


def put_listing(store: Store | Bulk, entries: Listing) -> str:
    return store.put(msgspec.msgpack.encode(sorted(entries.items()))) if entries else EMPTY


def subtree(entry: Entry | None) -> str:
    """Return the tree of a folder's entry, and the empty tree for anything else."""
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
    return {change.path: file for change in diff(store, EMPTY, tree) if (file := leaf(change.new))}


def diff(store: Store, old: str, new: str, folder: bytes = b"") -> Iterator[Change]:
    """Yield what differs, a folder before its content. Equal subtrees are not read."""
    if old == new:
        return
    old_entries = listing(store, old)
    new_entries = listing(store, new)
    for name in sorted(old_entries.keys() | new_entries.keys()):
        before = old_entries.get(name)
        after = new_entries.get(name)
        if before == after:
            continue
        path = join(folder, name)
        if flat(before) != flat(after):
            yield Change(path, flat(before), flat(after))
        yield from diff(store, subtree(before), subtree(after), path)


def flat(entry: Entry | None) -> Entry | None:
    """Return `entry`, but for a folder `FOLDER`, which says nothing of what it holds."""
    return FOLDER if entry and entry.kind == "dir" else entry


def summarise(changes: Iterable[Change]) -> Summary:
    summary = Summary(added=[], modified=[], removed=[])
    for change in changes:
        old = leaf(change.old)
        new = leaf(change.new)
        if old and new:
            summary.modified.append(path_text(change.path))
        elif new:
            summary.added.append(path_text(change.path))
        elif old:
            summary.removed.append(path_text(change.path))
    return summary


def update(store: Store, tree: str, edits: Mapping[bytes, Entry | None]) -> str:
    """Return `tree` with paths set or, for None, removed. A folder that is not empty stays."""
    entries = listing(store, tree)
    edits_below: dict[bytes, dict[bytes, Entry | None]] = {}  # By the first name of their paths.
    for path, entry in edits.items():
        name, _, rest = path.partition(b"/")
        inner_edits = edits_below.setdefault(name, {})
        if rest:
            inner_edits[rest] = entry
    for name, inner_edits in edits_below.items():
        old = entries.pop(name, None)
        new = edits.get(name, flat(old))
        inner_tree = update(store, subtree(old), inner_edits) if inner_edits else subtree(old)
        file = leaf(new)
        if file and (name in edits or not inner_tree):
            entries[name] = file
        elif inner_tree or new:
            entries[name] = Entry("dir", inner_tree)
    return put_listing(store, entries)
