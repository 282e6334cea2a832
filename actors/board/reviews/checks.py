"""What the runtime checks of work that is handed in: existence, format, content and commands."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip, folded, headline, path_text
from ...kernel.records import HUMAN
from ...safety.guardrails import compiled
from ...settings import parsers
from ...verdicts.runners.runner import Runner
from ..tasks.definition import REVIEW
from ..tasks.entries import Output
from ..tasks.records import Task
from .records import ReviewProtocol

MAX_FILE_BYTES = 4 << 20  # A larger file is not read.
MAX_TOTAL_BYTES = 64 << 20
MAX_PROBLEMS = 20
MIN_QUOTE = 12  # The least characters of evidence, unless it is a whole line.
_SOURCE = re.compile(
    r"\bsources?\W{0,3}:\W{0,12}?([\w./][^\n]{0,500})|(https?://\S)", re.IGNORECASE
)
_FILE = re.compile(r"[\w./-]{1,300}\.(md|rst|txt|py|js|ts|go|rs|toml|json|ya?ml|csv|cfg|ini)\b")


class _WorkFile(NamedTuple):
    """An output, or a file that the work has changed."""

    text: str
    new_lines: list[str]
    format_problems: list[str]


def problems(
    runner: Runner, task: Task, outputs: list[Output], protocol: ReviewProtocol
) -> list[str]:
    """Return what is wrong with the work. A person's is held only to its format and commands."""
    files = list(_read_work(runner.store, task, outputs))
    faults = [fault for file in files for fault in file.format_problems]
    if not task.holder.startswith(HUMAN):
        faults += _content_problems(runner, task, outputs, protocol, files)
    if not faults:
        faults += _failed_commands(runner, task, outputs)
    return faults[:MAX_PROBLEMS]


def _read_work(store: Store, task: Task, outputs: list[Output]) -> Iterator[_WorkFile]:
    entries: list[tuple[str, trees.Entry, trees.Entry | None]] = []
    if task.needs_merge:
        for change in trees.diff(store, task.code.base or "", task.code.tree or ""):
            if new := trees.leaf(change.new):
                entries.append((path_text(change.path), new, trees.leaf(change.old)))
    entries += [(output.name, output.file, None) for output in outputs]
    total_size = 0
    for name, new, old in entries:
        if new.kind == "link" or new.size > MAX_FILE_BYTES:
            continue
        total_size += new.size
        if total_size > MAX_TOTAL_BYTES:
            return
        yield _work_file(store, name, new, old)


def _work_file(store: Store, name: str, new: trees.Entry, old: trees.Entry | None) -> _WorkFile:
    text = _read(store, new)
    old_text = _read(store, old) if old else ""
    old_lines = set(old_text.splitlines())
    was_malformed = old and _malformed(name, old_text)  # Then the work is not to blame.
    return _WorkFile(
        text=text,
        new_lines=[line for line in text.splitlines() if line not in old_lines],
        format_problems=[] if was_malformed else _malformed(name, text),
    )


def _read(store: Store, file: trees.Entry) -> str:
    return trees.content(store, file).decode("utf-8-sig", errors="replace")


def _content_problems(
    runner: Runner,
    task: Task,
    outputs: list[Output],
    protocol: ReviewProtocol,
    files: list[_WorkFile],
) -> Iterator[str]:
    text = "\n".join(file.text for file in files)
    for output in outputs:
        if not output.file.size:
            yield f"Its output {output.title!r} is empty."
    is_review = task.needed_type == REVIEW
    if outputs or task.needs_merge:
        new_lines = [line for file in files for line in file.new_lines]
        yield from _protocol_problems(protocol, text, new_lines)
        if protocol.sources:
            yield from _source_problems(runner, task.code.tree or "", text)
    elif not is_review:
        yield "It has no output, and has changed no file that is kept."
    # In a pipeline that ends with a review, the must-haves are that reviewer's to check.
    if task.definition.must_haves and not is_review:
        yield from _evidence_problems(task, text)


def _failed_commands(runner: Runner, task: Task, outputs: list[Output]) -> Iterator[str]:
    files = {f"outputs/{output.name}".encode(): output.file for output in outputs}
    tree = trees.update(runner.store, task.code.tree or "", files)
    for command in task.definition.verify:
        result = runner.command(tree, command)
        if result.exit_code:
            yield f"`{command}` fails. {clip(result.output.strip(), 1000)}".strip()


def _malformed(name: str, text: str) -> list[str]:
    suffix = PurePosixPath(name).suffix.lower()
    try:
        parsers.BY_SUFFIX.get(suffix, str)(text)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        return [f"{name} is not valid {suffix[1:]}: {headline(str(error), 200)}"]
    return []


def _normalised(text: str) -> str:
    """Return text without its case, emphasis or runs of spaces, for comparing."""
    return " ".join(folded(re.sub(r"[*`]", "", text)).casefold().split())


def _protocol_problems(protocol: ReviewProtocol, text: str, new_lines: list[str]) -> Iterator[str]:
    length = len(text.strip())
    if length < protocol.min_characters:
        yield f"It has {length} characters, and needs {protocol.min_characters}."
    headings = {_normalised(line).strip("#: ") for line in text.splitlines()}
    for section in protocol.sections:
        if _normalised(section) not in headings:
            yield f"It lacks the heading {section!r}."
    for pattern in map(compiled, protocol.forbid):
        if line := next(filter(pattern.search, new_lines), ""):
            yield f"Its protocol forbids this line: {headline(line, 200)}"


def _source_problems(runner: Runner, tree: str, text: str) -> Iterator[str]:
    """Check that the work cites sources, and that the files among them exist.

    A URL is not fetched. Whether a source bears a claim out is for the reviewer.
    """
    citations = [citation for citation, _ in _SOURCE.findall(text)]
    if not citations:
        yield "It cites no source. Name each on a line `Source: PATH or URL`."
    matches = filter(None, map(_FILE.match, citations))
    for path in {match[0].removeprefix("./") for match in matches}:
        if not _source_exists(runner, tree, path):
            yield f"It cites {path}, which does not exist."


def _source_exists(runner: Runner, tree: str, path: str) -> bool:
    """Whether the file is in the tree, or in one of the folders of knowledge."""
    if trees.lookup(runner.store, tree, path.encode()):
        return True
    if ".." in path:
        return False
    roots = [Path(folder).parent for folder in runner.settings.suspension.knowledge]
    return any(os.path.isfile(root / path.lstrip("/")) for root in roots)


def _evidence_problems(task: Task, text: str) -> Iterator[str]:
    """Check that the author has quoted the work for each must-have."""
    whole_text = _normalised(text)
    lines = set(map(_normalised, text.splitlines()))

    def is_in_work(quote: str) -> bool:
        return bool(quote) and (quote in lines or (len(quote) >= MIN_QUOTE and quote in whole_text))

    for number, must_have in enumerate(task.definition.must_haves, 1):
        quotes = [proof.quote for proof in task.gate.evidence if proof.must_have == number]
        if any(is_in_work(_normalised(quote)) for quote in quotes):
            continue
        if quotes:
            why = "Its quote is not in the work, or is too short"
        else:
            why = "It has no evidence: in `evidence`, give its number and a line of the work"
        yield f"Must-have {number} is not shown: {headline(must_have, 200)} {why}."
