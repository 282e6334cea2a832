"""A changed file, and a small deliberate fault in it."""

from typing import NamedTuple

from ...storage.text import headline

SHOWN = 60  # Characters of the code, in a fault's description.


class ChangedFile(NamedTuple):
    path: str
    data: bytes
    added_lines: set[int]


class Fault(NamedTuple):
    """Some bytes of a file, and the wrong ones that take their place."""

    line: int
    start: int
    end: int
    text: bytes
    description: str

    def planted(self, source: bytes) -> bytes:
        """Return `source` with the fault in it."""
        return source[: self.start] + self.text + source[self.end :]


def describe(right: str, wrong: str) -> str:
    return f"`{headline(right, SHOWN)}` as `{headline(wrong, SHOWN)}`"
