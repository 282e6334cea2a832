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
def _css_class(token: Any) -> str:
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
            while self._tokens and len(self._lexed) <= number + 1:
                token = next(self._tokens, None)
                if token is None:
                    break
                self._add_token(*token)
        is_lexed = number + 1 < len(self._lexed)  # The last line of `_lexed` is incomplete.
        return self._lexed[number] if is_lexed else [("", self._plain[number])]

    def _add_token(self, kind: Any, text: str) -> None:
        name = _css_class(kind)
        first, *later_lines = text.split("\n")
        self._lexed[-1].append((name, first))
        self._lexed += [[(name, piece)] for piece in later_lines]


@functools.lru_cache(maxsize=8)
def source(file: File | None) -> Source:
    return Source(file.path, file.text or "") if file else Source("", "")


def html(line: Line, changed: range = range(0)) -> Markup:
    """Return a highlighted line, with the columns in `changed` marked."""
    parts: list[str] = []
    column = 0
    for name, text in line:
        start = max(changed.start - column, 0)
        stop = max(changed.stop - column, 0)
        column += len(text)
        marked = f"<mark>{escape(text[start:stop])}</mark>" if text[start:stop] else ""
        token = f"{escape(text[:start])}{marked}{escape(text[stop:])}"
        parts.append(f'<span class="{name}">{token}</span>' if name and token else token)
    return Markup("".join(parts))


class Row(NamedTuple):
    old: int | None  # Counted from 0.
    new: int | None
    changed: bool


class Stretch(NamedTuple):
    """Rows that are shown or folded together."""

    start: int
    stop: int
    folded: bool  # Unchanged, and far from a change.
    wanted: bool = False  # It holds the line that was asked for.


class Sides:
    """The old and the new version of a file, as rows of a table with two columns."""

    def __init__(self, change: FileChange) -> None:
        self.old = source(change.old)
        self.new = source(change.new)
        self.added = sum(len(range(*hunk.new)) for hunk in change.hunks)
        self.removed = sum(len(range(*hunk.old)) for hunk in change.hunks)
        self.rows: list[Row] = []
        old = 0
        new = 0
        for hunk in change.hunks:
            self._add_unchanged(old, new, hunk.new[0])
            pairs = zip_longest(range(*hunk.old), range(*hunk.new))
            self.rows += [Row(old_line, new_line, changed=True) for old_line, new_line in pairs]
            old = hunk.old[1]
            new = hunk.new[1]
        self._add_unchanged(old, new, len(self.new))

    def _add_unchanged(self, old: int, new: int, until: int) -> None:
        self.rows += [Row(old + n, new + n, changed=False) for n in range(until - new)]

    def stretches(self, line: int = 0) -> Iterator[Stretch]:
        """Divide the rows. All but those near a change or the new side's `line` are folded."""
        marked = [n for n, row in enumerate(self.rows) if row.changed or row.new == line - 1]
        near = {n + step for n in marked for step in range(-CONTEXT, CONTEXT + 1)}
        start = 0
        for n in range(1, len(self.rows) + 1):
            full = start in near and n - start == CHUNK
            if n == len(self.rows) or full or (n in near) != (start in near):
                wanted = any(row.new == line - 1 for row in self.rows[start:n])
                folded = start not in near and n - start > CONTEXT
                yield Stretch(start, n, folded, wanted)
                start = n

    def cells(self, row: Row) -> tuple[Markup, Markup]:
        """Return the row's two lines. If they are much alike, the part that differs is marked."""
        old = self.old[row.old] if row.old is not None else []
        new = self.new[row.new] if row.new is not None else []
        old_text = "".join(text for _, text in old)
        new_text = "".join(text for _, text in new)
        head = _common_prefix_length(old_text, new_text)
        tail = _common_prefix_length(old_text[head:][::-1], new_text[head:][::-1])
        old_middle = range(head, len(old_text) - tail)
        new_middle = range(head, len(new_text) - tail)
        common = (old_text[:head] + old_text[old_middle.stop :]).strip()
        longest = max(len(old_text.strip()), len(new_text.strip()))
        if row.changed and len(common) * 3 > longest:
            return html(old, old_middle), html(new, new_middle)
        return html(old), html(new)


def _common_prefix_length(a: str, b: str) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((n for n, (ours, theirs) in pairs if ours != theirs), min(len(a), len(b)))
