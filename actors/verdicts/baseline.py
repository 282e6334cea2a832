"""The repository's whole suite on one tree, run once and then remembered."""

import math
import os
import re
from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from ...storage.content import trees
from ...storage.db.database import Table
from ...storage.errors import Error
from ...storage.text import clip, headline, path_text
from ..sandbox import installed
from ..settings.run import RunSettings
from ..settings.runner_profiles import matches
from .expectations import under_earlier_ids
from .records import Baseline
from .runners.cases import Case, Cases, file_of, from_output
from .runners.report import Report
from .runners.runner import Runner

BASELINES = Table("baseline", str)
WAYS_OUT = (
    "\nFix it, give it what it needs under [tests] in folkmoot.toml, "
    "or set tests.baseline to false."
)
LATER = "|later"  # Ends the key of a further run of the same tree.
MIN_TIME_LIMIT = 120  # Seconds.
SLOWDOWN = 10  # Times the baseline's duration.
MAX_REASON = 2000
# How test files are named, in the languages that have a habit.
_TEST_FILES = (
    *("test_*.py", "*_test.py", "tests.py", "*_test.go", "**/tests/*.rs", "*.test.*", "*.spec.*"),
    *("*Test.java", "*Tests.java", "*Test.kt", "*Tests.cs", "*Test.php", "*_spec.rb", "*_test.rb"),
    *("*_test.exs", "*.bats", "!*.snap", "!*.json", "!*.y*ml", "!*.md", "!**/testdata/**"),
)
_HOLDS_TESTS = re.compile(
    rb"def test|func Test|#\[test|@[Tt]est|\[(Fact|Test)|function test|\b(it|test) ?[(\"']"
)


def baseline(runner: Runner, tree: str) -> Baseline:
    """Return the results of a starting snapshot. Raise if its suite cannot be found or run."""
    if not runner.settings.tests.baseline:
        runner.probe()  # The blind tests will need the runner all the same.
        return Baseline()
    remembered = _remembered(runner, tree)
    if remembered and (remembered.passed or not (remembered.others or remembered.uncollected)):
        return remembered
    report = runner.run(tree)
    summary = _summarise(runner, tree, report)
    _require_a_suite(runner, report, summary)
    _remember(runner, tree, summary)
    return summary


def results(runner: Runner, tree: str, files: Sequence[str] = (), seconds: int = 0) -> Baseline:
    """Return the results of any tree, or of its `files` alone.

    Where the runner gave no report, or took more than `seconds`, the whole folder is one failure.
    """
    if files:
        return _summarise(runner, tree, runner.run(tree, files, seconds))
    timed_out_suffix = f"|late after {seconds}"
    remembered = _remembered(runner, tree) or _remembered(runner, tree, timed_out_suffix)
    if remembered:
        return remembered
    report = runner.run(tree, seconds=seconds)
    summary = _summarise(runner, tree, report)
    if summary.ran:
        _remember(runner, tree, summary)
    elif report.timed_out and seconds:
        _remember(runner, tree, summary, timed_out_suffix)
    return summary


def time_limit(runner: Runner, start: Baseline) -> int:
    """Return the seconds allowed to a run that may never end, as a bug's test on old code may."""
    minutes = math.ceil(start.seconds * SLOWDOWN / 60)
    return min(runner.settings.tests.timeout, max(MIN_TIME_LIMIT, 60 * minutes))


class UnstableIds:
    """The ids of a tree's tests that a later run of the same tree does not give."""

    def __init__(self, runner: Runner, tree: str, files: Sequence[str] = ()) -> None:
        self._runner = runner
        self._tree = tree
        self._files = files

    def __contains__(self, test: str) -> bool:
        """Whether `test` is unstable.

        An id that a remembered run still gave may have changed since, as a date does.
        """
        if self._remembered_cases is not None and test not in self._remembered_cases:
            return True
        return self._fresh_cases is not None and test not in self._fresh_cases

    def passing(self, later: Baseline, earlier: Baseline) -> list[str]:
        """Return the tests that pass in `later`, under the ids that they had in `earlier`."""
        cases = under_earlier_ids(later.cases, earlier.cases, self.__contains__)
        return [test for test, case in cases.items() if case.outcome == "passed"]

    @cached_property
    def _remembered_cases(self) -> Cases | None:
        remembered = None if self._files else _remembered(self._runner, self._tree, LATER)
        return remembered.cases if remembered else None

    @cached_property
    def _fresh_cases(self) -> Cases | None:
        summary = _summarise(self._runner, self._tree, self._runner.run(self._tree, self._files))
        if summary.ran and not self._files:
            _remember(self._runner, self._tree, summary, LATER)
        return summary.cases if summary.ran else None


def not_counted(summary: Baseline) -> dict[str, str]:
    """Return each test that cannot count, and why."""
    words = {"skipped": "Skipped", "failed": "Fails", "error": "Cannot run", "missing": "Not run"}
    reasons = {
        test: f"{words[case.outcome]} at the start. {headline(case.message, 160)}".strip()
        for test, case in summary.cases.items()
        if case.outcome != "passed"
    }
    return reasons | dict.fromkeys(summary.uncollected, "The runner finds no test in it.")


def _summarise(runner: Runner, tree: str, report: Report) -> Baseline:
    cases = report.cases
    if report.timed_out:
        cases = {".": Case("error", "The tests ran out of time.")}
    elif cases is None:
        cases = {".": from_output(report.output, report.output.strip())}
    reasons = {
        test: replace(case, message=_clip_reason(case.message), detail=_clip_reason(case.detail))
        for test, case in cases.items()
        if case.outcome != "passed"
    }
    return Baseline(
        ran=report.cases is not None and not report.timed_out,
        passed=[test for test in cases if test not in reasons],
        others=list(reasons),
        reasons=reasons,
        status=report.status,
        other_status=report.other_status,
        seconds=report.seconds,
        mixed=sorted({file_of(test) for test, case in cases.items() if case.in_code}),
        uncollected=_uncollected(runner, tree, set(map(file_of, cases))),
    )


def _clip_reason(text: str) -> str:
    return clip(text, MAX_REASON)


def _uncollected(runner: Runner, tree: str, collected: set[str]) -> list[str]:
    """Return the files that look like tests, and in which the runner found none."""
    return [
        path_text(path)
        for path, entry in trees.files(runner.store, tree).items()
        if path_text(path) not in collected and entry.size <= trees.CHUNK
        if matches(_TEST_FILES, path) and _HOLDS_TESTS.search(trees.content(runner.store, entry))
    ]


def _require_a_suite(runner: Runner, report: Report, summary: Baseline) -> None:
    tests = runner.settings.tests
    if report.timed_out:
        raise Error(
            f"The repository's own tests take more than {tests.timeout} s.",
            "Raise tests.timeout, or set tests.baseline to false.",
        )
    errors = [test for test, case in summary.reasons.items() if case.outcome == "error"]
    if errors and not summary.passed:
        why = f"{errors[0]}: {summary.reasons[errors[0]].message}".removeprefix(".: ")
        if report.cases is None and tests.command:
            path = runner.profile.report or "$REPORT"
            why = f"tests.command wrote no JUnit report to {path}. {why}"
        raise Error(f"The repository's own tests cannot run: {clip(why, 1000)}", WAYS_OUT)
    if summary.uncollected and not summary.cases:
        raise Error(
            f"{runner.profile.name} finds no test, though the repository has some: "
            f"{headline(', '.join(summary.uncollected), 300)}.",
            "Set tests.runner or tests.invocation, or set tests.baseline to false.",
        )


def _remembered(runner: Runner, tree: str, suffix: str = "") -> Baseline | None:
    key = _key(runner, tree) + suffix
    with runner.store.read() as txn:
        address = BASELINES.get(txn, key)
    return runner.store.load(address, Baseline) if address else None


def _remember(runner: Runner, tree: str, summary: Baseline, suffix: str = "") -> None:
    key = _key(runner, tree) + suffix
    address = runner.store.save(summary)
    with runner.store.write() as txn:
        BASELINES.put(txn, key, address)


def _key(runner: Runner, tree: str) -> str:
    """Return the key under which a run of `tree` is remembered. It covers what is installed."""
    # As it is read back from the store, where a default of 0 has become 0.0.
    run_settings = msgspec.msgpack.decode(msgspec.msgpack.encode(runner.settings), type=RunSettings)
    packages = installed.fingerprint(run_settings)
    passed_variables = [name for name in run_settings.tests.pass_env if name in os.environ]
    settings = (
        run_settings.tests,
        run_settings.sandbox,
        run_settings.cluster,
        run_settings.dependency_dirs,
        run_settings.has_stale_builds,
    )
    return runner.store.save(
        (tree, run_settings.head, run_settings.surroundings, *settings, packages, passed_variables)
    )
