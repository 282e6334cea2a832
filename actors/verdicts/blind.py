"""Finding the blind tests in a branch's report, with the criteria that they check."""

from dataclasses import dataclass

from .expectations import Expectations, under_earlier_ids
from .inputs import VerdictInputs
from .records import Suite
from .runners.cases import Cases, Names, file_of, function_of, tests_in
from .slips import LooseNames


@dataclass
class BlindTests:
    inputs: VerdictInputs
    suite: Suite

    def criteria(self, cases: Cases) -> dict[str, list[int]]:
        """Return the numbers of each blind test's criteria, by the test's id.

        A test that could not load at the start gets its ids from `cases`.
        """
        suite = self.suite
        old = self.inputs.old_cases
        names = Names(tests_in(cases))
        by_test: dict[str, list[int]] = {}
        for name, first in suite.tests.items():
            tests = [name]
            if not suite.all_loaded and name not in cases:
                tests = names.tests(name) or self._meant_by(name, cases) or tests
            for test in tests:
                numbers = [*by_test.get(test, ()), first, *suite.also_for.get(name, ())]
                by_test[test] = list(dict.fromkeys(numbers))
        # A subtest does not start if its test ends early, as it does against a stub.
        for test in tests_in(cases):
            if test not in by_test and test not in old and function_of(test) in by_test:
                by_test[test] = by_test[function_of(test)]
        return by_test

    def ids_of(self, tests: list[str], cases: Cases) -> set[str]:
        """Return the ids of `tests`, which are some of the suite's."""
        if self.suite.all_loaded:
            return set(tests)
        names = Names(cases)
        id_groups = (names.tests(name) or self._meant_by(name, cases) or [name] for name in tests)
        return {test for ids in id_groups for test in ids}

    def _meant_by(self, name: str, cases: Cases) -> list[str]:
        """Return the new tests of its file that a stand-in id means, if it has a slip in it."""
        in_file = (test for test in tests_in(cases) if file_of(test) == file_of(name))
        return LooseNames(test for test in in_file if test not in self.inputs.old_cases).tests(name)

    def read(self, cases: Cases) -> tuple[Cases, Expectations]:
        """Return `cases` under the ids that are expected, and what is expected of them.

        The blind tests must pass, and nothing may be worse than at the start.
        """
        inputs = self.inputs
        suite = self.suite
        old = inputs.old_cases
        superseded = {*inputs.spec.supersedes, *suite.renamed}

        def is_unstable(test: str) -> bool:
            if test in old:
                return inputs.is_unstable(test)
            return suite.all_loaded or function_of(test) != test

        cases = under_earlier_ids(cases, [*old, *suite.tests, *suite.skipped], is_unstable)
        blind = self.criteria(cases)
        expected = Expectations.after(inputs.baseline, superseded)
        expected.required = list(dict.fromkeys([*blind, *suite.changed, *expected.required]))
        expected.may_fail -= {*blind, *map(file_of, blind)}
        expected.may_skip -= {*blind, *suite.changed}.difference(inputs.baseline.others)
        expected.may_skip |= set(suite.skipped)
        if not suite.all_loaded:  # Nobody could see which new tests are marked to be skipped.
            files = {change.path.decode(errors="replace") for change in suite.files}
            for test, case in cases.items():
                is_new = test not in old and (test in blind or file_of(test) in files)
                if is_new and (case.marked or (case.expected_failure and test not in blind)):
                    expected.may_skip.add(test)
        return cases, expected
