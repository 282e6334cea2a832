"""A run as people see it."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec.structs import replace

from ....actors.agents.control_tools.reports import Item
from ....actors.agents.messages import ACTIVITY, Activity
from ....actors.cards import Card
from ....actors.kernel.documents import load
from ....actors.kernel.effects import Update
from ....actors.kernel.kernel import Kernel
from ....actors.meetings.strategy import Strategy
from ....actors.models.base import Usage
from ....actors.runs.branches.records import Branch, BranchState, BranchVerdict, Suspension
from ....actors.runs.records import MAKERS, WORKING, Run, RunState
from ....actors.runs.snapshot_tree import AREAS
from ....actors.runs.spec.records import Expectation, Version
from ....actors.safety.approvals import Request, waiting
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.text import clip

Halt = Literal["", "paused", "interrupted"]


class Tally(msgspec.Struct, frozen=True):
    passed: int
    failed: int


class BranchView(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    state: BranchState
    abandoned: bool
    stale: bool  # It was built for an older version of the spec.
    version: int
    snapshot: str
    halt: Halt  # Why nobody works on it, though it has work to do.
    tests: Tally | None
    tests_stale: bool  # They are of earlier code or earlier tests, or its coder is at work again.
    passes: bool  # Its tests pass, and every criterion is met.
    verdict: BranchVerdict
    parent: str
    direction: str
    suspension: Suspension | None
    reason: str
    suggestion: str
    rounds: int
    usage: Usage


class VersionView(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    state: str
    by: str
    time: float
    change: str  # What that person asked for.
    snapshot: str  # The pm's.
    examples: list[Expectation]
    reason: str


def version_view(store: Store, version: Version) -> VersionView:
    fields = {name: getattr(version, name) for name in VersionView.__struct_fields__}
    return replace(VersionView(**fields), change=clip(load(store, version.change, str), 2000))


class AgentView(msgspec.Struct, frozen=True, kw_only=True):
    address: str
    role: str
    branch: str
    working: bool
    phase: str
    doing: str
    updates: list[Update]  # What an external agent has just said and done.
    todo: list[Item]
    usage: Usage


class RunView(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    state: RunState
    meeting: str | None
    branches: list[BranchView]
    agents: list[AgentView]
    title: str
    repo: str
    kind: str
    verifies: bool = False  # It is a verification.
    head: str = ""  # The git commit that it builds on.
    issue: str = ""  # The URL of the issue that its requirement was read from.
    version: int
    created: float
    model: str
    can_work: list[str] = []  # Those of pm, coder and tester that have a model, or need none.
    replayed: bool
    interrupted: bool  # It has work to do, and no process is doing it.
    queued: bool  # It waits for other runs to make room.
    error: str  # Why it is paused.
    awaits_confirmation: bool
    spec_digest: str  # Of the spec that awaits it.
    approvals: list[Request]  # Those that wait.
    strategy: Strategy
    accepted: str | None
    accepted_verdict: BranchVerdict | None  # Of that work. A person may accept what did not pass.
    sandboxed: bool
    project: str  # If the board started it, its work is applied with that project's main line.
    usage: Usage
    checks: list[str]  # What the runtime itself is doing.


def spec_digest(run: Run) -> str:
    """Return the digest of the spec that awaits confirmation, or "" if none does."""
    spec = run.latest_version.spec if run.controls.awaits_confirmation else None
    return spec.text if spec else ""


def is_interrupted(run: Run, kernel: Kernel) -> bool:
    """Whether the run has work to do, and no process is doing it."""
    return run.state in WORKING and not kernel.is_awake(run.id)


def branch_views(
    run: Run, activities: list[Activity], *, interrupted: bool = False
) -> list[BranchView]:
    spent = defaultdict[str, Usage](Usage)
    for activity in activities:
        spent[activity.branch] += activity.usage
    halt: Halt = "interrupted" if interrupted else ""
    if run.state == "checkpoint":
        halt = "paused"
    return [_branch_view(run, branch, spent[branch.id], halt) for branch in run.branches.values()]


def _tests_are_stale(run: Run, branch: Branch) -> bool:
    tested = branch.tested
    if not tested:
        return False
    is_of_its_files = tested.tree == branch.tree and not branch.live
    return branch.stale or not (is_of_its_files and tested.is_under(run.test_inputs))


def _branch_view(run: Run, branch: Branch, usage: Usage, halt: Halt) -> BranchView:
    return BranchView(
        id=branch.id,
        state=branch.state,
        abandoned=branch.abandoned,
        stale=branch.stale,
        version=branch.version,
        snapshot=branch.snapshot,
        halt=halt if branch.live else "",
        tests=branch.tested and Tally(branch.tested.passed, branch.tested.failed),
        tests_stale=_tests_are_stale(run, branch),
        passes=branch.passes,
        verdict=branch.verdict,
        parent=branch.parent,
        direction=branch.direction,
        suspension=branch.stoppage.suspension,
        reason="" if branch.live else branch.stoppage.reason,
        suggestion="" if branch.live else branch.stoppage.suggestion,
        rounds=branch.round_counts.total,
        usage=usage,
    )


def _may_hear(reader: Card, activity: Activity) -> bool:
    """An agent's words give its work away. A copy's may be about both sides' work."""
    if activity.aside:
        return reader.may_read("code") and reader.may_read("tests")
    return reader.may_read(AREAS.get(activity.role, "code"))


def _agent_views(
    activities: list[Activity],
    progress: dict[str, str],
    updates: dict[str, tuple[Update, ...]],
    reader: Card,
    *,
    halted: bool,
) -> list[AgentView]:
    """List the pm, the tester and then the others. A consulted copy shows only while it works."""
    return [
        AgentView(
            address=activity.address,
            role=activity.role,
            branch=activity.branch,
            working=activity.working and (not halted or activity.address in progress),
            phase=activity.phase if activity.working else "",
            doing=progress.get(activity.address, activity.doing),
            updates=list(updates.get(activity.address, ())) if _may_hear(reader, activity) else [],
            todo=activity.todo,
            usage=activity.usage,
        )
        for activity in sorted(activities, key=lambda a: (a.role != "pm", a.role != "tester"))
        if activity.working or not activity.aside
    ]


def _checks_under_way(run: Run, progress: dict[str, str]) -> list[str]:
    prefixes = {run.address("branch", name): f"{name}: " for name in run.branches}
    prefixes[run.address("manager")] = ""
    return [prefix + progress[actor] for actor, prefix in prefixes.items() if actor in progress]


def run_view(txn: Txn, kernel: Kernel, run: Run, reader: Card) -> RunView:
    activities = ACTIVITY.values(txn, f"{run.id}|")
    progress = kernel.progress()
    interrupted = is_interrupted(run, kernel)
    halted = interrupted or run.state == "checkpoint"
    models = (run.cards[role].model or run.settings.model for role in ("pm", "coder", "tester"))
    return RunView(
        run=run.id,
        state=run.state,
        meeting=run.meetings.open or None,
        branches=branch_views(run, activities, interrupted=interrupted),
        agents=_agent_views(activities, progress, kernel.updates(), reader, halted=halted),
        title=run.meta.title,
        repo=run.settings.origin or run.settings.repo,
        kind=run.kind,
        head=run.meta.head,
        issue=run.meta.issue,
        verifies=run.verification is not None,
        version=run.version,
        created=run.meta.created,
        model=run.settings.model,
        can_work=[role for role in MAKERS if run.can_work(role)],
        replayed=any(model.startswith("replay:") for model in models),
        interrupted=interrupted,
        queued=kernel.is_queued(run.id),
        error=run.controls.error,
        awaits_confirmation=run.controls.awaits_confirmation,
        spec_digest=spec_digest(run),
        approvals=waiting(txn, run.id),
        strategy=Strategy.of(run.settings),
        accepted=run.accepted.snapshot if run.accepted else None,
        accepted_verdict=run.accepted_verdict,
        project=run.settings.project,
        sandboxed=run.settings.sandbox.enabled,
        usage=sum((activity.usage for activity in activities), Usage()),
        checks=_checks_under_way(run, progress),
    )
