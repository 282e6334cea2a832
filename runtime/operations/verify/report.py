"""A run's report, made from the evidence of a meeting."""

from collections.abc import Iterator
from pathlib import Path

from ....actors.agents.messages import ACTIVITY
from ....actors.kernel.documents import load
from ....actors.models.base import Usage
from ....actors.runs.outcome.recommendation import frozen_run
from ....actors.runs.records import MAIN, WORKING, Run
from ....actors.runs.verifying.course import NO_MODEL
from ....storage.db.store import Store
from ....storage.errors import Conflict
from ....storage.files import git
from ....storage.text import counted, headline, path_text
from ...config.settings import FILE
from ..base import Caller, Operation
from ..finding import find_meeting_to_read
from ..meetings.evidence import Evidence, MeetingView, meeting_view
from .judgment import change_report
from .records import BEST_FIRST, ChangeReport, Verification


class GetVerification(Operation[Verification], frozen=True):
    """Show a run's verdict, with each criterion's evidence and the findings."""

    ROUTE = "GET /api/runs/{run}/verification"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> Verification:
        run = caller.run(self.run)
        if not run.last_meeting or (run.verification and run.state in WORKING):
            raise Conflict(f"Run {run.id} has no verdict yet.", f"See `folkmoot status {run.id}`.")
        meeting = find_meeting_to_read(caller, run.last_meeting)
        store = caller.store
        report = report_on(store, frozen_run(store, meeting), meeting_view(store, meeting))
        return caller.runtime.secrets.hidden_in(report)  # An owner's report is published too.


def report_on(store: Store, run: Run, view: MeetingView) -> Verification:
    """Return the report on a run as one of its meetings froze it. Nothing in it is masked yet."""
    branches = _reported_branches(run, view)
    changes = [change_report(store, run, view, branch) for branch in branches]
    # A repair is offered beside the verdict, and does not alter it.
    judged = [change for change in changes if not change.repairs] or changes
    best = min(judged, key=lambda change: _rank(view, change), default=None)
    verified = [change for change in changes if change.verdict == "verified"]
    recommended = min(verified, key=lambda change: _rank(view, change), default=None)
    with store.read() as txn:
        activities = ACTIVITY.values(txn, f"{run.id}|")
    return Verification(
        verdict=best.verdict if best else "unverified",
        run=run.id,
        summary=_summary(judged, best, recommended) if best else view.reason,
        requirement=load(store, run.latest_version.requirement, str).strip(),
        base=run.meta.head,
        folder=_folder_in_repository(run),
        meeting=view.meeting,
        changes=changes,
        recommended=recommended.branch if recommended else "",
        notes=notes_on(run, view, branches, judged),
        usage=sum((activity.usage for activity in activities), Usage()),
    )


def accepted_in(view: MeetingView) -> str:
    """Return the branch that the meeting has accepted, or "" if there is none."""
    last = view.decisions[-1] if view.decisions else None
    is_of_a_branch = last is not None and any(b.id == last.target for b in view.branches)
    return last.target if last and last.verb == "accept" and is_of_a_branch else ""


def _reported_branches(run: Run, view: MeetingView) -> list[Evidence]:
    """Return the submitted changes and their repairs or, of any other run, what was accepted."""
    accepted = [branch for branch in view.branches if branch.id == accepted_in(view)]
    if accepted and not run.verification:
        return accepted

    def is_reported(branch: Evidence) -> bool:
        if run.branches[branch.id].submission or branch in accepted:
            return True
        is_a_copy = branch.id == MAIN and run.verification is not None
        return not (is_a_copy or branch.stale or branch.abandoned or branch.suspension == "fork")

    return list(filter(is_reported, view.branches))


def _rank(view: MeetingView, change: ChangeReport) -> tuple[int, int]:
    order = [*view.ranking, change.branch]
    return BEST_FIRST.index(change.verdict), order.index(change.branch)


def _summary(
    judged: list[ChangeReport], best: ChangeReport, recommended: ChangeReport | None
) -> str:
    summary = best.summary
    if len(judged) > 1:
        verified = sum(change.verdict == "verified" for change in judged)
        count = (
            f"{verified or 'None'} of the {len(judged)} changes {'are' if verified > 1 else 'is'}"
        )
        summary = f"{count} verified." + (f" The best is {best.name}." if verified else "")
    if recommended and recommended.repairs:
        summary += f" The repair {recommended.name} is verified."
    return summary


def _folder_in_repository(run: Run) -> str:
    folder = Path(run.settings.repo)
    repository = git.repository(folder) if folder.is_dir() else None
    return path_text(repository.prefix) if repository else ""


def notes_on(
    run: Run, view: MeetingView, branches: list[Evidence], judged: list[ChangeReport]
) -> list[str]:
    """Return what else a reader should know of these branches, and the ways on from `judged`."""
    return list(dict.fromkeys([*_notes(run, view, branches), *ways_on(run, judged)]))


def _notes(run: Run, view: MeetingView, branches: list[Evidence]) -> Iterator[str]:
    if view.criteria and run.settings.model.startswith("replay:"):
        yield "The model's replies are replayed. Everything else is real."
    if not run.settings.sandbox.enabled:
        yield "There was no sandbox."
    yield from (f"The spec leaves open: {text}" for text in view.ambiguities)
    checks = run.verification.failure_checks if run.verification else []
    if invented := {check.test for check in checks if check.conclusion == "invented"}:
        tests = counted(len(invented), "failing test")
        yield f"{tests} went beyond the requirement, and did not count against any change."
    for branch in branches:
        name = f"{branch.id}: " if len(branches) > 1 else ""
        yield from (name + note for note in _notes_of_branch(run, branch) if note)


def ways_on(run: Run, changes: list[ChangeReport]) -> Iterator[str]:
    """Say how a change that may well be right can get a verdict."""
    findings = (finding for change in changes for finding in change.findings)
    kinds = {finding.kind for finding in findings if finding.verdict == "unverified"}
    if "rewritten" in kinds and run.verification and not run.verification.has_requirement:
        yield (
            "If the old tests are rewritten on purpose, give a requirement that says so, "
            f'or set verify.rewritten = "allow" in the base\'s {FILE}.'
        )
    if run.obstacle == NO_MODEL:
        yield "For a model, set ANTHROPIC_API_KEY or OPENAI_API_KEY, or pass --model or --agent."


def _notes_of_branch(run: Run, branch: Evidence) -> Iterator[str]:
    if submission := run.branches[branch.id].submission:
        if FILE in (*branch.files.added, *branch.files.modified, *branch.files.removed):
            yield f"The change's {FILE} did not count. The settings are the base's."
        if submission.outside:
            paths = headline(", ".join(submission.outside), 300)
            yield f"These changes are outside the folder, and were left out: {paths}"
    if branch.change:
        yield branch.change.coverage_problem
    if branch.appraisal:
        yield branch.appraisal.problem
    yield from branch.remarks
