"""What an external agent says and does, as short lines that people see while it works.

The lines are published on the effect's `Job`, once for each look at the program, and are not
stored. A line is masked as a whole before it is shortened, so no part of a secret is left.
"""

import re
import time
from collections import deque
from collections.abc import Callable

from ....storage.text import headline, visible
from ...kernel.effects import Job, Update

MAX_UPDATES = 20  # The newest are kept.
MAX_SHOWN = 200  # Characters of a line.
MAX_READ = 8000  # Of a line, before it is masked.
PAUSE = 1  # Seconds of silence, after which a line that has no end is shown too.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_SENTENCE_ENDS = (".", "!", "?", "…")


class Updates:
    """Collects an invocation's lines. One thread uses it."""

    def __init__(self, job: Job, mask: Callable[[str], str]) -> None:
        self._job = job
        self._mask = mask
        self._unpublished = deque[str](maxlen=MAX_UPDATES)
        self._open_line = ""
        self._last_heard = 0.0

    def add_text(self, text: str) -> None:
        """Take more of a stream of text, which may break off anywhere."""
        if not text:
            return
        lines = re.split(r"[\r\n]+", self._open_line + text)
        self._open_line = lines.pop()[:MAX_READ]
        self._unpublished.extend(line[:MAX_READ] for line in lines if line.strip())
        self._last_heard = time.monotonic()

    def add_line(self, line: str) -> None:
        self.add_text(f"\n{' '.join(line[:MAX_READ].split())}\n")

    def drop_open_line(self) -> None:
        self._open_line = ""

    def publish(self) -> None:
        if time.monotonic() - self._last_heard >= PAUSE:
            self._end_open_line()
        now = time.time()
        lines = filter(None, map(self.shown, self._unpublished))
        updates = (*self._job.updates, *(Update(now, line) for line in lines))
        self._job.updates = updates[-MAX_UPDATES:]
        self._unpublished.clear()

    def _end_open_line(self) -> None:
        """A last word that ends no sentence stays behind, since it may be half of a secret."""
        words = self._open_line
        self._open_line = ""
        if not words.endswith(_SENTENCE_ENDS):
            words, _, self._open_line = words.rpartition(" ")
        if words.strip():
            self._unpublished.append(words)

    def shown(self, line: str) -> str:
        """Return `line` as people see it: masked, plain and short."""
        masked = self._mask(_ESCAPE_SEQUENCE.sub("", line[:MAX_READ]))
        return headline(visible(masked), MAX_SHOWN)
