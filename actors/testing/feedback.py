"""What the coder is told of a test run. The blind tests' source stays out of it."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from ...storage import trees
from ...storage.store import Store
from ...storage.text import headline, shown
from ...storage.trees import Change
from . import source
from .cases import Case, exception_of, frames_of, function_of
from .records import Failure, Verdict

MAX_MESSAGE = 400
MAX_FAILURES = 12
MAX_FRAMES = 4
WITHHELD = "(It quotes the code, and is withheld.)"
# What pytest adds that tells the coder nothing.
_NOISE = re.compile(
    r"^ *\+ +(where|and) +<(built-in|function|bound).*|Use -v+ to .*| at 0x[0-9a-f]+", re.M
)
_LITERAL = re.compile(
    r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"[^"\n]*"|'[^'\n]*'|`[^`]*`|\b(?:\d[\w.]*|true|false|null|nil)\b"""
)
_WORD = re.compile(r"\w+")
# A name or a tag, as opposed to a word that any error message might use.
_DISTINCT = re.compile(r"(?=.{5})(.*[^\W\d_].*[\d_]|.*[\d_].*[^\W\d_]|.+[A-Z]|.{14})")


class Screen:
    """A message carries values, and a test can put its own source in one."""

    def __init__(
        self, hidden: Mapping[str, bytes], public: str, own: Collection[str], quotes: Sequence[str]
    ) -> None:
        """`hidden` is the blind files, `public` what the coder has read, `own` its files.
        `quotes` find where the runner itself puts source in a message."""
        self._modules = {p: source.parsed(data) for p, data in hidden.items() if p.endswith(".py")}
        self._hidden, self._quotes = hidden, quotes
        self._own = own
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
        own: Collection[str],
        quotes: Sequence[str] = (),
    ) -> "Screen":
        """Hides what `changes` add. What they replace was there for both sides to read."""
        hidden: dict[str, bytes] = {}
        known = [public]
        for path, old, new in ((c.path, trees.leaf(c.old), trees.leaf(c.new)) for c in changes):
            if new:
                hidden[shown(path)] = trees.content(store, new)
            if old:
                known.append(trees.content(store, old).decode(errors="replace"))
        return cls(hidden, "\n".join(known), own, quotes)

    def prose(self, text: str) -> str:
        said = _squeezed(text)
        if any(line in said for line in self._lines):
            return WITHHELD
        return _WORD.sub(lambda word: "…" if word[0] in self._words else word[0], text)

    def failure(self, test: str, case: Case, criterion: int) -> Failure:
        frames = [f"{path}:{line}" for path, line in frames_of(case) if path in self._own]
        message = self._message(test, case)
        return Failure(headline(test, 300), case.outcome, criterion, message, frames[-MAX_FRAMES:])

    def _message(self, test: str, case: Case) -> str:
        for pattern in self._quotes:
            case = replace(case, message=re.sub(pattern, "", case.message))
        values = self._values(test)
        exception = exception_of(case)
        said, given = _squeezed(case.message), _squeezed(values)
        if any(line in said and not _only_values(line, given) for line in self._lines):
            return f"{exception} (its message quotes the tests, and is withheld)".strip()
        hidden = self._words - set(_WORD.findall(f"{values} {test} {exception}"))
        # Pytest shortens long values in the middle, which can leave part of a word.
        pieces = set(re.findall(r"\w{5,}(?=\.\.\.)|(?<=\.\.\.)\w{5,}", case.message))
        hidden |= {piece for piece in pieces if any(piece in word for word in hidden)}
        message = _NOISE.sub("", case.message).replace("\\n", "\\n\0")
        message = _WORD.sub(lambda word: "…" if word[0] in hidden else word[0], message)
        return headline(message.replace("\0", ""), MAX_MESSAGE)

    def _values(self, test: str) -> str:
        """The literals that a test works with: its own, and those of the tables that it names."""
        path, _, name = function_of(test).partition("::")
        if path in self._hidden and path not in self._modules:
            return _literals(self._hidden[path].decode(errors="replace"), name)
        module = self._modules.get(path)
        function = source.functions(module).get(name) if module else None
        if not module or not function:
            return ""
        body = function.body[1:] if ast.get_docstring(function) else function.body
        nodes = [node for part in (*function.decorator_list, *body) for node in ast.walk(part)]
        named = {node.id for node in nodes if isinstance(node, ast.Name)}
        for table in module.body:
            if isinstance(table, ast.Assign | ast.AnnAssign) and source.bound(table) & named:
                nodes += ast.walk(table)
        literals = (node.value for node in nodes if isinstance(node, ast.Constant))
        return " ".join(map(str, literals))


def _literals(text: str, name: str) -> str:
    """In the lines that are indented below the one with the test's name."""
    at = text.find(re.split(" > |::", name)[-1])
    head, *rest = text[text.rfind("\n", 0, max(at, 0)) + 1 :].splitlines() or [""]
    inner = head.removesuffix(head.lstrip())
    body = takewhile(lambda line: line.removeprefix(inner)[:1] in ("", " ", "\t"), rest)
    found = _LITERAL.findall("\n".join([head, *body])) if at >= 0 else []
    return " ".join(literal for literal in found if not literal.startswith("/"))


def _squeezed(text: str) -> str:
    return re.sub(r"\\[nt]|[\s\\'\";]", "", text)


def _only_values(line: str, values: str) -> bool:
    """Such as one row of an expected list, or `assert False`."""
    return all(word in values for word in _WORD.findall(line.removeprefix("assert")))


def render(verdict: Verdict, criteria: list[str]) -> str:
    if verdict.ok:
        return f"All {verdict.passed} tests passed."
    lines = [f"Tests: {verdict.passed} passed, {len(verdict.failures)} did not.", verdict.problem]
    told: set[object] = set()
    for failure in verdict.failures[:MAX_FAILURES]:
        lines.append(f"- {failure.test}: {failure.outcome}")
        if failure.criterion:
            text = "" if failure.criterion in told else f": {criteria[failure.criterion - 1]}"
            lines.append(f"  criterion {failure.criterion}{text}")
        if (said := (failure.message, *failure.frames)) not in told:
            lines += [f"  {failure.message}", *(f"  at {frame}" for frame in failure.frames)]
        elif failure.message:
            lines.append("  the same error")
        told |= {failure.criterion, said}
    if (more := len(verdict.failures) - MAX_FAILURES) > 0:
        lines.append(f"And {more} more.")
    if verdict.touched:
        lines.append(f"Your changes to these did not count: {', '.join(verdict.touched[:20])}")
    return "\n".join(line for line in lines if line.strip())
