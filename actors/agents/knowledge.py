"""Retrieval from documents and the archive, over what an agent's card lets it read."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ...storage.content import search, trees
from ...storage.content.archive import ArchiveEntry
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import clip, path_text
from ..settings.run import RunSettings
from ..tools.base import Result, Tool, ToolContext

PROSE = re.compile(r"\.(md|markdown|mdx|rst|txt|adoc)$|(^|/)readme$", re.IGNORECASE)
PASSAGE = 1200
MAX_FILE = 4 << 20
MAX_TEXT = 64 << 20
FOUND = 6
SOURCE = re.compile(r"^Source: (.+)$", re.MULTILINE)


class SearchKnowledge(Tool, frozen=True):
    """Find the passages that best fit some keywords, in the repository's docs, the team's
    knowledge folders and the archive of earlier work."""

    NAME = "search_knowledge"
    RIGHT = "read"
    query: str

    def run(self, context: ToolContext) -> Result:
        site = context.site
        passages = document_passages(
            context.store, context.tree(), site.settings, site.home, context.job.check
        )
        me = context.job.owner

        def readable(entry: ArchiveEntry) -> bool:
            return me.card.may_read(entry.area)

        past = search.archived(
            context.store, context.site.home, self.query, readable, FOUND, every=False
        )
        passages += [(f"archive, {e.kind} in run {e.run}", clip(e.text, PASSAGE)) for e in past]
        best = search.rank([" ".join(passage) for passage in passages], self.query, FOUND)
        found = "\n\n".join("Source: {}\n{}".format(*passages[place]) for place in best)
        return Result(True, clip(found, context.limit) or "Nothing fits. Try other words.")


def document_passages(
    store: Store, tree: str, settings: RunSettings, home: Path, check: Callable[[], None]
) -> list[tuple[str, str]]:
    """The passages of the repository's docs and the knowledge folders, each with its source."""
    passages, size = list[tuple[str, str]](), 0
    for name, data in _documents(store, tree, settings, home):
        check()
        if (size := size + len(data)) > MAX_TEXT:
            raise Error(f"The documents hold more than {MAX_TEXT >> 20} MiB of text.")
        passages += _passages(name, data.decode("utf-8-sig", errors="replace"))
    return passages


def _documents(
    store: Store, tree: str, settings: RunSettings, home: Path
) -> Iterator[tuple[str, bytes]]:
    for path, entry in trees.files(store, tree).items():
        if PROSE.search(path_text(path)) and entry.kind != "link" and entry.size <= MAX_FILE:
            yield path_text(path), trees.content(store, entry)
    for folder in map(Path, settings.suspension.knowledge):
        for parent, folders, names in os.walk(folder):
            # The home holds every agent's workspace.
            folders[:] = [f for f in folders if f[0] != "." and Path(parent, f).resolve() != home]
            for file in (Path(parent, name) for name in names if PROSE.search(name)):
                if file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_FILE:
                    yield path_text(bytes(file.relative_to(folder.parent))), file.read_bytes()


def _passages(name: str, text: str) -> Iterator[tuple[str, str]]:
    """Cut at headings, and at blank lines once a passage is long."""
    held, first = "", 1
    for number, line in enumerate([*text.splitlines(), "#"], 1):
        room = PASSAGE if line.strip() else PASSAGE // 2
        if line.startswith("#") or len(held) > room:
            whole = held.strip()
            for start in range(0, len(whole), 2 * PASSAGE):
                yield f"{name}:{first}", whole[start : start + 2 * PASSAGE]
            held, first = "", number
        held += line + "\n"
