"""A run's report, made from the evidence of its last meeting."""

from collections.abc import Iterator

from ....actors.kernel.documents import load
from ....actors.models.base import Usage
from ....actors.runs.branches.records import BranchVerdict
from ....actors.verdicts.records import CriterionResult
from ....storage.errors import Conflict
from ....storage.text import counted
from ..base import Caller, Operation
from ..finding import find_run_meeting
from ..meetings.evidence import Criterion, Evidence, MeetingView, meeting_view
from .records import ChangeReport, CriterionReport, FindingReport, Outcome, Verification

_OUTCOMES: dict[BranchVerdict, Outcome] = {
    "pass": "verified",
    "unverified": "unverified",
    "fail": "refuted",
}
_BEST_FIRST: tuple[Outcome, ...] = ("verified", "unverified", "refuted")


class GetVerification(Operation[Verification], frozen=True):
    """Show a run's verdict, with each criterion's evidence and the findings."""

    ROUTE = "GET /api/runs/{run}/verification"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> Verification:
        run = caller.run(self.run)
        if not run.last_meeting:
            raise Conflict(f"Run {run.id} has no verdict yet.", f"See `folkmoot status {run.id}`.")
        meeting = find_run_meeting(caller, run.last_meeting)
        caller.authorise_read("evidence", run.id, meeting.materials)
        view = meeting_view(caller.store, meeting)
        changes = [_change(view, branch) for branch in view.branches if not branch.stale]
        verdicts = [change.verdict for change in changes]
        report = Verification(
            verdict=min(verdicts, key=_BEST_FIRST.index, default="unverified"),
            run=run.id,
            summary=view.reason,
            requirement=load(caller.store, run.latest_version.requirement, str),
            base=run.meta.head,
            meeting=view.meeting,
            changes=changes,
            recommended=view.recommended or "",
            usage=sum((branch.usage for branch in view.branches), Usage()),
        )
        return caller.runtime.secrets.hidden_in(report)  # An owner's report is published too.


def _change(view: MeetingView, branch: Evidence) -> ChangeReport:
    return ChangeReport(
        branch=branch.id,
        name=branch.id,
        verdict=_OUTCOMES[branch.verdict],
        summary=branch.reason,
        tests=branch.tests,
        criteria=[_criterion(criterion, branch) for criterion in view.criteria],
        findings=list(_findings(branch)),
    )


def _criterion(criterion: Criterion, branch: Evidence) -> CriterionReport:
    untested = CriterionResult(criterion.number, "unverified", "nothing", "It was not tested.")
    result = branch.results[criterion.number - 1] if branch.results else untested
    return CriterionReport(
        number=criterion.number,
        text=criterion.text,
        status=result.status,
        method=result.method,
        evidence=_evidence(result),
        tests=criterion.tests,
    )


def _evidence(result: CriterionResult) -> str:
    if result.method == "test":
        tests = counted(result.passed + result.failed, "blind test")
        return f"{result.passed} of {tests} passed. {result.note}".strip()
    if result.method == "review":
        return f"In a model's opinion: {result.note}"
    if result.method == "command" and result.status != "unverified":
        return f"By the command {result.note}"
    return result.note or "Nothing checks it."


def _findings(branch: Evidence) -> Iterator[FindingReport]:
    for failure in branch.failures:
        yield FindingReport(
            kind="failed_test",
            title="Tests that fail",
            verdict="refuted",
            test=failure.test,
            criterion=failure.criterion,
            message=failure.message,
        )
