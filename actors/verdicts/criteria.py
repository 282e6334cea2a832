"""Whether each criterion is met, failed or unverified, by what the runtime has run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..agents.control_tools.reports import Spec
from .commands import CommandResult
from .records import CriterionResult
from .suite_runs import SuiteRun

COPIED = "The code holds values that feedback showed, and has passed no new case since."
REFACTOR = (
    "Its tests pass, which shows that behaviour has stayed, and not that the code is as asked."
)


@dataclass(frozen=True, kw_only=True)
class CriteriaCheck:
    """What has been run on a branch, from which each criterion's status follows."""

    spec: Spec
    run: SuiteRun
    blind: Mapping[str, list[int]]  # Each blind test's criteria.
    evidence: Collection[str]  # The blind tests that passed, and that assert something.
    commands: Mapping[str, CommandResult]
    copied: Collection[int]
    met_before: Collection[int]

    def results(self) -> list[CriterionResult]:
        return [self._result(number) for number in range(1, len(self.spec.criteria) + 1)]

    def _result(self, number: int) -> CriterionResult:
        tests = [test for test, numbers in self.blind.items() if number in numbers]
        failed = sum(test in self.run.failed for test in tests)
        passed = sum(test in self.evidence for test in tests)
        lines = [check.command for check in self.spec.commands if check.criterion == number]
        if failed:
            return CriterionResult(number, "failed", "test", "", passed, failed)
        if any(line not in self.commands for line in lines):
            return CriterionResult(number, "unverified", "command", "It was not run.", passed)
        if not all(self.commands[line].ok for line in lines):
            return CriterionResult(number, "failed", "command", "; ".join(lines), passed)
        return self._result_with_no_failure(number, passed, lines)

    def _result_with_no_failure(
        self, number: int, passed: int, lines: list[str]
    ) -> CriterionResult:
        """`passed` counts the criterion's tests that are evidence, and `lines` are its commands."""
        if passed and self.run.problem:
            return CriterionResult(number, "unverified", "test", "The run is in doubt.", passed)
        if number in self.copied:
            return CriterionResult(number, "unverified", "test", COPIED, passed)
        has_command = bool(lines) and not any(self.commands[line].cannot_run for line in lines)
        if passed and self.spec.kind == "refactor" and not has_command:
            return CriterionResult(number, "unverified", "nothing", REFACTOR, passed)
        if passed and self.spec.kind != "refactor":
            note = "Its tests pass on the starting code too." if number in self.met_before else ""
            return CriterionResult(number, "met", "test", note, passed)
        if has_command:
            return CriterionResult(number, "met", "command", "; ".join(lines), passed)
        if lines:
            return CriterionResult(number, "unverified", "nothing", "Its command cannot run.")
        return CriterionResult(number, "unverified", "nothing", "No test or command checks it.")
