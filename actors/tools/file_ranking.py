"""Ranking source files by what a topic names, and by how much other files refer to them.

Each pass is dearer than the last, and reads less. The limits are on files and bytes, so that the
same tree and topic give the same ranking. `MAX_SECONDS` is only for an overloaded machine.

1. Paths are compared with the topic.
2. Text is searched for what looks like a definition of one of the topic's names.
3. The words of each file are counted.
4. The best files are parsed.
"""

import functools
import math
import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile

from ...storage.content import search, trees
from ...storage.db.store import Store
from ...storage.text import path_text, visible
from ..parsing import syntax
from ..parsing.definitions import Definition, definitions
from . import source_files
from .excerpts import line_count
from .patterns import compile_pattern

MAX_SECONDS = 10  # The ranking is made in an agent's turn, which may take 30.
MAX_LISTED = 50_000  # Files and folders.
# Bytes, for the second, third and fourth passes.
MAX_SEARCHED = 96 << 20
MAX_COUNTED = 12 << 20
MAX_PARSED = 1 << 20
MAX_FILES = 20
MAX_TESTS = 4  # Among those.
MAX_TOPIC = 20_000  # Characters.
MAX_TERMS = 200
# What a term is worth, by how the topic writes it and by where a file has it.
PROSE_TERM = 1
CODE_TERM = 3
IN_TEXT = 1
IN_PATH = 2
DEFINED = 3
NAMED_FILE = 1000
POPULARITY = 1.5

_FOLDER_MODULES = ("__init__", "index", "mod", "lib")
_DEFINES = (
    r"\b(?:def|class|func|function|fn|type|struct|interface|enum|trait|const) (?:\([^)\n]*\) )?"
)
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CODE = re.compile(r"`[^`]*`|(?<!\w)\w*(?:_|[a-z][A-Z]|\w\.[A-Za-z]\w|\w\()[\w.]*", re.ASCII)
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Turns a text into its words in lower case, with spaces between.
_WORDS_ONLY = bytes(
    ord(chr(code).lower()) if re.match(r"\w", chr(code), re.ASCII) else 32 for code in range(256)
)


@dataclass
class RankedFile:
    path: str
    entry: trees.Entry
    is_named: bool  # The topic gives its path.
    in_path: set[str]  # These three hold terms of the topic.
    in_text: set[str] = field(default_factory=set[str])
    defined: set[str] = field(default_factory=set[str])
    definitions: list[Definition] = field(default_factory=list[Definition])
    line_count: int = 0

    @functools.cached_property
    def is_test(self) -> bool:
        return source_files.is_test(self.path)

    @functools.cached_property
    def is_incidental(self) -> bool:
        return source_files.is_incidental(self.path)

    @functools.cached_property
    def module(self) -> str:
        """The word by which other files import it."""
        *folders, name = self.path.lower().split("/")
        stem = name.partition(".")[0]
        return folders[-1] if folders and stem in _FOLDER_MODULES else stem


class Ranking:
    """The source files of one tree, and what is known of them for one topic."""

    def __init__(self, store: Store, tree: str, topic: str) -> None:
        self._store = store
        self._deadline = time.monotonic() + MAX_SECONDS
        self._weights = _weights_of_terms(topic)
        self.files = list(_source_files(store, tree, topic, set(self._weights)))
        self._namesakes = Counter(file.module for file in self.files)
        self._mentions = Counter[bytes]()  # How many files have each word.
        self._counted = 0  # Files.
        self._values: dict[str, float] = dict(self._weights)  # Those of rarer terms are higher.
        self._sort()

    def find_likely_definitions(self) -> None:
        names = [term for term, weight in self._weights.items() if weight == CODE_TERM]
        if not names:
            return
        pattern = compile_pattern(rf"{_DEFINES}({'|'.join(names)})\b".encode(), any_case=True)
        for file in self._in_time(MAX_SEARCHED):
            data = trees.content(self._store, file.entry)
            file.defined = {name.decode().lower() for name in pattern.findall(data)}
        self._sort()

    def count_words(self) -> None:
        terms = {term.encode() for term in self._weights}
        for file in self._in_time(MAX_COUNTED):
            words = set(trees.content(self._store, file.entry).translate(_WORDS_ONLY).split())
            file.in_text = {word.decode() for word in words & terms}
            self._mentions.update(words)
            self._counted += 1
        for term, weight in self._weights.items():
            rarity = math.log(1 + (self._counted + 1) / (self._mentions[term.encode()] + 1))
            self._values[term] = weight * rarity
        self._sort()

    def keep_best(self) -> None:
        """Keep the best files, and parse them. The best test comes early, to show the layout."""
        tests = [file for file in self.files if file.is_test][:MAX_TESTS]
        code = [file for file in self.files if not file.is_test]
        self.files = [*code[: MAX_FILES - len(tests)], *tests]
        self._sort()
        for file in self.files:
            file.line_count = line_count(trees.content(self._store, file.entry))
        for file in _up_to(self.files, MAX_PARSED):
            file.definitions = definitions(file.path, trees.content(self._store, file.entry))
            names = {each.short_name.lower() for each in file.definitions if not each.is_variable}
            file.defined = names & self._weights.keys()
        self._sort()
        best_test = next((file for file in self.files if file.is_test), None)
        if best_test and self.files.index(best_test) > 2:
            self.files.remove(best_test)
            self.files.insert(2, best_test)

    def main_definitions(self, file: RankedFile) -> list[Definition]:
        """Return the file's definitions, the best first and each name once."""
        by_name: dict[str, Definition] = {}
        for definition in file.definitions:
            rival = by_name.get(definition.name, definition)  # Such as an overload's signature.
            if definition.last - definition.first >= rival.last - rival.first:
                by_name[definition.name] = definition
        worth = {name: self._worth(definition) for name, definition in by_name.items()}
        best_first = sorted(by_name, key=lambda name: -worth[name])
        return [by_name[name] for name in best_first if worth[name] > 0]

    def _in_time(self, limit: int) -> Iterator[RankedFile]:
        return takewhile(lambda _: time.monotonic() < self._deadline, _up_to(self.files, limit))

    def _worth(self, definition: Definition) -> float:
        name = definition.short_name
        named = DEFINED * self._values.get(name.lower(), 0)
        if definition.is_variable and self._weights.get(name.lower()) != CODE_TERM:
            return 0
        parts = _terms_in(name)
        related = self._value_of(parts) / math.sqrt(len(parts) or 1)
        of_owner = self._values.get(definition.owner.lower(), 0)
        if definition.owner:
            return (named + related) * (1 if of_owner else 0.4) + of_owner / 2
        size = math.log(2 + definition.last - definition.first)
        return named + related + (math.log1p(self._references(name)) + size) / 4

    def _references(self, word: str) -> int:
        return max(self._mentions[word.lower().encode()] - 1, 0)

    def _value_of(self, terms: set[str]) -> float:
        return math.fsum(self._values.get(term, 0) for term in terms)  # Exact in any order.

    def _sort(self) -> None:
        self.files.sort(key=lambda file: (-self._score(file), file.path.count("/"), file.path))

    def _score(self, file: RankedFile) -> float:
        # A long file has many words by chance, and defines many.
        length = 1 + math.log1p(file.entry.size / 20_000) / 2
        code_terms = {term for term in file.defined if self._weights[term] == CODE_TERM}
        score = (
            IN_PATH * self._value_of(file.in_path)
            + DEFINED * self._value_of(code_terms)
            + IN_TEXT * (self._value_of(file.in_text) + self._value_of(file.defined)) / length
        )
        if file.is_test:
            score /= 2
        else:
            score += POPULARITY * math.log1p(self._popularity(file)) + 0.1
        if file.is_incidental:
            score /= 3
        return score + NAMED_FILE * file.is_named

    def _popularity(self, file: RankedFile) -> float:
        """Estimate how many files import this one, or use its best known name."""
        names = (each.name for each in file.definitions if not each.owner and len(each.name) > 5)
        by_module = self._references(file.module) / self._namesakes[file.module]
        return by_module + max(map(self._references, names), default=0)


def rank(store: Store, tree: str, topic: str) -> Ranking:
    ranking = Ranking(store, tree, topic[:MAX_TOPIC])
    ranking.find_likely_definitions()
    ranking.count_words()
    ranking.keep_best()
    return ranking


def _weights_of_terms(topic: str) -> dict[str, int]:
    """Return the topic's words in lower case. Those that are written as code weigh more."""
    code = [word for span in _CODE.findall(topic) for word in _WORD.findall(span)]
    weights = {word.lower(): CODE_TERM for word in code if 1 < len(word) <= 80}
    for word in search.keywords(topic):
        for term in sorted(_terms_in(word)):
            weights.setdefault(term, PROSE_TERM)
    return dict(list(weights.items())[:MAX_TERMS])


def _terms_in(text: str) -> set[str]:
    """Return the words of `text` and their parts in lower case, and without the s of a plural."""
    words = {word.lower() for word in (*_WORD.findall(text), *_PART.findall(text))}
    words |= {word.removesuffix("s") for word in words}
    return {word for word in words if len(word) > 2}


def _source_files(store: Store, tree: str, topic: str, terms: set[str]) -> Iterator[RankedFile]:
    named = {word.rstrip(".") for word in re.findall(r"[\w./-]+", topic)}
    endings = tuple(f"/{name.lstrip('./')}" for name in named if "." in name)
    for name, entry in islice(_breadth_first(store, tree), MAX_LISTED):
        path = visible(path_text(name))
        if (
            entry.kind in ("file", "exec")
            and 0 < entry.size <= syntax.MAX_SOURCE
            and syntax.any_grammar_of(path)
        ):
            in_path = _terms_in(path.rpartition(".")[0]) & terms
            yield RankedFile(path, entry, f"/{path}".endswith(endings), in_path)


def _breadth_first(store: Store, tree: str) -> Iterator[tuple[bytes, trees.Entry]]:
    folders = deque([(b"", tree)])
    while folders:
        folder, subtree = folders.popleft()
        for name, entry in trees.listing(store, subtree).items():
            path = trees.join(folder, name)
            if entry.kind == "dir":
                folders.append((path, entry.ref))
            yield path, entry


def _up_to(files: Iterable[RankedFile], limit: int) -> Iterator[RankedFile]:
    """Yield the first files that fit in `limit` bytes together."""
    for file in files:
        if file.entry.size <= limit:
            limit -= file.entry.size
            yield file
