"""What a run of the whole suite must show, and how a report falls short of that."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from .records import Baseline
from .runners.cases import (
    Case,
    Cases,
    file_of,
    function_of,
    groups_of,
    is_within,
    load_failure,
    tests_in,
)


@dataclass
class Expectations:
    """Every test must be there and pass, but for these exceptions."""

    required: list[str]  # They must be there.
    may_fail: set[str] = field(default_factory=set[str])
    may_skip: set[str] = field(default_factory=set[str])

    @classmethod
    def after(cls, start: Baseline, superseded: Collection[str] = ()) -> "Expectations":
        """Expect nothing to get worse than at `start`. A superseded test may go, but not fail."""
        gone = set(superseded)
        expected = cls([test for test in start.passed if not is_within(test, gone)])
        expected.may_skip = gone | set(start.others)
        expected.may_fail = {
            test for test, case in start.cases.items() if case.outcome not in ("passed", "skipped")
        }
        return expected

    def failures(self, cases: Cases) -> Cases:
        """Return the cases that fall short, with any that are missing."""
        failed = Cases()
        for test in self.required:
            case = cases.get(test) or load_failure(test, cases) or Case("missing")
            if case.outcome != "passed" and (
                case.outcome != "skipped" or test not in self.may_skip
            ):
                failed[test] = case
        explained = {group for test in failed for group in (".", *groups_of(test))}
        for test, case in cases.items():
            if case.outcome != "passed" and test not in explained and not self._excuses(test, case):
                failed[test] = case
        return failed

    def _excuses(self, test: str, case: Case) -> bool:
        if case.outcome == "skipped":
            return is_within(test, self.may_skip)
        return test in self.may_fail or file_of(test) in self.may_fail


def under_earlier_ids(
    cases: Cases, earlier: Iterable[str], is_unstable: Callable[[str], bool]
) -> Cases:
    """Return `cases`, with the earlier ids for those whose ids change from run to run.

    They are paired in order, within their function or else their file.
    """
    known = dict.fromkeys(earlier)
    newcomers = defaultdict[str, list[str]](list)
    for test in tests_in(cases):
        if test not in known:
            newcomers[_family(test)].append(test)
    renamed: dict[str, str] = {}
    for test in known:
        if test not in cases and newcomers[_family(test)] and is_unstable(test):
            renamed[newcomers[_family(test)].pop(0)] = test
    return {renamed.get(test, test): case for test, case in cases.items()}


def _family(test: str) -> str:
    """Return the part of an id that stays from run to run.

    Only a case's id can change in Python, Go and Rust. Elsewhere a whole title can.
    """
    file = file_of(test)
    return function_of(test) if file.endswith((".py", ".go", ".rs")) else file
