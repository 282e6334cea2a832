"""A goal none of whose tasks can move. Its commander is woken, and after that a person."""

from ....storage.text import headline
from ..records import Task
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction
from . import goals
from .state import GoalState


def advance(board: BoardTransaction, goal: Task, command: GoalState) -> None:
    if command.stall == "escalated" and goal.status != "escalated":
        command.stall = ""  # A person has had a say.
    resting = goal.status == "pending" and not (
        command.proposed_plan or command.needs_turn(goal.open_children)
    )
    if not (resting or command.stall == "escalated"):
        return
    if not (tasks := _stuck(board, goal)):
        if command.stall == "escalated":
            board.move(goal, "pending", "Its plan can move again.")
        command.stall = ""
    elif resting:
        why = " ".join(f"{task.id}: {headline(task.reason, 150)}" for task in tasks[:5])
        said = f"The plan is stuck, since no task can move. {why}"
        board.announce("health.found", goal, said, finding="stuck_plan")
        command.stall = "escalated" if command.stall else "told"
        if command.stall == "told":
            goals.wake(board, goal, said)
        else:
            board.move(goal, "escalated", said)


def _stuck(board: BoardTransaction, goal: Task) -> list[Task]:
    """Its open tasks, if none of them will move."""
    if goal.child_counts.get("blocked", 0) != goal.open_children:
        return []
    plan = [task for task in board.found(f"under|{goal.id}|") if task.status not in CLOSED]
    return [] if any(_will_move(board, task, plan) for task in plan) else plan


def _will_move(board: BoardTransaction, task: Task, plan: list[Task]) -> bool:
    """Whether it waits for something beyond the plan that can still happen."""
    if task.status != "blocked" or task.blocked_by_gate or task.open_children:
        return True
    if not task.blocked_by_board:
        return False
    unmet = board.unmet(task)
    beyond = not unmet or any(other not in plan for other in unmet)
    return beyond and all(other.status != "cancelled" for other in unmet)
