"""Who may hold a task, and the attempt that records each holder's try at it."""

from ....storage.errors import Conflict
from ...agents.control_tools.board_tools import Finish, SubmitReview
from ..records import ADDRESS, TRACK_RECORDS, TrackRecord
from ..reviews import risks
from ..transaction import BoardTransaction
from .definition import REVIEW
from .entries import Attempt
from .records import CurrentAttempt, Task
from .states import HELD


def assignable_agents(board: BoardTransaction, type: str) -> list[str]:
    """Return the agents that a task of this type could be assigned to.

    That leaves out built-in workers such as the commander, which have no tool to hand it in with.
    """
    tool = SubmitReview.NAME if type == REVIEW else Finish.NAME
    workers = [name for name, card in board.builtin_workers.items() if tool in card.tools]
    return [*workers, *board.on_call]


def excluded_agents(board: BoardTransaction, task: Task) -> set[str]:
    """Return the agents that may not take the task.

    Nobody reviews their own work, argues over it, or judges a debate that they were in.
    """
    if not task.ends_in_review and task.meta.internal_kind not in risks.DEBATE:
        return set()
    subject = board.subject_of(task)
    excluded = set(subject.history.authors)
    if not task.is_internal:
        excluded.update(task.history.authors)
    if task.meta.internal_kind == "judgment":
        excluded.update(subject.gate.debaters)
    return excluded


def require_holder(board: BoardTransaction, task: Task) -> None:
    if task.holder != board.actor or task.status not in HELD:
        state = f"held by {task.holder}" if task.status in HELD else task.status
        raise Conflict(
            f"{board.actor} does not hold task {task.id}, which is {state}.", "Stop working on it."
        )


def give_to(board: BoardTransaction, task: Task, agent: str, reason: str) -> None:
    """Make a pending task claimed by `agent`. `reason` says why that agent was chosen."""
    board.move(task, "claimed", reason, by=agent if agent == board.actor else ADDRESS)
    begin(board, task, agent, reason)
    board.project(task.project).served = board.now
    board.reindex(task)


def begin(board: BoardTransaction, task: Task, agent: str, reason: str) -> None:
    close(board, task, "handed on")
    task.holder = agent
    task.routing.preferred_agent = ""
    task.routing.offer = None
    task.history.attempts += 1
    attempt = Attempt(text=reason, agent=agent, stage=task.progress.stage, run=task.code.run)
    entry = board.add_entry(task, attempt, ADDRESS)
    task.attempt = CurrentAttempt(entry=entry.number, began=board.now)
    if not task.ends_in_review and agent not in task.history.authors:
        task.history.authors.append(agent)


def record_run(board: BoardTransaction, task: Task) -> None:
    """Note in the open attempt which run is carrying it out."""
    attempt = board.entry(task, task.attempt.entry)
    if isinstance(attempt, Attempt):
        attempt.run = task.code.run
        board.put_entry(task, attempt)


def close(
    board: BoardTransaction, task: Task, outcome: str, *, succeeded: bool | None = None
) -> None:
    """Close the open attempt, if any. `succeeded`, if given, goes on the holder's track record."""
    attempt = board.entry(task, task.attempt.entry)
    if isinstance(attempt, Attempt):
        attempt.ended = board.now
        attempt.outcome = outcome
        board.put_entry(task, attempt)
        task.attempt.entry = 0
    if succeeded is not None and task.holder:
        record = board.get(TRACK_RECORDS, task.holder) or TrackRecord()
        if succeeded:
            record.done += 1
        else:
            record.failed += 1
        board.put(TRACK_RECORDS, task.holder, record)
