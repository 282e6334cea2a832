"""The verdict on one branch. A pass means that every expected test ran and passed."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from ...storage import trees
from ...storage.text import shown
from ..agents.reports import Spec
from . import canary, layout, specs
from .cases import Case, file_of, from_output, function_of, goes_by
from .feedback import Screen
from .records import Baseline, Failure, Suite, Verdict
from .runner import Runner

Failed = dict[str, Case]


class Judge:
    def __init__(
        self, runner: Runner, start: str, spec: Spec, baseline: Baseline, suite: Suite, branch: str
    ) -> None:
        store = runner.store
        self.runner, self._branch, self.suite, self.spec = runner, branch, suite, spec
        blind = [change.path for change in suite.files if change.new]
        self.sides = sides = layout.Sides(
            runner.stack, [*trees.files(store, start), *blind], map(file_of, baseline.passed)
        )
        self.tree, self._touched = layout.lay(store, start, branch, suite.files, sides)
        self._files = set(map(shown, trees.files(store, self.tree)))
        superseded, held_out = set(spec.supersedes), set(suite.held_out)
        kept = [test for test in baseline.passed if function_of(test) not in superseded]
        self._expected = [t for t in dict.fromkeys([*suite.tests, *kept]) if t not in held_out]
        own = {path for path in self._files if not sides.of_tests(path.encode())}
        self._screen = Screen.over(store, suite.files, specs.render(spec), own, runner.stack.quotes)
        self._flaky: list[str] = []
        self._problem = ""

    def verdict(self, last: Verdict) -> Verdict:
        """The blind tests and what failed `last` come first. Only a candidate runs everything."""
        failed_last = {failure.test for failure in last.failures}
        first = {file_of(test) for test in (*self.suite.tests, *failed_last)}
        tests = [test for test in self._expected if file_of(test) in first]
        failed = self._round(tests, failed_last)
        if not failed and not self._problem and len(tests) < len(self._expected):
            tests = self._expected
            failed = self._round(tests, failed_last)
        failures = [
            self._screen.failure(test, case, self.suite.tests.get(test, 0))
            for test, case in failed.items()
        ]
        if not failures and not self._problem:
            failures = self._verify()
        whole = len(tests) == len(self._expected)
        flaky = sorted(set(self._flaky))
        return Verdict(
            len(tests) - len(failed), failures, self._problem, flaky, self._touched, whole
        )

    def _round(self, tests: list[str], known: Collection[str]) -> Failed:
        """A new failure is tried once more. If it then passes it is flaky, and is named."""
        failed = self._run(tests)
        new = {test for test in failed if test not in known}
        if new and not self._problem:
            files = set(map(file_of, new))
            again = self._run([test for test in tests if file_of(test) in files])
            flaky = [] if self._problem else [test for test in new if test not in again]
            self._flaky += flaky
            return {test: case for test, case in failed.items() if test not in flaky}
        return failed

    def _run(self, tests: list[str]) -> Failed:
        files = sorted(set(map(file_of, tests)) & self._files)
        if not files and self.runner.stack.name != "other":  # Whose report may name no files.
            return dict.fromkeys(tests, Case("missing"))
        self.runner.job.progress = f"running {len(tests)} tests"
        planted = canary.plant(self.runner, self.tree, files)
        report = self.runner.run(planted.tree, files and [*files, *planted.files])
        if report.timed_out:
            self._problem = f"The tests took more than {self.runner.setup.tests.timeout} s."
        if report.cases is None:
            self._problem = self._problem or report.lack
            return dict.fromkeys(tests, replace(from_output(report.output), outcome="missing"))
        failed = _failures(tests, report.cases, () if self.suite.tried else self.suite.tests)
        control = planted.outcome(report.cases)
        if planted.files and (control == "passed" or (not failed and control != "failed")):
            self._problem = (
                "A planted test that must fail did not, so the report cannot be trusted."
            )
            return {test: failed.get(test, Case("missing")) for test in tests}
        return failed

    def _verify(self) -> list[Failure]:
        """On the branch alone, since a linter would quote the blind tests."""
        failures: list[Failure] = []
        for command in self.runner.setup.tests.verify:
            self.runner.job.progress = f"running {command}"
            if (done := self.runner.command(self._branch, command)).exit_code:
                said = "It timed out." if done.timed_out else done.output.strip()
                failures.append(Failure(f"$ {command}", "failed", message=said))
        return failures


def _failures(tests: list[str], cases: dict[str, Case], untried: Collection[str]) -> Failed:
    # The names of parameters can differ from run to run, so those cases are counted instead.
    wanted = Counter(map(function_of, tests))
    passed = Counter(function_of(n) for n, case in cases.items() if case.outcome == "passed")
    failed: Failed = {}
    for test in tests:
        function = function_of(test)
        if test not in cases and passed[function] >= wanted[function]:
            continue
        case = cases.get(test) or (_in_a_group(test, cases) if test in untried else None)
        if not case or case.outcome != "passed":
            unloaded = cases.get(file_of(test), Case("passed"))
            failed[test] = case or (Case("missing") if unloaded.outcome == "passed" else unloaded)
    return failed


def _in_a_group(test: str, cases: dict[str, Case]) -> Case | None:
    """A test that could not be tried against the stubs is known only by its tester's word."""
    file, _, name = test.partition("::")
    found = [case for n, case in cases.items() if file_of(n) == file and goes_by(n, name)]
    return found[0] if len(found) == 1 else None
