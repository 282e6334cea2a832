"""Retrieval from documents and the decision log, over what an agent's card lets it read."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...storage.content import search, trees
from ...storage.content.decision_log import DecisionLogEntry
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import clip, path_text
from ..settings.run import RunSettings
from ..tools.base import Result, Tool, ToolContext

PROSE = re.compile(r"\.(md|markdown|mdx|rst|txt|adoc)$|(^|/)readme$", re.IGNORECASE)
PASSAGE_LENGTH = 1200  # Characters.
MAX_FILE = 4 << 20
MAX_TEXT = 64 << 20
MAX_RESULTS = 6


class Passage(NamedTuple):
    source: str
    text: str


class SearchKnowledge(Tool, frozen=True):
    """Find the passages that best fit some keywords, in the repository's docs, the team's
    knowledge folders and the archive of earlier work."""

    NAME = "search_knowledge"
    RIGHT = "read"
    query: str

    def run(self, context: ToolContext) -> Result:
        store = context.store
        home = context.sandbox.home
        card = context.job.owner.card
        passages = document_passages(
            store, context.tree(), context.sandbox.settings, home, context.job.check
        )

        def is_readable(entry: DecisionLogEntry) -> bool:
            # A requirement is a wish. Its spec says what became of it.
            return entry.kind != "requirement" and card.may_read(entry.area)

        for entry in search.in_archive(
            store, home, self.query, is_readable, MAX_RESULTS, every=False
        ):
            source = f"archive, {entry.kind} in run {entry.run}"
            passages.append(Passage(source, clip(entry.text, PASSAGE_LENGTH)))
        texts = [f"{passage.source} {passage.text}" for passage in passages]
        best = [passages[index] for index in search.rank(texts, self.query, MAX_RESULTS)]
        output = "\n\n".join(f"Source: {passage.source}\n{passage.text}" for passage in best)
        output = clip(output, context.limit) or "Nothing fits. Try other words."
        return Result(True, output, sources=tuple(passage.source for passage in best))


def document_passages(
    store: Store, tree: str, settings: RunSettings, home: Path, check_cancelled: Callable[[], None]
) -> list[Passage]:
    """Return the passages of the repository's docs and of the knowledge folders."""
    passages: list[Passage] = []
    size = 0
    for name, data in _documents(store, tree, settings, home):
        check_cancelled()
        size += len(data)
        if size > MAX_TEXT:
            raise Error(f"The documents hold more than {MAX_TEXT >> 20} MiB of text.")
        passages += _split(name, data.decode("utf-8-sig", errors="replace"))
    return passages


def _documents(
    store: Store, tree: str, settings: RunSettings, home: Path
) -> Iterator[tuple[str, bytes]]:
    """Yield each document's name and content."""
    for path, entry in trees.files(store, tree).items():
        if PROSE.search(path_text(path)) and entry.kind != "link" and entry.size <= MAX_FILE:
            yield path_text(path), trees.content(store, entry)
    for folder in map(Path, settings.suspension.knowledge):
        for file in _prose_files(folder, home):
            yield path_text(bytes(file.relative_to(folder.parent))), file.read_bytes()


def _prose_files(folder: Path, home: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            if Path(parent, name).resolve() != home  # The home holds every agent's workspace.
        ]
        for name in filter(PROSE.search, names):
            file = Path(parent, name)
            if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_FILE:
                yield file


def _split(name: str, text: str) -> Iterator[Passage]:
    """Cut a document at its headings, and at blank lines once a passage is long."""
    longest = 2 * PASSAGE_LENGTH
    current = ""
    first_line = 1
    for number, line in enumerate([*text.splitlines(), "#"], 1):  # The "#" ends the last passage.
        room = PASSAGE_LENGTH if line.strip() else PASSAGE_LENGTH // 2
        if line.startswith("#") or len(current) > room:
            whole = current.strip()
            for start in range(0, len(whole), longest):
                yield Passage(f"{name}:{first_line}", whole[start : start + longest])
            current = ""
            first_line = number
        current += line + "\n"
