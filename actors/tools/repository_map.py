"""A short map of a repository: the files that matter most to a topic, with their definitions."""

from ...storage.db.store import Store
from ...storage.text import counted
from ..parsing.definitions import Definition
from . import file_ranking
from .file_ranking import RankedFile, Ranking
from .file_search import overview
from .source_files import is_incidental

HEADING = "Source files, the most relevant first, with the lines of their main definitions:"
# How many definitions each file shows, by its rank.
DEFINITIONS_BY_RANK = (14, 10, 8, 6, 6, 4, 4, 4)
FEWEST_DEFINITIONS = 3


def repository_map(store: Store, tree: str, topic: str, limit: int) -> str:
    """Return the names at the top of `tree` and its ranked files, in about `limit` characters."""
    ranking = file_ranking.rank(store, tree, topic)
    room = limit * 3 // 4 - len(HEADING)
    lines: list[str] = []
    for place, file in enumerate(ranking.files):
        counts = DEFINITIONS_BY_RANK[place:] or (FEWEST_DEFINITIONS,)
        line = _line(file, ranking, counts[0], min(room, limit // 4))
        if len(line) >= room:
            break
        lines.append(line)
        room -= len(line) + 1
    ranked = "\n".join(["", "", HEADING, *lines]) if lines else ""
    for_names = limit // 4 if lines else limit * 2 // 3
    names = overview(store, tree, for_names, stays_closed=is_incidental)
    return f"Files in your workspace:\n{names}{ranked}"


def _line(file: RankedFile, ranking: Ranking, count: int, limit: int) -> str:
    """Return a file's name and length, and its `count` best definitions if they fit in `limit`."""
    head = f"{file.path} ({counted(file.line_count, 'line')})"
    chosen: list[Definition] = []
    used = len(head)
    for definition in ranking.main_definitions(file)[:count]:
        used += len(f", {definition.name} {definition.lines}")
        if used >= limit:
            break
        chosen.append(definition)
    chosen.sort(key=lambda definition: definition.first)
    listed = ", ".join(f"{definition.name} {definition.lines}" for definition in chosen)
    return f"{head}: {listed}" if listed else head
