"""Gathering what an agent may be told beside its task: lessons, skills, protocol and knowledge."""

from msgspec.structs import replace

from ....actors.agents import knowledge, prompts
from ....actors.board.briefing import briefs, context, lessons
from ....actors.board.messages import Background
from ....actors.board.records import Pipeline, Project, Task
from ....actors.board.transaction import BoardTransaction
from ....actors.kernel import documents
from ....actors.settings.run import RunSettings
from ....storage.content import search, trees
from ....storage.errors import Error
from ....storage.files.scan import scan
from ....storage.text import clip
from ...config import skills, workflows
from ..base import Caller

MAX_HITS = 3
MAX_WORKSPACE = 4000


def gather(
    caller: Caller, settings: RunSettings, directory: str, place: str, text: str
) -> tuple[RunSettings, Background]:
    """`setup` comes back with the active skills, as they are now."""
    store, found = caller.store, skills.discover(caller.runtime.home, directory)
    active = {
        n: (f.folder, f.skill) for n, f in found.items() if f.skill and f.skill.status == "active"
    }
    skipped = [f"The skill {name}: {f.problem}" for name, f in found.items() if f.problem]
    folders: trees.Listing = {}
    for name, (folder, _) in active.items():
        scanned = scan(store, folder.resolve(), home=caller.runtime.home, ask_git=True)
        folders[name.encode()] = trees.Entry("dir", scanned.tree)
        skipped += [f"{file.path} of the skill {name}: {file.why}" for file in scanned.skipped]
    with store.read() as txn:
        matches = lessons.matching(txn, place, text)
    background = Background(
        guardrails={rule.name: rule.action for rule in settings.guardrails if rule.action != "off"},
        lessons=matches,
        skills={name: skill.description for name, (_, skill) in active.items()},
        skipped=skipped,
    )
    return replace(settings, skills=trees.put_listing(store, folders)), background


def for_a_run(caller: Caller, settings: RunSettings, requirement: str) -> RunSettings:
    settings, background = gather(caller, settings, settings.repo, settings.repo, requirement)
    with caller.store.read() as txn:
        told = context.for_a_run(
            background, BoardTransaction.read_only(caller.store, txn).limits.context
        )
    logged = documents.publish(caller.store, "", "board", told)
    return replace(settings, experience=told.prompt, experience_log=logged)


def for_a_worker(
    caller: Caller, settings: RunSettings, task: Task, tree: str
) -> tuple[RunSettings, Background]:
    store, home = caller.store, caller.runtime.home
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        project, place = board.project(task.project), board.lesson_scope_of(task)
        subject = board.task(task.definition.about) if task.internal_kind else task
    about = briefs.gist(subject) * context.uses_lessons(task)
    settings, background = gather(caller, settings, project.path, place, about)
    name, protocol = workflows.protocol(home, project.path, subject.definition.type)
    hits, skipped = list[tuple[str, str]](), background.skipped
    try:
        hits = (
            _hits(knowledge.document_passages(store, tree, settings, home, lambda: None), about)
            if about
            else []
        )
    except Error as error:
        skipped = [*skipped, f"Knowledge: {error}"]
    return settings, replace(
        background,
        protocol=(name, str(protocol) * task.reviewable),
        workspace=clip(prompts.describe_workspace(store, tree), MAX_WORKSPACE) if tree else "",
        knowledge=hits,
        skipped=skipped,
        pipelines=_pipelines(caller, project) if task.goal_state else {},
    )


def _hits(passages: list[knowledge.Passage], about: str) -> list[tuple[str, str]]:
    """The guide for agents is told anyway, and a skill only on demand."""
    asked = search.stems(about)
    passages = [p for p in passages if not p[0].lower().startswith(("agents.md:", ".agents/"))]
    best = search.rank([text for _, text in passages], " ".join(search.keywords(about)), MAX_HITS)
    return [passages[n] for n in best if len({*asked} & {*search.stems(passages[n][1])}) >= 2]


def _pipelines(caller: Caller, project: Project) -> dict[str, Pipeline]:
    home = caller.runtime.home
    types = {*project.pipelines, *workflows.files(home, project.path, "pipelines")}
    return {type: found for type in types if (found := workflows.pipeline_for(home, project, type))}
