"""Where a goal stands, what it waits for, and what a person's approval of it means."""

from typing import Literal

from ....storage.db.database import Txn
from ....storage.errors import Conflict, Error
from ...safety.approvals import REQUESTS, Answer
from ..messages import AddReview
from ..tasks.records import TASKS, Task
from .state import GoalState

Stage = Literal["exploring", "planning", "executing", "reporting", "done", "cancelled"]
Waits = Literal["", "answer", "approval", "acceptance", "meeting", "help", "resumption"]


def stage_of(goal: Task, state: GoalState) -> Stage:
    if goal.gate.handed_in:
        return "reporting"
    if goal.status == "done" or goal.status == "cancelled":
        return goal.status
    if state.active_plan:
        return "executing"
    return "planning" if state.framed else "exploring"


def waits_for(txn: Txn, goal: Task) -> Waits:
    """Return what a person must give before the goal can go on, if anything."""
    if goal.status == "paused":
        return "resumption"
    if request := REQUESTS.get(txn, goal.work.checkpoint):
        return "answer" if request.need.kind == "question" else "approval"
    if goal.gate.step == "meeting":
        return "meeting"
    if goal.gate.step == "person":
        return "acceptance"
    if goal.status in ("escalated", "failed", "waiting_human"):
        return "help"
    return ""


def commander_is_thinking(txn: Txn, goal: Task, state: GoalState) -> bool:
    """Whether the commander is at work on the goal or on a reply, or is about to be."""
    if goal.status == "working":
        return True
    if goal.status == "pending" and state.needs_commander(goal.open_children):
        return True
    reply = TASKS.get(txn, state.reply_task)
    return reply is not None and reply.status in ("pending", "working")


def decision_on(goal: Task, waits: Waits, *, approves: bool, text: str) -> Answer | AddReview:
    """Return the proposal that approves or refuses what the goal waits with: a plan or a report."""
    if not (approves or text.strip()):
        raise Error("Say what is to be different.")
    if waits == "approval":
        return Answer(
            request=goal.work.checkpoint, outcome="allowed" if approves else "denied", text=text
        )
    if goal.status == "review":
        outcome = "approved" if approves else "needs_revision"
        return AddReview(task=goal.id, version=goal.meta.version, outcome=outcome, text=text)
    raise Conflict(f"Goal {goal.id} has no plan or report that waits for you.")
