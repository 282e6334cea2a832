"""Finding each of the base's tests in the change's suite, whether moved, renamed or in place."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ...parsing.assertions import assertions_in
from ..runners.cases import Cases, file_of, tests_in, title_of
from .sources import Sources
from .work import SubmittedWork


@dataclass
class PairedTests:
    """Tests are paired by family, which is all the cases of one written test."""

    work: SubmittedWork
    own: Cases  # The change's own suite.

    @cached_property
    def before(self) -> Sources:
        return Sources(self.work, self.work.inputs.start)

    @cached_property
    def after(self) -> Sources:
        return Sources(self.work, self.work.change)

    @cached_property
    def old_families(self) -> dict[str, list[str]]:
        return _by_family(self.before, tests_in(self.work.inputs.old_cases))

    @cached_property
    def _own_families(self) -> dict[str, list[str]]:
        return _by_family(self.after, tests_in(self.own))

    @cached_property
    def successors(self) -> dict[str, list[str]]:
        """The change's cases of each old family that it still has, under whatever name."""
        old = self.old_families
        own = self._own_families
        successors = {family: own[family] for family in old if family in own}
        arrivals = {family: tests for family, tests in own.items() if family not in old}
        for likeness in (self._same_source, self._same_title, self._same_steps):
            alike = defaultdict[object, list[str]](list)
            if len(successors) < len(old):
                for family, tests in arrivals.items():
                    alike[likeness(self.after, tests[0])].append(family)
            for family, tests in old.items():
                key = None if family in successors else likeness(self.before, tests[0])
                if key and alike[key] and self._are_alike(tests[0], arrivals[alike[key][0]][0]):
                    successors[family] = arrivals.pop(alike[key].pop(0))
        return successors

    def _are_alike(self, old_test: str, new_test: str) -> bool:
        """Whether two tests share most of their words, if their source is known."""
        old = self.before.block_of(old_test)
        new = self.after.block_of(new_test)
        if not old or not new:
            return True
        return 2 * len(set(old.words) & set(new.words)) > len({*old.words, *new.words})

    def _same_source(self, sources: Sources, test: str) -> object:
        block = sources.block_of(test)
        if block and block.names[-1] == title_of(test) and block.path != file_of(test):
            return None  # An inherited test has the same source in every class.
        return block and tuple(word for word in block.words if word != "self")

    def _same_title(self, sources: Sources, test: str) -> object:
        return title_of(sources.family(test))

    def _same_steps(self, sources: Sources, test: str) -> object:
        """Return what stays of a test that gets another name and expects other values."""
        block = sources.block_of(test)
        if not block:
            return None
        steps = block.text.partition("\n")[2]
        assertions = assertions_in(block.node)
        for assertion in assertions:
            steps = steps.replace(assertion.text, "")
        subjects = tuple(assertion.subjects for assertion in assertions)
        return ("".join(steps.split()), subjects) if any(subjects) else None

    @cached_property
    def new_tests(self) -> list[str]:
        """The change's cases that are not old ones, whether moved, renamed or in place."""
        carried: set[str] = set()
        for family, tests in self.successors.items():
            old = self.old_families[family]
            if len(tests) <= len(old) or set(old).isdisjoint(tests):
                carried.update(tests[: len(old)])
        old_cases = self.work.inputs.old_cases
        return [
            test for test in tests_in(self.own) if test not in carried and test not in old_cases
        ]

    def failed_before(self, test: str) -> bool:
        """Whether a case that the base lacks is one of its failing tests, under another id."""
        old_cases = self.work.inputs.old_cases
        if test in old_cases or test in self.new_tests:
            return False
        for family, tests in self.successors.items():
            if test in tests:
                gone = [old for old in self.old_families[family] if old not in tests]
                arrived = [new for new in tests if new not in old_cases]
                earlier = dict(zip(arrived, gone, strict=False)).get(test)
                return bool(earlier) and old_cases[earlier].outcome in ("failed", "error")
        return False


def _by_family(sources: Sources, tests: Iterable[str]) -> dict[str, list[str]]:
    families = defaultdict[str, list[str]](list)
    for test in tests:
        families[sources.family(test)].append(test)
    return dict(families)
