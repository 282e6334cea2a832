"""A goal none of whose tasks can move. Its commander is woken, and after that a person."""

from ....storage.text import headline
from ..tasks.records import Task
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import goals
from .state import GoalState


def check(board: BoardTransaction, goal: Task, state: GoalState) -> None:
    """Call for help if the goal has stalled, and call that off once its tasks can move."""
    if state.stall == "escalated" and goal.status != "escalated":
        state.stall = ""  # A person has had a say.
    commander_is_idle = (
        goal.status == "pending"
        and not state.proposed_plan
        and not state.needs_commander(goal.open_children)
    )
    if not commander_is_idle and state.stall != "escalated":
        return
    stuck = _stuck_tasks(board, goal)
    if not stuck:
        if state.stall == "escalated":
            board.move(goal, "pending", "Its plan can move again.")
        state.stall = ""
    elif commander_is_idle:
        _call_for_help(board, goal, state, stuck)


def _call_for_help(
    board: BoardTransaction, goal: Task, state: GoalState, stuck: list[Task]
) -> None:
    reasons = " ".join(f"{task.id}: {headline(task.reason, 150)}" for task in stuck[:5])
    warning = f"The plan is stuck, since no task can move. {reasons}"
    board.announce("health.found", goal, warning, finding="stuck_plan")
    if state.stall:  # The commander has had its chance.
        state.stall = "escalated"
        board.move(goal, "escalated", warning)
    else:
        state.stall = "told"
        goals.wake_commander(board, goal, warning)


def _stuck_tasks(board: BoardTransaction, goal: Task) -> list[Task]:
    """Return the goal's open tasks if none of them will move, and otherwise nothing."""
    if goal.hierarchy.child_counts.get("blocked", 0) != goal.open_children:
        return []
    open_tasks = [task for task in board.children_of(goal) if task.status not in CLOSED]
    if any(_will_move(board, task, open_tasks) for task in open_tasks):
        return []
    return open_tasks


def _will_move(board: BoardTransaction, task: Task, open_tasks: list[Task]) -> bool:
    """Whether the task waits for something beyond the goal's open tasks that can still happen."""
    if task.status != "blocked" or task.gate.blocks_task or task.open_children:
        return True
    if not task.wait.blocked_by_board:
        return False
    unmet = board.unmet_dependencies(task)
    if any(other.status == "cancelled" for other in unmet):
        return False
    return not unmet or any(other not in open_tasks for other in unmet)
