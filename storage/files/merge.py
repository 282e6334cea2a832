"""Three-way merges of files and trees."""

from typing import NamedTuple

from ..content import trees
from ..content.trees import Entry
from ..db.store import Store
from . import git

_FILES = {"file", "exec"}


class Merged(NamedTuple):
    """The result of merging one path.

    On a conflict, `entry` is text with markers if there can be any, and otherwise ours.
    """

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
        converted_base, converted_theirs = converted
        return merge_entry(store, converted_base, ours, converted_theirs)
    if not (ours and theirs and {ours.kind, theirs.kind} <= _FILES):
        return Merged(ours, conflict=True)
    return _merge_files(store, trees.leaf(base), ours, theirs)


def _merge_files(store: Store, base: Entry | None, ours: Entry, theirs: Entry) -> Merged:
    """Merge the executable bit and the content of two regular files, each apart."""
    if ours.kind != theirs.kind and not (base and base.kind in (ours.kind, theirs.kind)):
        return Merged(ours, conflict=True)
    kind = theirs.kind if base and ours.kind == base.kind else ours.kind
    for one, other in ((ours, theirs), (theirs, ours)):
        if one.ref == other.ref or (base and one.ref == base.ref):
            return Merged(Entry(kind, other.ref, other.size))
    merged = git.merge_text(
        trees.content(store, base) if base else b"",
        trees.content(store, ours),
        trees.content(store, theirs),
    )
    if merged is None:
        return Merged(ours, conflict=True)
    return Merged(trees.put_bytes(store, merged.text, kind), merged.conflict)


def _with_our_line_endings(
    store: Store, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> tuple[Entry | None, Entry | None] | None:
    """Return `base` and `theirs` with our line endings, if all of ours have changed.

    A git checkout can do that.
    """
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
        if not entry:
            return None
        text = trees.content(store, entry)
        if b"\0" in text:
            return entry
        return trees.put_bytes(store, _converted(text, ending), entry.kind)

    return convert(base), convert(theirs)


def _line_ending(text: bytes) -> bytes:
    """Return the line ending of `text`. It is empty if there is none, or there are both."""
    if b"\r\n" not in text:
        return b"\n" if b"\n" in text else b""
    return b"\r\n" if text.count(b"\r\n") == text.count(b"\n") else b""


def _converted(text: bytes, ending: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", ending)


def merge_trees(store: Store, base: str, ours: str, theirs: str) -> tuple[str, list[bytes]]:
    """The merged tree, and the paths in conflict."""
    conflicts: list[bytes] = []

    def merge_folder(path: bytes, base: str, ours: str, theirs: str) -> str:
        if theirs in (base, ours):
            return ours
        if ours == base:
            return theirs
        base_entries = trees.listing(store, base)
        our_entries = trees.listing(store, ours)
        their_entries = trees.listing(store, theirs)
        merged: trees.Listing = {}
        for name in sorted(our_entries.keys() | their_entries.keys()):
            child = trees.join(path, name)
            entry = merge_child(
                child, base_entries.get(name), our_entries.get(name), their_entries.get(name)
            )
            if entry:
                merged[name] = entry
        return trees.put_listing(store, merged)

    def merge_child(
        path: bytes, base: Entry | None, ours: Entry | None, theirs: Entry | None
    ) -> Entry | None:
        if trees.leaf(ours) or trees.leaf(theirs):
            merged = merge_entry(store, base, ours, theirs)
            if merged.conflict:
                conflicts.append(path)
            return merged.entry
        tree = merge_folder(path, trees.subtree(base), trees.subtree(ours), trees.subtree(theirs))
        is_deleted = trees.flat(base) == trees.FOLDER and not (ours and theirs)
        return None if is_deleted and not tree else Entry("dir", tree)

    return merge_folder(b"", base, ours, theirs), conflicts
