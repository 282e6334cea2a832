"""Goals with their chat and plans, what an agent is told, and what has been learned."""

from typing import get_args

from ...actors.agents.control_tools.board_tools import Finding
from ...storage.errors import NotFound
from ..operations.board.context import ShowContext
from ..operations.board.goals import ListGoals, ListPlans, ShowGoal
from ..operations.board.learning import ListLessons, ListSkills, ShowSkill
from ..operations.board.projects import ListProjects
from ..operations.board.tasks import ANY
from . import layers
from .board import kind_of
from .visit import Visit, view


@view("/goals")
def goals(visit: Visit) -> str:
    projects = visit.perform(ListProjects(limit=1000)).items
    return visit.page(
        "goals/list",
        listing=visit.perform_with_query(ListGoals, "after", limit=50),
        projects=projects,
    )


@view("/goals/{id}")
def goal_page(visit: Visit, id: str) -> str:
    goal = visit.perform(ShowGoal(id))
    plans = visit.all_items(ListPlans(goal=id))
    number = visit.number("plan", goal.proposal or goal.active or len(plans))
    if number > len(plans):
        raise NotFound(f"Goal {goal.id} has no plan {number}.")
    plan = plans[number - 1] if number else None
    nodes = plan.tasks | plan.dropped if plan else {}
    edges = [
        (other, id)
        for id, definition in nodes.items()
        for other in definition.depends_on
        if other in nodes
    ]
    return visit.page(
        "goals/goal",
        goal=goal,
        plans=plans,
        plan=plan,
        nodes=nodes,
        tasks={task.id: task for task in goal.tasks},
        layout=layers.lay_out(list(nodes), edges),
        layers=layers,
        kind=kind_of,
    )


@view("/tasks/{id}/context")
def context(visit: Visit, id: str) -> str:
    agent_context = visit.perform_with_query(ShowContext, "number", project=ANY, task=id)
    return visit.page("board/context", agent_context=agent_context)


@view("/lessons")
def lessons(visit: Visit) -> str:
    return visit.page(
        "learning/lessons",
        listing=visit.perform_with_query(
            ListLessons, "project", "state", "text", "after", limit=50
        ),
        skills=visit.all_items(ListSkills(project=visit.get("project"))),
        projects=visit.perform(ListProjects(limit=1000)).items,
        kinds=get_args(Finding),
    )


@view("/skills/{name}")
def skill(visit: Visit, name: str) -> str:
    return visit.page(
        "learning/skill", skill=visit.perform_with_query(ShowSkill, "project", skill=name)
    )
