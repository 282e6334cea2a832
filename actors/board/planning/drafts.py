"""Turning the commander's proposal, which gives only what is to change, into a whole plan."""

import re
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from ....storage.text import headline
from ...agents.control_tools.commander_tools import Planned, Propose
from ..reviews import risks
from ..tasks.definition import TaskDefinition
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import goals
from .goals import Plan
from .state import GoalState

# The fields of a task's definition that a later plan can change.
PLANNED_FIELDS = (
    "title",
    "description",
    "type",
    "risk",
    "depends_on",
    "must_haves",
    "verify",
    "assignee",
)


class Draft(NamedTuple):
    plan: Plan
    mistakes: list[str]  # In the proposal itself, which the plan does not show.


def draft(board: BoardTransaction, goal: Task, state: GoalState, proposal: Propose) -> Draft:
    """Lay the proposal over the plan that is proposed already, or else over the active one."""
    current = _current_tasks(board, goal, state)
    earlier = goals.plan_of(board, goal, state.proposed_plan)
    must_haves = _all_must_haves(goal, earlier, proposal)
    tasks = dict(earlier.tasks if earlier else current)
    drops = {_task_id(goal, name) for name in proposal.drop}
    mistakes = _mistakes(goal, proposal, drops, set(tasks), len(must_haves))
    for planned in proposal.tasks:
        id = _task_id(goal, planned.id)
        definition = _definition(board, goal, planned, must_haves)
        tasks[id] = with_planned_fields(current[id], definition) if id in current else definition
    for id in drops:
        tasks.pop(id, None)
    waived = _by_number(must_haves, proposal.waive)
    if earlier:
        waived = list(dict.fromkeys(earlier.waived + waived))
    plan = Plan(
        number=state.plan_count + 1,
        time=board.now,
        reason=proposal.reason,
        tasks=tasks,
        added=[id for id in tasks if id not in current],
        changed=_changes(current, tasks),
        dropped={id: definition for id, definition in current.items() if id not in tasks},
        must_haves=[text for text in must_haves if text not in goal.definition.must_haves],
        waived=waived,
    )
    return Draft(plan, mistakes)


def with_planned_fields(old: TaskDefinition, planned: TaskDefinition) -> TaskDefinition:
    return replace(old, **{name: getattr(planned, name) for name in PLANNED_FIELDS})


def differing_fields(old: TaskDefinition, planned: TaskDefinition) -> list[str]:
    return [name for name in PLANNED_FIELDS if getattr(old, name) != getattr(planned, name)]


def _current_tasks(
    board: BoardTransaction, goal: Task, state: GoalState
) -> dict[str, TaskDefinition]:
    """Return the active plan's tasks as they are on the board now, except cancelled ones."""
    active = goals.plan_of(board, goal, state.active_plan)
    tasks = map(board.task, active.tasks if active else ())
    return {task.id: task.definition for task in tasks if task.status != "cancelled"}


def _all_must_haves(goal: Task, earlier: Plan | None, proposal: Propose) -> list[str]:
    texts = list(goal.definition.must_haves)
    if earlier:
        texts += earlier.must_haves
    # The commander reads must-haves with their numbers, and may write new ones that way.
    texts += [re.sub(r"^\d+[.)] +", "", text) for text in proposal.new_must_haves]
    return list(dict.fromkeys(texts))


def _by_number(must_haves: list[str], numbers: list[int]) -> list[str]:
    return [text for number, text in enumerate(must_haves, 1) if number in numbers]


def _mistakes(
    goal: Task, proposal: Propose, drops: set[str], known_ids: set[str], must_have_count: int
) -> list[str]:
    mentions = Counter(_task_id(goal, task.id) for task in proposal.tasks) + Counter(drops)
    mistakes = [f"{id} is there twice." for id, count in mentions.items() if count > 1]
    mistakes += [f"There is no task {id} to drop." for id in drops - known_ids]
    covered = [number for task in proposal.tasks for number in task.covers]
    for number in {*proposal.waive, *covered}:
        if not 1 <= number <= must_have_count:
            mistakes.append(f"There is no must-have {number}.")
    return mistakes


def _changes(
    current: dict[str, TaskDefinition], planned: dict[str, TaskDefinition]
) -> dict[str, list[str]]:
    differences = {
        id: differing_fields(current[id], planned[id]) for id in planned if id in current
    }
    return {id: fields for id, fields in differences.items() if fields}


def _task_id(goal: Task, name: str) -> str:
    """Return the id on the board for the name that the commander has given a task."""
    key = re.sub(r"[^a-z0-9_]+", "-", name.lower().removeprefix(f"{goal.id}.")).strip("-")
    return f"{goal.id}.{key[:24] or 'task'}"


def _definition(
    board: BoardTransaction, goal: Task, task: Planned, must_haves: list[str]
) -> TaskDefinition:
    assignee = ""
    if task.assignee.strip():  # An unknown name is kept, for the plan's checks to refuse.
        assignee = board.address_of(task.assignee) or task.assignee
    dependencies = goal.definition.depends_on + [_task_id(goal, name) for name in task.after]
    return TaskDefinition(
        title=headline(task.title, 300) or task.id,
        description=task.description,
        intent=headline(f"It is one part of this goal: {goal.definition.goal}", 2000),
        constraints=goal.definition.constraints,
        must_haves=_by_number(must_haves, task.covers),
        verify=task.verify,
        type=task.type.strip().lower(),
        risk=risks.higher(task.risk, goal.definition.risk),
        priority=goal.definition.priority,
        assignee=assignee,
        depends_on=list(dict.fromkeys(dependencies)),
    )
