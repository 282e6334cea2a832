"""Gathering what an agent may be told beside its task: lessons, skills, protocol and knowledge."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...actors.agents import knowledge, prompts
from ...actors.board.briefing import context, lessons, relevance
from ...actors.board.messages import Background
from ...actors.board.records import Project
from ...actors.board.tasks.definition import Pipeline
from ...actors.board.tasks.records import Task
from ...actors.board.transaction import BoardTransaction
from ...actors.kernel import documents
from ...actors.settings.run import RunSettings
from ...storage.content import trees
from ...storage.errors import Error
from ...storage.files.scan import scan
from ..config import skills, workflows
from ..home.runtime import Runtime

# A worker's context grows well past the tokens that it starts with. Its workspace is described
# as if to a model with this many bytes of room for each of those.
ROOM_FOR_A_STARTING_TOKEN = 8


class Gathered(NamedTuple):
    settings: RunSettings  # With the active skills, as they are now.
    background: Background


def gather(
    runtime: Runtime, settings: RunSettings, *, directory: str, lesson_scope: str, query: str
) -> Gathered:
    """Gather the guardrails, the skills of the home and of `directory`, and the fitting lessons."""
    store = runtime.store
    on_disk = skills.discover(runtime.home, directory)
    skipped = [
        f"The skill {name}: {each.problem}" for name, each in on_disk.items() if each.problem
    ]
    folders: trees.Listing = {}
    descriptions: dict[str, str] = {}
    for name, each in on_disk.items():
        if each.skill and each.skill.status == "active":
            scanned = scan(store, each.folder.resolve(), home=runtime.home, ask_git=True)
            folders[name.encode()] = trees.Entry("dir", scanned.tree)
            descriptions[name] = each.skill.description
            skipped += [f"{file.path} of the skill {name}: {file.why}" for file in scanned.skipped]
    with store.read() as txn:
        matches = lessons.matching(txn, lesson_scope, query)
    background = Background(
        guardrails={rule.name: rule.action for rule in settings.guardrails if rule.action != "off"},
        lessons=matches,
        skills=descriptions,
        skipped=skipped,
    )
    return Gathered(replace(settings, skills=trees.put_listing(store, folders)), background)


def for_a_run(
    runtime: Runtime, settings: RunSettings, requirement: str, base: Path | None = None
) -> RunSettings:
    """Return the settings with the lessons and the skills that the run's agents are told of.

    A verification's skills are those in the folder `base`.
    """
    directory = str(base or settings.repo)
    store = runtime.store
    settings, background = gather(
        runtime, settings, directory=directory, lesson_scope=settings.repo, query=requirement
    )
    with store.read() as txn:
        budget = BoardTransaction.read_only(store, txn).limits.context
    experience = context.for_a_run(background, budget)
    log = documents.publish(store, "", "board", experience)
    for_pm = context.for_a_pm(background, experience)
    return replace(settings, experience=experience.prompt, pm_experience=for_pm, experience_log=log)


def for_a_worker(runtime: Runtime, settings: RunSettings, task: Task, tree: str) -> Gathered:
    store = runtime.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        project = board.project(task.project)
        topic = relevance.topic_of(board, task)
        room = board.limits.context * ROOM_FOR_A_STARTING_TOKEN
    settings, background = gather(
        runtime,
        settings,
        directory=project.path,
        lesson_scope=topic.lesson_scope,
        query=topic.query,
    )
    protocol_name, protocol = workflows.protocol(runtime.home, project.path, topic.task_type)
    passages: list[knowledge.Passage] = []
    skipped = list(background.skipped)
    if topic.query:
        try:
            known = knowledge.document_passages(store, tree, settings, runtime.home, lambda: None)
            passages = relevance.best_passages(known, topic.query)
        except Error as error:
            skipped.append(f"Knowledge: {error}")
    workspace = prompts.describe_workspace(store, tree, settings, topic.query, room) if tree else ""
    background = replace(
        background,
        protocol=(protocol_name, str(protocol) if task.reviewable else ""),
        workspace=workspace,
        knowledge=passages,
        skipped=skipped,
        pipelines=_pipelines(runtime, project) if task.goal_state else {},
    )
    return Gathered(settings, background)


def _pipelines(runtime: Runtime, project: Project) -> dict[str, Pipeline]:
    """Return the project's pipelines, by type of task."""
    pipelines: dict[str, Pipeline] = {}
    for task_type in {
        *project.pipelines,
        *workflows.files(runtime.home, project.path, "pipelines"),
    }:
        if pipeline := workflows.pipeline_for(runtime.home, project, task_type):
            pipelines[task_type] = pipeline
    return pipelines
