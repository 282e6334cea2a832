"""Whether each criterion is met, failed or unverified, by what the runtime has run."""

from collections.abc import Collection, Mapping

from ..agents.control_tools.reports import Spec
from .commands import Checked
from .records import CriterionResult
from .suite_runs import SuiteRun

COPIED = "The code holds values that feedback showed, and has passed no new case since."
REFACTOR = (
    "Its tests pass, which shows that behaviour has stayed, and not that the code is as asked."
)


def results(
    spec: Spec,
    run: SuiteRun,
    blind: Mapping[str, list[int]],
    evidence: Collection[str],
    commands: Mapping[str, Checked],
    copied: Collection[int],
    met_before: Collection[int],
) -> list[CriterionResult]:
    """`blind` gives each test's criteria. `evidence` are those that passed and assert something."""

    def result(number: int) -> CriterionResult:
        tests = [test for test, numbers in blind.items() if number in numbers]
        failed = sum(test in run.failed for test in tests)
        passed = sum(test in evidence for test in tests)
        lines = [check.command for check in spec.commands if check.criterion == number]
        if failed:
            return CriterionResult(number, "failed", "test", "", passed, failed)
        if any(line not in commands for line in lines):
            return CriterionResult(number, "unverified", "command", "It was not run.", passed)
        if not all(commands[line].ok for line in lines):
            return CriterionResult(number, "failed", "command", "; ".join(lines), passed)
        if passed and run.problem:
            return CriterionResult(number, "unverified", "test", "The run is in doubt.", passed)
        if number in copied:
            return CriterionResult(number, "unverified", "test", COPIED, passed)
        has_command = bool(lines) and not any(commands[line].void for line in lines)
        if passed and spec.kind == "refactor" and not has_command:
            return CriterionResult(number, "unverified", "nothing", REFACTOR, passed)
        if passed and spec.kind != "refactor":
            note = "Its tests pass on the starting code too." if number in met_before else ""
            return CriterionResult(number, "met", "test", note, passed)
        if has_command:
            return CriterionResult(number, "met", "command", "; ".join(lines), passed)
        if lines:
            return CriterionResult(number, "unverified", "nothing", "Its command cannot run.")
        return CriterionResult(number, "unverified", "nothing", "No test or command checks it.")

    return [result(number) for number in range(1, len(spec.criteria) + 1)]
