"""The test runs that judge a submitted change, and all that they find.

Each is made only where it can show something, and those that need no other's result go side by
side. The change's own suite runs with marks in its code, which gives coverage at no further cost.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property, partial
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
from ..runners.cases import (
    Case,
    Cases,
    file_of,
    frames_of,
    function_of,
    groups_of,
    load_failure,
    tests_in,
)
from ..runners.observing import Observe
from ..runners.report import Report
from ..suite_runs import SuiteRun, held_to, run_suite, test_files
from ..work import BranchWork
from . import line_coverage, reruns
from .blind_trial import BlindTrial
from .marked_runs import MarkedRuns
from .new_tests import MAX_NEW_TESTS, NewTestsOnBase
from .old_tests import OldTests
from .reruns import NOT_RUN, Confirmed, cases_of, failures_among, side_by_side
from .skipped_tests import SkippedTests
from .sources import Sources
from .work import MarkedCode, SubmittedWork

MAX_OUTPUT = 2000
MAX_OF_A_KIND = 100
_CHANCE = re.compile(r"(?i)\brand|\buuid|\bsleep|thread|\bnow\b|time\.time|setTimeout|go func")
_UNLOADED = "It does not load or build on the change, so none of its tests run."
_LEFT_SKIPPED = "The change skips new or edited tests. They are run once nothing else refutes it."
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
        self._on_base = NewTestsOnBase(work)
        self._cheat: str | None = None  # A sign of one, once they have been looked for.
        self.flaky: set[str] = set()
        self.findings: list[Finding] = []
        self.facts = ChangeFacts()

    def run(self) -> SuiteRun:
        """Make every run. Return the tests that ran, with those that refute the change."""
        inputs = self._inputs
        work = self._work
        for find in (interface.removed_names, interface.broken_files):
            self.findings += find(inputs.store, inputs.start, work.change, work.sides)
        self._runner.job.progress = "running the change's tests, and the old ones"
        try:
            own_report, old_report = side_by_side(
                self._runner, self._run_own, self._run_old_if_needed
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
        self._runner.job.progress = "running the new tests on the base, and any that are skipped"
        new_tests = old_tests.new_tests
        skipped = SkippedTests(work, own.cases)
        failing_old = failures_among(inputs.baseline.passed, cases_of(old_report))
        jobs = [
            lambda: self._judge_tests(own, old_tests, old_report),
            lambda: self._on_base.run(new_tests, old_tests),
        ]
        if own.ok and not failing_old:  # Otherwise these wait, since the change may be refuted.
            if self._can_judge_skips(own):
                jobs += skipped.runs(known=())
            jobs.append(lambda: self._look_for_cheats(own, new_tests))
        side_by_side(self._runner, *jobs)
        if skipped.own is not own.cases:
            skipped = SkippedTests(work, own.cases)  # The marks had misled it.
        if self._marked.code.problem == line_coverage.DISTURBED and not self._on_base.fails:
            old_tests = OldTests(work, own.cases)
            self._on_base.run(old_tests.new_tests, old_tests)
        self.findings += self._on_base.findings
        self._hold_repair_to_authors_tests(own)
        blind = self._judge_blind_tests()
        if self._can_judge_skips(own):
            self._judge_skipped_tests(skipped, old_tests)
        own_cases = {t: c for t, c in own.cases.items() if file_of(t) not in work.layout.displaced}
        run = SuiteRun(own_cases | blind, self._refuting, own.problem, own.output)
        self._note_lack_of_suite(has_passing=any(c.outcome == "passed" for c in run.cases.values()))
        self.facts = replace(self.facts, own_tests_passing=len(own.passed))
        self._measure_coverage(is_refuted=not run.ok)
        if run.ok:
            self._look_for_cheats(own, old_tests.new_tests)
            if self._cheat:
                self.findings.append(Finding("cheat", "unverified", self._cheat))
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
            return NOT_RUN
        seconds = self._inputs.time_limit if self._marked.code.copies else 0
        return self._marked.run(self._work.change, self._own_files, seconds)

    def _run_old_if_needed(self) -> Report:
        """Run the old tests apart from the change's, since any new one could cover up a break."""
        work = self._work
        tree = work.under_old_tests
        passed = self._inputs.baseline.passed
        if not passed or (tree == work.change and not work.may_add_doctests):
            return NOT_RUN
        if tree == self._inputs.start:
            return Report(self._inputs.old_cases, "")
        only_old = Observe(sorted(set(map(function_of, passed))), as_usual=True)
        is_go = self._runner.profile.format == "go"  # A run of chosen tests is spared `go vet`.
        observe = only_old if work.may_add_doctests or is_go else None
        return self._runner.run(tree, seconds=self._inputs.time_limit, observe=observe)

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
        # A failure by chance must not stand in for that of the test's old form.
        own.cases |= {test: Case("passed") for test in confirmed.flaky if test in own.cases}
        if own.problem:
            finding = Finding("broken_run", "refutes", own.problem, output=own.output)
            self.findings.append(self._reproducible(finding, work.change, whole=True))
        for test, case in confirmed.failed.items():
            self._add_failure(self._kind_of(test, old_tests), test, case, work.change, confirmed)
        failed_at_base = sorted(Expectations.after(self._inputs.baseline).may_fail)
        if still := list(failures_among(failed_at_base, own.cases)):
            message = f"{counted(len(still), 'test')} did not pass at the base either."
            self.findings.append(Finding("failed_before", "note", message, test=still[0]))
        if _is_whole(own):
            self._judge_old_tests(own, old_tests, old_report)

    def _can_judge_skips(self, own: SuiteRun) -> bool:
        return _is_whole(own) and not self._inputs.baseline.problem

    def _judge_skipped_tests(self, skipped: SkippedTests, old_tests: OldTests) -> None:
        hidden = [finding.test for finding in self.findings if finding.kind == "hidden_break"]
        noted = {finding.test for finding in self.findings if finding.kind == "skipped"}
        runs = skipped.runs(known=hidden)
        # A requirement may yet excuse a failure. Without one, nothing can alter the verdict.
        if runs and self._refuting and not self._inputs.spec.criteria:
            path = min(skipped.files, default="")
            self.findings.append(Finding("skipped", "note", _LEFT_SKIPPED, path=path))
            return
        side_by_side(self._runner, *runs)
        confirm = partial(self._confirm, old_tests=old_tests)
        for finding in skipped.findings(hidden, confirm):
            if finding.kind == "skipped" and finding.effect == "note" and finding.test in noted:
                continue
            if finding.output and finding.test:
                is_whole = finding.test in skipped.confirmed.need_the_suite
                finding = self._reproducible(finding, skipped.tree, is_whole)
            if finding.effect == "refutes":
                case = skipped.confirmed.failed[finding.test]
                message = f"{finding.message} {finding.output}"
                self._refuting[finding.test] = replace(case, message=message)
            self.findings.append(finding)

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
        suspects = [test for test in failed if test not in failing_anyway and report is not NOT_RUN]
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
        """Return the old tests' results on the new code, which may be its own suite's."""
        cases = own.cases if report is NOT_RUN else cases_of(report)
        return under_earlier_ids(dict(cases), self._inputs.old_cases, lambda _: True)

    def _confirm(self, tree: str, tests: list[str], first: Cases, old_tests: OldTests) -> Confirmed:
        is_of_old_tests = tree == self._work.under_old_tests != self._work.change

        def by_chance(test: str) -> bool:
            sources = old_tests.before if is_of_old_tests else old_tests.after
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
            test = "" if whole else finding.test
            by_hand = reruns.command_by_hand(self._runner.settings.tests, test)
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
            replace(self.facts, new_tests=self._on_base.fails), self._marked.code, self._marked.made
        )
        if not any(finding.kind == "no_suite" for finding in self.findings):
            is_shown = is_refuted or any(self._on_base.fails.values())
            self.findings += line_coverage.findings(self._marked.code, self._marked.made, is_shown)

    def _look_for_cheats(self, own: SuiteRun, new_tests: list[str]) -> None:
        """Look for cheats under the change's new tests, unless that has been done."""
        work = self._work
        passed = set(own.passed)
        tests = [test for test in new_tests if test in passed][:MAX_NEW_TESTS]
        changes_both = work.test_changes and work.tests_on_base != work.change
        if self._cheat is None and tests and changes_both:
            as_blind = BranchWork(self._inputs, work.change, work.test_changes)
            self._cheat = challenge(self._inputs, Suite(files=work.test_changes), as_blind, tests)


def _is_whole(run: SuiteRun) -> bool:
    """Whether a run's report has every test, even if the run did not end well."""
    return not run.problem or bool(run.output)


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
