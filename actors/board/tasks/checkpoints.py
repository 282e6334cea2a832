"""A question or an approval for a person, in the one queue of requests."""

from typing import Literal

from ....storage.content.snapshots import snapshot_id
from ....storage.errors import Conflict, Error
from ....storage.text import clip
from ...agents.messages import tell
from ...kernel.envelope import Priority
from ...kernel.instructions import Announce
from ...safety.approvals import REQUESTS, WAITING, Answer, Need, Request, Standing
from ..messages import AddCheckpoint
from ..records import Task
from ..transaction import BoardTransaction
from . import lifecycle
from .entries import Checkpoint, Comment


def raised(sheet: BoardTransaction, task: Task, asked: AddCheckpoint) -> int:
    lifecycle.require_holder(sheet, task)
    if not (text := asked.text.strip()):
        raise Error("There is no text.")
    sheet.bring(task, "working", by=sheet.actor)
    return put(sheet, task, asked.kind, text, sheet.actor)


def put(
    sheet: BoardTransaction, task: Task, kind: Literal["question", "approval"], text: str, by: str
) -> int:
    text = clip(text.strip(), 4000)
    request = Request(
        id=snapshot_id(task.id, sheet.envelope.id, task.entries)[:10],
        run=task.scope,
        branch="",
        agent=by,
        command=text,
        need=Need(kind),
        said=task.terms.title,
        time=sheet.now,
        task=task.id,
    )
    task.checkpoint = request.id
    sheet.put(REQUESTS, request.id, request)
    sheet.put(WAITING, f"{request.run}|{request.id}", request.id)
    said = f"{by} needs {request.need} on task {task.id}: {text}"
    sheet.out.append(
        Announce(
            "approval.requested",
            said,
            {"approval": request.id, "need": kind, "task": task.id},
        )
    )
    sheet.out.append(tell(said, Priority.HIGH))
    entry = sheet.note(task, Checkpoint(text=text, request=request.id), by)
    sheet.bring(task, "waiting_human", text, by)
    return entry.number


def _close(sheet: BoardTransaction, task: Task, outcome: Standing, by: str) -> None:
    request, task.checkpoint = sheet.get(REQUESTS, task.checkpoint), ""
    if request:
        request.state, request.by = outcome, by
        sheet.put(REQUESTS, request.id, request)
        sheet.put(WAITING, f"{request.run}|{request.id}", None)
        facts = {"approval": request.id, "outcome": outcome}
        sheet.out.append(Announce("approval.answered", f"{task.id}: {outcome} by {by}.", {**facts}))


def withdraw(sheet: BoardTransaction, task: Task) -> None:
    if task.checkpoint:
        task.permit = False
        _close(sheet, task, "withdrawn", sheet.actor)


def answered(sheet: BoardTransaction, answer: Answer) -> Task:
    sheet.require("manage", "Answering a checkpoint")
    request = sheet.get(REQUESTS, answer.request)
    if not request or not request.task or request.state != "waiting":
        outcome = f"was {request.state} by {request.by}" if request else "is not waiting"
        raise Conflict(f"Request {answer.request[:40]} {outcome}.")
    task, yes, text = sheet.task(request.task), answer.verdict == "allowed", answer.text.strip()
    if answer.verdict == "retried" or (yes and request.need.kind == "question" and not text):
        raise Error("Allow it with your answer as text, or deny it.")
    _close(sheet, task, answer.verdict, sheet.actor)
    word = "" if yes and request.need.kind == "question" else "Approved. " if yes else "Refused. "
    sheet.note(task, Comment(text=f"{word}{text}".strip()))
    task.news, task.permit = f"{sheet.actor} answers: {word}{text}".strip(), task.permit and yes
    if task.gate.step == "approval":
        if yes:
            task.gate.passed.append("approval")
        elif task.command:
            task.gate.objection = task.news
        sheet.move(task, "pending" if yes or task.command else "cancelled", task.news, sheet.actor)
        task.news *= not task.command
    elif task.status == "paused":
        task.paused_from = "working"
    else:
        sheet.move(task, "working", task.news, sheet.actor)
    return task
