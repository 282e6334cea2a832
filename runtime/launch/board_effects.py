"""The board's effects that read a project's settings and files, or a meeting's evidence."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from ...actors.board.briefing import briefs
from ...actors.board.dispatching import starting_tree
from ...actors.board.main_line import syncing
from ...actors.board.messages import (
    Check,
    Checked,
    FindRecommendedBranch,
    Launch,
    Launched,
    Prepared,
    RecommendedBranch,
)
from ...actors.board.records import Project
from ...actors.board.reviews import checks
from ...actors.board.transaction import BoardTransaction
from ...actors.kernel import documents
from ...actors.kernel.effects import Effect, Job
from ...actors.meetings.records import MEETINGS
from ...actors.runs.outcome import recommendation
from ...actors.runs.records import RUNS
from ...actors.sandbox import sandboxes
from ...actors.settings.run import RunSettings
from ...actors.verdicts.runners.runner import Runner
from ...storage.errors import Error
from ..config import cards, workflows
from ..home.roster import WORKSPACE
from ..home.runtime import Runtime
from . import background, preparing
from .configuring import Configured, configure_project, project_settings

MODEL_HINT = "Give the service a key or a model, or use `folkmoot project set ID --model MODEL`."


def effects(runtime: Runtime) -> list[Effect[Any]]:
    return [
        Effect(Launch, partial(_launch, runtime), lambda _: ("scan", 2)),
        Effect(Check, partial(_check, runtime), lambda _: ("checks", 4)),
        Effect(FindRecommendedBranch, partial(_find_recommended, runtime), lambda _: ("scan", 2)),
    ]


def project_runner(runtime: Runtime, project: Project, job: Job) -> Runner:
    """Return what tests a project's trees, with the settings that its folder has now."""
    settings = configure_project(runtime, project, verify=[]).settings
    sandboxes.require(settings)
    return preparing.make_runner(
        runtime, preparing.read_repository(runtime, settings).settings, job
    )


def _launch(runtime: Runtime, request: Launch, _: Job) -> Launched:
    store = runtime.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        task = board.task(request.task)
        project = board.project(request.project)
    if request.for_run and not project.path:
        raise Error("A code task needs a project.", "Move it to one.")
    configured = configure_project(runtime, project, task.definition.verify)
    configured = _make_ready(runtime, configured, request)
    # An internal task's subject was put to the guardrails, or will be.
    requirement = (
        None if task.meta.internal_kind else documents.load(store, request.requirement, str)
    )
    start = preparing.prepare_work(
        runtime, configured.settings, requirement, has_repository=bool(project.path)
    )
    line = None
    if project.path:
        line = syncing.sync_with(store, replace(project, line=request.line), start.tree)
    tree, conflicts = starting_tree.for_work(store, start.settings, request, line)
    if conflicts:
        return Launched(
            start=tree,
            line_before=request.line,
            line=line,
            prepared="",
            conflicts=conflicts,
        )

    settings = replace(start.settings, attended=True, project=project.id)
    background_ref = ""
    if request.for_run:
        settings = background.for_a_run(runtime, settings, briefs.gist(task))
    else:
        settings, workers_background = background.for_a_worker(runtime, settings, task, tree)
        background_ref = documents.publish(store, "", "board", workers_background)
    team = configured.team | {role: cards.shipped(role) for role in ("manager", "chair")}
    prepared = documents.publish(store, "", "desk", Prepared(settings, team, background_ref))
    return Launched(
        start=tree, line_before=request.line, line=line or request.line, prepared=prepared
    )


def _make_ready(runtime: Runtime, configured: Configured, request: Launch) -> Configured:
    if request.for_run:
        return preparing.make_ready_for_run(runtime, configured, MODEL_HINT)
    if not request.has_own_model:
        preparing.require_model(configured.settings, MODEL_HINT)
    sandboxes.require(configured.settings)
    return configured


def _check(runtime: Runtime, request: Check, job: Job) -> Checked:
    store = runtime.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        task = board.task(request.task)
        project = board.project(task.project)
        outputs = board.outputs(task)
    _, protocol = workflows.protocol(runtime.home, project.path, task.definition.type)
    if task.definition.verify or protocol.sources:
        settings = configure_project(runtime, project, verify=[]).settings
    else:
        # No check needs the settings. They are read so that a finding cannot quote their secrets.
        project_settings(runtime, project)
        settings = RunSettings(repo=WORKSPACE)
    if not project.path:
        settings = replace(settings, repo=WORKSPACE)
    elif starting_tree.checks_need_repository(task, protocol):
        start = preparing.read_repository(runtime, settings)
        settings = start.settings
        if task.code.tree is None:
            starting_tree.put_on_line(task, syncing.sync_with(store, project, start.tree))
    if task.definition.verify:
        sandboxes.require(settings)
    runner = preparing.make_runner(runtime, settings, job)
    # These settings are not stored, so after a restart their secrets would not be recognised.
    return Checked(runtime.secrets.hidden_in(checks.problems(runner, task, outputs, protocol)))


def _find_recommended(
    runtime: Runtime, request: FindRecommendedBranch, _: Job
) -> RecommendedBranch:
    store = runtime.store
    with store.read() as txn:
        meeting = MEETINGS.get(txn, RUNS.find(txn, request.run, "run").meetings.open)
    if not meeting:
        return RecommendedBranch(None)
    run = recommendation.frozen_run(store, meeting)
    best = recommendation.recommend(run, recommendation.measure_branches(store, run)).best
    tested = run.branches[best].tested if best else None
    return RecommendedBranch(tested.delivered if tested and tested.delivered else None)
