"""The test runs that judge a submitted change, and all that they find.

Each is made only where it can show something, and those that need no other's result go side by
side. The change's own suite runs with marks in its code, which gives coverage at no further cost.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import get_args

from msgspec.structs import replace

from ....storage.errors import Error
from ....storage.text import clip, counted, path_text
from .. import interface
from ..baseline import results
from ..challenges import challenge
from ..expectations import Expectations, under_earlier_ids
from ..findings import ChangeFacts, Effect, Finding, Kind
from ..records import Suite
from ..runners.cases import Case, Cases, file_of, frames_of, groups_of, load_failure, tests_in
from ..runners.report import Report
from ..suite_runs import SuiteRun, held_to, run_suite, test_files
from ..work import BranchWork
from . import line_coverage, reruns
from .blind_trial import BlindTrial
from .marked_runs import MarkedRuns
from .old_tests import OldTests
from .reruns import Confirmed, cases_of, failures_among, side_by_side
from .sources import Sources
from .work import MarkedCode, SubmittedWork

MAX_OUTPUT = 2000
MAX_OF_A_KIND = 100
MAX_NEW_TESTS = 1000
_NOT_RUN = Report({}, "", exit_code=0)
_CHANCE = re.compile(r"(?i)\brand|\buuid|\bsleep|thread|\bnow\b|time\.time|setTimeout|go func")
_GO_TESTS = ("Test", "Example", "Fuzz")
_UNLOADED = "It does not load or build on the change, so none of its tests run."
_FAILURES: dict[Kind, str] = {
    "regression": "It passes at the base, and fails on the change.",
    "own_failure": "The change adds or edits it, and it fails.",
    "blind_failure": "It was written from the requirement, and it fails.",
}


class ChangeRuns:
    """Call `run`, and then read `findings` and `facts`."""

    ran_whole_suite = True

    def __init__(self, work: SubmittedWork, suite: Suite, marked: MarkedCode) -> None:
        self._work = work
        self._inputs = work.inputs
        self._runner = work.inputs.runner
        self._suite = suite
        self._marked = MarkedRuns(work, marked)
        self._refuting = Cases()
        self._new_tests: dict[str, bool] = {}
        self.flaky: set[str] = set()
        self.findings: list[Finding] = []
        self.facts = ChangeFacts()

    def run(self) -> SuiteRun:
        """Make every run. Return the tests that ran, with those that refute the change."""
        inputs = self._inputs
        work = self._work
        self.findings += interface.removed_names(
            inputs.store, inputs.start, work.change, work.sides
        )
        self._runner.job.progress = "running the change's tests, and the old ones"
        try:
            own_report, old_report, early = side_by_side(
                self._runner, self._run_own, self._run_old_if_needed, self._run_early_on_base
            )
        except Error:
            if not inputs.baseline.problem:
                raise
            self._note_lack_of_suite(has_passing=False)
            return SuiteRun({}, {})
        own = self._read_own(own_report)
        if own.problem and self._marked.code.copies:
            own = self._without_marks(own, self._runner.run(work.change, self._own_files))
        old_tests = OldTests(work, own.cases)
        self._runner.job.progress = "running the new tests on the base"
        new_tests = old_tests.new_tests
        side_by_side(
            self._runner,
            lambda: self._try_on_base(new_tests, old_tests, early),
            lambda: self._judge_tests(own, old_tests, old_report),
        )
        if self._marked.code.problem == line_coverage.DISTURBED and not self._new_tests:
            old_tests = OldTests(work, own.cases)
            self._try_on_base(old_tests.new_tests, old_tests, early)
        self._hold_repair_to_authors_tests(own)
        blind = self._judge_blind_tests()
        own_cases = {t: c for t, c in own.cases.items() if file_of(t) not in work.layout.displaced}
        run = SuiteRun(own_cases | blind, self._refuting, own.problem, own.output)
        self._note_lack_of_suite(has_passing=any(c.outcome == "passed" for c in run.cases.values()))
        self.facts = replace(self.facts, own_tests_passing=len(own.passed))
        self._measure_coverage(is_refuted=not run.ok)
        if run.ok:
            self._challenge_own_tests()
        return run

    # The first runs.

    @cached_property
    def _own_files(self) -> list[str]:
        """The files to run, which are all unless the settings leave the old tests out."""
        if self._runner.settings.tests.baseline:
            return []
        return test_files(self._runner, self._work.test_changes)

    def _run_own(self) -> Report:
        if not (self._runner.settings.tests.baseline or self._own_files):
            return _NOT_RUN
        seconds = self._inputs.time_limit if self._marked.code.copies else 0
        return self._marked.run(self._work.change, self._own_files, seconds)

    def _run_old_if_needed(self) -> Report:
        """Run the old tests now, unless the change's own suite is sure to hold them all."""
        work = self._work
        if not self._inputs.baseline.passed or work.under_old_tests == work.change:
            return _NOT_RUN
        if not (work.rewritten_files or work.may_affect_any_test):
            return _NOT_RUN
        return self._runner.run(work.under_old_tests, self._old_files, self._inputs.time_limit)

    @cached_property
    def _old_files(self) -> list[str]:
        """The old test files that the change could affect, or none if that may be all."""
        if self._work.may_affect_any_test or self._runner.settings.tests.command:
            return []
        return sorted(self._work.rewritten_files)

    def _run_early_on_base(self) -> Report:
        """In Go, build the new tests on the base at once, since the source gives their ids."""
        work = self._work
        if self._runner.profile.format != "go" or work.tests_on_base == work.change:
            return _NOT_RUN
        before = Sources(work, self._inputs.start)
        after = Sources(work, work.change)
        tests: list[str] = []
        for path in test_files(self._runner, work.test_changes):
            old = {block.text for block in before.blocks_in(path)}
            names = (block.names[-1] for block in after.blocks_in(path) if block.text not in old)
            tests += [f"{path}::{name}" for name in names if name.startswith(_GO_TESTS)]
        return self._run_on_base(tests) if tests else _NOT_RUN

    def _run_on_base(self, tests: list[str]) -> Report:
        limit = min(self._inputs.time_limit, int(3 * self._inputs.baseline.seconds) + 60)
        return reruns.run_alone(self._runner, self._work.tests_on_base, tests, limit)

    # The change's own suite, and the old tests.

    def _read_own(self, report: Report) -> SuiteRun:
        baseline = self._inputs.baseline
        if baseline.problem:  # Nothing shows that a failure is the author's.
            return SuiteRun(report.cases or {}, {})

        def read(cases: Cases) -> tuple[Cases, Expectations]:
            may_fail = Expectations.after(baseline).may_fail
            return cases, Expectations([], may_fail, may_skip=set(cases))

        return held_to(self._runner, report, baseline, read)

    def _without_marks(self, marked: SuiteRun, report: Report) -> SuiteRun:
        """Read a run of the change as it is. Coverage is lost if the marks broke the other."""
        run = self._read_own(report)
        lost = set(run.passed) - marked.cases.keys()
        if any(load_failure(test, marked.cases) for test in lost) or (lost and marked.problem):
            self._marked.code = MarkedCode(problem=line_coverage.DISTURBED)
        return run

    def _judge_tests(self, own: SuiteRun, old_tests: OldTests, old_report: Report) -> None:
        work = self._work
        failing = [test for test in _causes(own.failed) if not old_tests.failed_before(test)]
        confirmed = Confirmed({test: own.failed[test] for test in failing})
        if not own.problem:
            confirmed = self._confirm(work.change, failing, own.failed, old_tests)
        if confirmed.whole:
            exact = self._without_marks(own, confirmed.whole)
            own.cases = exact.cases
            own.problem = exact.problem
            own.output = exact.output
            old_tests = OldTests(work, own.cases)
        own.failed = confirmed.failed
        if own.problem:
            finding = Finding("broken_run", "refutes", own.problem, output=own.output)
            self.findings.append(self._reproducible(finding, work.change, whole=True))
        for test, case in confirmed.failed.items():
            self._add_failure(self._kind_of(test, old_tests), test, case, work.change, confirmed)
        failed_at_base = sorted(Expectations.after(self._inputs.baseline).may_fail)
        if still := list(failures_among(failed_at_base, own.cases)):
            message = f"{counted(len(still), 'test')} did not pass at the base either."
            self.findings.append(Finding("failed_before", "note", message, test=still[0]))
        if not own.problem or own.output:  # Otherwise the report is not whole.
            self._judge_old_tests(own, old_tests, old_report)

    def _kind_of(self, test: str, old_tests: OldTests) -> Kind:
        if test in self._passed_at_base:
            return "own_failure" if old_tests.is_edited(test) else "regression"
        is_edited = any(path_text(change.path) == test for change in self._work.test_changes)
        return "regression" if test in self._old_groups and not is_edited else "own_failure"

    @cached_property
    def _passed_at_base(self) -> set[str]:
        return set(self._inputs.baseline.passed)

    @cached_property
    def _old_groups(self) -> set[str]:
        """The folders, files and classes that hold a test which passed at the base."""
        return {group for test in self._passed_at_base for group in (".", *groups_of(test))}

    def _judge_old_tests(self, own: SuiteRun, old_tests: OldTests, report: Report) -> None:
        tree = self._work.under_old_tests
        passed = self._inputs.baseline.passed
        cases = self._as_they_were(own, report)
        failed = failures_among(passed, cases)
        self.facts = replace(
            self.facts,
            old_tests=len(passed),
            old_tests_passing=sum(
                cases.get(t, Case("missing")).outcome == "passed" for t in passed
            ),
        )
        failing_anyway = failures_among(failed, own.cases).keys() & {*own.cases, *own.failed}
        suspects = [
            test for test in failed if test not in failing_anyway and tree != self._work.change
        ]
        # What does not load or build does not do so by chance, and needs no second try.
        sure = {test: failed[test] for test in suspects if test not in cases}
        confirmed = self._confirm(tree, [t for t in suspects if t in cases], failed, old_tests)
        broken = sure | confirmed.failed
        cases |= dict.fromkeys(confirmed.flaky, Case("passed"))
        for finding in old_tests.findings(cases, broken):
            if finding.test in broken and finding.output:
                is_whole = finding.test in confirmed.need_the_suite
                finding = self._reproducible(finding, tree, is_whole)
            if finding.effect == "refutes":
                message = f"{finding.message} {finding.output}"
                self._refuting[finding.test] = replace(broken[finding.test], message=message)
            self.findings.append(finding)

    def _as_they_were(self, own: SuiteRun, report: Report) -> Cases:
        """Return the old tests' results on the new code.

        The change's own suite answers for those that were not run apart from it.
        """
        work = self._work
        passed = self._inputs.baseline.passed
        cases = dict(own.cases)
        if report is not _NOT_RUN:
            others = {t: c for t, c in cases.items() if file_of(t) not in self._old_files}
            cases = (others if self._old_files else {}) | cases_of(report)
        is_same_suite = work.under_old_tests == work.change
        # A test may have been lost to a mark among the additions, or to another's crash.
        lacking = [test for test in passed if _has_no_result(test, cases)]
        if lacking and not is_same_suite and not own.failed:
            limit = self._inputs.time_limit
            again = cases_of(reruns.run_alone(self._runner, work.under_old_tests, lacking, limit))
            cases |= {t: c for t, c in again.items() if c.outcome != "skipped" or t not in cases}
        return under_earlier_ids(cases, self._inputs.old_cases, lambda _: True)

    def _confirm(self, tree: str, tests: list[str], first: Cases, old_tests: OldTests) -> Confirmed:
        def by_chance(test: str) -> bool:
            sources = old_tests.after if tree == self._work.change else old_tests.before
            block = sources.block_of(test)
            parts = sources.with_helpers(block) if block else []
            return any(_CHANCE.search(part.text) for part in parts)

        confirmed = reruns.confirm(self._inputs, tree, tests, by_chance)
        for test in confirmed.flaky:
            if first[test].outcome == "failed" and test not in self.flaky:
                self.flaky.add(test)
                message = "It failed, and then passed or failed at the base too. It does not count."
                self.findings.append(Finding("flaky", "note", message, test, file_of(test)))
        return confirmed

    def _try_on_base(self, new_tests: list[str], old_tests: OldTests, early: Report) -> None:
        work = self._work
        new = [test for test in new_tests if old_tests.own[test].outcome == "passed"]
        new = new[:MAX_NEW_TESTS]
        if not new or not work.test_changes or work.tests_on_base == work.change:
            return
        cases = cases_of(early)
        if not all(test in cases or load_failure(test, cases) for test in new):
            cases = cases_of(self._run_on_base(new))
        failing = failures_among(new, cases)
        passing = [test for test in new if test in cases and cases[test].outcome == "passed"]
        self._new_tests = dict.fromkeys(passing, False) | dict.fromkeys(failing, True)
        showing = set(map(old_tests.after.family, failing))
        for family, test in {old_tests.after.family(test): test for test in passing}.items():
            if family not in showing:
                block = old_tests.after.block_of(test)
                path = block.path if block else file_of(test)
                message = "It is new, and passes without the change too."
                line = block.line if block else 0
                self.findings.append(Finding("passes_without", "note", message, family, path, line))

    def _hold_repair_to_authors_tests(self, own: SuiteRun) -> None:
        """Require of a repair every test that ran in the change that it grew from."""
        repair = self._work.repair
        if not repair or not own.ok or self._inputs.baseline.problem:
            return
        authors = results(self._runner, self._work.submitted.tree, self._own_files).cases
        baseline = self._inputs.baseline
        excused = {*baseline.others, *failures_among(own.cases, own.cases)}
        ran = [t for t in tests_in(authors) if authors[t].outcome != "skipped" and t not in excused]

        def read(cases: Cases) -> tuple[Cases, Expectations]:
            cases = under_earlier_ids(cases, authors, lambda _: True)
            return cases, Expectations(ran, excused, may_skip=cases.keys() - ran)

        run = run_suite(self._runner, repair.guarded, baseline, read, files=self._own_files)
        for test, case in run.failed.items():
            confirmed = Confirmed(need_the_suite={test})
            self._add_failure("own_failure", test, case, repair.guarded, confirmed)

    def _judge_blind_tests(self) -> Cases:
        self._runner.job.progress = "running the blind tests"
        trial = BlindTrial(self._work, self._suite, self._marked)
        run = trial.run()
        self.flaky.update(run.flaky)
        for test, case in run.failed.items():
            self._add_failure("blind_failure", test, case, trial.tree, Confirmed())
        return run.cases

    # What follows from all of them.

    def _add_failure(self, kind: Kind, test: str, case: Case, tree: str, how: Confirmed) -> None:
        self._refuting[test] = case
        lines = [line for path, line in frames_of(case) if path == file_of(test)]
        finding = Finding(
            kind=kind,
            effect="refutes",
            message=_FAILURES[kind] if "::" in test else _UNLOADED,
            test=test,
            path="" if test == "." else file_of(test),
            line=lines[0] if lines and kind != "blind_failure" else 0,
            output=case.message or f"Its outcome is: {case.outcome}.",
        )
        if kind == "blind_failure" and (block := Sources(self._work, tree).block_of(test)):
            finding = replace(finding, new=clip(block.text, MAX_OUTPUT))
        self.findings.append(self._reproducible(finding, tree, test in how.need_the_suite))

    def _reproducible(self, finding: Finding, tree: str, whole: bool) -> Finding:
        by_hand = ""
        if tree == self._work.change:
            by_hand = reruns.command_by_hand(self._runner, "" if whole else finding.test)
        return replace(
            finding,
            output=clip(finding.output, MAX_OUTPUT),
            command=reruns.command_to_reproduce(self._runner, tree, finding.test, whole),
            by_hand=by_hand,
            tree=tree,
        )

    def _note_lack_of_suite(self, has_passing: bool) -> None:
        baseline = self._inputs.baseline
        if baseline.problem:
            message = f"The tests cannot run at the base. {baseline.problem}"
            self.findings.append(Finding("no_suite", "unverified", message))
        elif not has_passing and not baseline.passed:
            self.findings.append(Finding("no_suite", "unverified", "There is no test that passes."))
        elif not baseline.ran:
            message = "The old tests were not run, since tests.baseline is false."
            self.findings.append(Finding("no_suite", "unverified", message))

    def _measure_coverage(self, is_refuted: bool) -> None:
        self.facts = line_coverage.with_coverage(
            replace(self.facts, new_tests=self._new_tests), self._marked.code, self._marked.made
        )
        if not any(finding.kind == "no_suite" for finding in self.findings):
            is_shown = is_refuted or any(self._new_tests.values())
            self.findings += line_coverage.findings(self._marked.code, self._marked.made, is_shown)

    def _challenge_own_tests(self) -> None:
        """Look for cheats under the change's new tests. Like a planted fault, it costs a run."""
        work = self._work
        if not self._runner.settings.tests.faults or not self._new_tests:
            return
        as_blind = BranchWork(self._inputs, work.change, work.test_changes)
        suite = Suite(files=work.test_changes)
        if problem := challenge(self._inputs, suite, as_blind, self._new_tests):
            self.findings.append(Finding("cheat", "unverified", problem))


def _has_no_result(test: str, cases: Cases) -> bool:
    case = cases.get(test) or load_failure(test, cases)
    return case is None or case.outcome in ("skipped", "missing")


def _causes(failed: Cases) -> list[str]:
    """Return the failed tests, less those that another ended and the repeats of a build error."""
    causes: dict[object, str] = {}
    for test, case in failed.items():
        if case.outcome != "missing":
            causes.setdefault(test if "::" in test else case.message, test)
    return list(causes.values()) or list(failed)


def weightiest_first(findings: Collection[Finding]) -> Iterator[Finding]:
    """Yield the findings by their effect and their kind, up to `MAX_OF_A_KIND` of each."""
    effects: tuple[Effect, ...] = get_args(Effect)
    kinds: tuple[Kind, ...] = get_args(Kind)
    counts = Counter[Kind]()
    for finding in sorted(findings, key=lambda f: (effects.index(f.effect), kinds.index(f.kind))):
        counts[finding.kind] += 1
        if counts[finding.kind] <= MAX_OF_A_KIND:
            yield finding
