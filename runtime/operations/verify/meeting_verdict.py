"""What a meeting leads with, in the room and in the terminal."""

import msgspec

from ....actors.runs.outcome.recommendation import frozen_run
from .. import wording
from ..base import Caller, Operation
from ..finding import find_meeting_to_read
from ..meetings.evidence import Evidence, MeetingView, meeting_view
from .judgment import change_report
from .records import BEST_FIRST, ChangeReport, Verification
from .report import accepted_in, notes_on, report_on


class MeetingVerdict(msgspec.Struct, frozen=True, kw_only=True):
    """The report on a run as a meeting froze it."""

    report: Verification
    branches: dict[str, ChangeReport]  # Every branch, with those that the report leaves out.
    notes: dict[str, list[str]]  # As in the report, for each branch alone.
    doubts: dict[str, list[str]]  # For each branch, what weakens its verdict and is no finding.
    leading: str  # The branch to look at first, if there is any.
    standing: str  # How the branches stand as a whole, where there are several.


class ShowVerdict(Operation[MeetingVerdict], frozen=True):
    """Show the verdict on each of a meeting's branches, and which to look at first."""

    ROUTE = "GET /api/meetings/{meeting}/verdict"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> MeetingVerdict:
        meeting = find_meeting_to_read(caller, self.meeting)
        run = frozen_run(caller.store, meeting)
        view = meeting_view(caller.store, meeting)
        report = report_on(caller.store, run, view)
        branches = {
            branch.id: change_report(caller.store, run, view, branch) for branch in view.branches
        }
        leading = _leading(view, report, branches)
        return MeetingVerdict(
            report=report,
            branches=branches,
            notes={b.id: notes_on(run, view, [b], [branches[b.id]]) for b in view.branches},
            doubts={b.id: wording.doubts(view, b) for b in view.branches},
            leading=leading,
            standing=_standing(view, report, branches, leading),
        )


def _leading(view: MeetingView, report: Verification, branches: dict[str, ChangeReport]) -> str:
    """Return the accepted branch, the recommended one, one that holds a step, or the furthest."""
    reported = {change.branch for change in report.changes}

    def rank(branch: Evidence) -> tuple[bool, bool, bool, int, int]:
        verdict = -BEST_FIRST.index(branches[branch.id].verdict)
        passed = branch.tests.passed if branch.tests else -1
        is_current = branch.id in reported
        return branch.id in view.holding, is_current, bool(branch.tests), verdict, passed

    furthest = max(view.branches, key=rank, default=None)
    return accepted_in(view) or report.recommended or (furthest.id if furthest else "")


def _standing(
    view: MeetingView, report: Verification, branches: dict[str, ChangeReport], leading: str
) -> str:
    if len(branches) < 2:
        return ""
    if accepted_in(view):
        return f"{branches[leading].name} was accepted."
    if view.verifies:
        return report.summary if len(report.changes) > 1 else ""
    if report.recommended:
        return f"{leading} is recommended. {view.grounds}"
    if any(change.verdict == "verified" for change in branches.values()):
        return "No branch passes, except for what is abandoned."
    if leading in view.holding:
        return "No branch passes."
    return f"No branch passes. {leading} has come furthest."
