"""The rules for filing a task, and the checks that any definition must pass."""

import re

from msgspec.structs import replace

from ....storage.errors import Conflict, Denied, Error, NotFound
from ....storage.text import headline, title_of
from ...agents.budgets import BUDGETS, CHARGED_TO, Budget
from ...kernel.records import HUMAN
from ...settings.run import TASK_SCOPE_PREFIX
from ..messages import Committed, FileTask
from ..planning.state import GoalState
from ..records import RUNNER, Project
from ..reviews import risks
from ..transaction import BoardTransaction
from . import pipelines
from .definition import (
    CODE,
    GENERAL,
    GOAL,
    PRIORITIES,
    RESERVED_TYPES,
    Pipeline,
    TaskDefinition,
    bare_tag,
)
from .records import PipelineState, Task, TaskMetadata
from .states import CLOSED, HELD

MAX_DEPTH = 10
MAX_CHILDREN = 1000
MAX_GOAL_ID = 12  # Characters. The ids of a goal's tasks begin with the goal's.
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


def file_proposed_task(board: BoardTransaction, filing: FileTask) -> Committed:
    if not board.may("manage"):
        filing = _as_agents_subtask(board, filing)
    return Committed(file_task(board, filing, board.actor).id)


def _as_agents_subtask(board: BoardTransaction, filing: FileTask) -> FileTask:
    """Hold a filing to what an agent may file: a subtask of a task that it holds.

    The subtask spends its parent's budget, and is no more urgent and no less risky than that.
    """
    definition = filing.definition
    parent = _parent_of(board, filing)
    if not parent or parent.holder != board.actor or parent.status not in HELD:
        raise Denied("Only an owner files a task.", "A worker files subtasks of the one it holds.")
    if parent.hierarchy.depth >= board.limits.depth:
        raise Conflict(f"Subtasks go at most {board.limits.depth} deep.", "Do this one yourself.")
    if _has_code(definition, filing.pipeline):
        raise Denied("Only an owner files code tasks, since each run has a budget of its own.")
    if parent.is_internal or definition.verify or definition.type.strip().lower() in RESERVED_TYPES:
        raise Denied("Only an owner gives a task that type, or commands to verify it with.")
    priority = max(definition.priority, parent.definition.priority, key=PRIORITIES.index)
    risk = risks.higher(definition.risk, parent.definition.risk)
    return replace(filing, definition=replace(definition, priority=priority, risk=risk))


def file_task(
    board: BoardTransaction,
    filing: FileTask,
    by: str,
    *,
    run_started: bool = False,
    planned_id: str = "",
) -> Task:
    """Check a filing and add its task. `planned_id` is the task's id in a goal's plan."""
    parent = _parent_of(board, filing)
    project = active_project(board, filing.project or (parent.project if parent else ""))
    definition = valid_definition(board, filing.definition)
    number = board.next_number("task")
    if not run_started:
        require_directory(project, definition, filing.pipeline)
    if parent:
        _require_takes_subtask(parent, project)
        inherited = list(dict.fromkeys(parent.definition.depends_on + definition.depends_on))
        definition = replace(definition, depends_on=inherited)
        require_no_cycle(board, parent, inherited)
    id = _choose_id(board, filing, definition, default=planned_id or f"t{number}")
    has_own_scope = bool(planned_id) or by.startswith(HUMAN)
    task = Task(
        id=id,
        project=project.id,
        definition=definition,
        pipeline=PipelineState(filing.pipeline) if filing.pipeline else None,
        scope=parent.scope if parent and not has_own_scope else TASK_SCOPE_PREFIX + id,
        meta=TaskMetadata(number=number, filed_by=by, created=board.now, updated=board.now),
    )
    if parent:
        task.hierarchy.parent = parent.id
        task.hierarchy.depth = parent.hierarchy.depth + 1
        board.charge(task.scope, board.get(CHARGED_TO, parent.scope))
    if definition.type == GOAL:
        _make_goal(board, task, filing.budget)
    pipelines.begin(task)
    board.add_task(task)
    board.announce("task.filed", task, kind=definition.type)
    if parent and parent.status == "paused":
        board.move(task, "paused", "Its parent is paused.")
        task.wait.paused_with_parent = True
    return task


def _parent_of(board: BoardTransaction, filing: FileTask) -> Task | None:
    return board.task(board.full_id(filing.parent)) if filing.parent else None


def _choose_id(
    board: BoardTransaction, filing: FileTask, definition: TaskDefinition, default: str
) -> str:
    id = valid_name(filing.id, "a task's id") if filing.id else default
    if definition.type == GOAL:
        if filing.parent or filing.pipeline or definition.assignee or len(filing.id) > MAX_GOAL_ID:
            raise Error(
                f"A goal has no parent, pipeline or assignee, and no id longer than {MAX_GOAL_ID}."
            )
        if not filing.id:
            return _next_goal_id(board)
    if filing.id and (board.has_task(id) or re.fullmatch(r"t\d+", id)):
        raise Conflict(f"The id {id} is taken.", "Choose another, or leave it out.")
    return id


def _next_goal_id(board: BoardTransaction) -> str:
    while True:
        id = f"g{board.next_number('goal')}"
        if not board.has_task(id):
            return id


def _make_goal(board: BoardTransaction, task: Task, budget: Budget | None) -> None:
    task.goal_state = GoalState()
    default = Budget(board.limits.goal_tokens, board.limits.goal_dollars)
    board.put(BUDGETS, task.id, budget or default)
    board.charge(task.scope, task.id)


def _require_takes_subtask(parent: Task, project: Project) -> None:
    if parent.project != project.id:
        raise Conflict(f"A subtask is in its parent's project, which is {parent.project}.")
    if (
        parent.code.run
        or parent.code.merging
        or (parent.holder == RUNNER and parent.status in HELD)
    ):
        raise Conflict(f"A run has taken task {parent.id} on.", "File one that depends on it.")
    if parent.status in CLOSED or parent.is_internal or parent.gate.handed_in:
        state = parent.meta.internal_kind or parent.status
        raise Conflict(f"Task {parent.id} is {state}, so it takes no subtask.")
    if (
        parent.hierarchy.depth >= MAX_DEPTH
        or sum(parent.hierarchy.child_counts.values()) >= MAX_CHILDREN
    ):
        raise Conflict(f"A task has at most {MAX_CHILDREN:,} subtasks, at most {MAX_DEPTH} deep.")


def valid_name(name: str, noun: str) -> str:
    """Return an id or a type in lower case, or raise an error that calls it `noun`."""
    name = name.strip().lower()
    if not _NAME.fullmatch(name):
        raise Error(f"{name[:60]!r} cannot be {noun}.", "Use up to 40 letters, digits, - or _")
    return name


def valid_definition(board: BoardTransaction, definition: TaskDefinition) -> TaskDefinition:
    """Return the definition with a title, with ids and names in full, and with no repeats."""
    title = headline(definition.title, 300) or title_of(definition.description)
    if not title:
        raise Error("A task needs a title or a description.")
    assignee = board.address_of(definition.assignee) if definition.assignee.strip() else ""
    if assignee is None:
        team = ", ".join([*board.builtin_workers, *board.attached])
        raise NotFound(
            f"There is nobody called {definition.assignee!r}.", f"Name a person, or: {team}."
        )
    dependencies = [board.full_id(name) for name in definition.depends_on]
    for id in dependencies:
        if not board.has_task(id):
            newest = ", ".join(board.newest_ids()) or "none"
            raise NotFound(f"There is no task {id!r} to depend on.", f"The newest are: {newest}.")
    tags = filter(None, map(bare_tag, definition.tags))
    return replace(
        definition,
        title=title,
        type=valid_name(definition.type or GENERAL, "a type"),
        assignee=assignee,
        depends_on=list(dict.fromkeys(dependencies)),
        about=board.task(board.full_id(definition.about)).id if definition.about else "",
        tags=list(dict.fromkeys(tags)),
    )


def active_project(board: BoardTransaction, id: str) -> Project:
    project = board.project(id)
    if project.state != "active":
        raise Conflict(f"Project {project.id} is {project.state}.", "Restore it first.")
    return project


def require_directory(
    project: Project, definition: TaskDefinition, pipeline: Pipeline | None
) -> None:
    if project.id == GENERAL and _has_code(definition, pipeline):
        raise Error("A code task needs a project.", "Add one: folkmoot project add ID DIR")


def _has_code(definition: TaskDefinition, pipeline: Pipeline | None) -> bool:
    if pipeline:
        return any(stage.needs == CODE for stage in pipeline.stages)
    return definition.type.strip().lower() == CODE


def require_no_cycle(board: BoardTransaction, task: Task, dependencies: list[str]) -> None:
    """Raise if any of `dependencies` waits for `task`, as a dependency or as a subtask."""
    came_from = dict.fromkeys(dependencies, "")
    to_visit = list(dependencies)
    while to_visit:
        id = to_visit.pop()
        if id == task.id:
            path = [id]
            while came_from[path[-1]]:
                path.append(came_from[path[-1]])
            cycle = " → ".join([task.id, *reversed(path)][:30])
            hint = "Leave a link out. A parent waits for its subtasks too."
            raise Conflict(f"That would make a cycle: {cycle}.", hint)
        for awaited in (*board.task(id).definition.depends_on, *board.child_ids(id)):
            if awaited not in came_from:
                came_from[awaited] = id
                to_visit.append(awaited)
