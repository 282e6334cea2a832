"""Finding the test that the tester meant, when the name that it gave is not quite the runner's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .runners.cases import file_of, function_of, groups_of

MAX_NAME = 1000
MAX_PLACEHOLDERS = 3
_SEPARATOR = re.compile(r"::|:| [>\u203a\u00bb-] |[/.#]")
_CASE = re.compile(r"\[.*|(?<=\w)\(.*", re.DOTALL)
_PLACEHOLDER = re.compile(r"%[sdifjop#]|\$\{?[\w.]+\}?")  # In the title of a table of tests.


class LooseNames:
    """Finds tests whatever the punctuation, and despite a wrong file, class or case.

    A name that could mean several functions means none.
    """

    def __init__(self, tests: Iterable[str]) -> None:
        self._members = defaultdict[str, list[str]](list)  # By group.
        self._groups = defaultdict[str, set[str]](set)  # By the letters of each ending of its id.
        for test in tests:
            for group in groups_of(test):
                if "::" in group:
                    self._members[group].append(test)
        for group in self._members:
            for ending in _endings(group):
                self._groups[_letters(ending)].add(group)

    def tests(self, name: str) -> list[str]:
        for reading in _readings(name[:MAX_NAME]):
            groups = self._matching(reading)
            is_table = bool(_PLACEHOLDER.search(reading))
            holders = {file_of(group) if is_table else function_of(group) for group in groups}
            if len(holders) == 1:
                return [test for group in sorted(groups) for test in self._members[group]]
            if holders:
                break
        return []

    def _matching(self, name: str) -> set[str]:
        pieces = [_letters(piece) for piece in _PLACEHOLDER.split(name)]
        if not any(pieces) or len(pieces) > MAX_PLACEHOLDERS + 1:
            return set()
        if len(pieces) == 1:
            return self._groups.get(pieces[0], set())
        pattern = re.compile(".*".join(pieces))
        fitting = (groups for key, groups in self._groups.items() if pattern.fullmatch(key))
        return set[str]().union(*fitting)


def _readings(name: str) -> Iterator[str]:
    """Yield what `name` may mean, the fullest first: less of its prefix, and then no case."""
    without_case = _CASE.sub("", name)
    case = name[len(without_case) :]
    endings = _endings(without_case)
    if case:
        yield from (ending + case for ending in endings)
    go_test = re.search(r"\b(?:Test|Fuzz|Example)\w*(?=/)", without_case)
    if go_test:  # A subtest's name alone may be that of another test's subtest.
        yield without_case[go_test.start() :]
        yield go_test[0]
    else:
        yield from endings


def _endings(name: str) -> list[str]:
    """Return `name`, and all that is left of it as one prefix after another is dropped."""
    return [name, *(name[separator.end() :] for separator in _SEPARATOR.finditer(name))]


def _letters(text: str) -> str:
    return "".join(re.findall(r"[^\W_]+", text.casefold()))
