"""What becomes of a removed person's things. Whoever gets the name next inherits none of them."""

from msgspec.structs import replace

from ...storage.database import Txn
from . import mail, working
from .entries import NOTICES, SEEN
from .mail import BOXES
from .messages import Committed, ForgetPerson
from .records import REMOVED, SCHEDULES, TASKS, Schedule, Task
from .sheet import Sheet
from .states import HELD, Status


def has_things(txn: Txn, person: str) -> bool:
    """Whether `forget` has anything to do."""
    return bool(
        BOXES.first(txn, f"{person}|")
        or NOTICES.first(txn, f"{person}|")
        or _schedules_of(txn, person)
        or _tasks_of(txn, person)
    )


def forget(sheet: Sheet, asked: ForgetPerson) -> Committed:
    sheet.require("manage", "Removing a person")
    person = asked.address
    mail.forget(sheet, person)
    for key, _ in NOTICES.items(sheet.txn, f"{person}|"):
        sheet.put(NOTICES, key, None)
    sheet.put(SEEN, person, None)
    for id in _tasks_of(sheet.txn, person):
        _release(sheet, sheet.task(id), person)
    for schedule in _schedules_of(sheet.txn, person):
        # One that names them as its assignee files nothing from now on, and says why.
        schedule.terms = replace(schedule.terms, assignee=_marked(schedule.terms.assignee, person))
        schedule.by = _marked(schedule.by, person)
        sheet.put(SCHEDULES, schedule.id, schedule)
    return Committed(person)


def _tasks_of(txn: Txn, person: str) -> list[str]:
    return [
        id
        for id, task in TASKS.items(txn)
        if person in (task.by, task.holder, task.prefers, task.terms.assignee, *task.did.values())
    ]


def _schedules_of(txn: Txn, person: str) -> list[Schedule]:
    return [found for found in SCHEDULES.values(txn) if person in (found.by, found.terms.assignee)]


def _marked(address: str, person: str) -> str:
    return address + REMOVED if address == person else address


def _release(sheet: Sheet, task: Task, person: str) -> None:
    was_assigned = task.terms.assignee == person
    was_holder = task.holder == person
    task.by = _marked(task.by, person)
    task.holder = _marked(task.holder, person)
    task.did = {stage: agent for stage, agent in task.did.items() if agent != person}
    if task.prefers == person:
        task.prefers = ""
    if was_assigned:
        task.terms = replace(task.terms, assignee="")
    task.version += 1

    status = task.paused_from or task.status
    in_hand = was_holder and status in HELD
    if was_assigned and (in_hand or status in ("pending", "blocked")):
        # It was meant for a person, so no worker starts on it unasked.
        reason = f"It was assigned to {person}, who is removed. Assign it, and make it pending."
        _put_down(sheet, task, "escalated", reason)
    elif in_hand:
        _put_down(sheet, task, "pending", f"{person} held it, and is removed.")


def _put_down(sheet: Sheet, task: Task, status: Status, reason: str) -> None:
    working.close_attempt(sheet, task, "removed")
    if task.status == "paused":
        task.paused_from = status
    else:
        sheet.bring(task, status, reason)
    if task.status != "escalated":  # That move tells everyone by itself.
        sheet.notify("removed", f"{task.terms.title}. {reason}", task.id)
