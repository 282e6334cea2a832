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


def _found(board: BoardTransaction, task: Task, finding: str, text: str) -> None:
    board.note(task, Observation(text=text, severity="warning"), ADDRESS)
    board.announce("health.found", task, text, finding=finding)


def has_room(board: BoardTransaction) -> bool:
    """On a disk that is filling, nothing more is started."""
    low = shutil.disk_usage(board.store.path).free < board.limits.free_mib * MIB
    if low != bool(board.get(NUMBERS, "disk-low")):
        board.put(NUMBERS, "disk-low", int(low))
        if low:
            said = f"The disk has under {board.limits.free_mib:,} MiB free, so no task is started."
            board.notify("disk", said)
            board.out.append(Announce("health.found", said, {"finding": "filling_disk"}))
    return not low


def keep_watch(board: BoardTransaction) -> None:
    due = any(board.index("held|")) or board.get(NUMBERS, "disk-low")
    if due and not TIMERS.get(board.txn, slot_key("", ADDRESS, SLOT)):
        board.out.append(Remind(SLOT, board.limits.check, Due()))


def flooded(board: BoardTransaction, task: Task) -> None:
    if task.recent_writes[1] > board.limits.flood and "paused" in task.moves:
        task.recent_writes, said = (
            (0, 0),
            f"{task.holder} wrote over {board.limits.flood} times in a minute.",
        )
        _found(board, task, "event_flood", said)
        board.notify("flood", said, task.id)
        board.move(task, "paused", said)


def check(board: BoardTransaction) -> None:
    for task in lifecycle.at_work(board):
        if board.now - task.attempt_began > board.limits.long:
            _check_long(board, task)
        if task.holder == RUNNER:
            _check_run(board, task)
    gone(board)


def _check_long(board: BoardTransaction, task: Task) -> None:
    """A run and a worker of ours have budgets. An attached agent could send heartbeats for ever."""
    limits, attached = board.limits, task.holder in board.attached
    if not task.flagged_as_long:
        task.flagged_as_long, task.last_advanced = True, board.now
        said = f"It has been at work for over {limits.long / 60:,.0f} minutes."
        _found(board, task, "long_work", said)
        board.notify("long", f"{task.definition.title}. {said}", task.id)
        if attached:
            owed = f"Add an output or raise its progress every {limits.silence:g} s, or it lapses."
            board.send(task.holder, Mentioned(task.id, task.project, ADDRESS, f"{said} {owed}"))
    elif attached and board.now - task.last_advanced > limits.silence:
        said = f"{task.holder} has worked long, and got no further for {limits.silence:g} s."
        _found(board, task, "long_work", said)
        lifecycle.fail(board, task, said, lapsed=True)


def _check_run(board: BoardTransaction, task: Task) -> None:
    code_tasks.follow(board, task.run)  # In case an event was dropped.
    run = RUNS.get(board.txn, task.run)
    idle = (
        run
        and run.state in WORKING
        and not (has_work(board.txn, run.id) or waiting(board.txn, run.id))
    )
    if idle and task.status == "working":
        _found(board, task, "silent_agent", said := f"Run {task.run} cannot move.")
        board.move(task, "escalated", f"{said} See its log, then: folkmoot resume {task.run}")


def gone(board: BoardTransaction) -> None:
    for task in lifecycle.at_work(board):
        if task.holder not in (RUNNER, *board.builtin_workers, *board.attached):
            _found(board, task, "silent_agent", said := f"{task.holder} has left the team.")
            lifecycle.fail(board, task, said, lapsed=True)
