"""The board's effects that need the settings or the evidence."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ....actors.board.briefing import briefs
from ....actors.board.messages import (
    Check,
    Checked,
    FindRecommendedBranch,
    Launch,
    Launched,
    Prepared,
    RecommendedBranch,
)
from ....actors.board.records import Project
from ....actors.board.reviews import checks
from ....actors.board.reviews.merge import merge_early_work
from ....actors.board.transaction import BoardTransaction
from ....actors.kernel import documents
from ....actors.kernel.effects import Effect, Job
from ....actors.meetings.records import MEETINGS
from ....actors.runs.records import MAKERS, RUNS, Run
from ....actors.safety import guardrails
from ....actors.sandbox import sandboxes
from ....actors.settings import runner_profiles
from ....actors.user_files.apply import current_main_line
from ....actors.verdicts.runners.runner import Runner
from ....storage.content import trees
from ....storage.errors import Error
from ...config import cards, workflows
from ...config.settings import Overrides
from ...home.roster import WORKSPACE
from ...home.runtime import Runtime
from ..base import Caller
from ..meetings.evidence import meeting_view
from . import background
from .preparing import Configured, configure, in_repository, ready, starting_point


def effects(runtime: Runtime) -> list[Effect[Any]]:
    return [
        Effect(
            Launch,
            lambda request, job: _launch(Caller(runtime, job.owner, ""), request),
            lambda _: ("scan", 2),
        ),
        Effect(Check, lambda request, job: _check(runtime, request, job), lambda _: ("checks", 4)),
        Effect(
            FindRecommendedBranch,
            lambda request, job: _survey(runtime, request, job),
            lambda _: ("scan", 2),
        ),
    ]


def configured(caller: Caller, project: Project, verify: list[str]) -> tuple[Path, Configured]:
    repo = caller.folder(project.path) if project.path else caller.runtime.home
    flags: dict[str, Any] = {"model": project.model} if project.model else {}
    own = configure(caller, repo, Overrides(flags)).settings
    # As flags, these hold when the run is resumed too.
    flags["tests"] = {"verify": [*own.tests.verify, *verify]}
    flags["suspension"] = {"knowledge": [*own.suspension.knowledge, *project.knowledge]}
    return repo, configure(caller, repo, Overrides(flags))


def _check(runtime: Runtime, request: Check, job: Job) -> Checked:
    """An agent in another process has no files here, so its commands run on the main line."""
    caller, store = Caller(runtime, job.owner, ""), runtime.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        task = board.task(request.task)
        project, outputs = board.project(task.project), board.outputs(task)
    repo, (settings, _, _) = configured(caller, project, [])
    protocol = workflows.protocol(runtime.home, project.path, task.definition.type)[1]
    if not project.path:
        settings = replace(settings, repo=WORKSPACE)
    elif task.definition.verify or (task.tree is None and protocol.sources):
        found = starting_point(caller, repo)
        settings = in_repository(caller, settings, found)
        if task.tree is None:
            task.base = task.tree = current_main_line(store, project, found.tree).tree
    if task.definition.verify:
        sandboxes.require(settings)
    runner = Runner(store, runtime.workspaces, runtime.home, settings, job)
    # These settings are not stored, so after a restart their secrets would not be recognised.
    return Checked(runtime.secrets.hidden_in(checks.problems(runner, task, outputs, protocol)))


def _launch(caller: Caller, request: Launch) -> Launched:
    store = caller.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        task, project = board.task(request.task), board.project(request.project)
    if request.for_run and not project.path:
        raise Error("A code task needs a project.", "Move it to one.")
    repo, (settings, team, agents) = configured(caller, project, task.definition.verify)
    playing = (not team[role].needs_model for role in MAKERS)
    if not (settings.model or (all(playing) if request.for_run else request.has_own_model)):
        ways = "Give the service a key or --model, or use `folkmoot project set ID --model`."
        raise Error("No model is named, and no provider's key is set.", ways)
    if request.for_run:
        ready(caller, settings, team, agents)
    else:
        sandboxes.require(settings)
    if not task.internal_kind:  # Its subject was admitted, or will be.
        guardrails.admit_task(settings.guardrails, documents.load(store, request.requirement, str))
    line, start = request.line, trees.EMPTY
    if project.path:
        found = starting_point(caller, repo)
        line = current_main_line(store, replace(project, line=line), found.tree)
        settings, start = in_repository(caller, settings, found), line.tree
    else:
        settings = replace(settings, repo=WORKSPACE, hooks=())
    start, conflicts = merge_early_work(
        store, runner_profiles.of(settings.tests), start, request.early_work
    )
    if conflicts:
        return Launched(start, request.line, request.line, "", conflicts)
    settings = replace(settings, attended=True, project=project.id)
    team |= {role: cards.shipped(role) for role in ("manager", "chair")}
    start, ref = start if request.tree is None else request.tree, ""
    if request.for_run:
        settings = background.for_a_run(caller, settings, briefs.gist(task))
    else:
        settings, found = background.for_a_worker(caller, settings, task, start)
        ref = documents.publish(store, "", "board", found)
    prepared = documents.publish(store, "", "desk", Prepared(settings, team, ref))
    return Launched(start, request.line, line, prepared)


def _survey(runtime: Runtime, request: FindRecommendedBranch, _: Job) -> RecommendedBranch:
    store = runtime.store
    with store.read() as txn:
        meeting = MEETINGS.get(txn, RUNS.find(txn, request.run, "run").meeting)
    if not meeting or not (best := meeting_view(store, meeting).recommended):
        return RecommendedBranch(None)
    tested = documents.load(store, meeting.materials, Run).branches[best].tested
    return RecommendedBranch(tested.delivered if tested and tested.delivered else None)
