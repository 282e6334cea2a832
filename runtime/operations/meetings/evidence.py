"""What a meeting is shown. The runtime works it out from the frozen materials."""

import msgspec
from msgspec.structs import replace

from ....actors.agents.control_tools.reports import Spec
from ....actors.agents.messages import ACTIVITY
from ....actors.board.reviews.deadlocks import Case
from ....actors.board.tasks.records import TASKS
from ....actors.evidence import ranking
from ....actors.evidence.appraisal import Appraisal
from ....actors.evidence.graph import GraphModule
from ....actors.kernel.documents import load
from ....actors.meetings.records import (
    QUESTIONS,
    Exchange,
    Meeting,
    MeetingDecision,
    Remark,
    notes_of,
)
from ....actors.runs.branches.records import Branch, Disputed
from ....actors.runs.outcome import recommendation
from ....actors.runs.outcome.recommendation import Measured
from ....actors.runs.records import MAIN, RUNS, Run
from ....actors.runs.spec import alignment
from ....actors.runs.spec.records import SentBack
from ....actors.settings.run import Isolation
from ....actors.verdicts.baseline import not_counted
from ....actors.verdicts.findings import ChangeFacts, Finding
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
    # These two are for a submitted change, or a repair of one.
    findings: list[Finding] = []
    change: ChangeFacts | None = None
    submitted: bool = False  # It is such a change itself, and so has no coder.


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
    verifies: bool = False  # The run is a verification.
    concludes: bool = False  # The run has ended on this verdict. A decision takes it up again.
    blind_tested: bool = False
    tests_tried: bool = True  # Whether they all loaded on the starting code.
    runner: str = ""
    isolation: tuple[Isolation, ...] = ()
    criteria: list[Criterion] = []
    ambiguities: list[str] = []
    supersedes: list[str] = []
    # Existing tests that the tester renamed, or made fail at the start.
    changed_tests: list[str] = []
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
    grounds: str = ""  # The reason for that ranking.
    invited: list[str] = []
    can_answer: list[str] = []  # The pm, the tester and the branches that a question can be put to.
    alignment: list[str] = []  # How it came out, and then each example that is not agreed on.
    questions: list[Exchange] = []  # One with no answer is open.

    @property
    def open_questions(self) -> list[Exchange]:
        return [exchange for exchange in self.questions if not exchange.answer]


def meeting_view(store: Store, meeting: Meeting) -> MeetingView:
    return _deadlock_view(store, meeting) if meeting.task else _run_meeting_view(store, meeting)


def _deadlock_view(store: Store, meeting: Meeting) -> MeetingView:
    case = load(store, meeting.materials, Case)
    is_open = meeting.closed is None
    with store.read() as txn:
        notes = notes_of(txn, meeting)
        task = TASKS.get(txn, meeting.task)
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


def _run_meeting_view(store: Store, meeting: Meeting) -> MeetingView:
    run = recommendation.frozen_run(store, meeting)
    is_open = meeting.closed is None
    spec = load(store, run.test_inputs.spec, Spec) if run.test_inputs.spec else None
    suite = load_suite(store, run.test_inputs.suite)
    with store.read() as txn:
        activities = ACTIVITY.values(txn, f"{run.id}|")
        notes = notes_of(txn, meeting)
        questions = QUESTIONS.values(txn, f"{meeting.id}|")
        current = RUNS.find(txn, run.id, "run")
    criteria = _criteria(spec, suite) if spec else []
    measured = recommendation.measure_branches(store, run)
    recommended = recommendation.recommend(run, measured)
    branches = [
        _evidence(run.branches[view.id], view, measured[view.id], criteria)
        for view in branch_views(run, activities)
        if view.id in measured
    ]
    tested = [(run.branches[b.id].tree, b.failures) for b in branches if b.criteria]
    return MeetingView(
        meeting=meeting.id,
        run=run.id,
        project=run.settings.project,
        title=run.meta.title,
        open=is_open,
        opened=meeting.opened,
        reason=meeting.reason,
        snapshot=meeting.snapshot,
        escalated=is_open and current.meetings.escalated,
        kind=run.kind,
        verifies=run.verification is not None,
        concludes=current.state == "concluded" and current.last_meeting == meeting.id,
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
        sent_back=run.checks.sent_back,
        versions=[version_view(store, version) for version in run.versions],
        spec=_suspended_spec_text(store, run),
        test_changes=_rewritten_tests(store, suite),
        suspended=_suspended(run),
        holding=run.holding,
        branches=branches,
        suspect=ranking.suspect_tests(tested),
        disputes=[d for d in run.checks.disputes if d.of_spec or d.version == run.version],
        recommended=recommended.best,
        ranking=recommended.ranking,
        grounds=recommended.reason,
        invited=meeting.invited,
        can_answer=list(run.who_can_answer()),
        alignment=_alignment(run),
        questions=_questions(run, suite, recommended.best, questions),
        notes=notes,
        decisions=meeting.decisions,
        ending=meeting.ending,
    )


def _criteria(spec: Spec, suite: Suite) -> list[Criterion]:
    covers = {test: (number, *suite.also_for.get(test, ())) for test, number in suite.tests.items()}
    return [
        Criterion(number, text, [test for test in covers if number in covers[test]])
        for number, text in enumerate(spec.criteria, 1)
    ]


def _suspended(run: Run) -> dict[str, str]:
    """Return why the spec, the pm or the tester is suspended, for each that is."""
    reasons: dict[str, str] = {}
    version = run.latest_version
    if version.state == "suspended" and version.spec:
        reasons["spec"] = version.reason
    for role in ("pm", "tester"):
        if run.specifier(role).stage == "stuck":
            reasons[role] = run.specifier(role).reason
    return reasons


def _suspended_spec_text(store: Store, run: Run) -> str:
    version = run.latest_version
    if version.state == "suspended" and version.spec:
        return load(store, version.spec.text, str)
    return ""


def _rewritten_tests(store: Store, suite: Suite) -> str:
    """Return the tester's changes to existing files, as a patch."""
    changes = [change for change in suite.files if change.old]
    return git.patch(store, changes).decode(errors="replace") if changes else ""


def _not_counted(store: Store, run: Run, suite: Suite) -> dict[str, str]:
    """Return each test that is no evidence, and why."""
    ref = run.test_inputs.baseline
    baseline = load(store, ref, Baseline) if ref else Baseline()
    reasons = {test: why for test, why in not_counted(baseline).items() if test not in suite.tests}
    if ref and not baseline.ran:
        reasons["The repository's own tests"] = "tests.baseline is false."
    reasons |= dict.fromkeys(suite.skipped, "This new test is skipped, or is marked to fail.")
    return reasons | dict.fromkeys(suite.assertless, "It asserts nothing.")


def _results(branch: Branch, verdict: Verdict, criteria: list[Criterion]) -> list[CriterionResult]:
    """Return the runtime's result for each criterion, or a model's opinion where it has none."""
    results = list(verdict.criteria) or [_from_failures(c, verdict) for c in criteria]
    for number, opinion in branch.current_opinions.items():
        passed = results[number - 1].passed
        results[number - 1] = CriterionResult(
            number, opinion.status, "review", opinion.reason, passed
        )
    return results


def _from_failures(criterion: Criterion, verdict: Verdict) -> CriterionResult:
    """Work a result out for a verdict of format 1, which holds only its failures."""
    if not criterion.tests:
        return CriterionResult(criterion.number, "unverified", "nothing")
    failed = sum(failure.criterion == criterion.number for failure in verdict.failures)
    passed = len(criterion.tests) - failed
    status = "failed" if failed else "met"
    return CriterionResult(criterion.number, status, "test", passed=passed, failed=failed)


def _alignment(run: Run) -> list[str]:
    """A suspended spec's reason says the same, and so stands alone."""
    if not run.version or run.spec_is_suspended:
        return []
    version = run.versions[run.version - 1]
    summary = alignment.summary(version)
    doubts = [str(each) for each in version.examples if each.is_answered and not each.agreed]
    return [summary, *doubts] if summary else []


def _questions(
    run: Run, suite: Suite, best: str | None, by_people: list[Exchange]
) -> list[Exchange]:
    """Return the agents' questions and then people's. A person who puts an open one closes it."""
    furthest = run.furthest_branch(run.version)
    coder = best or (furthest.id if furthest else MAIN)
    exchanges: list[Exchange] = []
    others = list(by_people)
    for exchange in _agents_questions(run, suite.questions):
        if exchange.to == "coder":
            exchange = replace(exchange, to=coder)
        puts = (e for e in others if (e.to, e.question) == (exchange.to, exchange.question))
        if not exchange.answer and (put := next(puts, None)):
            others.remove(put)
            exchange = replace(exchange, answer=put.answer)
        exchanges.append(exchange)
    return exchanges + others


def _agents_questions(run: Run, testers_questions: list[str]) -> list[Exchange]:
    """Return the agents' exchanges, and then the tester's questions that no coder has answered."""
    if not run.settings.meetings.questions:
        return []
    stale = {branch.id for branch in run.branches.values() if branch.stale}
    exchanges = [exchange for exchange in run.questions.exchanges if exchange.to not in stale]
    asked = {exchange.question for exchange in exchanges}
    unasked = [question for question in testers_questions if question not in asked]
    return [
        *exchanges,
        *(Exchange("tester", "coder", run.bookkeeping.now, text, "") for text in unasked),
    ]


def _evidence(
    branch: Branch, view: BranchView, measured: Measured, criteria: list[Criterion]
) -> Evidence:
    changes, verdict, appraisal = measured
    results = _results(branch, verdict, criteria) if verdict else []
    verdict = verdict or Verdict()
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
        files=changes.files,
        lines_added=changes.lines_added,
        lines_removed=changes.lines_removed,
        removed_names=changes.removed_names,
        modules=changes.modules,
        appraisal=appraisal,
        summary=branch.coder.summary,
        findings=verdict.findings,
        change=verdict.change,
        submitted=branch.submission is not None,
    )
