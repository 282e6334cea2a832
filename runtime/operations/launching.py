"""The board's effects that need the settings or the evidence."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...actors import stacks
from ...actors.board import briefs, checks
from ...actors.board.landing import built_on
from ...actors.board.messages import Check, Checked, Launch, Launched, Prepared, Survey, Surveyed
from ...actors.board.records import Project
from ...actors.board.sheet import Sheet
from ...actors.desk.applying import line_of
from ...actors.kernel import documents
from ...actors.kernel.effects import Effect, Job
from ...actors.meetings.records import MEETINGS
from ...actors.runs.records import MAKERS, RUNS, Run
from ...actors.safety import guardrails
from ...actors.testing.runner import Runner
from ...actors.tools import sandbox
from ...storage import trees
from ...storage.errors import Error
from .. import cards, recipes
from ..assembly import Runtime
from ..roster import WORKSPACE
from ..settings import Choices
from . import background
from .base import Caller
from .evidence import meeting_view
from .preparing import Configured, configure, in_repository, ready, starting_point


def effects(runtime: Runtime) -> list[Effect[Any]]:
    return [
        Effect(
            Launch,
            lambda request, job: _launch(Caller(runtime, job.owner, ""), request),
            lambda _: ("scan", 2),
        ),
        Effect(Check, lambda request, job: _check(runtime, request, job), lambda _: ("checks", 4)),
        Effect(Survey, lambda request, job: _survey(runtime, request, job), lambda _: ("scan", 2)),
    ]


def configured(caller: Caller, project: Project, verify: list[str]) -> tuple[Path, Configured]:
    repo = caller.folder(project.path) if project.path else caller.runtime.home
    flags: dict[str, Any] = {"model": project.model} if project.model else {}
    own = configure(caller, repo, Choices(flags)).setup
    # As flags, these hold when the run is resumed too.
    flags["tests"] = {"verify": [*own.tests.verify, *verify]}
    flags["suspension"] = {"knowledge": [*own.suspension.knowledge, *project.knowledge]}
    return repo, configure(caller, repo, Choices(flags))


def _check(runtime: Runtime, request: Check, job: Job) -> Checked:
    """An agent in another process has no files here, so its commands run on the main line."""
    caller, store = Caller(runtime, job.owner, ""), runtime.store
    with store.read() as txn:
        sheet = Sheet.to_read(store, txn)
        task = sheet.task(request.task)
        project, outputs = sheet.project(task.project), sheet.outputs(task)
    repo, (setup, _, _) = configured(caller, project, [])
    protocol = recipes.protocol(runtime.home, project.path, task.terms.type)[1]
    if not project.path:
        setup = replace(setup, repo=WORKSPACE)
    elif task.terms.verify or (task.tree is None and protocol.sources):
        found = starting_point(caller, repo)
        setup = in_repository(caller, setup, found)
        if task.tree is None:
            task.base = task.tree = line_of(store, project, found.tree).tree
    if task.terms.verify:
        sandbox.require(setup)
    runner = Runner(store, runtime.workspaces, runtime.home, setup, job)
    # These settings are not stored, so after a restart their secrets would not be recognised.
    return Checked(runtime.secrets.hidden_in(checks.problems(runner, task, outputs, protocol)))


def _launch(caller: Caller, request: Launch) -> Launched:
    store = caller.store
    with store.read() as txn:
        sheet = Sheet.to_read(store, txn)
        task, project = sheet.task(request.task), sheet.project(request.project)
    if request.run and not project.path:
        raise Error("A code task needs a project.", "Move it to one.")
    repo, (setup, team, agents) = configured(caller, project, task.terms.verify)
    playing = (not team[role].needs_model for role in MAKERS)
    if not (setup.model or (all(playing) if request.run else request.own_model)):
        ways = "Give the service a key or --model, or use `folkmoot project set ID --model`."
        raise Error("No model is named, and no provider's key is set.", ways)
    if request.run:
        ready(caller, setup, team, agents)
    else:
        sandbox.require(setup)
    if not task.duty:  # Its subject was admitted, or will be.
        guardrails.admit_task(setup.guardrails, documents.load(store, request.requirement, str))
    line, start = request.line, trees.EMPTY
    if project.path:
        found = starting_point(caller, repo)
        line = line_of(store, replace(project, line=line), found.tree)
        setup, start = in_repository(caller, setup, found), line.tree
    else:
        setup = replace(setup, repo=WORKSPACE, hooks=())
    start, conflicts = built_on(store, stacks.of(setup.tests), start, request.over)
    if conflicts:
        return Launched(start, request.line, request.line, "", conflicts)
    setup = replace(setup, attended=True, project=project.id)
    team |= {role: cards.shipped(role) for role in ("manager", "chair")}
    start, ref = start if request.tree is None else request.tree, ""
    if request.run:
        setup = background.for_a_run(caller, setup, briefs.gist(task))
    else:
        setup, found = background.for_a_worker(caller, setup, task, start)
        ref = documents.publish(store, "", "board", found)
    prepared = documents.publish(store, "", "desk", Prepared(setup, team, ref))
    return Launched(start, request.line, line, prepared)


def _survey(runtime: Runtime, request: Survey, _: Job) -> Surveyed:
    store = runtime.store
    with store.read() as txn:
        meeting = MEETINGS.get(txn, RUNS.find(txn, request.run, "run").meeting)
    if not meeting or not (best := meeting_view(store, meeting).recommended):
        return Surveyed(None)
    tested = documents.load(store, meeting.materials, Run).branches[best].tested
    return Surveyed(tested.delivered if tested and tested.delivered else None)
