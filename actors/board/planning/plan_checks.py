"""What makes a plan sound: all of it can be filed, someone can do it, and it covers the goal."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from ...kernel import documents
from ...kernel.records import HUMAN
from ...safety import guardrails
from ...settings.run import RUN_SETTINGS
from ..messages import Background
from ..reviews import internal_tasks
from ..tasks import attempts, create
from ..tasks.definition import CODE, GENERAL, RESERVED_TYPES, REVIEW, Pipeline, TaskDefinition
from ..tasks.records import Task
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import drafts
from .goals import Plan

MAX_PLANS = 100
MAX_MUST_HAVES = 50


def problems(board: BoardTransaction, goal: Task, plan: Plan) -> Iterator[str]:
    """Yield all that would stop any part of the plan from being activated."""
    children = {task.id: task for task in board.children_of(goal)}
    if not (plan.added or plan.changed or plan.dropped or plan.waived or plan.must_haves):
        yield "It changes nothing."
    if board.project(goal.project).state != "active":
        yield f"Project {goal.project} is not active."
    open_ids = [id for id in plan.tasks if id in plan.added or children[id].status not in CLOSED]
    if len(open_ids) > board.limits.plan:
        yield f"It has {len(open_ids)} open tasks, and may have {board.limits.plan}."
        return
    if len(children) + len(plan.added) > create.MAX_CHILDREN or plan.number > MAX_PLANS:
        yield f"A goal has at most {create.MAX_CHILDREN:,} tasks and {MAX_PLANS} plans."
    if len(goal.definition.must_haves) + len(plan.must_haves) > MAX_MUST_HAVES:
        yield f"A goal has at most {MAX_MUST_HAVES} must-haves."
    yield from _task_problems(board, goal, plan, children)
    yield from _dependency_problems(board, goal, plan, children)
    yield from _coverage_problems(goal, plan, children)


def _task_problems(
    board: BoardTransaction, goal: Task, plan: Plan, children: dict[str, Task]
) -> Iterator[str]:
    for id in (*plan.added, *plan.changed):
        for problem in _definition_problems(board, goal, plan.tasks[id]):
            yield f"{id}: {problem}"
    for id in children.keys() & {*plan.added, *plan.changed, *plan.dropped}:
        if problem := _why_unchangeable(children[id], plan):
            yield f"{id}: {problem}"
        elif id in plan.dropped and any(task.code.merged for task in board.family_of(children[id])):
            yield f"{id}: Work of its subtasks is merged, so only a person can cancel it."


def _definition_problems(
    board: BoardTransaction, goal: Task, definition: TaskDefinition
) -> Iterator[str]:
    types = plannable_types(board, goal, pipelines_of(board, goal))
    assignee = definition.assignee
    is_person = assignee.startswith(HUMAN) and board.address_of(assignee)
    by_hand = is_person and definition.type == GENERAL  # A person gets only what no worker can do.
    if not by_hand:
        if definition.type not in types:
            yield f"Nobody handles the type {definition.type!r}. The types: {', '.join(types)}."
        is_code = definition.type == CODE
        if assignee and (
            is_code or assignee not in attempts.assignable_agents(board, definition.type)
        ):
            yield f"{assignee!r} cannot take it. Leave `assignee` out, and the board chooses."
    if settings := board.get(RUN_SETTINGS, goal.scope):
        for command in definition.verify:
            if trip := guardrails.on_command(settings.guardrails, command):
                yield str(trip)


def _why_unchangeable(task: Task, plan: Plan) -> str:
    planned = plan.tasks.get(task.id, task.definition)
    if task.status == "done" or task.code.merging:
        return "It is done, and stays as it is. Add another task."
    if planned.type != task.definition.type:
        return "Its type is fixed. Drop it, and add a task with another id."
    differing = drafts.differing_fields(task.definition, planned)
    for name in task.meta.set_by_person:
        if name in differing:
            return f"A person has set its {name}, which stays as it is."
    return ""


def _dependency_problems(
    board: BoardTransaction, goal: Task, plan: Plan, children: dict[str, Task]
) -> Iterator[str]:
    for id, definition in plan.tasks.items():
        allowed = {*plan.tasks, *goal.definition.depends_on}
        if id in children:  # A person may have linked it to a task outside the plan.
            allowed.update(children[id].definition.depends_on)
        allowed -= plan.dropped.keys()
        for other in sorted(set(definition.depends_on) - allowed):
            yield f"{id} waits for {other}, which is not in the plan."
    try:
        dependency_order(board, plan)
    except CycleError as error:
        yield f"It has a cycle: {' → '.join(error.args[1])}."


def _coverage_problems(goal: Task, plan: Plan, children: dict[str, Task]) -> Iterator[str]:
    assert goal.goal_state
    on_board = {id: task.definition for id, task in children.items() if task.status != "cancelled"}
    accounted_for = {*goal.goal_state.waived, *plan.waived}
    for id, definition in (on_board | plan.tasks).items():
        if id not in plan.dropped:
            accounted_for.update(definition.must_haves)
    for number, text in enumerate([*goal.definition.must_haves, *plan.must_haves], 1):
        if text not in accounted_for:
            yield f"No task covers must-have {number}. Put {number} in the `covers` of one: {text}"


def dependency_order(board: BoardTransaction, plan: Plan) -> list[str]:
    """Return the ids with each after all that it waits for, by people's own links too.

    Raises `CycleError` if there is no such order.
    """
    waits_for: dict[str, list[str]] = {}
    to_visit = list(reversed(plan.tasks))
    while to_visit:
        id = to_visit.pop()
        if id in waits_for:
            continue
        if id in plan.added or id in plan.changed:
            dependencies = plan.tasks[id].depends_on
        else:
            dependencies = board.task(id).definition.depends_on if board.has_task(id) else []
        waits_for[id] = dependencies + board.child_ids(id)
        to_visit += waits_for[id]
    return list(TopologicalSorter(waits_for).static_order())


def pipelines_of(board: BoardTransaction, goal: Task) -> dict[str, Pipeline]:
    """Return the project's pipelines by type of task, as the commander's launch found them."""
    return documents.load(board.store, goal.learning.background, Background).pipelines


def plannable_types(
    board: BoardTransaction, goal: Task, pipelines: dict[str, Pipeline]
) -> list[str]:
    """Return the types of task that somebody on the team can carry out."""
    cards = (board.builtin_workers | board.on_call).values()
    internal_only = set(internal_tasks.TYPE_OF_KIND.values()) - {REVIEW}
    types = {type for card in cards for type in card.handles}
    types -= {*internal_only, *RESERVED_TYPES, CODE}
    if goal.project != GENERAL:
        types.add(CODE)
    if board.on_call:
        types.add(GENERAL)
    staffed_pipelines = {
        name
        for name, pipeline in pipelines.items()
        if all(stage.needs in types for stage in pipeline.stages)
    }
    return sorted((types - pipelines.keys()) | staffed_pipelines)
