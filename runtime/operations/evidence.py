"""What a meeting is shown. The runtime works it out from the frozen materials."""

import msgspec

from ...actors.agents.messages import ACTIVITY
from ...actors.agents.reports import Spec
from ...actors.kernel.documents import load
from ...actors.meetings.records import NOTES, Decision, Meeting, Remark
from ...actors.runs.records import RUNS, Branch, Run
from ...actors.testing.records import Failure, Suite, Verdict
from ...storage import git, trees
from ...storage.store import Store
from .views import BranchView, Tally, branch_view


class Criterion(msgspec.Struct, frozen=True):
    number: int
    text: str
    tests: list[str]


class Evidence(BranchView, frozen=True, kw_only=True):
    criteria: list[Tally]  # Empty before a first test run.
    failures: list[Failure]
    problem: str
    flaky: list[str]
    touched: list[str]  # Its changes to existing tests and test settings, which did not count.
    files: trees.Summary
    lines_added: int
    lines_removed: int
    summary: str  # The coder's own word.


class MeetingView(msgspec.Struct, frozen=True, kw_only=True):
    meeting: str
    run: str
    title: str
    open: bool
    reason: str
    kind: str
    blind_tested: bool
    description: str
    criteria: list[Criterion]
    ambiguities: list[str]
    supersedes: list[str]
    test_changes: str  # The diff of the existing test files, old beside new.
    suspended: dict[str, str]  # The pm or the tester, and why.
    branches: list[Evidence]
    recommended: str | None
    grounds: str
    invited: list[str]
    notes: list[Remark]
    decisions: list[Decision]


def meeting_view(store: Store, meeting: Meeting) -> MeetingView:
    run = load(store, meeting.materials, Run)
    spec = load(store, run.grounds.spec, Spec) if run.grounds.spec else None
    suite = load(store, run.grounds.suite, Suite) if run.grounds.suite else Suite()
    with store.read() as txn:
        activities = ACTIVITY.values(txn, f"{run.id}|")
        notes = NOTES.values(txn, f"{meeting.id}|")
        now = RUNS.find(txn, run.id, "run")
    for branch in run.branches.values() if meeting.closed is None else ():
        branch.abandoned = now.branches[branch.id].abandoned
    criteria = [
        Criterion(number, text, [test for test, n in suite.tests.items() if n == number])
        for number, text in enumerate(spec.criteria if spec else (), 1)
    ]
    branches = [
        _evidence(store, run, branch, branch_view(branch, activities), criteria)
        for branch in run.branches.values()
        if spec
    ]
    rewritten = [change for change in suite.files if change.old]
    recommended, grounds = _recommend(branches)
    return MeetingView(
        meeting=meeting.id,
        run=run.id,
        title=run.title,
        open=meeting.closed is None,
        reason=meeting.reason,
        kind=run.kind,
        blind_tested=bool(suite.tests or suite.files),
        description=spec.description if spec else "",
        criteria=criteria,
        ambiguities=spec.ambiguities if spec else [],
        supersedes=spec.supersedes if spec else [],
        test_changes=git.patch(store, rewritten).decode(errors="replace") if rewritten else "",
        suspended={
            r: run.author(r).reason for r in ("pm", "tester") if run.author(r).stage == "stuck"
        },
        branches=branches,
        recommended=recommended,
        grounds=grounds,
        invited=meeting.invited,
        notes=notes,
        decisions=meeting.decisions,
    )


def _evidence(
    store: Store, run: Run, branch: Branch, view: BranchView, criteria: list[Criterion]
) -> Evidence:
    verdict = load(store, branch.tested.verdict, Verdict) if branch.tested else Verdict()
    failing = [failure.criterion for failure in verdict.failures]
    changes = list(trees.diff(store, run.grounds.start, branch.tree))
    added, removed = git.line_counts(store, changes)
    return Evidence(
        **msgspec.structs.asdict(view),
        criteria=[
            Tally(len(c.tests) - failing.count(c.number), failing.count(c.number))
            for c in criteria
            if branch.tested
        ],
        failures=verdict.failures,
        problem=verdict.problem,
        flaky=verdict.flaky,
        touched=verdict.touched,
        files=trees.summarise(changes),
        lines_added=added,
        lines_removed=removed,
        summary=branch.summary,
    )


def _recommend(branches: list[Evidence]) -> tuple[str | None, str]:
    passing = [branch for branch in branches if branch.passes and not branch.abandoned]
    if not passing:
        return None, "No branch passes."
    best = min(
        passing, key=lambda b: (len(b.touched), len(b.flaky), b.lines_added + b.lines_removed)
    )
    if len(passing) == 1:
        return best.id, "It is the only branch that passes."
    order = "fewest changes to existing tests, then fewest flaky tests, then smallest diff"
    return best.id, f"It is first of the {len(passing)} that pass, by {order}."
