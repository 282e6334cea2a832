"""A question or an approval for a person, in the one queue of requests."""

from typing import Literal

from ....storage.content.snapshots import snapshot_id
from ....storage.errors import Conflict, Error
from ....storage.text import clip
from ...agents.messages import notify_people
from ...kernel.envelope import Priority
from ...kernel.instructions import Announce
from ...safety.approvals import REQUESTS, WAITING, Answer, Need, Request, Standing
from ..messages import AddCheckpoint
from ..records import Task
from ..transaction import BoardTransaction
from . import lifecycle
from .entries import Checkpoint, Comment


def raised(board: BoardTransaction, task: Task, asked: AddCheckpoint) -> int:
    lifecycle.require_holder(board, task)
    if not (text := asked.text.strip()):
        raise Error("There is no text.")
    board.bring(task, "working", by=board.actor)
    return put(board, task, asked.kind, text, board.actor)


def put(
    board: BoardTransaction, task: Task, kind: Literal["question", "approval"], text: str, by: str
) -> int:
    text = clip(text.strip(), 4000)
    request = Request(
        id=snapshot_id(task.id, board.envelope.id, task.entry_count)[:10],
        run=task.scope,
        branch="",
        agent=by,
        command=text,
        need=Need(kind),
        said=task.definition.title,
        time=board.now,
        task=task.id,
    )
    task.checkpoint = request.id
    board.put(REQUESTS, request.id, request)
    board.put(WAITING, f"{request.run}|{request.id}", request.id)
    said = f"{by} needs {request.need} on task {task.id}: {text}"
    board.out.append(
        Announce(
            "approval.requested",
            said,
            {"approval": request.id, "need": kind, "task": task.id},
        )
    )
    board.out.append(notify_people(said, Priority.HIGH))
    entry = board.note(task, Checkpoint(text=text, request=request.id), by)
    board.bring(task, "waiting_human", text, by)
    return entry.number


def _close(board: BoardTransaction, task: Task, outcome: Standing, by: str) -> None:
    request, task.checkpoint = board.get(REQUESTS, task.checkpoint), ""
    if request:
        request.state, request.by = outcome, by
        board.put(REQUESTS, request.id, request)
        board.put(WAITING, f"{request.run}|{request.id}", None)
        facts = {"approval": request.id, "outcome": outcome}
        board.out.append(Announce("approval.answered", f"{task.id}: {outcome} by {by}.", {**facts}))


def withdraw(board: BoardTransaction, task: Task) -> None:
    if task.checkpoint:
        task.permits_held_call = False
        _close(board, task, "withdrawn", board.actor)


def answered(board: BoardTransaction, answer: Answer) -> Task:
    board.require("manage", "Answering a task's question or approval")
    request = board.get(REQUESTS, answer.request)
    if not request or not request.task or request.state != "waiting":
        outcome = f"was {request.state} by {request.by}" if request else "is not waiting"
        raise Conflict(f"Request {answer.request[:40]} {outcome}.")
    task, yes, text = board.task(request.task), answer.verdict == "allowed", answer.text.strip()
    if answer.verdict == "retried" or (yes and request.need.kind == "question" and not text):
        raise Error("Allow it with your answer as text, or deny it.")
    _close(board, task, answer.verdict, board.actor)
    word = "" if yes and request.need.kind == "question" else "Approved. " if yes else "Refused. "
    board.note(task, Comment(text=f"{word}{text}".strip()))
    task.news, task.permits_held_call = (
        f"{board.actor} answers: {word}{text}".strip(),
        task.permits_held_call and yes,
    )
    if task.gate.step == "approval":
        if yes:
            task.gate.passed.append("approval")
        elif task.goal_state:
            task.gate.objection = task.news
        board.move(
            task, "pending" if yes or task.goal_state else "cancelled", task.news, board.actor
        )
        task.news *= not task.goal_state
    elif task.status == "paused":
        task.paused_from = "working"
    else:
        board.move(task, "working", task.news, board.actor)
    return task
