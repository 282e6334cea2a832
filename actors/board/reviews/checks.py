"""What the runtime checks of work that is handed in: existence, format, content and commands."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ....storage.content import trees
from ....storage.text import clip, folded, headline, path_text
from ...kernel.records import HUMAN
from ...safety.guardrails import compiled
from ...settings import parsers
from ...verdicts.runners.runner import Runner
from ..records import REVIEW, Task
from ..tasks.entries import Output
from .records import ReviewProtocol

MAX_FILE = 4 << 20  # A larger one is not read.
MAX_TEXT = 64 << 20
MAX_PROBLEMS = 20
QUOTE = 12  # The least characters of evidence, unless it is a whole line.
_SOURCE = re.compile(
    r"\bsources?\W{0,3}:\W{0,12}?([\w./][^\n]{0,500})|(https?://\S)", re.IGNORECASE
)
_FILE = re.compile(r"[\w./-]{1,300}\.(md|rst|txt|py|js|ts|go|rs|toml|json|ya?ml|csv|cfg|ini)\b")


def problems(
    runner: Runner, task: Task, outputs: list[Output], protocol: ReviewProtocol
) -> list[str]:
    """A person's own work is held only to its format and its commands."""
    store, tree, base = runner.store, task.tree or "", task.base or ""
    changes = (
        [c for c in trees.diff(store, base, tree) if trees.leaf(c.new)] if task.needs_merge else []
    )
    files = [(path_text(c.path), c.new, trees.leaf(c.old)) for c in changes if c.new]
    files += [(output.name, output.file, None) for output in outputs]
    found, texts, new, size = list[str](), list[str](), list[str](), 0
    for name, file, old in files:
        if file.kind != "link" and file.size <= MAX_FILE and (size := size + file.size) <= MAX_TEXT:
            text = trees.content(store, file).decode("utf-8-sig", errors="replace")
            was = trees.content(store, old).decode("utf-8-sig", errors="replace") if old else ""
            found += [] if old and _malformed(name, was) else _malformed(name, text)
            known = set(was.splitlines())
            texts.append(text)
            new += [line for line in text.splitlines() if line not in known]
    if not task.holder.startswith(HUMAN):
        found += [f"Its output {o.title!r} is empty." for o in outputs if not o.file.size]
        if not (outputs or task.needs_merge or task.needed_type == REVIEW):
            found.append("It has no output, and has changed no file that is kept.")
        elif outputs or task.needs_merge:
            whole = "\n".join(texts)
            found += _content(protocol, whole, new)
            found += _sources(runner, tree, whole) if protocol.sources else []
        found += _evidence(task, "\n".join(texts)) if task.definition.must_haves else []
    tree = trees.update(store, tree, {f"outputs/{o.name}".encode(): o.file for o in outputs})
    for command in () if found else task.definition.verify:
        if (done := runner.command(tree, command)).exit_code:
            found.append(f"`{command}` fails. {clip(done.output.strip(), 1000)}".strip())
    return found[:MAX_PROBLEMS]


def _malformed(name: str, text: str) -> list[str]:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        parsers.BY_SUFFIX.get(suffix, str)(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        return [f"{name} is not valid {suffix[1:]}: {headline(str(error), 200)}"]
    return []


def _plain(text: str) -> str:
    return " ".join(folded(re.sub(r"[*`]", "", text)).casefold().split())


def _content(protocol: ReviewProtocol, text: str, new: list[str]) -> Iterator[str]:
    if len(text.strip()) < protocol.min_characters:
        yield f"It has {len(text.strip())} characters, and needs {protocol.min_characters}."
    headings = {_plain(line).strip("#: ") for line in text.splitlines()}
    for section in protocol.sections:
        if _plain(section) not in headings:
            yield f"It lacks the heading {section!r}."
    for pattern in map(compiled, protocol.forbid):
        if line := next(filter(pattern.search, new), ""):
            yield f"Its protocol forbids this line: {headline(line, 200)}"


def _sources(runner: Runner, tree: str, text: str) -> Iterator[str]:
    """A URL is not fetched. Whether a source bears a claim out is for the reviewer."""
    cited = [line for line, _ in _SOURCE.findall(text)]
    if not cited:
        yield "It cites no source. Name each on a line `Source: PATH or URL`."
    folders = [Path(folder).parent for folder in runner.settings.suspension.knowledge]
    for path in {found[0].removeprefix("./") for line in cited if (found := _FILE.match(line))}:
        here = trees.lookup(runner.store, tree, path.encode())
        if not here and (
            ".." in path or not any(os.path.isfile(f / path.lstrip("/")) for f in folders)
        ):
            yield f"It cites {path}, which does not exist."


def _evidence(task: Task, text: str) -> Iterator[str]:
    """In a pipeline that ends with a review, the must-haves are that reviewer's to check."""
    whole, lines = _plain(text), set(map(_plain, text.splitlines()))
    for number, must_have in enumerate(
        task.definition.must_haves if task.needed_type != REVIEW else (), 1
    ):
        quotes = [_plain(proof.quote) for proof in task.gate.evidence if proof.must_have == number]
        if not any(q and (q in lines or (len(q) >= QUOTE and q in whole)) for q in quotes):
            lacks = (
                "Its quote is not in the work, or is too short"
                if quotes
                else "It has no evidence: in `evidence`, give its number and a line of the work"
            )
            yield f"Must-have {number} is not shown: {headline(must_have, 200)} {lacks}."
