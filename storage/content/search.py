"""Ranked full-text search on SQLite's FTS5, in scripts with and without spaces."""

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path

from ..db.database import numbered
from ..db.store import Store
from ..errors import Error
from .decision_log import DECISION_LOG, DecisionLogEntry

FILE = "search.db"
MAX_TERMS = 100
_CREATE = (
    "CREATE VIRTUAL TABLE IF NOT EXISTS texts "
    "USING fts5(body, content='', tokenize='porter unicode61 remove_diacritics 2')"
)
_ADD = "INSERT INTO texts(rowid, body) VALUES (?, ?)"
_FIND = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid DESC"
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_WORDS = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_COMMON = frozenset(
    re.split(
        " ",
        "about add after all also an and any are as at be been before but by can could did do does "
        "each every first for from get had has have how if in into is it its just made make may "
        "more must new no not of on one only or other our out should so some such task than that "
        "the their them then there these they this those to too up use used using very was we were "
        "what when where which while who why will with work would write you your",
    )
)


def _terms(text: str, *, is_query: bool = False) -> Iterator[str]:
    """Yield the terms of `text` that are indexed, or looked for.

    Chinese, Japanese and Korean are cut into overlapping pairs, which needs no dictionary. The
    index has their single characters too, which a query uses only where one stands alone.
    """
    for unspaced, word in _WORDS.findall(unicodedata.normalize("NFKC", text)):
        if word:
            yield word
            continue
        yield from map("".join, pairwise(unspaced))
        if not is_query or len(unspaced) == 1:
            yield from unspaced


def _find(index: sqlite3.Connection, query: str, operator: str) -> Iterator[int]:
    terms = islice(dict.fromkeys(_terms(query, is_query=True)), MAX_TERMS)
    if expression := f" {operator} ".join(f'"{term}"' for term in terms):
        yield from (row for (row,) in index.execute(_FIND, [expression]))


def rank(texts: Sequence[str], query: str, limit: int) -> list[int]:
    """Return the indexes of the texts that share most with `query`, best first, by BM25."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(_CREATE)
        index.executemany(_ADD, ((n, " ".join(_terms(text))) for n, text in enumerate(texts)))
        return list(islice(_find(index, query, "OR"), limit))


def keywords(text: str) -> list[str]:
    """The words that say what a text is about."""
    terms = _terms(text, is_query=True)
    return [term for term in terms if len(term) > 1 and term.casefold() not in _COMMON]


def stems(text: str) -> list[str]:
    """Return the stems of the keywords of `text`, each once."""
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute(_CREATE)
        index.execute(_ADD, (1, " ".join(keywords(text))))
        index.execute("CREATE VIRTUAL TABLE words USING fts5vocab(texts, row)")
        return [term for (term,) in index.execute("SELECT term FROM words")]


_indexing = threading.Lock()


def in_archive(
    store: Store,
    home: Path,
    query: str,
    fits: Callable[[DecisionLogEntry], bool],
    limit: int,
    *,
    every: bool,
) -> list[DecisionLogEntry]:
    """Return the entries that have `every` word of the query, or else any, best first.

    The index is a cache, which each search first brings up to date.
    """
    path = home / FILE
    try:
        with _indexing, closing(sqlite3.connect(path)) as index, store.read() as txn:
            with index:
                index.execute(_CREATE)
                last = index.execute("SELECT max(rowid) FROM texts").fetchone()[0] or 0
                new = DECISION_LOG.items(txn, "", numbered(last + 1))
                texts = ((int(key), " ".join(_terms(entry.text))) for key, entry in new)
                index.executemany(_ADD, texts)
            rows = _find(index, query, "AND" if every else "OR")
            entries = (DECISION_LOG.get(txn, numbered(row)) for row in rows)
            return list(islice(filter(fits, filter(None, entries)), limit))
    except sqlite3.Error as error:
        raise Error(f"The search index failed: {error}.", f"{path} can be deleted.") from error


def drop_index(home: Path) -> None:
    """Delete the index, after entries have gone from the log. The next search makes it again."""
    with _indexing:
        (home / FILE).unlink(missing_ok=True)


def index_problem(store: Store, home: Path) -> str:
    """What is wrong with the index, if anything."""
    path = home / FILE
    if not path.exists():
        return ""
    try:
        with _indexing, closing(sqlite3.connect(path)) as index, store.read() as txn:
            index.execute(_CREATE)
            index.execute("INSERT INTO texts(texts) VALUES ('integrity-check')")
            rows = index.execute("SELECT rowid FROM texts")
            if all(DECISION_LOG.get_encoded(txn, numbered(row)) for (row,) in rows):
                return ""
        why = "it holds entries that the decision log lacks"
    except sqlite3.Error as error:
        why = str(error)
    return f"It is unsound: {why}. Delete it, and the next search makes it again."
