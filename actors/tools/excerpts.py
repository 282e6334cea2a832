"""Showing some lines of a file, with their numbers."""

import io
from itertools import islice
from typing import NamedTuple


class TextFile(NamedTuple):
    path: str
    data: bytes


class Excerpt(NamedTuple):
    text: str
    last: int  # The number of its last line.
    ends_in_mid_line: bool = False


def line_count(data: bytes) -> int:
    has_unfinished_line = bool(data) and not data.endswith(b"\n")
    return data.count(b"\n") + has_unfinished_line


def excerpt(data: bytes, first: int, last: int, limit: int, *, plain: bool = False) -> Excerpt:
    """Return as many of the lines from `first` to `last` as fit in `limit` bytes.

    Each starts with its number and a tab, unless `plain`. Only the first line is ever cut.
    """
    content = bytearray()
    reached = first - 1
    for line in islice(io.BytesIO(data), first - 1, last):
        if not plain:
            line = b"%d\t%s\n" % (reached + 1, line.rstrip(b"\r\n"))
        if len(content) + len(line) > limit:
            if not content:
                return Excerpt(line[:limit].decode(errors="replace"), first, ends_in_mid_line=True)
            break
        content += line
        reached += 1
    return Excerpt(content.decode(errors="replace"), reached)
