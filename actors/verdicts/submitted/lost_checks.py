"""The ways in which a change's suite checks less: a test is deleted, skipped or weakened."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ....storage.text import counted, path_text
from ...parsing.assertions import assertions_in
from ...parsing.blocks import Block, Words
from ..findings import Kind
from ..runners.cases import file_of
from .pairing import PairedTests
from .sources import Sources
from .weakening import weakening

_SKIPPED_EXAMPLE = re.compile(r"# ?doctest:.*\+SKIP\b")


class Loss(NamedTuple):
    """A way in which the change's suite checks less than the base's."""

    kind: Kind
    how: str
    tests: list[str]  # The old cases that it concerns.


@dataclass
class LostChecks(PairedTests):
    """Finds what each old test has lost, whether or not that hides a failure."""

    def _loss(self, family: str, tests: list[str], successors: list[str]) -> Loss | None:
        if not successors:
            return self._disappearance(tests)
        old_cases = self.work.inputs.old_cases
        cases = self.old_families[family]
        skipped = [test for test in successors if self.own[test].outcome == "skipped"]
        if len(skipped) > sum(old_cases[test].outcome == "skipped" for test in cases):
            if in_place := [test for test in tests if test in skipped]:
                return Loss("skipped", "It is skipped, or expected to fail.", in_place)
            if gone := [test for test in tests if test not in self.own]:
                return Loss("skipped", "It is skipped, or expected to fail.", gone)
        if how := self._weakening(tests[0], successors[0]):
            return Loss("weakened", how, tests)
        gone = [test for test in tests if test not in self.own]
        is_cut_short = any(map(self._still_fails, successors))
        if gone and len(successors) < len(cases) and not is_cut_short:
            fewer = counted(len(cases) - len(successors), "case")
            return Loss("deleted", f"It has lost {fewer}.", gone)
        return None

    def _still_fails(self, test: str) -> bool:
        return test in self.own and self.own[test].outcome in ("failed", "error", "missing")

    def _disappearance(self, tests: list[str]) -> Loss:
        if self._left_in_source(tests[0]):
            return Loss("skipped", "It is still written, but no longer runs.", tests)
        return Loss("deleted", "It is deleted.", tests)

    def _left_in_source(self, test: str) -> Block | None:
        """Return the source of an old test that the runner no longer collects, if it is there."""
        old = self.before.block_of(test)
        if not old:
            return None
        known = {(block.names, block.words) for block in self.before.blocks_in(old.path)}
        for path in dict.fromkeys([old.path, *self._changed_files]):
            for block in self.after.blocks_in(path):
                is_in_place = block.path == old.path and block.names == old.names
                is_renamed = block.words == old.words and (
                    block.path != old.path or (block.names, block.words) not in known
                )
                if is_in_place or is_renamed:
                    return block
        return None

    def _weakening(self, test: str, successor: str) -> str:
        if not self.work.rewritten_files and test == successor:
            return ""
        old = self._parts(self.before, test)
        new = self._parts(self.after, successor)
        if not old or not new:
            return self._lost_example(test)
        if [part.text for part in old] == [part.text for part in new]:
            return ""
        return weakening(old, new, self._new_assertions)

    def _lost_example(self, test: str) -> str:
        """Say whether a doctest runs fewer examples than it did."""
        path = file_of(test)
        mixture = (
            self.work.sides.mixture(path.encode()) if path in self.work.rewritten_files else None
        )
        if not mixture:
            return ""
        old = mixture.tests(self.before.content(path))
        new = mixture.tests(self.after.content(path))
        name = re.split(r"[.: ]", test)[-1]
        name = name if name in old else "<module>"
        old_examples = old.get(name, set())
        new_examples = new.get(name, set())
        if len(new_examples) < len(old_examples):
            return "One of its examples is removed."
        if _count_running(new_examples) < _count_running(old_examples):
            return "One of its examples is skipped."
        return ""

    def _parts(self, sources: Sources, test: str) -> list[Block]:
        block = sources.block_of(test)
        return sources.with_helpers(block) if block else []

    @cached_property
    def _new_assertions(self) -> set[Words]:
        new = {self.after.block_of(test) for test in self.new_tests}
        old = {self.after.block_of(tests[0]) for tests in self.successors.values()}
        return {
            assertion.words
            for block in new - old
            if block
            for assertion in assertions_in(block.node)
            if assertion.can_fail and assertion.values
        }

    @cached_property
    def _changed_files(self) -> list[str]:
        paths = (path_text(change.path) for change in self.work.changes if change.new)
        return [path for path in paths if path.endswith(self.work.sides.profile.sources)]


def _count_running(examples: set[str]) -> int:
    return sum(1 for example in examples if not _SKIPPED_EXAMPLE.search(example))
