"""A plan's life: it is proposed, goes through the gate, and is then activated or withdrawn."""

from msgspec.structs import replace

from ....storage.errors import Error
from ...agents.control_tools.commander_tools import Propose
from ..dispatching import code_tasks
from ..messages import FileTask
from ..records import ADDRESS
from ..reviews import risks
from ..tasks import create, edit
from ..tasks.definition import TaskDefinition
from ..tasks.records import Task
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import drafts, goals, plan_checks
from .goals import Plan, PlanState
from .state import CLEAR_ENOUGH, GoalState

MAX_UNATTENDED = 5  # Plans that may be activated in a row with no person's say.
MAX_PROBLEMS = 20


def propose(board: BoardTransaction, goal: Task, state: GoalState, proposal: Propose) -> None:
    """Put a sound plan before the gate, in the place of any that is there."""
    plan, mistakes = drafts.draft(board, goal, state, proposal)
    problems = [*mistakes, *plan_checks.problems(board, goal, plan)]
    if problems:
        raise Error("\n- ".join(["Nothing of the plan was taken.", *problems[:MAX_PROBLEMS]]))
    # Only the goal's first plan is challenged by the commander itself.
    state.challenged = bool(state.active_plan or state.proposed_plan or state.challenged)
    close_proposal(board, goal, state, "withdrawn", f"Plan {plan.number} took its place.")
    state.plan_count = plan.number
    state.proposed_plan = plan.number
    state.approval_reasons = _approval_reasons(board, state, plan)
    state.needs_plan_review = _touches_high_risk(plan)
    state.paused_tasks = _tasks_to_pause(plan)
    gate = goal.gate
    gate.passed = []
    gate.doubts = []
    gate.objection = ""
    gate.approach = str(plan)
    goals.save_plan(board, goal, plan)


def _approval_reasons(board: BoardTransaction, state: GoalState, plan: Plan) -> list[str]:
    """Return why a person must approve the plan. With no reason, it goes ahead by itself."""
    touched_ids = (*plan.added, *plan.changed, *plan.dropped)
    touched = [board.task(id) for id in touched_ids if board.has_task(id)]
    definitions = [*plan.tasks.values(), *(task.definition for task in touched)]
    reasons: list[str] = []
    if any(definition.risk != "low" for definition in definitions):
        reasons.append("Not every task is of low risk.")
    if state.steered:
        reasons.append("It follows a person's steer.")
    if state.plan_refused:
        reasons.append("It follows a plan that was refused.")
    if plan.waived:
        reasons.append("It gives a must-have up.")
    if not state.active_plan and state.confidence <= CLEAR_ENOUGH:
        reasons.append("The commander is unsure of the goal.")
    if state.unattended_plans >= MAX_UNATTENDED:
        reasons.append(f"It is plan {MAX_UNATTENDED + 1} in a row with no person's say.")
    if any(map(_is_in_persons_hands, touched)):
        reasons.append("It changes a task that was in a person's hands.")
    return reasons


def _is_in_persons_hands(task: Task) -> bool:
    if task.wait.stranded or task.wait.paused_with_parent:
        return False
    return task.status in ("paused", "waiting_human", "escalated", "cancelled")


def _touches_high_risk(plan: Plan) -> bool:
    touched = [plan.tasks[id] for id in (*plan.added, *plan.changed)]
    touched += plan.dropped.values()
    return any(risks.is_high(definition.risk) for definition in touched)


def _tasks_to_pause(plan: Plan) -> list[str]:
    """Return the tasks that the plan changes or drops, and those that wait for one of them."""
    affected = [*plan.changed, *plan.dropped]
    dependents = [
        id
        for id, definition in plan.tasks.items()
        if any(other in affected for other in definition.depends_on)
    ]
    return affected + dependents


def close_proposal(
    board: BoardTransaction, goal: Task, state: GoalState, outcome: PlanState, why: str
) -> None:
    """Record what became of the proposed plan, if there is one, and let paused tasks go on."""
    if plan := goals.plan_of(board, goal, state.proposed_plan):
        plan.state = outcome
        plan.outcome = why
        goals.save_plan(board, goal, plan)
    state.proposed_plan = 0
    state.paused_tasks = []
    state.approval_reasons = []
    board.mark_changed(goal)


def activate(board: BoardTransaction, goal: Task, state: GoalState) -> None:
    """Put the proposed plan into force. It is checked again, since the board may have moved."""
    plan = goals.plan_of(board, goal, state.proposed_plan)
    assert plan
    if problems := list(plan_checks.problems(board, goal, plan)):
        why = " ".join(problems[:MAX_PROBLEMS])
        close_proposal(board, goal, state, "withdrawn", why)
        goals.wake_commander(board, goal, f"Plan {plan.number} no longer fits the board. {why}")
        return
    sender = board.actor
    board.actor = goal.holder  # The changes to the tasks are the commander's.
    _apply_to_tasks(board, goal, plan)
    board.actor = sender

    must_haves = goal.definition.must_haves + plan.must_haves
    goal.definition = replace(goal.definition, must_haves=must_haves)
    if previous := goals.plan_of(board, goal, state.active_plan):
        previous.state = "superseded"
        goals.save_plan(board, goal, previous)
    state.active_plan = plan.number
    state.waived += plan.waived
    state.steered = False
    state.plan_refused = False
    if "approval" in goal.gate.passed:
        state.unattended_plans = 0
        close_proposal(board, goal, state, "active", f"{sender} approved it.")
    else:
        state.unattended_plans += 1
        close_proposal(board, goal, state, "active", "Every task is of low risk.")
    goal.gate.adverse_reviews = 0
    goal.gate.doubts = []
    briefing = f"Plan {plan.number} is in force. Tasks: {_tally(plan)}. {plan.reason}"
    goals.brief_people(board, goal, briefing, ADDRESS)


def _tally(plan: Plan) -> str:
    groups = {"new": plan.added, "changed": plan.changed, "dropped": plan.dropped}
    return ", ".join(f"{len(ids)} {name}" for name, ids in groups.items() if ids) or "the same"


def _apply_to_tasks(board: BoardTransaction, goal: Task, plan: Plan) -> None:
    why = f"Plan {plan.number}: {plan.reason}"
    in_order = plan_checks.dependency_order(board, plan)
    touched = [id for id in in_order if id in plan.added or id in plan.changed]
    for task in map(board.task, plan.dropped):
        board.move_by_steps(task, "cancelled", f"It is dropped. {why}", goal.holder)
        task.hierarchy.dropped = True
    for id in touched:
        if board.has_task(id):
            _restart(board, board.task(id), plan.tasks[id], why)
    for id in touched:
        planned = plan.tasks[id]
        if board.has_task(id):
            task = board.task(id)
            edit.redefine(board, task, drafts.with_planned_fields(task.definition, planned))
        else:
            pipeline = plan_checks.pipelines_of(board, goal).get(planned.type)
            filing = FileTask(definition=planned, parent=goal.id, pipeline=pipeline)
            create.file_task(board, filing, goal.holder, planned_id=id)


def _restart(board: BoardTransaction, task: Task, planned: TaskDefinition, why: str) -> None:
    """Take a task that the plan changes back to its start.

    The dependencies that go are cut here, before any are added, so that no cycle forms on the way.
    """
    for member in board.family_of(task):
        if member is not task and member.status not in CLOSED:
            board.move(member, "cancelled", why)
    board.move_by_steps(task, "pending", why, board.actor)
    code_tasks.release_run(board, task)
    task.history.failures = 0
    task.hierarchy.dropped = False
    task.wait.paused_with_parent = False
    task.progress.stage = task.first_stage
    kept = [id for id in task.definition.depends_on if id in planned.depends_on]
    edit.redefine(board, task, replace(task.definition, depends_on=kept))
