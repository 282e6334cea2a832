"""Reading the pages of an LMDB 0.9 file as plain bytes, so that no damage can kill the process.

The file holds two B-trees: the records, and the list of free pages. Pages 0 and 1 are the meta
pages. Commits write them in turn, and the newer one has the roots of both trees.
"""

import mmap
import struct
from typing import NamedTuple

BRANCH = 0x01
LEAF = 0x02
OVERFLOW = 0x04
META = 0x08
META_PAGES = 2
NO_ROOT = 2**64 - 1
HEAD = 2**16  # Bytes that take in both meta pages, at the largest page size.

HEADER = struct.Struct("=Q2xHHH")  # Its number, its kind, and the two ends of its unused space.
NUMBER = struct.Struct("=Q")
_OVERFLOW_HEADER = struct.Struct("=12xI")  # How many pages the value has.
_NODE = struct.Struct("=IHH")  # The value's size, flags, and the key's size.
_STAMP = struct.Struct("=II16x")  # The magic number and the version.
_TREE = struct.Struct("=IHHQQQQQ")
_ENDING = struct.Struct("=QQ")  # The last page, and the commit's number.
_MAGIC = struct.pack("=I", 0xBEEFC0DE)
_LMDB_1_HEADER_SIZE = 24
_PAGE_SIZES = (2**12, 2**13, 2**14, 2**15)
_VERSION = 1
_INTEGER_KEYS = 0x08
_IN_OVERFLOW = 0x01
_MAX_DEPTH = 32


class Malformed(Exception):
    """A page is not as LMDB writes it. The message is a sentence about the page."""


class Tree(NamedTuple):
    page_size: int  # Only the free list has it.
    flags: int
    depth: int
    branch_pages: int
    leaf_pages: int
    overflow_pages: int
    entries: int
    root: int


class Meta(NamedTuple):
    page: int
    free_list: Tree
    records: Tree
    last_page: int
    commit: int


class Node(NamedTuple):
    key: bytes
    page: int | None  # A branch's child, or the first overflow page of a leaf's value.
    size: int  # Of a leaf's value.
    start: int  # Where that value is in the leaf, unless it overflows.


def is_lmdb_1(head: bytes) -> bool:
    """Whether the file has LMDB 1.0's layout, which the first release could be asked for."""
    return head.startswith(_MAGIC, _LMDB_1_HEADER_SIZE)


def page_size(head: bytes) -> int:
    """Go by where the second meta page is, since what the first one says may be damaged."""
    sizes = (size for size in _PAGE_SIZES if head.startswith(_MAGIC, size + HEADER.size))
    return next(sizes, mmap.PAGESIZE)


def check_header(page: bytes, size: int, number: int, kind: int) -> None:
    if len(page) < size:
        raise Malformed("The file ends before this page does.")
    own_number, own_kind, _, _ = HEADER.unpack_from(page)
    if own_number == number and own_kind == kind:
        return
    if not any(page):
        raise Malformed("It is all zeros.")
    if own_kind not in (BRANCH, LEAF, OVERFLOW, META):
        raise Malformed("Its header is garbled.")
    if own_number != number:
        raise Malformed(f"Its header says that it is page {own_number}.")
    raise Malformed("It is the wrong kind of page for its place.")


def meta(head: bytes, size: int, number: int) -> Meta:
    page = head[number * size : (number + 1) * size]
    check_header(page, size, number, META)
    trees_start = HEADER.size + _STAMP.size
    _, version = _STAMP.unpack_from(page, HEADER.size)
    free_list = Tree(*_TREE.unpack_from(page, trees_start))
    records = Tree(*_TREE.unpack_from(page, trees_start + _TREE.size))
    if not page.startswith(_MAGIC, HEADER.size) or version != _VERSION:
        raise Malformed("It lacks LMDB's magic number or version.")
    if free_list.page_size != size or records.page_size:
        raise Malformed("It gives a wrong page size.")
    if free_list.flags != _INTEGER_KEYS or records.flags:
        raise Malformed("It gives the trees wrong flags.")
    for tree in (free_list, records):
        if tree.depth > _MAX_DEPTH or (tree.depth == 0) != (tree.root == NO_ROOT):
            raise Malformed("It gives a tree a wrong depth.")
    last_page, commit = _ENDING.unpack_from(page, trees_start + 2 * _TREE.size)
    return Meta(number, free_list, records, last_page, commit)


def nodes(page: bytes, kind: int) -> list[Node]:
    """Return a branch's or a leaf's entries. LMDB packs them at the page's end, with no gap."""
    _, _, lower, upper = HEADER.unpack_from(page)
    if lower % 2 or not HEADER.size < lower <= upper < len(page):
        raise Malformed("Its header gives wrong bounds for its entries.")
    found: list[Node] = []
    ends: dict[int, int] = {}  # By where each entry starts.
    try:
        for offset in memoryview(page)[HEADER.size : lower].cast("H"):
            size, flags, key_size = _NODE.unpack_from(page, offset)
            start = offset + _NODE.size + key_size
            key = page[offset + _NODE.size : start]
            if kind == BRANCH:  # The child's number takes the place of the size and the flags.
                found.append(Node(key, size | flags << 32, 0, start))
                end = start
            elif flags == _IN_OVERFLOW:
                found.append(Node(key, NUMBER.unpack_from(page, start)[0], size, start))
                end = start + NUMBER.size
            elif flags == 0:
                found.append(Node(key, None, size, start))
                end = start + size
            else:
                raise Malformed("One of its entries is garbled.")
            ends[offset] = end + end % 2
    except struct.error as error:
        raise Malformed("One of its entries lies outside it.") from error
    if len(ends) != len(found) or {upper, *ends.values()} != {*ends, len(page)}:
        raise Malformed("Its entries overlap, or leave gaps.")
    return found


def overflow_length(page: bytes) -> int:
    """Return how many pages there are in the run of overflow pages that begins with this one."""
    return _OVERFLOW_HEADER.unpack_from(page)[0]


def free_pages(value: bytes) -> list[int]:
    """Return the page numbers in one value of the free list, which begins with their count."""
    if not value or len(value) % NUMBER.size:
        raise Malformed("A list of free pages has a wrong size.")
    count, *numbers = memoryview(value).cast("Q").tolist()
    if count == 0:  # LMDB reserves room for a list, and may then need none of it.
        return []
    if count != len(numbers) or numbers != sorted(numbers, reverse=True):
        raise Malformed("A list of free pages is garbled.")
    return numbers
