"""Running the suite on a tree, and holding its report to what is expected."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.text import clip, path_text
from .expectations import Expectations
from .records import Baseline
from .runners.cases import Case, Cases, from_output
from .runners.report import Report
from .runners.runner import Runner

UNTRUSTED = "A planted test that must fail did not, so the report cannot be trusted."
# Reads a report: its cases under the ids that are expected, and what is expected of them.
Reading = Callable[[Cases], tuple[Cases, Expectations]]


@dataclass
class SuiteRun:
    """A report, held to what was expected of it."""

    cases: Cases
    failed: Cases
    problem: str = ""  # Why it is no pass, whatever the cases say.
    output: str = ""  # The runner's own, where only that explains the problem.
    flaky: list[str] = field(default_factory=list[str])

    @property
    def ok(self) -> bool:
        return not self.failed and not self.problem

    @property
    def passed(self) -> list[str]:
        passing = (test for test, case in self.cases.items() if case.outcome == "passed")
        return [test for test in passing if test not in self.failed]


def test_files(runner: Runner, changes: Iterable[Change]) -> list[str]:
    """Return the files of tests that `changes` add or edit."""
    return [
        path_text(c.path) for c in changes if trees.leaf(c.new) and runner.profile.is_test(c.path)
    ]


def run_suite(
    runner: Runner,
    tree: str,
    start: Baseline,
    read: Reading,
    known_failures: Collection[str] = (),
    files: Sequence[str] = (),
) -> SuiteRun:
    """Run the tests. A new failure is tried again in the same form, and may prove flaky."""
    first = _run_once(runner, tree, start, read, files)
    new = [test for test in first.failed if test not in known_failures and test in first.cases]
    if first.problem or not new:
        return first
    second = _run_once(runner, tree, start, read, files)
    if second.problem:
        return first
    first.flaky = [test for test in new if test not in second.failed]
    for test in first.flaky:
        del first.failed[test]
        first.cases[test] = second.cases.get(test, Case("missing"))
    return first


def _run_once(
    runner: Runner, tree: str, start: Baseline, read: Reading, files: Sequence[str]
) -> SuiteRun:
    return held_to(runner, runner.run(tree, files), start, read)


def held_to(runner: Runner, report: Report, start: Baseline, read: Reading) -> SuiteRun:
    """Hold one report to what is expected of it."""
    cases, expected = read(report.cases or {})
    run = SuiteRun(cases, expected.failures(cases))
    if report.timed_out:
        run.problem = f"The tests took more than {runner.settings.tests.timeout} s."
    if report.cases is None:
        run.problem = run.problem or report.why_no_cases
        cause = replace(from_output(report.output), outcome="missing")
        run.failed = dict.fromkeys(expected.required, cause)
    elif report.canary_passed:
        run.problem = UNTRUSTED
        run.failed = dict.fromkeys(expected.required, Case("missing"))
    elif run.ok and (status := _new_status(report, start)):
        run.problem = f"The runner ended with status {status}, and no failed test explains that."
        run.output = clip(report.output.strip(), 1000)
    return run


def _new_status(report: Report, start: Baseline) -> int:
    """Return the exit status if it says more than the report, and than at the start, or else 0."""
    if report.other_status:
        return 0 if report.other_status == start.other_status else report.other_status
    return 0 if report.status == start.status else report.status
