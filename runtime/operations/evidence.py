"""What a meeting is shown. The runtime works it out from the frozen materials."""

import functools

import msgspec

from ...actors.agents.messages import ACTIVITY
from ...actors.agents.reports import Spec
from ...actors.board.deadlocks import Case
from ...actors.board.records import TASKS
from ...actors.evidence import graph, ranking
from ...actors.evidence.appraisal import Appraisal
from ...actors.evidence.graph import GraphModule
from ...actors.kernel.documents import load
from ...actors.meetings.records import NOTES, QUESTIONS, Exchange, Meeting, MeetingDecision, Remark
from ...actors.runs.records import RUNS, Branch, Disputed, Run
from ...actors.settings import Isolation
from ...actors.testing.records import Failure, Verdict, load_suite
from ...storage import git, trees
from ...storage.store import Store
from .views import BranchView, Tally, VersionView, branch_views, version_view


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
    # Of a meeting on a task's deadlock.
    task: str = ""
    positions: list[str] = []
    # Of a meeting on a run.
    snapshot: str = ""
    kind: str = ""
    blind_tested: bool = False
    tests_tried: bool = True  # Whether they could be run against the stubs.
    runner: str = ""
    isolation: tuple[Isolation, ...] = ()
    criteria: list[Criterion] = []
    ambiguities: list[str] = []
    supersedes: list[str] = []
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
        escalated=bool(is_open and task and task.gate.escalated),
        description=case.asked,
        notes=notes,
        decisions=meeting.decisions,
        task=meeting.task,
        positions=case.positions,
    )


def meeting_view(store: Store, meeting: Meeting) -> MeetingView:
    if meeting.task:
        return _deadlock_view(store, meeting)
    run, is_open = load(store, meeting.materials, Run), meeting.closed is None
    spec = load(store, run.grounds.spec, Spec) if run.grounds.spec else None
    suite = load_suite(store, run.grounds.suite)
    with store.read() as txn:
        activities = ACTIVITY.values(txn, f"{run.id}|")
        notes = NOTES.values(txn, f"{meeting.id}|")
        questions = QUESTIONS.values(txn, f"{meeting.id}|")
        now = RUNS.find(txn, run.id, "run")
    for branch in run.branches.values() if is_open else ():
        branch.abandoned = now.branches[branch.id].abandoned
    told = {test: number for test, number in suite.tests.items() if test not in suite.held_out}
    criteria = [
        Criterion(number, text, [test for test, n in told.items() if n == number])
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
    tested = [(run.branches[b.id].tree, b.failures) for b in branches if b.criteria]
    held = run.latest.spec if run.latest.state == "suspended" else None
    suspended = {"spec": run.latest.reason} if held else {}
    suspended |= {
        r: run.author(r).reason for r in ("pm", "tester") if run.author(r).stage == "stuck"
    }
    return MeetingView(
        meeting=meeting.id,
        run=run.id,
        project=run.setup.project,
        title=run.title,
        open=is_open,
        opened=meeting.opened,
        reason=meeting.reason,
        snapshot=meeting.snapshot,
        escalated=is_open and now.escalated,
        kind=run.kind,
        blind_tested=bool(suite.tests or suite.files),
        tests_tried=suite.tried,
        runner=run.setup.tests.runner,
        isolation=run.setup.isolation,
        description=spec.description if spec else "",
        criteria=criteria,
        ambiguities=spec.ambiguities if spec else [],
        supersedes=spec.supersedes if spec else [],
        versions=[version_view(store, version) for version in run.versions],
        spec=load(store, held.text, str) if held else "",
        test_changes=git.patch(store, rewritten).decode(errors="replace") if rewritten else "",
        suspended=suspended,
        holding=run.holding,
        branches=branches,
        suspect=ranking.suspect(tested),
        disputes=[dispute for dispute in run.disputes if dispute.version == run.version],
        recommended=next(iter(order), None),
        ranking=order,
        grounds=grounds,
        invited=meeting.invited,
        questions=[*_agents_questions(run, suite.questions), *questions],
        notes=notes,
        decisions=meeting.decisions,
    )


def _agents_questions(run: Run, testers: list[str]) -> list[Exchange]:
    exchanges = run.exchanges if run.inquired.endswith(f" {run.grounds.suite}") else []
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
    modules = graph.changed(store, changes, explanation)
    return trees.summarise(changes), *git.line_counts(store, changes), modules


def _evidence(
    store: Store, run: Run, branch: Branch, view: BranchView, criteria: list[Criterion]
) -> Evidence:
    tested = None if branch.stale else branch.tested
    verdict = load(store, tested.verdict, Verdict) if tested else Verdict()
    failing = [failure.criterion for failure in verdict.failures]
    files, added, removed, modules = _measured(
        store, run.grounds.start, branch.tree, branch.explains
    )
    appraised = branch.passes and branch.appraised and branch.appraisal
    return Evidence(
        **msgspec.structs.asdict(view),
        criteria=[
            Tally(len(c.tests) - failing.count(c.number), failing.count(c.number))
            for c in criteria
            if tested
        ],
        failures=verdict.failures,
        problem=verdict.problem,
        flaky=verdict.flaky,
        touched=verdict.touched,
        files=files,
        lines_added=added,
        lines_removed=removed,
        removed_names=[f"{module.path}: {name}" for module in modules for name in module.removed],
        modules=modules,
        appraisal=load(store, branch.appraisal, Appraisal) if appraised else None,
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
