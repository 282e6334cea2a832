"""Running chosen tests again: to be sure of a failure, and to reproduce it."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from ...sandbox import sandboxes
from ...settings import runner_profiles
from ...settings.run import Tests
from ..inputs import VerdictInputs
from ..runners.cases import Case, Cases, file_of, function_of, load_failure, title_of
from ..runners.observing import Observe
from ..runners.report import Report
from ..runners.runner import Runner

T = TypeVar("T")
NOT_RUN = Report({}, "", exit_code=0)
EXTRA_TRIES = 4  # For a test that may depend on chance.


def side_by_side(runner: Runner, *jobs: Callable[[], T]) -> list[T]:
    """Carry out test runs at once, if they can share no port, file, service or build."""
    tests = runner.settings.tests
    reaches_out = tests.hosts or tests.network or tests.bind or runner.settings.cluster.scheduler
    builds_anew = "$BUILD" in runner.profile.env.values()  # In each workspace.
    if reaches_out or builds_anew or sandboxes.require(runner.settings) != "bubblewrap":
        return [job() for job in jobs]
    with ThreadPoolExecutor(tests.parallel, "folkmoot-tests") as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def run_alone(runner: Runner, tree: str, tests: Collection[str], seconds: int = 0) -> Report:
    """Run `tests`, with as few others as the runner allows. An id may be that of a whole file."""
    files = sorted(set(map(file_of, tests)))
    profile = runner.profile
    is_unit_test = profile.format == "cargo" and not all(profile.is_test(f.encode()) for f in files)
    if "." in files or is_unit_test or runner.settings.tests.command:
        return runner.run(tree, seconds=seconds)
    only = sorted(set(map(function_of, tests)) if profile.format == "python" else tests)
    are_tests = all("::" in test for test in tests)
    return runner.run(tree, files, seconds, Observe(only if are_tests else ()))


def cases_of(report: Report) -> Cases:
    """Return a report's cases. Where it has none, the whole folder is one failure."""
    if report.cases is None:
        why = "The tests ran out of time." if report.timed_out else report.why_no_cases
        return {".": Case("error", f"{why} {report.output.strip()[-300:]}".strip())}
    return report.cases


def failures_among(tests: Collection[str], cases: Cases) -> Cases:
    """Return those of `tests` that fail in `cases`, by themselves or with what holds them.

    A case that is absent may have another id in each run, so its function's failure stands for it.
    """
    by_function = {function_of(t): case for t, case in cases.items() if case.outcome == "failed"}
    failed = Cases()
    for test in tests:
        case = cases.get(test) or load_failure(test, cases) or by_function.get(function_of(test))
        if case and case.outcome in ("failed", "error"):
            failed[test] = case
    return failed


@dataclass
class Confirmed:
    """What became of some failures when their tests ran again."""

    failed: Cases = field(default_factory=Cases)
    need_the_suite: set[str] = field(default_factory=set[str])  # Those that fail only among others.
    flaky: list[str] = field(default_factory=list[str])
    whole: Report | None = None  # The whole suite's run, if one was needed.


def confirm(
    inputs: VerdictInputs, tree: str, tests: Sequence[str], by_chance: Callable[[str], bool]
) -> Confirmed:
    """Find which of the `tests` that failed on `tree` do so again, and do not at the base."""
    if not tests:
        return Confirmed()
    runner = inputs.runner
    limit = inputs.time_limit
    old = [test for test in tests if test in inputs.old_cases]

    def failing_alone(tree: str, tests: Sequence[str]) -> Cases:
        return (
            failures_among(tests, cases_of(run_alone(runner, tree, tests, limit))) if tests else {}
        )

    again, at_base = side_by_side(
        runner, lambda: failing_alone(tree, tests), lambda: failing_alone(inputs.start, old)
    )
    result = Confirmed({test: case for test, case in again.items() if test not in at_base})
    if rest := [test for test in tests if test not in result.failed]:
        result.whole = runner.run(tree)
        among_others = failures_among(rest, cases_of(result.whole))
        if not at_base.keys().isdisjoint(among_others):
            at_base = failures_among(old, cases_of(runner.run(inputs.start, seconds=limit)))
        result.need_the_suite = among_others.keys() - at_base.keys()
        result.failed |= {t: case for t, case in among_others.items() if t not in at_base}
    for _ in range(EXTRA_TRIES):
        doubtful = [test for test in result.failed if by_chance(test)]
        if len(doubtful) < len(result.failed):
            break  # Another failure settles the verdict.
        if result.need_the_suite.isdisjoint(doubtful):
            again = failing_alone(tree, doubtful)
        else:
            again = failures_among(doubtful, cases_of(runner.run(tree)))
        result.failed = {test: case for test, case in result.failed.items() if test in again}
    result.flaky = [test for test in tests if test not in result.failed]
    return result


def command_to_reproduce(runner: Runner, tree: str, test: str = "", whole: bool = False) -> str:
    """Return the shell line that runs a test, a command or the whole suite on a stored tree."""
    words = ["folkmoot", "reproduce", runner.job.owner.run, tree]
    if whole and test:
        words.append("--whole")
    if test.startswith("-"):
        words.append("--")
    return shlex.join([*words, test] if test else words)


def runs_whole_suite(command: str) -> bool:
    """Whether a line from `command_to_reproduce` runs its test with all the others."""
    return "--whole" in shlex.split(command)


def command_by_hand(tests: Tests, test: str = "") -> str:
    """Return the line that runs a test, or else its file or the suite, in a checkout."""
    lines = runner_profiles.commands_by_hand(tests)
    profile = runner_profiles.of(tests)
    path = file_of(test)
    if path.endswith("_test.go") and profile.format == "go":
        only = ["-run", f"^{title_of(test)}$"] if "::" in test else []
        return shlex.join(["go", "test", f"./{posixpath.dirname(path)}", *only])
    if path in ("", ".") or not re.search(r" FILE$", lines.one_file):
        return lines.all_tests
    target = function_of(test) if profile.name == "pytest" else path
    return lines.one_file.removesuffix("FILE") + shlex.quote(target)
