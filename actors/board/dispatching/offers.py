"""Offering a task to all the attached agents, in rounds."""

from ....storage.errors import Conflict
from ...kernel.instructions import Remind
from ..messages import Decline, Due, Offer
from ..records import Task
from ..tasks import lifecycle
from ..transaction import BoardTransaction

MAX_OPEN = 10


def _invited(board: BoardTransaction, task: Task) -> list[str]:
    team = [name for name in board.on_call if name not in lifecycle.excluded(board, task)]
    return [name for name in team if name not in task.barred] or team


def begin(board: BoardTransaction, task: Task) -> bool:
    """With an empty team it stays pending. A pipeline's stage is never offered, nor is a duty."""
    if task.pipeline or task.internal_kind or task.goal_state:
        board.move(
            task, "escalated", f"No agent, other than an author, handles {task.needed_type}."
        )
        return True
    if not _invited(board, task):
        task.reason = (
            f"No worker handles {task.needed_type}, and no attached agent can be offered it."
        )
        return False
    if len(board.found("offered|", MAX_OPEN)) == MAX_OPEN:
        return False
    task.reason = ""
    task.preferred_agent, task.offer_deadlines, task.offer_round = "", {}, 0
    board.reindex(task)
    return True


def advance(board: BoardTransaction) -> None:
    for task in board.found("offered|"):
        if task.offer_deadlines is not None and task.status == "pending":
            _advance(board, task, task.offer_deadlines)


def _advance(board: BoardTransaction, task: Task, asked: dict[str, float]) -> None:
    team, before = board.on_call, dict(asked)
    for name, until in before.items():
        if name not in team or 0 < until <= board.now:
            del asked[name]
    if not asked:
        if task.offer_round >= board.limits.rounds:
            board.move(task, "escalated", f"Nobody claimed it in {task.offer_round} rounds.")
            task.stranded = True
            return
        if not (invited := _invited(board, task)):
            task.offer_deadlines = None
            return
        task.offer_round += 1
        asked |= dict.fromkeys(invited, 0)
        board.announce("task.offered", task, round=task.offer_round)
    for name in (name for name, until in asked.items() if not until):
        if lifecycle.load(board, name) < team[name].temperament.tasks:
            asked[name] = board.now + board.limits.offer
            board.send(name, Offer(task.id, task.project, task.offer_round, task.definition.title))
    if asked != before and (times := [until for until in asked.values() if until]):
        board.out.append(Remind(f"offer/{task.id}", min(times) - board.now + 0.01, Due()))


def refresh(board: BoardTransaction, task: Task) -> None:
    """Those who were asked are asked again, with their time afresh."""
    task.offer_deadlines = (
        None if task.offer_deadlines is None else dict.fromkeys(task.offer_deadlines, 0)
    )


def declined(board: BoardTransaction, task: Task, _: Decline) -> None:
    if not task.offer_deadlines or not task.offer_deadlines.pop(board.actor, 0):
        raise Conflict(f"Task {task.id} is not on offer to {board.actor}.")
