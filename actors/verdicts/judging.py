"""The verdict on one branch."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from ...storage.content import trees
from ...storage.text import path_text
from . import commands, contract, copying, layout, specs
from .baseline import results
from .blind import BlindTests
from .branch_runs import BranchRuns
from .challenges import challenge
from .commands import CommandResult
from .criteria import CriteriaCheck
from .feedback import MAX_FAILURES, LeakFilter
from .findings import Finding, Submission
from .inputs import VerdictInputs
from .records import Failure, Revealed, Suite, Verdict, load_suite
from .runners.cases import function_of
from .submitted.reruns import command_to_reproduce
from .submitted.runs import ChangeRuns, weightiest_first
from .submitted.work import MarkedCode, Marker, SubmittedWork
from .suite_runs import SuiteRun, test_files
from .work import BranchWork

ONLY_WITH_TESTS = "It fails only with the blind tests. If they are at fault, dispute this command."
CODERS_DISPLACED = "The coder's {} is not delivered: the tester's has the same name."
TESTERS_DISPLACED = "The tester's {} is not delivered with the change, whose tests it clashes with."
NO_REFACTOR = "A refactor must change the code, and this changes only comments, layout or prose."


class Judge:
    """Runs the tests and the commands on one branch, and gives the verdict."""

    def __init__(
        self,
        inputs: VerdictInputs,
        suite: Suite,
        branch: str,
        accepted: Collection[str] = (),
        submitted: Submission | None = None,
    ) -> None:
        """`accepted` are the files whose change by the coder a person has accepted by name."""
        self.inputs = inputs
        self.suite = suite
        self.work = BranchWork(inputs, branch, suite.files, accepted)
        if submitted:
            self.work = SubmittedWork(inputs, branch, suite.files, accepted, submitted=submitted)
        self._blind = BlindTests(inputs, suite)

    def verdict(self, last: Verdict, suite_ref: str, marker: Marker | None = None) -> Verdict:
        """Judge the branch. `last` is the verdict that the coder was last told of.

        With a `marker`, the coverage of a submitted change is measured too.
        """
        work = self.work
        if not isinstance(work, SubmittedWork):
            known_failures = {failure.test for failure in last.failures}
            runs = BranchRuns(self.inputs, self.suite, work, known_failures)
            return self._verdict(runs, last, suite_ref)
        runs = ChangeRuns(work, self.suite, marker(work) if marker else MarkedCode())
        verdict = self._verdict(runs, last, suite_ref)
        findings = [*runs.findings, *self._findings_in(verdict, runs.findings, work.change)]
        return replace(verdict, findings=list(weightiest_first(findings)), change=runs.facts)

    def _findings_in(self, verdict: Verdict, known: list[Finding], tree: str) -> Iterator[Finding]:
        """Yield a submitted change's failed commands, and a problem that no test run explains."""
        for failure in verdict.failures:
            if failure.test.startswith(commands.PROMPT):
                yield Finding(
                    kind="command",
                    effect="refutes",
                    message="The command fails on the change.",
                    test=failure.test,
                    output=failure.message,
                    command=command_to_reproduce(self.inputs.runner, tree, failure.test),
                    by_hand=failure.test.removeprefix(commands.PROMPT),
                    tree=tree,
                )
        if verdict.problem and not any(finding.kind == "broken_run" for finding in known):
            yield Finding("cheat", "refutes", verdict.problem)

    def _verdict(self, runs: BranchRuns | ChangeRuns, last: Verdict, suite_ref: str) -> Verdict:
        inputs = self.inputs
        work = self.work
        is_submitted = isinstance(work, SubmittedWork)
        run = runs.run()
        blind = self._blind.criteria(run.cases)
        passed = [test for test in run.passed if test in blind]
        if run.ok:
            run.problem = self._lack_of_work() or challenge(inputs, self.suite, work, passed)
        command_results = self._run_commands() if run.ok or is_submitted else {}

        assertless = set(map(function_of, self._blind.ids_of(self.suite.assertless, run.cases)))
        evidence = {test for test in passed if function_of(test) not in assertless}
        revealed = self._still_revealed(last, run, evidence)
        copied: list[int] = []
        if run.ok:
            public = f"{specs.render(inputs.spec)}\n{work.old_code}"
            copied = copying.copied(revealed, work.added_code, public)

        leak_filter = self._leak_filter()
        held_out = self._blind.ids_of(self.suite.held_out, run.cases)
        failures = [
            leak_filter.failure(test, case, blind.get(test, [0])[0])
            for test, case in run.failed.items()
            if test not in held_out
        ]
        # The values of a test with no criterion are watched for too, under the first criterion.
        in_feedback = [
            replace(failure, criterion=failure.criterion or 1)
            for failure in failures[:MAX_FAILURES]
            if failure.test in blind
        ]
        notes = [result.note for result in command_results.values() if result.note]
        for path in work.layout.displaced:
            notes.append((TESTERS_DISPLACED if is_submitted else CODERS_DISPLACED).format(path))
        criteria = CriteriaCheck(
            spec=inputs.spec,
            run=run,
            blind=blind,
            evidence=evidence,
            commands=command_results,
            copied=copied,
            met_before=self.suite.met_before,
        )
        return Verdict(
            passed=len(run.passed),
            failures=failures + self._command_failures(command_results, leak_filter),
            problem=f"{run.problem}\n{leak_filter.prose(run.output)}".strip(),
            flaky=sorted(runs.flaky),
            touched=work.layout.withheld,
            whole=runs.ran_whole_suite,
            criteria=criteria.results(),
            held_out_failed=[test for test in run.failed if test in held_out],
            notes=notes,
            revealed=copying.revealed(revealed, in_feedback, work, self._blind_text()),
            copied=copied,
            tree=work.tree,
            suite=suite_ref,
            faults_of_tests=self._faults_of_tests(command_results),
        )

    def _run_commands(self) -> dict[str, CommandResult]:
        inputs = self.inputs
        work = self.work
        tests = inputs.runner.settings.tests
        lines = [*tests.verify, *tests.lint, *(check.command for check in inputs.spec.commands)]
        # The author of a submitted change does not answer for the tester's files.
        tree = work.change if isinstance(work, SubmittedWork) else work.layout.delivered
        return {
            line: commands.check(
                inputs.runner,
                line,
                inputs.start,
                tree,
                work.without_blind_tests.delivered,
            )
            for line in dict.fromkeys(lines)
        }

    def _faults_of_tests(self, command_results: dict[str, CommandResult]) -> dict[str, str]:
        inputs = self.inputs
        faults: dict[str, str] = {}
        for line, result in command_results.items():
            if not result.by_blind_tests:
                continue
            laid = layout.overlay(inputs.store, inputs.start, self.suite.files)
            output = commands.fault_of_tests(
                inputs.runner,
                line,
                result,
                tests_on_start=contract.with_stubs(inputs.store, laid, inputs.spec.contract),
                files=[path_text(change.path) for change in self.suite.files],
                tests=self.suite.tests,
            )
            if output is not None:
                faults[line] = output
        return faults

    def _command_failures(
        self, command_results: dict[str, CommandResult], leak_filter: LeakFilter
    ) -> list[Failure]:
        numbers = {check.command: check.criterion for check in self.inputs.spec.commands}
        failures: list[Failure] = []
        for line, result in command_results.items():
            message = result.message
            if result.by_blind_tests:
                message = "\n".join(
                    [ONLY_WITH_TESTS, *map(leak_filter.prose, message.splitlines())]
                )
            if not result.ok:
                failure = Failure(
                    f"{commands.PROMPT}{line}", "failed", numbers.get(line, 0), message
                )
                failures.append(replace(failure, by_blind_tests=result.by_blind_tests))
        return failures

    def _still_revealed(self, last: Verdict, run: SuiteRun, evidence: set[str]) -> list[Revealed]:
        """Return the revealed values, less those of the criteria that are now cleared of copying.

        A criterion is cleared by a new case that the suspected code passes, and that the code
        failed before it was told the values.
        """
        inputs = self.inputs
        if not (run.ok and last.copied and last.tree == self.work.tree):
            return last.revealed
        earlier = BlindTests(inputs, load_suite(inputs.store, last.suite))
        new_cases = evidence - earlier.criteria(run.cases).keys()
        blind = self._blind.criteria(run.cases)
        cleared: set[int] = set()
        for number in last.copied:
            tests = {test for test in new_cases if number in blind[test]}
            tree_before_feedback = next(
                entry.tree for entry in last.revealed if entry.criterion == number
            )
            if tests and not tests <= self._passing_on(tree_before_feedback):
                cleared.add(number)
        return [entry for entry in last.revealed if entry.criterion not in cleared]

    def _passing_on(self, branch: str) -> set[str]:
        runner = self.inputs.runner
        tree = BranchWork(self.inputs, branch, self.suite.files).layout.guarded
        files = [] if self.inputs.baseline.ran else test_files(runner, self.suite.files)
        return set(results(runner, tree, files).passed)

    def _lack_of_work(self) -> str:
        """Return why a refactor was not made, if it was not.

        Its tests pass at the start, so they cannot show that.
        """
        inputs = self.inputs
        if inputs.spec.kind != "refactor":
            return ""
        for module in inputs.spec.contract:
            if not trees.lookup(inputs.store, self.work.tree, module.path.encode()):
                return f"The contract names {module.path}, and there is no such file."
        return "" if self.work.changes_code() else NO_REFACTOR

    def _blind_text(self) -> str:
        files = (change.new for change in self.suite.files)
        texts = [trees.content(self.inputs.store, f) for f in files if f and f.size <= trees.CHUNK]
        return b"\n".join(texts).decode(errors="replace")

    def _leak_filter(self) -> LeakFilter:
        inputs = self.inputs
        work = self.work
        profile = inputs.runner.profile
        blind = {change.path for change in self.suite.files if not work.sides.mixture(change.path)}
        files = trees.files(inputs.store, work.layout.delivered)
        visible = {path_text(path) for path in files if path not in blind}
        sources = [c for c in self.suite.files if path_text(c.path).endswith(profile.sources)]
        public = f"{specs.render(inputs.spec)}\n{work.added_code}"
        return LeakFilter.over(inputs.store, sources, public, visible, profile.quotes)
