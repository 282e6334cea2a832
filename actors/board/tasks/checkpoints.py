"""A task's question or request for approval, which waits for a person in the one queue."""

from typing import Literal

from ....storage.content.snapshots import snapshot_id
from ....storage.errors import Conflict, Error
from ....storage.text import clip
from ...agents.messages import notify_people
from ...kernel.envelope import Facts, Priority
from ...kernel.instructions import Announce
from ...safety.approvals import REQUESTS, WAITING, Answer, Need, Request, RequestState
from ..hearing import posting
from ..messages import AddCheckpoint, Committed
from ..transaction import BoardTransaction
from . import attempts
from .entries import Checkpoint, Comment
from .records import Task


def add_checkpoint(board: BoardTransaction, task: Task, checkpoint: AddCheckpoint) -> int:
    attempts.require_holder(board, task)
    text = checkpoint.text.strip()
    if not text:
        raise Error("There is no text.")
    task.work.news = ""
    board.move_by_steps(task, "working", by=board.actor)
    return ask_person(board, task, checkpoint.kind, text, board.actor)


def ask_person(
    board: BoardTransaction, task: Task, kind: Literal["question", "approval"], text: str, by: str
) -> int:
    """Queue a request and make the task wait for it. Return the number of its entry."""
    text = clip(text.strip(), 4000)
    request = Request(
        id=snapshot_id(task.id, board.envelope.id, task.meta.entry_count)[:10],
        run=task.scope,
        branch="",
        agent=by,
        command=text,
        need=Need(kind),
        said=task.definition.title,
        time=board.now,
        task=task.id,
    )
    task.work.checkpoint = request.id
    board.put(REQUESTS, request.id, request)
    board.put(WAITING, f"{request.run}|{request.id}", request.id)
    line = f"{by} needs {request.need} on task {task.id}: {text}"
    facts: Facts = {"approval": request.id, "need": kind, "task": task.id}
    board.emit(Announce("approval.requested", line, facts), notify_people(line, Priority.HIGH))
    entry = board.add_entry(task, Checkpoint(text=text, request=request.id), by)
    board.move_by_steps(task, "waiting_human", text, by)
    return entry.number


def withdraw(board: BoardTransaction, task: Task) -> None:
    if task.work.checkpoint:
        task.work.permits_held_call = False
        _close(board, task, "withdrawn")


def _close(board: BoardTransaction, task: Task, outcome: RequestState) -> None:
    request = board.get(REQUESTS, task.work.checkpoint)
    task.work.checkpoint = ""
    if request:
        request.state = outcome
        request.by = board.actor
        board.put(REQUESTS, request.id, request)
        board.delete(WAITING, f"{request.run}|{request.id}")
        facts: Facts = {"approval": request.id, "outcome": outcome}
        board.emit(Announce("approval.answered", f"{task.id}: {outcome} by {board.actor}.", facts))


def on_answer(board: BoardTransaction, answer: Answer) -> Committed:
    board.require("manage", "Answering a task's question or approval")
    request = board.get(REQUESTS, answer.request)
    if not request or not request.task or request.state != "waiting":
        outcome = f"was {request.state} by {request.by}" if request else "is not waiting"
        raise Conflict(f"Request {answer.request[:40]} {outcome}.")
    task = board.task(request.task)
    text = _answer_text(request, answer)
    allowed = answer.outcome == "allowed"
    _close(board, task, answer.outcome)
    entry = board.add_entry(task, Comment(text=text))
    reason = f"{board.actor} answers: {text}"
    # A plan or a held step that is let through with no word just goes ahead.
    goes_ahead = allowed and (task.gate.step == "approval" or task.work.permits_held_call)
    if answer.text.strip() or not goes_ahead:
        posting.post_reason(board, task, entry, "answers", text)
    if not allowed:
        task.work.permits_held_call = False
    if task.gate.step == "approval":
        _decide_on_plan(board, task, allowed, reason)
    elif task.status == "paused":
        task.wait.paused_from = "working"
    else:
        board.move(task, "working", reason, board.actor)
    return Committed(task.id)


def _answer_text(request: Request, answer: Answer) -> str:
    text = answer.text.strip()
    allowed = answer.outcome == "allowed"
    answers_question = allowed and request.need.kind == "question"
    if answer.outcome == "retried" or (answers_question and not text):
        raise Error("Allow it with your answer as text, or deny it.")
    if answers_question:
        return text
    decision = "Approved." if allowed else "Refused."
    return f"{decision} {text}".strip()


def _decide_on_plan(board: BoardTransaction, task: Task, approved: bool, reason: str) -> None:
    """End the gate's approval step. A refusal cancels a task, but a goal gets another plan."""
    if approved:
        task.gate.passed.append("approval")
    elif task.is_goal:
        task.gate.objection = reason
        task.gate.objector = board.actor
    board.move(task, "pending" if approved or task.is_goal else "cancelled", reason, board.actor)
