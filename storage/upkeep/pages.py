"""Finding the damaged pages of a store's file, before LMDB is trusted with it.

`lmdb.verify` does not serve here. It needs a file that nobody writes to, does not compare a page's
keys with its parent's, cannot say what a page held, and faults a value that has shrunk in place.
"""

import operator
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..db.database import DATA, holds_store
from ..db.store import Store
from ..errors import DamagedStore
from ..text import path_text
from . import page_format as layout
from .page_format import BRANCH, HEADER, LEAF, META, META_PAGES, OVERFLOW, Malformed, Node

# Beside the kinds of page, in `PageWalk.uses`.
FREE = 0x10
UNUSED = 0  # Nothing leads to it.

MAX_UNWRITTEN = 1 << 20  # Free pages past the file's end, which LMDB need never have written.
RESTORE = "Restore a backup into a new data directory."
SALVAGE = "To save what can be read, stop the service, and run `folkmoot backup --damaged PATH`."
_ROOTS = "the roots of a commit"
_FREE_LIST = "a part of the list of free pages"


class DamagedPage(NamedTuple):
    number: int
    offset: int
    fault: str
    held: str
    parent: int | None  # The page that points to it. The fault can be in that pointer.

    def __str__(self) -> str:
        parent = "" if self.parent is None else f", and page {self.parent} points to it"
        place = f"It is at byte {self.offset} of {DATA}{parent}."
        return f"{self.fault} {place} It held {self.held}."


class Entry(NamedTuple):
    """A record in a sound page, and where in the file its value is."""

    key: bytes
    offset: int
    size: int


class _Place(NamedTuple):
    """What a tree expects of one of its pages."""

    number: int
    parent: int
    height: int  # A leaf's is 1.
    is_free_list: bool
    low: bytes = b""  # Its keys are from this one on,
    high: bytes | None = None  # and below this one.

    @property
    def held(self) -> str:
        if self.is_free_list:
            return _FREE_LIST
        low = _name(self.low) if self.low else "the first"
        high = f"before {_name(self.high)}" if self.high else "the last"
        what = "the entries" if self.height == 1 else "the index of the entries"
        return f"{what} from {low} to {high}"


class PageWalk:
    """A check of every page that the newest commit uses, each read once. `run` fills in the rest.

    The bytes of keys and values have no checksum here, and are for `Inspection` to judge.
    """

    def __init__(self, file: BinaryIO, wanted: Collection[bytes] = ()) -> None:
        self._file = file.fileno()
        self._wanted = wanted
        self.page_size = layout.page_size(os.pread(self._file, layout.HEAD, 0))
        self._head = self._read_head()
        self._entries = 0
        self._claims: list[tuple[Collection[int], int, DamagedPage]] = []  # See `_claim_later`.
        self.uses = bytearray()  # Each page's kind.
        self.damage: list[DamagedPage] = []
        self.places: dict[bytes, str] = {}  # Where each of the `wanted` keys is, as a sentence.

    def _read_head(self) -> bytes:
        """Read the meta pages until they hold still, since a commit may be writing one."""
        previous = None
        while (head := os.pread(self._file, META_PAGES * self.page_size, 0)) != previous:
            previous = head
        return head

    def saw_a_commit(self) -> bool:
        """Whether the store has changed since this walk began."""
        return self._read_head() != self._head

    def run(self) -> None:
        if meta := self.newest_meta():
            self._walk_commit(meta)

    def sound_metas(self) -> list[layout.Meta]:
        """Check each meta page by itself. Return those that pass, the older first."""
        metas: list[layout.Meta] = []
        for number in range(META_PAGES):
            try:
                metas.append(layout.meta(self._head, self.page_size, number))
            except Malformed as error:
                self._report(number, str(error), _ROOTS)
        return sorted(metas, key=lambda meta: meta.commit)

    def newest_meta(self) -> layout.Meta | None:
        """Check both meta pages. Return the newer, unless there is no going on from it."""
        if layout.is_lmdb_1(self._head):
            return None
        metas = self.sound_metas()
        if self.damage:
            return None
        older, newer = metas
        if newer.commit and (newer.commit != older.commit + 1 or newer.commit % 2 != newer.page):
            for meta in metas:
                fault = f"Its commit, number {meta.commit}, does not fit the other meta page's."
                self._report(meta.page, fault, _ROOTS)
            return None
        pages_in_file = os.fstat(self._file).st_size // self.page_size
        if not META_PAGES - 1 <= newer.last_page < pages_in_file + MAX_UNWRITTEN:
            fault = f"It counts {newer.last_page + 1} pages, and the file has {pages_in_file}."
            self._report(newer.page, fault, _ROOTS)
            return None
        return newer

    def entries(self, meta: layout.Meta) -> Iterator[Entry]:
        """Instead of `run`, yield in key order what can be reached of one commit's records."""
        self.uses = bytearray(os.fstat(self._file).st_size // self.page_size + MAX_UNWRITTEN)
        return self._walk(_root_of_records(meta))

    def _walk_commit(self, meta: layout.Meta) -> None:
        self.uses = bytearray(meta.last_page + 1)
        self.uses[:META_PAGES] = [META] * META_PAGES
        free_list = _Place(
            meta.free_list.root,
            meta.page,
            meta.free_list.depth,
            is_free_list=True,
            high=meta.commit.to_bytes(8, "big") + b"\0",  # Its keys are the numbers of commits.
        )
        for root in (_root_of_records(meta), free_list):
            self._entries += sum(1 for _ in self._walk(root))
        for numbers, kind, culprit in self._claims:
            if not self._claim(numbers, kind):
                self.damage.append(culprit)
        if not self.damage:  # Otherwise the totals cannot be right, and would only mislead.
            self._check_totals(meta)

    def _check_totals(self, meta: layout.Meta) -> None:
        trees = (meta.records, meta.free_list)
        if (
            self._entries != sum(tree.entries for tree in trees)
            or self.uses.count(BRANCH) != sum(tree.branch_pages for tree in trees)
            or self.uses.count(LEAF) != sum(tree.leaf_pages for tree in trees)
            or self.uses.count(OVERFLOW) != sum(tree.overflow_pages for tree in trees)
            or UNUSED in self.uses
        ):
            self._report(meta.page, "Its totals are not those of the trees.", _ROOTS)

    def _walk(self, place: _Place) -> Iterator[Entry]:
        if not place.height:  # The tree is empty.
            return
        kind = LEAF if place.height == 1 else BRANCH
        try:
            page = self._read_page(place.number, kind)
            nodes = layout.nodes(page, kind)
            keys = _keys_in_order(nodes, place)
            if not self._claim([place.number], kind):
                raise Malformed("Two pages point to it.")
        except Malformed as error:
            self._report(place.number, str(error), place.held, place.parent)
            return
        if kind == LEAF:
            yield from self._check_values(place, page, nodes)
            return
        for node, low, high in zip(nodes, [place.low, *keys], [*keys, place.high], strict=True):
            assert node.page is not None
            height = place.height - 1
            child = _Place(node.page, place.number, height, place.is_free_list, low, high)
            yield from self._walk(child)

    def _check_values(self, leaf: _Place, page: bytes, nodes: list[Node]) -> Iterator[Entry]:
        for node in nodes:
            if node.page is not None:
                yield from self._check_overflow(leaf, node, node.page)
                continue
            offset = leaf.number * self.page_size + node.start
            if leaf.is_free_list:
                value = page[node.start : node.start + node.size]
                self._check_free_pages(value, leaf.number, leaf.parent)
            elif node.key in self._wanted:
                self.places[node.key] = f"It is in page {leaf.number}, at byte {offset} of {DATA}."
            yield Entry(node.key, offset, node.size)

    def _check_overflow(self, leaf: _Place, node: Node, first: int) -> Iterator[Entry]:
        held = _FREE_LIST if leaf.is_free_list else _name(node.key)
        offset = first * self.page_size
        last = first + (HEADER.size + node.size - 1) // self.page_size
        try:
            end = first + layout.overflow_length(self._read_page(first, OVERFLOW))
            if end <= last:
                raise Malformed("It gives its value too few pages.")
            if os.fstat(self._file).st_size < (last + 1) * self.page_size:
                raise Malformed("The file ends within the value that begins in it.")
            if not self._claim(range(first, last + 1), OVERFLOW):
                raise Malformed("Its value lies on pages that are not its own.")
        except Malformed as error:
            self._report(first, str(error), held, leaf.number)
            return
        if end > last + 1:  # A value that shrinks within one commit keeps its pages.
            culprit = DamagedPage(first, offset, "It has too many pages.", held, leaf.number)
            self._claim_later(range(last + 1, end), OVERFLOW, culprit)
        if leaf.is_free_list:
            value = os.pread(self._file, node.size, offset + HEADER.size)
            self._check_free_pages(value, first, leaf.number)
        elif node.key in self._wanted:
            pages = f"pages {first} to {last}" if last > first else f"page {first}"
            place = f"It is in {pages}, at byte {offset} of {DATA}"
            self.places[node.key] = f"{place}, and page {leaf.number} points to it."
        yield Entry(node.key, offset + HEADER.size, node.size)

    def _check_free_pages(self, value: bytes, number: int, parent: int) -> None:
        try:
            free = layout.free_pages(value)
        except Malformed as error:
            self._report(number, str(error), _FREE_LIST, parent)
            return
        fault = "It lists a page as free that is in use, is listed twice or does not exist."
        culprit = DamagedPage(number, number * self.page_size, fault, _FREE_LIST, parent)
        self._claim_later(free, FREE, culprit)

    def _read_page(self, number: int, kind: int) -> bytes:
        if not META_PAGES <= number < len(self.uses):
            raise Malformed("The store has no such page.")
        try:
            page = os.pread(self._file, self.page_size, number * self.page_size)
        except OSError as error:
            raise Malformed(f"It cannot be read: {error.strerror}.") from error
        layout.check_header(page, self.page_size, number, kind)
        return page

    def _claim(self, numbers: Collection[int], kind: int) -> bool:
        """Note what the pages are used for. Return False if one is taken, or does not exist."""
        for number in numbers:
            if number >= len(self.uses) or self.uses[number] != UNUSED:
                return False
            self.uses[number] = kind
        return True

    def _claim_later(self, numbers: Collection[int], kind: int, culprit: DamagedPage) -> None:
        """Claim the pages after the trees have theirs, so that a clash is blamed on `culprit`."""
        self._claims.append((numbers, kind, culprit))

    def _report(self, number: int, fault: str, held: str, parent: int | None = None) -> None:
        self.damage.append(DamagedPage(number, number * self.page_size, fault, held, parent))


def _root_of_records(meta: layout.Meta) -> _Place:
    return _Place(meta.records.root, meta.page, meta.records.depth, is_free_list=False)


def _keys_in_order(nodes: list[Node], place: _Place) -> list[bytes]:
    """Return the keys in a form that sorts as bytes. A branch's first key means nothing."""
    keys = [node.key for node in (nodes if place.height == 1 else nodes[1:])]
    if place.is_free_list and sys.byteorder == "little":
        keys = [key[::-1] for key in keys]
    if not all(map(operator.lt, keys, keys[1:])):
        raise Malformed("Its keys are out of order.")
    if keys and (keys[0] < place.low or (place.high is not None and keys[-1] >= place.high)):
        raise Malformed("Its keys do not belong in its place.")
    return keys


def _name(key: bytes) -> str:
    return f"`{path_text(key).replace(':', ' ', 1)}`"


def walk(store: Store, wanted: Collection[bytes] = ()) -> PageWalk:
    """Check an open store, beside its writers. Nobody may compact it meanwhile."""
    # While a reader lasts, LMDB reuses no page of its commit or of any later one.
    with store.read(), (store.path / DATA).open("rb") as file:
        pages = PageWalk(file, wanted)
        pages.run()
    return pages


def damage_at_rest(folder: Path) -> list[DamagedPage]:
    """Check the store in `folder` without opening it.

    If its owner commits meanwhile, nothing is reported, since the pages may have been reused.
    """
    with (folder / DATA).open("rb") as file:
        pages = PageWalk(file)
        pages.run()
        return [] if pages.saw_a_commit() else pages.damage


def require_sound_meta(folder: Path) -> None:
    """Refuse to open a store by damaged meta pages, from which LMDB may pick the older commit."""
    if holds_store(folder.parent):
        with (folder / DATA).open("rb") as file:
            pages = PageWalk(file)
            pages.newest_meta()
        refuse_damage(folder, pages.damage)


def refuse_damage(folder: Path, damage: list[DamagedPage]) -> None:
    """Raise `DamagedStore` if there is any damage."""
    if damage:
        first = damage[0]
        message = f"The store in {folder} is damaged, first at page {first.number}: {first}"
        raise DamagedStore(message, f"`folkmoot check` names all the damage. {RESTORE} {SALVAGE}")
