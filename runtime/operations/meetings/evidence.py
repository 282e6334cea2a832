"""What a meeting is shown. The runtime works it out from the frozen materials."""

import functools

import msgspec

from ....actors.agents.control_tools.reports import Spec
from ....actors.agents.messages import ACTIVITY
from ....actors.board.records import TASKS
from ....actors.board.reviews.deadlocks import Case
from ....actors.evidence import graph, ranking
from ....actors.evidence.appraisal import Appraisal
from ....actors.evidence.graph import GraphModule
from ....actors.kernel.documents import load
from ....actors.meetings.records import NOTES, QUESTIONS, Exchange, Meeting, MeetingDecision, Remark
from ....actors.runs.records import RUNS, Branch, Disputed, Run, SentBack
from ....actors.settings.run import Isolation
from ....actors.verdicts.baseline import not_counted
from ....actors.verdicts.records import (
    Baseline,
    CriterionResult,
    Failure,
    Suite,
    Verdict,
    load_suite,
)
from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ..runs.views import BranchView, Tally, VersionView, branch_views, version_view


class Criterion(msgspec.Struct, frozen=True):
    number: int
    text: str
    tests: list[str]


class Evidence(BranchView, frozen=True, kw_only=True):
    criteria: list[Tally]  # Empty before a first test run.
    results: list[CriterionResult]  # Likewise. Whether each is met, failed or unverified.
    failures: list[Failure]
    held_out_failed: list[str]
    remarks: list[str]
    problem: str
    flaky: list[str]
    touched: list[str]  # Its changes to existing tests and test settings that are left out.
    files: trees.Summary
    lines_added: int
    lines_removed: int
    removed_names: list[str]
    modules: list[GraphModule]
    appraisal: Appraisal | None  # For a branch that passes.
    summary: str  # The coder's own word.


class MeetingView(msgspec.Struct, frozen=True, kw_only=True):
    meeting: str
    run: str
    project: str  # If the board started the run.
    title: str
    open: bool
    opened: float
    reason: str
    escalated: bool
    description: str
    notes: list[Remark]
    decisions: list[MeetingDecision]
    ending: str  # Why it is closed, if it is.
    # Of a meeting on a task's deadlock.
    task: str = ""
    positions: list[str] = []
    # Of a meeting on a run.
    snapshot: str = ""
    kind: str = ""
    blind_tested: bool = False
    tests_tried: bool = True  # Whether they all loaded on the starting code.
    runner: str = ""
    isolation: tuple[Isolation, ...] = ()
    criteria: list[Criterion] = []
    ambiguities: list[str] = []
    supersedes: list[str] = []
    changed_tests: list[
        str
    ] = []  # Existing ones that the tester renamed, or made fail at the start.
    not_counted: dict[str, str] = {}  # Each test that is no evidence, and why.
    sent_back: list[SentBack] = []
    versions: list[VersionView] = []
    spec: str = ""  # The text of one that is suspended.
    test_changes: str = ""  # The diff of the existing test files, old beside new.
    suspended: dict[str, str] = {}  # The spec, the pm or the tester, and why.
    holding: list[str] = []  # Those whose next step a guardrail holds.
    branches: list[Evidence] = []
    suspect: list[str] = []
    disputes: list[Disputed] = []
    recommended: str | None = None
    ranking: list[str] = []
    grounds: str = ""
    invited: list[str] = []
    questions: list[Exchange] = []  # An agent's may have no answer.


def _deadlock_view(store: Store, meeting: Meeting) -> MeetingView:
    case, is_open = load(store, meeting.materials, Case), meeting.closed is None
    with store.read() as txn:
        notes, task = NOTES.values(txn, f"{meeting.id}|"), TASKS.get(txn, meeting.task)
    return MeetingView(
        meeting=meeting.id,
        run=meeting.run,
        project=case.project,
        title=case.title,
        open=is_open,
        opened=meeting.opened,
        reason=meeting.reason,
        escalated=bool(is_open and task and task.gate.needs_owner),
        description=case.asked,
        notes=notes,
        decisions=meeting.decisions,
        ending=meeting.ending,
        task=meeting.task,
        positions=case.positions,
    )


def meeting_view(store: Store, meeting: Meeting) -> MeetingView:
    if meeting.task:
        return _deadlock_view(store, meeting)
    run, is_open = load(store, meeting.materials, Run), meeting.closed is None
    spec = load(store, run.test_inputs.spec, Spec) if run.test_inputs.spec else None
    suite = load_suite(store, run.test_inputs.suite)
    with store.read() as txn:
        activities = ACTIVITY.values(txn, f"{run.id}|")
        notes = NOTES.values(txn, f"{meeting.id}|")
        questions = QUESTIONS.values(txn, f"{meeting.id}|")
        now = RUNS.find(txn, run.id, "run")
    for branch in run.branches.values() if is_open else ():
        branch.abandoned = now.branches[branch.id].abandoned
    covered = {test: (n, *suite.also_for.get(test, ())) for test, n in suite.tests.items()}
    criteria = [
        Criterion(number, text, [test for test in covered if number in covered[test]])
        for number, text in enumerate(spec.criteria if spec else (), 1)
    ]
    branches = [
        _evidence(store, run, run.branches[view.id], view, criteria)
        for view in branch_views(run, activities)
        if spec
    ]
    rewritten = [change for change in suite.files if change.old]
    passing = {b.id: _measures(b) for b in branches if b.passes}
    order, grounds = ranking.rank(passing, [b.id for b in branches if b.abandoned])
    if not order and any(b.verdict == "unverified" and not b.abandoned for b in branches):
        grounds = "No branch is recommended: those whose tests pass have an unverified criterion."
    tested = [(run.branches[b.id].tree, b.failures) for b in branches if b.criteria]
    held = run.latest_version.spec if run.latest_version.state == "suspended" else None
    suspended = {"spec": run.latest_version.reason} if held else {}
    suspended |= {
        r: run.author(r).reason for r in ("pm", "tester") if run.author(r).stage == "stuck"
    }
    return MeetingView(
        meeting=meeting.id,
        run=run.id,
        project=run.settings.project,
        title=run.title,
        open=is_open,
        opened=meeting.opened,
        reason=meeting.reason,
        snapshot=meeting.snapshot,
        escalated=is_open and now.escalated,
        kind=run.kind,
        blind_tested=bool(suite.tests or suite.files),
        tests_tried=suite.all_loaded,
        runner=run.settings.tests.runner,
        isolation=run.settings.isolation,
        description=spec.description if spec else "",
        criteria=criteria,
        ambiguities=spec.ambiguities if spec else [],
        supersedes=spec.supersedes if spec else [],
        changed_tests=[*suite.changed, *suite.renamed],
        not_counted=_not_counted(store, run, suite),
        sent_back=run.sent_back,
        versions=[version_view(store, version) for version in run.versions],
        spec=load(store, held.text, str) if held else "",
        test_changes=git.patch(store, rewritten).decode(errors="replace") if rewritten else "",
        suspended=suspended,
        holding=run.holding,
        branches=branches,
        suspect=ranking.suspect_tests(tested),
        disputes=[dispute for dispute in run.disputes if dispute.version == run.version],
        recommended=next(iter(order), None),
        ranking=order,
        grounds=grounds,
        invited=meeting.invited,
        questions=[*_agents_questions(run, suite.questions), *questions],
        notes=notes,
        decisions=meeting.decisions,
        ending=meeting.ending,
    )


def _not_counted(store: Store, run: Run, suite: Suite) -> dict[str, str]:
    start = (
        load(store, run.test_inputs.baseline, Baseline) if run.test_inputs.baseline else Baseline()
    )
    reasons = {test: why for test, why in not_counted(start).items() if test not in suite.tests}
    if run.test_inputs.baseline and not start.ran:
        reasons["The repository's own tests"] = "tests.baseline is false."
    reasons |= dict.fromkeys(suite.skipped, "This new test is skipped, or is marked to fail.")
    return reasons | dict.fromkeys(suite.assertless, "It asserts nothing.")


def _results(branch: Branch, verdict: Verdict, criteria: list[Criterion]) -> list[CriterionResult]:
    """The runtime's own, and a model's opinion where that has none."""
    results = list(verdict.criteria) or [_from_failures(c, verdict) for c in criteria]
    for number, opinion in branch.current_opinions.items():
        passed = results[number - 1].passed
        results[number - 1] = CriterionResult(
            number, opinion.status, "review", opinion.reason, passed
        )
    return results


def _from_failures(criterion: Criterion, verdict: Verdict) -> CriterionResult:
    """A verdict of format 1 holds only its failures."""
    number, count = criterion.number, len(criterion.tests)
    failed = sum(failure.criterion == number for failure in verdict.failures)
    if not count:
        return CriterionResult(number, "unverified", "nothing")
    return CriterionResult(
        number, "failed" if failed else "met", "test", "", count - failed, failed
    )


def _agents_questions(run: Run, testers: list[str]) -> list[Exchange]:
    exchanges = run.exchanges if run.questioned_work.endswith(f" {run.test_inputs.suite}") else []
    put = {exchange.question for exchange in exchanges}
    return [
        *exchanges,
        *(Exchange("tester", "coder", run.now, q, "") for q in testers if q not in put),
    ]


@functools.lru_cache(maxsize=256)
def _measured(
    store: Store, start: str, tree: str, explanation: str
) -> tuple[trees.Summary, int, int, list[GraphModule]]:
    """An open page asks again at every event."""
    changes = list(trees.diff(store, start, tree))
    modules = graph.changed_modules(store, changes, explanation)
    return trees.summarise(changes), *git.line_counts(store, changes), modules


def _evidence(
    store: Store, run: Run, branch: Branch, view: BranchView, criteria: list[Criterion]
) -> Evidence:
    tested = None if branch.stale else branch.tested
    verdict = load(store, tested.verdict, Verdict) if tested else Verdict()
    results = _results(branch, verdict, criteria) if tested else []
    files, added, removed, modules = _measured(
        store, run.test_inputs.start, branch.tree, branch.current_explanation
    )
    appraised = branch.tests_pass and branch.appraised and branch.appraisal
    appraisal = load(store, branch.appraisal, Appraisal) if appraised else None
    return Evidence(
        **msgspec.structs.asdict(view),
        criteria=[Tally(result.passed, result.failed) for result in results],
        results=results,
        failures=verdict.failures,
        held_out_failed=verdict.held_out_failed or (appraisal.held_out_failed if appraisal else []),
        remarks=verdict.notes,
        problem=verdict.problem,
        flaky=verdict.flaky,
        touched=verdict.touched,
        files=files,
        lines_added=added,
        lines_removed=removed,
        removed_names=[f"{module.path}: {name}" for module in modules for name in module.removed],
        modules=modules,
        appraisal=appraisal,
        summary=branch.summary,
    )


def _measures(b: Evidence) -> ranking.Measures:
    return ranking.measures(
        b.appraisal or Appraisal(),
        touched=len(b.touched),
        removed=len(b.removed_names),
        flaky=len(b.flaky),
        lines=b.lines_added + b.lines_removed,
    )
