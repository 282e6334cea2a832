"""Tests and commands that demand a clean git tree.

The work is tested as `apply` leaves it, which is uncommitted, so that a comparison with HEAD means
something. No work can pass a check that fails whenever anything is uncommitted, such as
`git diff --exit-code` after generating files. Such a check is judged on the work as a commit.

It is recognised by trying it: it passes on the commit, and fails again if only files' modes differ.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from ....storage.test_repository.repository import GitState
from ...sandbox.process import Outcome
from .cases import Cases, has_failures
from .report import Report

_COMPARISON = re.compile(r"trace: built-in: git (status|diff|diff-files|diff-index)\b")


def asks_for_changes(git_trace: str) -> bool:
    """Whether git was asked what has changed, by the text that it wrote to `$GIT_TRACE`."""
    return bool(_COMPARISON.search(git_trace))


def judged_tests(uncommitted: Report, run: Callable[[GitState], Report]) -> Report:
    """Return `uncommitted`, with the results on a commit for tests that demand a clean tree."""
    cases = uncommitted.cases
    if uncommitted.timed_out or not cases or not has_failures(cases):
        return uncommitted
    committed = run("committed")
    fixed_by_commit = {
        test: case for test, case in _passed(committed).items() if _has_failed(cases, test)
    }
    if not fixed_by_commit:
        return uncommitted
    dirty = run("modes differ").cases or {}
    cases = cases | {
        test: case for test, case in fixed_by_commit.items() if _has_failed(dirty, test)
    }
    if uncommitted.discounted or has_failures(cases):
        return replace(uncommitted, cases=cases)
    return replace(uncommitted, cases=cases, exit_code=committed.exit_code)


def judged_command(uncommitted: Outcome, run: Callable[[GitState], Outcome]) -> Outcome:
    """Return `uncommitted`, or the outcome on a commit if the command demands a clean tree."""
    if uncommitted.timed_out or not uncommitted.exit_code:
        return uncommitted
    committed = run("committed")
    if committed.exit_code or run("modes differ").exit_code:
        return committed
    return uncommitted


def _passed(report: Report) -> Cases:
    cases = report.cases or {}
    return {test: case for test, case in cases.items() if case.outcome == "passed"}


def _has_failed(cases: Cases, test: str) -> bool:
    return test in cases and cases[test].outcome in ("failed", "error")
