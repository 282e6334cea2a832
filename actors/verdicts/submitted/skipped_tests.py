"""Running a change's skipped tests without their skips, on its code and on the base's."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.text import clip
from ...parsing.blocks import Block
from ..findings import Effect, Finding, Submission
from ..runners.cases import Case, Cases, file_of, is_within, load_failure
from ..runners.report import Report
from .failure_comparison import breaks_an_earlier_assertion
from .new_skips import NewSkips
from .old_tests import MAX_TEXT
from .reruns import NOT_RUN, Confirmed, cases_of, failures_among, run_alone
from .work import SubmittedWork

PASSES = "It is skipped, and passes when it is run."
REGRESSION = "It is skipped. It passes on the base's code, and fails on the change."
EARLIER_ASSERTION = "It is skipped. An assertion in it holds on the base's code, and now fails."
WAS_PASSING = "It passed at the base. The change skips it, and it fails when it is run."
FAILS = "A skipped test fails when it is run. It may record a known bug, or hide unfinished work."
WAS_SKIPPED = "It fails when it is run, and was skipped at the base too."
NO_RESULT = "A skipped test gives no result when it is run without its skip."
EXPECTED_FAILURE = "A test is marked to fail, and does. The mark cannot be removed to learn why."

Confirm = Callable[[str, list[str], Cases], Confirmed]


@dataclass
class SkippedTests(NewSkips):
    """Carry out `runs`, in any order. Then call `findings`."""

    tree: str = ""  # The change without those skips.
    confirmed: Confirmed = field(default_factory=Confirmed)
    _on_change: Report = NOT_RUN
    _on_base: Report = NOT_RUN

    def runs(self, known: Collection[str]) -> list[Callable[[], None]]:
        """Return the test runs that are still to make.

        There are none unless a new or edited test is skipped, besides the `known` ones, whose old
        forms fail.
        """
        work = self.work
        inputs = work.inputs
        if self.tree or not (self.new_skips or self.undoing_deselection):
            return []
        # To name a file would undo what the base deselects too.
        tests = ["."] if self.undoing_deselection else self.tests_to_run()
        if set(map(self.after.family, tests)) <= set(map(self.after.family, known)):
            return []
        self.tree = trees.update(inputs.store, self.without_new_skips(), self.undoing_deselection)
        unskipped = SubmittedWork(inputs, self.tree, [], submitted=Submission(self.tree))
        base_tree = unskipped.tests_on_base
        # Any failure of such tests refutes, so the base can add nothing to it.
        were_passing = all("::" in test and self._was_passing(test) for test in tests)

        def run_on_change() -> None:
            self._on_change = run_alone(inputs.runner, self.tree, tests, inputs.time_limit)
            if base_tree == self.tree:
                self._on_base = self._on_change

        def run_on_base() -> None:
            self._on_base = run_alone(inputs.runner, base_tree, tests, inputs.time_limit)

        if were_passing or base_tree == self.tree:
            return [run_on_change]
        return [run_on_change, run_on_base]

    def findings(self, known: Collection[str], confirm: Confirm) -> Iterator[Finding]:
        """Yield what becomes of those tests, other than the `known` ones, which refute already."""
        settled = set(map(self.after.family, known))
        report = self._on_change
        cases = cases_of(report)
        if report.timed_out or report.cases is None:
            why = "They ran out of time." if report.timed_out else cases["."].message
            message = "The change skips new or edited tests, which cannot be run."
            path = min(self.files, default="")
            yield Finding("skipped", "unverified", message, path=path, output=why)
            return
        for file in self.files if self.tree else ():
            if file not in map(file_of, cases) and not load_failure(file, cases):
                yield self._finding(file, "unverified", NO_RESULT)
        yield from self._expected_failures(self.own | cases, settled)
        unskipped = {
            test: case
            for test, case in cases.items()
            if self.after.family(test) not in settled and self._was_skipped(test, case)
        }
        yield from self._judge(unskipped, confirm)

    # Which tests the change answers for.

    def _was_skipped(self, test: str, case: Case) -> bool:
        """Whether a case is one that the change answers for, and whose result its suite hides."""
        own = self.own.get(test)
        if own and (own == case or not (own.outcome == "skipped" or self.is_inverted(test))):
            return False
        if "::" in test:
            return self._is_the_changes(test)
        # Go blames each file of a package that does not build.
        is_bystander = test.endswith(".go") and test not in self.new_skips
        return not is_bystander and not self._is_superseded(test)

    def _is_superseded(self, file: str) -> bool:
        """Whether a file has no new test, and the requirement supersedes all its old ones."""
        inputs = self.work.inputs
        old = [test for test in inputs.baseline.passed if file_of(test) == file]
        functions = (block for block in self.after.blocks_in(file) if block.is_function)
        is_old = bool(old) and all(map(self.earlier, functions))
        return is_old and all(is_within(test, inputs.spec.supersedes) for test in old)

    def _is_the_changes(self, test: str) -> bool:
        inputs = self.work.inputs
        at_base = inputs.old_cases.get(test)
        if (at_base and at_base.outcome in ("failed", "error")) or self.failed_before(test):
            return False
        block = self.after.block_of(test)
        old = self.earlier(block) if block else None
        if not block or not old:
            return bool(block) or not at_base
        if self.is_edited(old, block):
            return True
        if at_base:
            return at_base.outcome == "passed" and not is_within(test, inputs.spec.supersedes)
        return test in self._new_tests and not self.is_skipped_at_base(old)

    @cached_property
    def _new_tests(self) -> set[str]:
        return set(self.new_tests)

    def _expected_failures(self, cases: Cases, settled: set[str]) -> Iterator[Finding]:
        """Yield a finding for each test that is newly marked to fail from outside its source."""
        old_cases = self.work.inputs.old_cases
        findings: dict[str, Finding] = {}
        for test in (test for test, case in cases.items() if case.expected_failure):
            family = self.after.family(test)
            is_new = test in self._new_tests or test not in self.own
            is_newly_marked = test in old_cases and old_cases[test].outcome == "passed"
            if (is_new or is_newly_marked) and family not in settled and self._is_the_changes(test):
                findings.setdefault(family, self._finding(test, "unverified", EXPECTED_FAILURE))
        yield from findings.values()

    # What each result shows.

    def _judge(self, cases: Cases, confirm: Confirm) -> Iterator[Finding]:
        """Yield the weightiest finding for each written test."""
        failed = failures_among(cases, cases)
        breaks = {test: why for test in failed if (why := self._break_shown_by(test, failed[test]))}
        self.confirmed = confirm(self.tree, list(breaks), failed)
        findings = [
            self._failure(test, case, "refutes", breaks[test])
            for test, case in self.confirmed.failed.items()
        ]
        notes: list[Finding] = []
        for test, case in cases.items():
            if case.outcome == "passed":
                notes.append(self._finding(test, "note", PASSES))
            elif case.outcome == "missing":  # In Go, an earlier test's panic ends the run.
                findings.append(self._finding(test, "unverified", NO_RESULT))
            elif test in failed and test not in breaks:
                if self._is_skipped_at_base_too(test):
                    notes.append(self._failure(test, case, "note", WAS_SKIPPED))
                else:
                    findings.append(self._failure(test, case, "unverified", FAILS))
        notes.sort(key=lambda note: note.message == PASSES)
        by_family: dict[str, Finding] = {}
        for finding in (*findings, *notes):
            by_family.setdefault(self.after.family(finding.test), finding)
        yield from by_family.values()

    def _break_shown_by(self, test: str, case: Case) -> str:
        """Return how a failure shows that the change breaks something, or "" if it does not."""
        on_base = self._result_on_base(test)
        block = self.after.block_of(test)
        if on_base and on_base.outcome == "passed":
            return REGRESSION
        if on_base and block and breaks_an_earlier_assertion(block, case, on_base):
            return EARLIER_ASSERTION
        may_need_its_settings = bool(self.undoing_deselection) and case.outcome == "error"
        return WAS_PASSING if self._was_passing(test) and not may_need_its_settings else ""

    def _is_skipped_at_base_too(self, test: str) -> bool:
        block = self.after.block_of(test)
        old = self.earlier(block) if block else None
        return old is not None and self.is_skipped_at_base(old)

    def _result_on_base(self, test: str) -> Case | None:
        """Return a test's result on the base's code. A file passes there if it loads."""
        cases = self._on_base.cases or {}
        if test in cases:
            return None if cases[test].outcome in ("skipped", "missing") else cases[test]
        is_loaded = any(file_of(other) == test for other in cases)
        return Case("passed") if is_loaded else None

    def _was_passing(self, test: str) -> bool:
        """Whether a test, or one in a file that does not load, passed before it was skipped."""
        passed = self._passed_at_base
        if "::" not in test:
            return test in map(file_of, passed)
        if test in passed:
            return True
        block = self.after.block_of(test)
        old = self.earlier(block) if block else None
        if not old or block in self._still_passing:  # Then only a new case of it is skipped.
            return False
        return old in map(self.before.block_of, passed)

    @cached_property
    def _passed_at_base(self) -> set[str]:
        """The old tests that passed, less those that the requirement supersedes."""
        inputs = self.work.inputs
        return {t for t in inputs.baseline.passed if not is_within(t, inputs.spec.supersedes)}

    @cached_property
    def _still_passing(self) -> set[Block | None]:
        return {self.after.block_of(t) for t, case in self.own.items() if case.outcome == "passed"}

    def _failure(self, test: str, case: Case, effect: Effect, message: str) -> Finding:
        return replace(
            self._finding(test, effect, message),
            kind="hidden_break" if effect == "refutes" else "skipped_failure",
            output=case.message or "It gave no message.",
        )

    def _finding(self, test: str, effect: Effect, message: str) -> Finding:
        block = self.after.block_of(test)
        path = block.path if block else file_of(test)
        text = block.text if block else self.after.content(path).decode(errors="replace")
        line = block.line if block else 0
        return Finding("skipped", effect, message, test, path, line, new=clip(text, MAX_TEXT))
