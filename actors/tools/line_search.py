"""Finding the lines that match a pattern, and showing them as grep does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from ...storage.text import counted
from .excerpts import TextFile, line_count
from .patterns import compile_pattern

MAX_LINE = 300  # Bytes that are shown of one line.
MAX_NAMED = 10  # Files that are named after a cut.


@dataclass
class _Listing:
    """Lines of output, up to a number of characters."""

    room: int
    text: str = ""
    is_cut: bool = False

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self.is_cut or len(self.text) + len(line) >= self.room:
                self.is_cut = True
                return
            self.text += line + "\n"


def find(files: Iterable[TextFile], pattern: str, context: int, limit: int) -> str:
    """Return the matches in about `limit` characters. The context is dropped before any match."""
    compiled = compile_pattern(b"(?m)" + pattern.encode())
    with_context = _Listing(limit)
    bare = _Listing(limit)
    unseen: list[str] = []  # The files with matches that did not fit.
    for file in files:
        if not compiled.search(file.data):
            continue
        if not bare.is_cut:
            lines = file.data.split(b"\n")[: line_count(file.data)]
            matching = (index for index, line in enumerate(lines) if compiled.search(line))
            matches = list(islice(matching, limit))
            with_context.add(_shown(file.path, lines, matches, context))
            bare.add(_shown(file.path, lines, matches, 0))
        if bare.is_cut:
            unseen.append(file.path)
    if not with_context.is_cut:
        return with_context.text.rstrip("\n") or "No matches."
    if not unseen:
        return f"{bare.text}[Too many to show the lines around them.]"
    names = ", ".join(unseen[:MAX_NAMED])
    more = f"There is more in {counted(len(unseen), 'file')}: {names}"
    return f"{bare.text}[Cut. Narrow it down. {more}]"


def _shown(path: str, lines: list[bytes], matches: list[int], context: int) -> Iterator[str]:
    """Yield the file's name, and then `12:a match` or `13-a line near one`."""
    if matches:
        yield path
    matching = set(matches)
    reached = 0
    for match in matches:
        start = max(match - context, reached)
        if context and 0 < reached < start:
            yield "--"
        reached = min(match + context + 1, len(lines))
        for index in range(start, reached):
            mark = ":" if index in matching else "-"
            yield f"{index + 1}{mark}{lines[index][:MAX_LINE].decode(errors='replace')}"
