"""The rules for filing, changing, moving and archiving tasks."""

import re

import msgspec
from msgspec.structs import asdict, replace

from ....storage.errors import Conflict, Denied, Error, NotFound
from ....storage.text import headline, title_of
from ...agents.budgets import BUDGETS, CHARGED_TO, Budget
from ...kernel.records import HUMAN
from ..briefing import briefs
from ..messages import ArchiveDone, ArchiveTask, ChangeTask, Committed, FileTask, MoveTask
from ..planning.state import GoalState
from ..records import (
    CODE,
    GENERAL,
    GOAL,
    OWN_TYPES,
    PRIORITIES,
    RUNNER,
    Pipeline,
    Project,
    Task,
    TaskDefinition,
)
from ..reviews import risks
from ..transaction import BoardTransaction
from . import pipelines
from .entries import Move
from .states import CLOSED, HELD

MAX_DEPTH = 10
MAX_CHILDREN = 1000
GOAL_ID = 12  # Its tasks' ids begin with it.
BATCH = 500
ASKED = {"description", "goal", "intent", "end_state", "constraints", "must_haves", "verify"}
FIXED = ("type", "priority", "risk", "must_haves", "verify")
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


def checked(name: str, noun: str) -> str:
    if not _NAME.fullmatch(name := name.strip().lower()):
        raise Error(f"{name[:60]!r} cannot be {noun}.", "Use up to 40 letters, digits, - or _")
    return name


def open_project(board: BoardTransaction, id: str) -> Project:
    if (project := board.project(id)).state != "active":
        raise Conflict(f"Project {project.id} is {project.state}.", "Restore it first.")
    return project


def proposed(board: BoardTransaction, filing: FileTask) -> Committed:
    """An agent files only subtasks of a task that it holds, and those spend that task's budget."""
    if not board.may("manage"):
        parent = board.task(board.whole(filing.parent)) if filing.parent else None
        if not parent or parent.holder != board.actor or parent.status not in HELD:
            raise Denied(
                "Only an owner files a task.", "A worker files subtasks of the one it holds."
            )
        if parent.depth >= board.limits.depth:
            raise Conflict(
                f"Subtasks go at most {board.limits.depth} deep.", "Do this one yourself."
            )
        if _has_code(filing.definition, filing.pipeline):
            raise Denied("Only an owner files code tasks, since each run has a budget of its own.")
        if (
            parent.internal_kind
            or filing.definition.verify
            or filing.definition.type.strip().lower() in OWN_TYPES
        ):
            raise Denied("Only an owner gives a task that type, or commands to verify it with.")
        priority = max(filing.definition.priority, parent.definition.priority, key=PRIORITIES.index)
        risk = risks.higher(filing.definition.risk, parent.definition.risk)
        filing = replace(
            filing, definition=replace(filing.definition, priority=priority, risk=risk)
        )
    return Committed(file_task(board, filing, board.actor).id)


def _has_code(terms: TaskDefinition, pipeline: Pipeline | None) -> bool:
    needs = [stage.needs for stage in pipeline.stages] if pipeline else [terms.type.strip().lower()]
    return CODE in needs


def file_task(
    board: BoardTransaction, filing: FileTask, by: str, *, running: bool = False, planned: str = ""
) -> Task:
    """If `running`, its run has started already. `planned` is its id in a goal's plan."""
    parent = board.task(board.whole(filing.parent)) if filing.parent else None
    project = open_project(board, filing.project or (parent.project if parent else ""))
    terms, number = tidied(board, filing.definition), board.number("task")
    if not running:
        require_directory(project, terms, filing.pipeline)
    if parent:
        _room_under(parent, project)
        terms = replace(
            terms, depends_on=[*dict.fromkeys(parent.definition.depends_on + terms.depends_on)]
        )
        _no_cycle(board, parent, terms.depends_on)
    id = checked(filing.id, "a task's id") if filing.id else planned or f"t{number}"
    if is_goal := terms.type == GOAL:
        if parent or filing.pipeline or terms.assignee or len(filing.id) > GOAL_ID:
            raise Error(
                f"A goal has no parent, pipeline or assignee, and no id longer than {GOAL_ID}."
            )
        while not filing.id and board.has(id := f"g{board.number('goal')}"):
            pass
    if filing.id and (board.has(id) or re.fullmatch(r"t\d+", id)):
        raise Conflict(f"The id {id} is taken.", "Choose another, or leave it out.")
    task = Task(
        id=id,
        number=number,
        project=project.id,
        definition=terms,
        pipeline=filing.pipeline,
        parent=parent.id if parent else "",
        depth=parent.depth + 1 if parent else 0,
        scope=parent.scope if parent and not (planned or by.startswith(HUMAN)) else f"task-{id}",
        filed_by=by,
        created=board.now,
        updated=board.now,
        goal_state=GoalState() if is_goal else None,
    )
    pipelines.begin(task)
    board.add(task)
    if is_goal:
        usual = Budget(board.limits.goal_tokens, board.limits.goal_dollars)
        board.put(BUDGETS, id, filing.budget or usual)
    board.charge(task.scope, id if is_goal else parent and board.get(CHARGED_TO, parent.scope))
    board.announce("task.filed", task, kind=terms.type)
    if parent and parent.status == "paused":
        board.move(task, "paused", "Its parent is paused.")
        task.paused_with_parent = True
    return task


def require_directory(project: Project, terms: TaskDefinition, pipeline: Pipeline | None) -> None:
    if project.id == GENERAL and _has_code(terms, pipeline):
        raise Error("A code task needs a project.", "Add one: folkmoot project add ID DIR")


def _room_under(parent: Task, project: Project) -> None:
    if parent.project != project.id:
        raise Conflict(f"A subtask is in its parent's project, which is {parent.project}.")
    if parent.run or parent.merging or (parent.holder == RUNNER and parent.status in HELD):
        raise Conflict(f"A run has taken task {parent.id} on.", "File one that depends on it.")
    if parent.status in CLOSED or parent.internal_kind or parent.gate.handed_in:
        raise Conflict(
            f"Task {parent.id} is {parent.internal_kind or parent.status}, so it takes no subtask."
        )
    if parent.depth >= MAX_DEPTH or sum(parent.child_counts.values()) >= MAX_CHILDREN:
        raise Conflict(f"A task has at most {MAX_CHILDREN:,} subtasks, at most {MAX_DEPTH} deep.")


def tidied(board: BoardTransaction, terms: TaskDefinition) -> TaskDefinition:
    title = headline(terms.title, 300) or title_of(terms.description)
    if not title:
        raise Error("A task needs a title or a description.")
    assignee = terms.assignee.strip() and board.address_of(terms.assignee)
    if assignee is None:
        team = ", ".join([*board.builtin_workers, *board.attached])
        raise NotFound(f"There is nobody called {terms.assignee!r}.", f"Name a person, or: {team}.")
    for id in (after := [board.whole(id) for id in terms.depends_on]):
        if not board.has(id):
            newest = ", ".join(board.newest())
            raise NotFound(
                f"There is no task {id!r} to depend on.", f"The newest are: {newest or 'none'}."
            )
    return replace(
        terms,
        title=title,
        type=checked(terms.type or GENERAL, "a type"),
        assignee=assignee,
        depends_on=[*dict.fromkeys(after)],
        about=terms.about and board.task(board.whole(terms.about)).id,
        tags=[*dict.fromkeys(filter(None, (tag.strip().lower() for tag in terms.tags)))],
    )


def _no_cycle(board: BoardTransaction, task: Task, wanted: list[str]) -> None:
    """A task waits for its dependencies and for its subtasks."""
    came_from = dict.fromkeys(wanted, "")
    pending = [*wanted]
    while pending:
        if (id := pending.pop()) == task.id:
            way = [id]
            while came_from[way[-1]]:
                way.append(came_from[way[-1]])
            loop = " → ".join([task.id, *reversed(way)][:30])
            hint = "Leave a link out. A parent waits for its subtasks too."
            raise Conflict(f"That would make a cycle: {loop}.", hint)
        for onward in (
            *board.task(id).definition.depends_on,
            *(i for _, i in board.index(f"under|{id}|")),
        ):
            if onward not in came_from:
                came_from[onward] = id
                pending.append(onward)


def family(board: BoardTransaction, task: Task) -> list[Task]:
    """It and all that is beneath it."""
    tasks = [task]
    for member in tasks:
        tasks += board.found(f"under|{member.id}|") if member.child_counts else []
    return tasks


def changed(board: BoardTransaction, task: Task, change: ChangeTask) -> None:
    if task.internal_kind:
        raise Conflict(
            f"{task.id} is an internal task. Change {task.definition.about}, which it is for."
        )
    if not board.may("manage"):
        if board.actor != task.filed_by:
            raise Denied(f"Only an owner or {task.filed_by}, who filed it, changes task {task.id}.")
        if fixed := {*task.set_by_person, *FIXED} & change.changes.keys():
            raise Denied(f"Only a person changes the {min(fixed)} of task {task.id}.")
    derived = "description" in change.changes and task.definition.title == title_of(
        task.definition.description
    )
    try:
        fields = asdict(task.definition) | ({"title": ""} if derived else {}) | change.changes
        terms = tidied(board, msgspec.convert(fields, TaskDefinition))
    except msgspec.ValidationError as error:
        raise Error(
            f"{error}.", f"It takes: {', '.join(TaskDefinition.__struct_fields__)}."
        ) from error
    names = amend(board, task, terms)
    task.set_by_person = sorted({*task.set_by_person, *names * board.may("manage")})


def amend(board: BoardTransaction, task: Task, terms: TaskDefinition) -> list[str]:
    """The names of the terms that have changed."""
    names = [
        name for name, value in asdict(terms).items() if value != getattr(task.definition, name)
    ]
    # With no description, the title is what is asked for.
    asks_anew = bool(ASKED & {*names}) or ("title" in names and not terms.description)
    if GOAL in (terms.type, task.definition.type) and {"type", "assignee"} & {*names}:
        raise Conflict("A goal is a goal from the start, and is the commander's.")
    if {"type", "stages"} & {*names} and (task.attempts or task.pipeline):
        raise Conflict("The type and stages are fixed once work has begun, and in a pipeline.")
    if task.run and asks_anew:
        raise Conflict(
            f"Run {task.run} is carrying out task {task.id} as it was.",
            "Follow that up with `run --continue`, or make the task pending first.",
        )
    if asks_anew and task.attempts:
        task.news = (
            f"The task has changed. It is now:\n{briefs.asked(replace(task, definition=terms))}"
        )
    if "assignee" in names and task.status in HELD:
        raise Conflict(f"{task.holder} holds task {task.id}.", "Make it pending or pause it first.")
    if "type" in names:
        require_directory(board.project(task.project), terms, None)
    if asks_anew:  # What it has passed, it passed as another task.
        task.gate.passed, task.gate.accepted_by, task.gate.rebutting = [], "", False
        task.gate.restart_step = True
        if not task.gate.handed_in:
            task.gate.doubts = []
        if task.goal_state and task.goal_state.plan_at_gate:  # The commander makes another plan.
            task.gate.objection = "The goal has changed since it was made."
        task.gate.evidence = [] if "must_haves" in names else task.gate.evidence
    added = [id for id in terms.depends_on if id not in task.definition.depends_on]
    dropped = set(task.definition.depends_on) - set(terms.depends_on)
    task.definition = terms
    for member in family(board, task) if added or dropped else [task]:
        _no_cycle(board, member, added)
        kept = [id for id in member.definition.depends_on if id not in dropped]
        member.definition = replace(member.definition, depends_on=[*dict.fromkeys(kept + added)])
        if member is not task:
            member.version += 1
        board.reindex(member)
        board.stir(member)
    if "assignee" in names:
        task.preferred_agent, task.handoff_type, task.offer_deadlines, task.barred = (
            "",
            "",
            None,
            [],
        )
    if names:
        task.version += 1
        board.note(task, Move(text=f"Changed: {', '.join(names)}."))
        board.announce("task.changed", task)
    if task.parent:
        board.stir(board.task(task.parent))
    return names


def moved(board: BoardTransaction, task: Task, move: MoveTask) -> None:
    board.require("manage", "Moving a task")
    project = open_project(board, move.to)
    if task.goal_state and task.attempts:
        raise Conflict(f"The commander has read the project {task.project} for {task.id}.")
    if task.parent or task.internal_kind:
        raise Conflict(
            f"Task {task.id} moves only with its parent, {task.parent or task.definition.about}."
        )
    for member in family(board, task) if project.id != task.project else ():
        require_directory(project, member.definition, member.pipeline)
        if member.status in HELD or member.run or (member.needs_merge and member.status != "done"):
            raise Conflict(
                f"Task {member.id} has work under way.", "Finish it, or cancel it first."
            )
        board.note(member, Move(text=f"Moved from {member.project} to {project.id}."))
        member.project, member.version, member.base, member.tree = (
            project.id,
            member.version + 1,
            None,
            None,
        )
        board.announce("task.moved", member)
        board.stir(member)


def archived(board: BoardTransaction, task: Task, archive: ArchiveTask) -> None:
    board.require("decide", "Archiving")
    if archive.archived and task.status not in CLOSED:
        raise Conflict(
            f"Task {task.id} is {task.display_status}.",
            "Only one that is done or cancelled is archived.",
        )
    for member in family(board, task):
        member.archived = archive.archived and member.status in CLOSED
    board.announce("task.archived", task, archived=int(archive.archived))


def archive_done(board: BoardTransaction, archive: ArchiveDone) -> Committed:
    """A batch of them."""
    board.require("decide", "Archiving")
    tasks = board.found(f"done|{board.project(archive.project).id}|", BATCH)
    for task in tasks:
        task.archived = True
    if tasks:
        board.announce("task.archived", tasks[-1], archived=len(tasks))
    return Committed(archive.project, len(tasks))
