"""Highlighted source, and two versions of it side by side."""

import functools
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_for_filename  # pyright: ignore[reportUnknownVariableType]
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from ...storage.text import clip, visible
from ..operations.comparing import File, FileChange

MAX_HIGHLIGHTED = 500_000  # Characters. A lexer is slow, and some are far slower on a long line.
MAX_LINE = 2000
CONTEXT = 3
CHUNK = 250  # Rows that are sent at once.
CLASSES = (
    (Comment, "c"),
    (String.Doc, "c"),
    (String, "s"),
    (Number, "n"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Decorator, "f"),
    (Name.Tag, "k"),
    (Name.Builtin, "n"),
    (Name.Exception, "n"),
    (Generic.Heading, "f"),
    (Generic.Subheading, "f"),
)
Line = list[tuple[str, str]]  # Each token's class and text.


@functools.cache
def _class(token: Any) -> str:
    return next((name for family, name in CLASSES if token in family), "")


@functools.lru_cache(maxsize=8)
def lines(path: str, text: str) -> list[Line]:
    """Only a line feed ends a line, as for git."""
    plain = [
        clip(line.removesuffix("\r"), MAX_LINE).replace("\n", " ") for line in text.split("\n")
    ]
    plain = list(map(visible, plain[:-1] if text[-1:] in "\n" else plain))
    found: list[Line] = [[]]
    try:
        if len(text) > MAX_HIGHLIGHTED or max(map(len, plain), default=0) > MAX_LINE:
            raise ClassNotFound
        lexer = get_lexer_for_filename(path, stripnl=False)
    except ClassNotFound:
        return [[("", line)] for line in plain]
    for token, value in lexer.get_tokens("\n".join(plain) + "\n"):
        first, *rest = value.split("\n")
        found[-1].append((_class(token), first))
        found += [[(_class(token), piece)] for piece in rest]
    return found[: len(plain)]


def html(line: Line, changed: range = range(0)) -> Markup:
    parts, at = list[str](), 0
    for name, text in line:
        start, stop = (max(edge - at, 0) for edge in (changed.start, changed.stop))
        at += len(text)
        inner = f"<mark>{escape(text[start:stop])}</mark>" if text[start:stop] else ""
        said = f"{escape(text[:start])}{inner}{escape(text[stop:])}"
        parts.append(f'<span class="{name}">{said}</span>' if name and said else said)
    return Markup("".join(parts))


class Row(NamedTuple):
    old: int | None  # Counted from 0.
    new: int | None
    changed: bool


class Stretch(NamedTuple):
    start: int
    stop: int
    folded: bool  # Unchanged, and far from a change.
    wanted: bool = False  # It holds the line that was asked for.


class Sides:
    def __init__(self, change: FileChange) -> None:
        self.old, self.new = (_lines(file) for file in (change.old, change.new))
        self.added = sum(len(range(*hunk.new)) for hunk in change.hunks)
        self.removed = sum(len(range(*hunk.old)) for hunk in change.hunks)
        self.rows: list[Row] = []
        old = new = 0
        for hunk in change.hunks:
            self._same(old, new, hunk.new[0])
            self.rows += [
                Row(a, b, True) for a, b in zip_longest(range(*hunk.old), range(*hunk.new))
            ]
            old, new = hunk.old[1], hunk.new[1]
        self._same(old, new, len(self.new))

    def _same(self, old: int, new: int, until: int) -> None:
        self.rows += [Row(old + n, new + n, False) for n in range(until - new)]

    def stretches(self, line: int = 0) -> Iterator[Stretch]:
        """What is near a change or the new side's `line` is shown, and the rest is folded."""
        marked = [n for n, row in enumerate(self.rows) if row.changed or row.new == line - 1]
        near = {n + step for n in marked for step in range(-CONTEXT, CONTEXT + 1)}
        start = 0
        for n in range(1, len(self.rows) + 1):
            full = start in near and n - start == CHUNK
            if n == len(self.rows) or full or (n in near) != (start in near):
                wanted = any(row.new == line - 1 for row in self.rows[start:n])
                yield Stretch(start, n, start not in near and n - start > CONTEXT, wanted)
                start = n

    def cells(self, row: Row) -> tuple[Markup, Markup]:
        """Where two lines are much alike, the part that differs is marked."""
        old = self.old[row.old] if row.old is not None else []
        new = self.new[row.new] if row.new is not None else []
        a, b = ("".join(text for _, text in line) for line in (old, new))
        head = _shared(a, b)
        tail = _shared(a[head:][::-1], b[head:][::-1])
        alike = len((a[:head] + a[len(a) - tail :]).strip()) * 3 > max(
            len(a.strip()), len(b.strip())
        )
        if not (row.changed and alike):
            return html(old), html(new)
        return html(old, range(head, len(a) - tail)), html(new, range(head, len(b) - tail))


def _shared(a: str, b: str) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (ours, theirs) in pairs if ours != theirs), min(len(a), len(b)))


def _lines(file: File | None) -> list[Line]:
    return lines(file.path, file.text) if file and file.text else []
