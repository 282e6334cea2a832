"""The repository's whole suite on one tree, run once and then remembered."""

import math
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...storage.content import trees
from ...storage.db.database import Table
from ...storage.errors import Error
from ...storage.text import clip, headline, path_text
from ..sandbox import python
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
MIN_PATIENCE = 120  # Seconds.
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
    """Of a starting snapshot. Raises if it has a suite that cannot be found or run."""
    if not runner.settings.tests.baseline:
        runner.probe()  # The blind tests will need the runner all the same.
        return Baseline()
    known = _remembered(runner, tree)
    if known and (known.passed or not (known.others or known.uncollected)):
        return known
    report = runner.run(tree)
    found = _summary(runner, tree, report)
    _require_a_suite(runner, report, found)
    _remember(runner, tree, found)
    return found


def results(runner: Runner, tree: str, files: Sequence[str] = (), seconds: int = 0) -> Baseline:
    """Of any tree. Where the runner gave no report, or took more than `seconds`, the whole folder
    is one failure."""
    if files:
        return _summary(runner, tree, runner.run(tree, files, seconds))
    late = f"|late after {seconds}"
    known = _remembered(runner, tree) or _remembered(runner, tree, late)
    if known:
        return known
    report = runner.run(tree, seconds=seconds)
    found = _summary(runner, tree, report)
    if found.ran:
        _remember(runner, tree, found)
    elif report.timed_out and seconds:
        _remember(runner, tree, found, late)
    return found


def patience(runner: Runner, start: Baseline) -> int:
    """Seconds for a run that may well never end, such as a bug's test on the code that has it."""
    minutes = math.ceil(start.seconds * SLOWDOWN / 60)
    return min(runner.settings.tests.timeout, max(MIN_PATIENCE, 60 * minutes))


class UnstableIds:
    """The ids of a tree's tests that a later run of the same tree does not give."""

    def __init__(self, runner: Runner, tree: str, files: Sequence[str] = ()) -> None:
        self._runner = runner
        self._tree = tree
        self._files = files

    def __contains__(self, test: str) -> bool:
        """One that a remembered run still gave may have changed since, as a date does."""
        if self._remembered is not None and test not in self._remembered:
            return True
        return self._today is not None and test not in self._today

    def passing(self, later: Baseline, earlier: Baseline) -> list[str]:
        """The tests that pass in `later`, under the ids that this tree gave them in `earlier`."""
        cases = under_earlier_ids(later.cases, earlier.cases, self.__contains__)
        return [test for test, case in cases.items() if case.outcome == "passed"]

    @cached_property
    def _remembered(self) -> Cases | None:
        known = None if self._files else _remembered(self._runner, self._tree, LATER)
        return known.cases if known else None

    @cached_property
    def _today(self) -> Cases | None:
        found = _summary(self._runner, self._tree, self._runner.run(self._tree, self._files))
        if found.ran and not self._files:
            _remember(self._runner, self._tree, found, LATER)
        return found.cases if found.ran else None


def not_counted(found: Baseline) -> dict[str, str]:
    """Each test that cannot count, and why."""
    words = {"skipped": "Skipped", "failed": "Fails", "error": "Cannot run", "missing": "Not run"}
    reasons = {
        test: f"{words[case.outcome]} at the start. {headline(case.message, 160)}".strip()
        for test, case in found.cases.items()
        if case.outcome != "passed"
    }
    return reasons | dict.fromkeys(found.uncollected, "The runner finds no test in it.")


def _summary(runner: Runner, tree: str, report: Report) -> Baseline:
    cases = report.cases
    if report.timed_out:
        cases = {".": Case("error", "The tests ran out of time.")}
    elif cases is None:
        cases = {".": from_output(report.output, report.output.strip())}
    reasons = {
        test: replace(case, message=_cut(case.message), detail=_cut(case.detail))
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


def _cut(text: str) -> str:
    return clip(text, MAX_REASON)


def _uncollected(runner: Runner, tree: str, collected: set[str]) -> list[str]:
    return [
        path_text(path)
        for path, entry in trees.files(runner.store, tree).items()
        if path_text(path) not in collected and entry.size <= trees.CHUNK
        if matches(_TEST_FILES, path) and _HOLDS_TESTS.search(trees.content(runner.store, entry))
    ]


def _require_a_suite(runner: Runner, report: Report, found: Baseline) -> None:
    tests = runner.settings.tests
    if report.timed_out:
        raise Error(
            f"The repository's own tests take more than {tests.timeout} s.",
            "Raise tests.timeout, or set tests.baseline to false.",
        )
    errors = [test for test, case in found.reasons.items() if case.outcome == "error"]
    if errors and not found.passed:
        why = f"{errors[0]}: {found.reasons[errors[0]].message}".removeprefix(".: ")
        if report.cases is None and tests.command:
            why = f"tests.command wrote no JUnit report to {runner.profile.report or '$REPORT'}. {why}"
        raise Error(f"The repository's own tests cannot run: {clip(why, 1000)}", WAYS_OUT)
    if found.uncollected and not found.cases:
        raise Error(
            f"{runner.profile.name} finds no test, though the repository has some: "
            f"{headline(', '.join(found.uncollected), 300)}.",
            "Set tests.runner or tests.invocation, or set tests.baseline to false.",
        )


def _remembered(runner: Runner, tree: str, which: str = "") -> Baseline | None:
    key = _key(runner, tree) + which
    with runner.store.read() as txn:
        address = BASELINES.get(txn, key)
    return runner.store.load(address, Baseline) if address else None


def _remember(runner: Runner, tree: str, found: Baseline, which: str = "") -> None:
    key = _key(runner, tree) + which
    address = runner.store.save(found)
    with runner.store.write() as txn:
        BASELINES.put(txn, key, address)


def _key(runner: Runner, tree: str) -> str:
    """Installing a package changes the time of the folder that it goes into."""
    # As it is read back from the store, where a default of 0 has become 0.0.
    run_settings = msgspec.msgpack.decode(msgspec.msgpack.encode(runner.settings), type=RunSettings)
    interpreter = python.interpreter(run_settings)
    folders = sorted(interpreter.parent.parent.glob("lib/py*/site-packages"))
    folders += filter(
        Path.is_dir, (Path(run_settings.repo, name) for name in runner.profile.installs)
    )
    installed = [str(interpreter), *(folder.stat().st_mtime_ns for folder in folders)]
    passed = [name for name in run_settings.tests.pass_env if name in os.environ]
    settings = (
        run_settings.tests,
        run_settings.sandbox,
        run_settings.cluster,
        run_settings.dependency_dirs,
    )
    return runner.store.save(
        (tree, run_settings.head, run_settings.surroundings, *settings, installed, passed)
    )
