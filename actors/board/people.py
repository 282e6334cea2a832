"""What becomes of a removed person's things. Whoever gets the name next inherits none of them."""

from msgspec.structs import replace

from ...storage.db.database import Txn
from . import mail
from .mail_records import BOXES
from .messages import Committed, ForgetPerson
from .records import SCHEDULES, Schedule
from .tasks import attempts
from .tasks.entries import NOTICES, SEEN
from .tasks.records import REMOVED, TASKS, Task
from .tasks.states import HELD, Status
from .transaction import BoardTransaction


def has_things(txn: Txn, person: str) -> bool:
    """Whether `forget` has anything to do."""
    return bool(
        BOXES.first(txn, f"{person}|")
        or NOTICES.first(txn, f"{person}|")
        or _schedules_of(txn, person)
        or _tasks_of(txn, person)
    )


def forget(board: BoardTransaction, request: ForgetPerson) -> Committed:
    board.require("manage", "Removing a person")
    person = request.address
    mail.forget(board, person)
    for key, _ in NOTICES.items(board.txn, f"{person}|"):
        board.delete(NOTICES, key)
    board.delete(SEEN, person)
    for id in _tasks_of(board.txn, person):
        _release(board, board.task(id), person)
    for schedule in _schedules_of(board.txn, person):
        # One that names them as its assignee files nothing from now on, and says why.
        schedule.terms = replace(schedule.terms, assignee=_marked(schedule.terms.assignee, person))
        schedule.by = _marked(schedule.by, person)
        board.put(SCHEDULES, schedule.id, schedule)
    return Committed(person)


def _tasks_of(txn: Txn, person: str) -> list[str]:
    return [
        id
        for id, task in TASKS.items(txn)
        if person
        in (
            task.meta.filed_by,
            task.holder,
            task.routing.preferred_agent,
            task.definition.assignee,
            *(task.pipeline.holders.values() if task.pipeline else ()),
        )
    ]


def _schedules_of(txn: Txn, person: str) -> list[Schedule]:
    return [
        schedule
        for schedule in SCHEDULES.values(txn)
        if person in (schedule.by, schedule.terms.assignee)
    ]


def _marked(address: str, person: str) -> str:
    return address + REMOVED if address == person else address


def _release(board: BoardTransaction, task: Task, person: str) -> None:
    was_assigned = task.definition.assignee == person
    was_holder = task.holder == person
    task.meta.filed_by = _marked(task.meta.filed_by, person)
    task.holder = _marked(task.holder, person)
    if task.pipeline:
        holders = task.pipeline.holders.items()
        task.pipeline.holders = {stage: agent for stage, agent in holders if agent != person}
    if task.routing.preferred_agent == person:
        task.routing.preferred_agent = ""
    if was_assigned:
        task.definition = replace(task.definition, assignee="")
    task.meta.version += 1

    status = task.wait.paused_from or task.status
    in_progress = was_holder and status in HELD
    if was_assigned and (in_progress or status in ("pending", "blocked")):
        # It was meant for a person, so no worker starts on it unasked.
        reason = f"It was assigned to {person}, who is removed. Assign it, and make it pending."
        _stop_work(board, task, "escalated", reason)
    elif in_progress:
        _stop_work(board, task, "pending", f"{person} held it, and is removed.")


def _stop_work(board: BoardTransaction, task: Task, status: Status, reason: str) -> None:
    attempts.close(board, task, "removed")
    if task.status == "paused":
        task.wait.paused_from = status
    else:
        board.move_by_steps(task, status, reason)
    if task.status != "escalated":  # That move tells everyone by itself.
        board.notify("removed", f"{task.definition.title}. {reason}", task.id)
