"""Highlighted source, and two versions of it side by side."""

import functools
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_for_filename  # pyright: ignore[reportUnknownVariableType]
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from ...storage.text import clip, visible
from ..operations.files.comparing import File, FileChange

MAX_HIGHLIGHTED = 500_000  # Characters. A lexer is slow, and some are far slower on a long line.
MAX_LINE = 2000
CONTEXT = 3
CHUNK = 150  # Rows that are sent at once.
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


class Source:
    """A file's lines. They are lexed only as far as someone reads, since that is slow."""

    def __init__(self, path: str, text: str) -> None:
        # Only a line feed ends a line, as for git.
        raw = text.removesuffix("\n").split("\n") if text else []
        self._plain = [
            visible(clip(line.removesuffix("\r"), MAX_LINE).replace("\n", " ")) for line in raw
        ]
        self._lexed: list[Line] = [[]]
        self._lock = threading.Lock()
        self._tokens: Iterator[tuple[Any, str]] | None = None
        if len(text) <= MAX_HIGHLIGHTED and all(len(line) <= MAX_LINE for line in raw):
            with suppress(ClassNotFound):
                lexer = get_lexer_for_filename(path, stripnl=False)
                self._tokens = lexer.get_tokens("\n".join(self._plain) + "\n")

    def __len__(self) -> int:
        return len(self._plain)

    def __getitem__(self, number: int) -> Line:
        with self._lock:
            while (
                self._tokens
                and len(self._lexed) <= number + 1
                and (step := next(self._tokens, None))
            ):
                name, (first, *rest) = _class(step[0]), step[1].split("\n")
                self._lexed[-1].append((name, first))
                self._lexed += [[(name, piece)] for piece in rest]
        return self._lexed[number] if number + 1 < len(self._lexed) else [("", self._plain[number])]


@functools.lru_cache(maxsize=8)
def source(file: File | None) -> Source:
    return Source(file.path, file.text or "") if file else Source("", "")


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
        self.old, self.new = source(change.old), source(change.new)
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
