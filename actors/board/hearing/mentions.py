"""Who gets a comment: those whom it names or, if it names nobody, whoever does the work."""

import re

from ...kernel.records import HUMAN
from ...runs.records import MAKERS, RUNS
from ..messages import Mentioned
from ..tasks import replies
from ..tasks.definition import CODE
from ..tasks.entries import Comment, ReadMark
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import marks, posting, sending

MAX_MENTIONS = 20
_MENTION = re.compile(r"(?<![\w@])@((?:human://)?\w(?:[\w.@-]{0,58}\w)?)", re.ASCII)
_CODE = re.compile(r"`+[^`]*`+")  # In code, an @ names nobody.


def deliver(board: BoardTransaction, task: Task, comment: Comment) -> None:
    found = _MENTION.findall(_CODE.sub(" ", comment.text))[:MAX_MENTIONS]
    names = list(dict.fromkeys(name.lower() for name in found))
    for name in names:
        _deliver_to(board, task, comment, name)
    is_persons = board.actor.startswith(HUMAN)
    # Within a sentence, an @ that fits nobody is more likely a word, such as @property.
    names_someone = any(_is_role(task, name) or board.address_of(name) for name in names)
    is_addressed = names_someone or bool(_MENTION.match(comment.text))
    if is_persons and not is_addressed and not marks.is_in_persons_hands(task):
        _to_worker(board, task, comment, "")
    board.put_entry(task, comment)


def _deliver_to(board: BoardTransaction, task: Task, comment: Comment, name: str) -> None:
    address = board.address_of(name)
    if _is_role(task, name):
        _to_role(board, task, comment, name)
    elif not address:
        why = f"There is nobody called {name} here, so this did not go to them."
        comment.read_marks.append(marks.unheard(name, why))
    elif address != board.actor and address not in comment.mentions:
        comment.mentions.append(address)
        _to_address(board, task, comment, address)


def _is_role(task: Task, name: str) -> bool:
    return name in MAKERS and CODE in _types_needed(task)


def _to_address(board: BoardTransaction, task: Task, comment: Comment, address: str) -> None:
    if address.startswith(HUMAN):
        board.notify("mention", f"{board.actor}: {comment.text}", task.id, address)
    elif _does_the_work(board, task, address):
        # A pipeline has several agents. Elsewhere, one that takes the task over reads it too.
        _to_worker(board, task, comment, address if task.pipeline else "")
        if address not in board.builtin_workers:
            sending.to_attached(board, task, address)
    elif address in board.builtin_workers:
        ask_aside(board, task, comment, address)
    else:
        receipt = marks.receipt_for(task, comment.number, address)
        board.send(address, Mentioned(task.id, task.project, board.actor, comment.text, [receipt]))
        comment.read_marks.append(ReadMark(to=address, note=f"It is in the inbox of {address}."))


def ask_aside(board: BoardTransaction, task: Task, comment: Comment, worker: str) -> Task | None:
    """Have a built-in worker that is not at work on the task answer a comment."""
    reply = replies.ask_for_reply(
        board, worker, f"{board.actor} wrote to you:\n{comment.text}", task
    )
    if reply:
        reply.meta.mention = marks.receipt_for(task, comment.number, worker)
        mark = ReadMark(to=worker, note=f"{worker} answers it in the task {reply.id}.")
    else:
        mark = marks.unheard(worker, f"{worker} does not wake for another built-in worker.")
    comment.read_marks.append(mark)
    board.put_entry(task, comment)
    return reply


def _to_worker(board: BoardTransaction, task: Task, comment: Comment, to: str) -> None:
    if any(mark.to == to for mark in comment.read_marks):
        return
    if task.is_goal and not board.may("manage"):
        comment.read_marks.append(marks.unheard(to, "Only an owner talks to the commander."))
        return
    posting.post_comment(board, task, comment, to)
    posting.wake_commander(board, task)


def _to_role(board: BoardTransaction, task: Task, comment: Comment, role: str) -> None:
    if why := _why_role_cannot_hear(board, task, role):
        comment.read_marks.append(marks.unheard(role, why))
    else:
        posting.post_comment(board, task, comment, role)


def _why_role_cannot_hear(board: BoardTransaction, task: Task, role: str) -> str:
    if not board.actor.startswith(HUMAN):  # An agent could carry one side's work to the other.
        return "Only a person writes to a run's agents."
    if role != "coder" and not board.may("manage"):
        return f"Only an owner writes to the {role}, which decides what the work is judged by."
    if role == "pm" and not sending.pm_is_at_work(board, task):
        return "The pm has written the spec. To change that, edit the task."
    run = RUNS.get(board.txn, task.code.run)
    if role == "tester" and run and run.kind == "docs":
        return "This run changes no code, and has no tester."
    return ""


def _does_the_work(board: BoardTransaction, task: Task, agent: str) -> bool:
    """Whether the agent has the task, had it last, or is likely to get it or one of its stages."""
    if marks.is_over(task) or marks.is_in_persons_hands(task):
        return False
    card = board.builtin_workers.get(agent)
    if task.pipeline:
        has_had_stage = agent in (task.holder, *task.pipeline.holders.values())
        return has_had_stage or bool(card and _types_needed(task).intersection(card.handles))
    if task.meant_for and task.status in ("pending", "blocked"):
        return agent == task.meant_for
    if task.holder and task.status not in ("pending", "blocked"):
        return agent == task.holder
    return bool(card and task.needed_type in card.handles)


def _types_needed(task: Task) -> set[str]:
    if not task.pipeline:
        return {task.needed_type}
    stages = task.pipeline.definition.stages
    return {stage.needs for stage in stages if stage.name in task.definition.stages}
