"""What the coder is told of a test run. The blind tests' source stays out of it."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.store import Store
from ...storage.text import path_text
from ..parsing import source
from .records import Failure, Verdict
from .runners.cases import Case, exception_of, frames_of

MAX_MESSAGE = 400
MAX_ID = 1000
MAX_FAILURES = 12
MAX_FRAMES = 4
_WITHHELD = "(It quotes the code, and is withheld.)"
# What pytest adds that tells the coder nothing.
_NOISE = re.compile(
    r"\n *\+ +(where|and) +<(built-in|function|bound).*|\n *Use -v+ to .*| at 0x[0-9a-f]+(?=>)"
)
_LITERAL = re.compile(
    r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"[^"\n]*"|'[^'\n]*'|`[^`]*`|\b(?:\d[\w.]*|true|false|null|nil)\b"""
)
_WORD = re.compile(r"\w+")
# A name or a tag, as opposed to a word that any error message might use.
_DISTINCT = re.compile(r"(?=.{5})(.*[^\W\d_].*[\d_]|.*[\d_].*[^\W\d_]|.+[A-Z]|.{14})")


class LeakFilter:
    """Keeps one side's source out of what the other side is told.

    A failure's message carries values, and a test can put its own source in one.
    """

    def __init__(
        self,
        hidden: Mapping[str, bytes],
        public: str,
        visible_files: Collection[str],
        quotes: Sequence[str],
    ) -> None:
        """`hidden` has the source to keep out, by path, and `public` is what the reader has seen.

        Only frames in `visible_files` are shown. `quotes` are patterns for where the runner itself
        puts source in a message.
        """
        self._quotes = quotes
        self._values = " ".join(_literals(path, data) for path, data in hidden.items())
        self._visible_files = visible_files
        text = "\n".join(data.decode(errors="replace") for data in hidden.values())
        known = _squeezed(public)
        lines = {_squeezed(line) for line in text.splitlines()}
        lines |= {_squeezed(comment) for comment in re.findall(r"(?:#|//|/\*)(.*)", text)}
        self._lines = {line for line in lines if len(line) >= 10 and line not in known}
        self._words = {w for w in _WORD.findall(text) if _DISTINCT.match(w)}
        self._words -= set(_WORD.findall(public))

    @classmethod
    def over(
        cls,
        store: Store,
        changes: Iterable[Change],
        public: str,
        visible_files: Collection[str],
        quotes: Sequence[str] = (),
    ) -> "LeakFilter":
        """Return a filter that hides what `changes` add. Both sides could read what was there."""
        hidden: dict[str, bytes] = {}
        known = [public]
        for change in changes:
            if new := trees.leaf(change.new):
                hidden[path_text(change.path)] = trees.content(store, new)
            if old := trees.leaf(change.old):
                known.append(trees.content(store, old).decode(errors="replace"))
        return cls(hidden, "\n".join(known), visible_files, quotes)

    def masked(self, text: str) -> str | None:
        """Return `text` without the hidden names, or None if it quotes a whole hidden line."""
        squeezed = _squeezed(text)
        if any(line in squeezed for line in self._lines):
            return None
        return _WORD.sub(lambda word: "…" if word[0] in self._words else word[0], text)

    def prose(self, text: str) -> str:
        """Return `text` masked or, if none of it may be shown, a note that says so."""
        masked = self.masked(text)
        return _WITHHELD if masked is None else masked

    def failure(self, test: str, case: Case, criterion: int) -> Failure:
        """Return what the coder may learn of a failed case."""
        frames = [f"{path}:{line}" for path, line in frames_of(case) if path in self._visible_files]
        message = self._message(test, case)
        return Failure(test[:MAX_ID], case.outcome, criterion, message, frames[-MAX_FRAMES:])

    def _message(self, test: str, case: Case) -> str:
        for pattern in self._quotes:
            case = replace(case, message=re.sub(pattern, "", case.message))
        exception = exception_of(case)
        squeezed = _squeezed(case.message)
        values = _squeezed(self._values)
        if any(line in squeezed and not _only_values(line, values) for line in self._lines):
            return f"{exception} (its message quotes the tests, and is withheld)".strip()
        hidden = self._words - set(_WORD.findall(f"{self._values} {test} {exception}"))
        # Pytest shortens long values in the middle, which can leave part of a word.
        pieces = set(re.findall(r"\w{5,}(?=\.\.\.)|(?<=\.\.\.)\w{5,}", case.message))
        hidden |= {piece for piece in pieces if any(piece in word for word in hidden)}
        message = _NOISE.sub("", case.message).replace("\\n", "\\n\0")
        message = _WORD.sub(lambda word: "…" if word[0] in hidden else word[0], message)
        message = message.replace("\0", "")
        return message if len(message) <= MAX_MESSAGE else message[: MAX_MESSAGE - 1] + "…"


def _literals(path: str, data: bytes) -> str:
    """Return the values that a file of tests works with."""
    if not path.endswith(".py"):
        literals: list[str] = _LITERAL.findall(data.decode(errors="replace"))
        return " ".join(literal for literal in literals if not literal.startswith("/"))
    nodes = list(ast.walk(source.parse_or_empty(data)))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    values = (node for node in nodes if isinstance(node, ast.Constant))
    return " ".join(
        repr(node.value) + f" {node.value}" for node in values if id(node) not in docstrings
    )


def _squeezed(text: str) -> str:
    return re.sub(r"\\[nt]|[\s\\'\";]", "", text)


def _only_values(line: str, values: str) -> bool:
    """Whether `line` holds only `values`, as a row of an expected list or `assert False` does."""
    return all(word in values for word in _WORD.findall(line.removeprefix("assert")))


def render(verdict: Verdict, criteria: list[str]) -> str:
    """Return the verdict as the coder reads it."""
    if verdict.ok:
        return f"All {verdict.passed} tests passed."
    failed = len(verdict.failures) + len(verdict.held_out_failed)
    lines = [f"Tests: {verdict.passed} passed, {failed} did not.", verdict.problem]
    mentioned: set[object] = set()
    for failure in verdict.failures[:MAX_FAILURES]:
        lines.append(f"- {failure.test}: {failure.outcome}")
        if failure.criterion:
            text = "" if failure.criterion in mentioned else f": {criteria[failure.criterion - 1]}"
            lines.append(f"  criterion {failure.criterion}{text}")
        error = (failure.message, *failure.frames)
        if error not in mentioned:
            lines += [f"  {failure.message}", *(f"  at {frame}" for frame in failure.frames)]
        elif failure.message:
            lines.append("  the same error")
        mentioned |= {failure.criterion, error}
    if (more := len(verdict.failures) - MAX_FAILURES) > 0:
        lines.append(f"And {more} more.")
    if verdict.held_out_failed:
        failing = ", ".join(str(c.number) for c in verdict.criteria if c.status == "failed")
        lines.append(f"Cases that give no feedback fail too. Go over these criteria: {failing}")
    if verdict.touched:
        names = ", ".join(verdict.touched[:20])
        lines.append(f"Your changes to the tests or their settings in these are left out: {names}")
    return "\n".join(line for line in lines if line.strip())
