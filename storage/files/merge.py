"""Three-way merges of files and trees."""

from typing import NamedTuple

from ..content import trees
from ..content.trees import Entry
from ..db.store import Store
from . import git

_FILES = {"file", "exec"}


class Merged(NamedTuple):
    """On a conflict, `entry` is text with markers if there can be any, and otherwise ours."""

    entry: Entry | None
    conflict: bool = False


def merge_entry(
    store: Store, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> Merged:
    if theirs in (base, ours):
        return Merged(ours)
    if ours == base:
        return Merged(theirs)
    if converted := _with_our_line_endings(store, base, ours, theirs):
        return merge_entry(store, converted[0], ours, converted[1])
    if not (ours and theirs and {ours.kind, theirs.kind} <= _FILES):
        return Merged(ours, conflict=True)
    base = trees.leaf(base)
    if ours.kind != theirs.kind and not (base and base.kind in (ours.kind, theirs.kind)):
        return Merged(ours, conflict=True)
    kind = theirs.kind if base and ours.kind == base.kind else ours.kind
    for one, other in ((ours, theirs), (theirs, ours)):
        if one.ref in (other.ref, base and base.ref):
            return Merged(Entry(kind, other.ref, other.size))
    text = git.merge_text(
        trees.content(store, base) if base else b"",
        trees.content(store, ours),
        trees.content(store, theirs),
    )
    if text is None:
        return Merged(ours, conflict=True)
    return Merged(trees.put_bytes(store, text[0], kind), text[1])


def _with_our_line_endings(
    store: Store, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> tuple[Entry | None, Entry | None] | None:
    """`base` and `theirs`, if all of our line endings have changed, as in a git checkout."""
    earlier = base or theirs
    if not (ours and earlier and all(e.kind in _FILES for e in (ours, earlier, theirs) if e)):
        return None
    our_text = trees.content(store, ours)
    earlier_text = trees.content(store, earlier)
    ending = _line_ending(our_text)
    if not ending or b"\0" in our_text + earlier_text:
        return None
    converted = _converted(earlier_text, ending)
    had_the_other = bool(base) and _line_ending(earlier_text) not in (b"", ending)
    if b"\r\r\n" in earlier_text or converted == earlier_text:
        return None
    if not (had_the_other or converted == our_text):
        return None

    def convert(entry: Entry | None) -> Entry | None:
        if not entry or b"\0" in (text := trees.content(store, entry)):
            return entry
        return trees.put_bytes(store, _converted(text, ending), entry.kind)

    return convert(base), convert(theirs)


def _line_ending(text: bytes) -> bytes:
    """Empty if there is none, or there are both."""
    if b"\r\n" not in text:
        return b"\n" if b"\n" in text else b""
    return b"\r\n" if text.count(b"\r\n") == text.count(b"\n") else b""


def _converted(text: bytes, ending: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", ending)


def merge_trees(store: Store, base: str, ours: str, theirs: str) -> tuple[str, list[bytes]]:
    """The merged tree, and the paths in conflict."""
    conflicts: list[bytes] = []

    def folder(path: bytes, base: str, ours: str, theirs: str) -> str:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        listings = [trees.listing(store, tree) for tree in (base, ours, theirs)]
        merged: trees.Listing = {}
        for name in sorted(listings[1].keys() | listings[2].keys()):
            inner = trees.join(path, name)
            was, mine, other = (listing.get(name) for listing in listings)
            if trees.leaf(mine) or trees.leaf(other):
                entry, conflict = merge_entry(store, was, mine, other)
                conflicts.extend([inner] if conflict else [])
            else:
                held = folder(inner, *map(trees.subtree, (was, mine, other)))
                deleted = trees.flat(was) == trees.FOLDER and not (mine and other)
                entry = None if deleted and not held else Entry("dir", held)
            if entry:
                merged[name] = entry
        return trees.put_listing(store, merged)

    return folder(b"", base, ours, theirs), conflicts
