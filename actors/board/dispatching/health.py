"""Checks on the work in hand. They run only while there is some."""

import shutil

from ...kernel.instructions import Announce, Remind
from ...kernel.records import TIMERS, slot_key
from ...kernel.run_slots import has_work
from ...runs.records import RUNS, WORKING
from ...safety.approvals import waiting
from ..messages import Due, Mentioned
from ..records import ADDRESS, NUMBERS, RUNNER, Task
from ..tasks import lifecycle
from ..tasks.entries import Observation
from ..transaction import BoardTransaction
from . import code_tasks

SLOT = "health/all"
MIB = 1 << 20


def _found(sheet: BoardTransaction, task: Task, finding: str, text: str) -> None:
    sheet.note(task, Observation(text=text, severity="warning"), ADDRESS)
    sheet.announce("health.found", task, text, finding=finding)


def has_room(sheet: BoardTransaction) -> bool:
    """On a disk that is filling, nothing more is started."""
    low = shutil.disk_usage(sheet.store.path).free < sheet.limits.free_mib * MIB
    if low != bool(sheet.get(NUMBERS, "disk-low")):
        sheet.put(NUMBERS, "disk-low", int(low))
        if low:
            said = f"The disk has under {sheet.limits.free_mib:,} MiB free, so no task is started."
            sheet.notify("disk", said)
            sheet.out.append(Announce("health.found", said, {"finding": "filling_disk"}))
    return not low


def keep_watch(sheet: BoardTransaction) -> None:
    due = any(sheet.index("held|")) or sheet.get(NUMBERS, "disk-low")
    if due and not TIMERS.get(sheet.txn, slot_key("", ADDRESS, SLOT)):
        sheet.out.append(Remind(SLOT, sheet.limits.check, Due()))


def flooded(sheet: BoardTransaction, task: Task) -> None:
    if task.writes[1] > sheet.limits.flood and "paused" in task.moves:
        task.writes, said = (
            (0, 0),
            f"{task.holder} wrote over {sheet.limits.flood} times in a minute.",
        )
        _found(sheet, task, "event_flood", said)
        sheet.notify("flood", said, task.id)
        sheet.move(task, "paused", said)


def check(sheet: BoardTransaction) -> None:
    for task in lifecycle.at_work(sheet):
        if sheet.now - task.began > sheet.limits.long:
            _check_long(sheet, task)
        if task.holder == RUNNER:
            _check_run(sheet, task)
    gone(sheet)


def _check_long(sheet: BoardTransaction, task: Task) -> None:
    """A run and a worker of ours have budgets. An attached agent could send heartbeats for ever."""
    limits, attached = sheet.limits, task.holder in sheet.attached
    if not task.flagged:
        task.flagged, task.gained = True, sheet.now
        said = f"It has been at work for over {limits.long / 60:,.0f} minutes."
        _found(sheet, task, "long_work", said)
        sheet.notify("long", f"{task.terms.title}. {said}", task.id)
        if attached:
            owed = f"Add an output or raise its progress every {limits.silence:g} s, or it lapses."
            sheet.send(task.holder, Mentioned(task.id, task.project, ADDRESS, f"{said} {owed}"))
    elif attached and sheet.now - task.gained > limits.silence:
        said = f"{task.holder} has worked long, and got no further for {limits.silence:g} s."
        _found(sheet, task, "long_work", said)
        lifecycle.fail(sheet, task, said, lapsed=True)


def _check_run(sheet: BoardTransaction, task: Task) -> None:
    code_tasks.follow(sheet, task.run)  # In case an event was dropped.
    run = RUNS.get(sheet.txn, task.run)
    idle = (
        run
        and run.state in WORKING
        and not (has_work(sheet.txn, run.id) or waiting(sheet.txn, run.id))
    )
    if idle and task.status == "working":
        _found(sheet, task, "silent_agent", said := f"Run {task.run} cannot move.")
        sheet.move(task, "escalated", f"{said} See its log, then: folkmoot resume {task.run}")


def gone(sheet: BoardTransaction) -> None:
    for task in lifecycle.at_work(sheet):
        if task.holder not in (RUNNER, *sheet.crew, *sheet.attached):
            _found(sheet, task, "silent_agent", said := f"{task.holder} has left the team.")
            lifecycle.fail(sheet, task, said, lapsed=True)
