"""Telling a model why the text that it wants to replace is not in the file."""

import difflib
import re
from collections import Counter

from .excerpts import excerpt

MAX_SEARCHED = 1 << 20  # Bytes of the file.
MAX_COMPARED_LINES = 5000
MAX_COMPARED_LENGTH = 200  # Of a line.
MAX_SHOWN_LINES = 20
MAX_SHOWN = 2000  # Bytes.
# As `read_file`, `search_files` and other readers put it before a line.
_LINE_NUMBER = re.compile(rb"(?m)^ *\d+(?:[\t:|-]|$)")


def hint(data: bytes, old: bytes) -> str:
    """Return what to do about `old`, which is nowhere in `data`. Neither has CRLF endings."""
    advice = ""
    if all(_LINE_NUMBER.match(line) for line in old.strip(b"\n").split(b"\n")):
        advice = "Leave the line numbers out of `old` and `new`: they are not in the file. "
        old = _LINE_NUMBER.sub(b"", old)
        if old in data:
            return advice.strip()
    lines = data[:MAX_SEARCHED].split(b"\n")
    wanted = old.strip(b"\n").split(b"\n")
    start = _nearest_start(lines, wanted)
    if start is None:
        return f"{advice}Nothing there is like it. Read the file again."
    window = lines[start : start + len(wanted)]
    pairs = enumerate(zip(window, wanted, strict=False))
    first_difference = next((at for at, (line, other) in pairs if line != other), 0)
    # Of a long match, the part that differs is shown.
    skipped = max(first_difference - 3, 0) if len(window) > MAX_SHOWN_LINES else 0
    first = start + skipped + 1
    last = min(start + len(window), first + MAX_SHOWN_LINES - 1)
    nearest = excerpt(data, first, last, MAX_SHOWN).text.rstrip("\n")
    if b"".join(b"".join(window).split()) == b"".join(old.split()):
        return f"{advice}These lines differ from it only in white space:\n{nearest}"
    differing = start + first_difference + 1
    return f"{advice}The nearest match, which differs on line {differing}:\n{nearest}"


def _nearest_start(lines: list[bytes], wanted: list[bytes]) -> int | None:
    """Return the index in `lines` at which most of `wanted` lines up, if any of it does."""
    offsets = {line.strip(): offset for offset, line in enumerate(wanted) if len(line.strip()) > 3}
    votes = Counter[int]()
    for index, line in enumerate(lines):
        if (offset := offsets.get(line.strip())) is not None:
            votes[max(index - offset, 0)] += len(line.strip())
    if votes:
        return votes.most_common(1)[0][0]
    longest = max(wanted, key=lambda line: len(line.strip()))
    candidates = [_comparable(line) for line in lines[:MAX_COMPARED_LINES]]
    near = difflib.get_close_matches(_comparable(longest), candidates, 1)
    return max(candidates.index(near[0]) - wanted.index(longest), 0) if near else None


def _comparable(line: bytes) -> str:
    return line.strip()[:MAX_COMPARED_LENGTH].decode(errors="replace")
