"""Watching the work in progress for silence, floods, overlong work and a filling disk."""

import shutil

from ...kernel.instructions import Announce, Remind
from ...kernel.records import HUMAN, TIMERS, slot_key
from ...kernel.run_slots import has_work
from ...runs.records import RUNS, WORKING
from ...safety.approvals import waiting
from ..messages import Due, Mentioned
from ..records import ADDRESS, NUMBERS, RUNNER
from ..slots import Slot
from ..tasks import lifecycle
from ..tasks.entries import Observation
from ..tasks.records import Task
from ..tasks.states import HELD
from ..transaction import BoardTransaction
from . import code_tasks

MIB = 1 << 20
_CHECK_SLOT = Slot.HEALTH.of("all")
_DISK_LOW = "disk-low"  # A flag in `NUMBERS`.


def report(board: BoardTransaction, task: Task, finding: str, text: str) -> None:
    board.add_entry(task, Observation(text=text, severity="warning"), ADDRESS)
    board.announce("health.found", task, text, finding=finding)


def check_disk_room(board: BoardTransaction) -> bool:
    """Return whether the disk has room for more work, and warn once when it stops having any."""
    is_low = shutil.disk_usage(board.store.path).free < board.limits.free_mib * MIB
    was_low = bool(board.get(NUMBERS, _DISK_LOW))
    if is_low != was_low:
        board.put(NUMBERS, _DISK_LOW, int(is_low))
    if is_low and not was_low:
        warning = f"The disk has under {board.limits.free_mib:,} MiB free, so no task is started."
        board.notify("disk", warning)
        board.emit(Announce("health.found", warning, {"finding": "filling_disk"}))
    return not is_low


# Too many writes, or too few.


def record_write(board: BoardTransaction, task: Task) -> None:
    """Count whatever the agent that holds the task writes to it, and take it as a heartbeat."""
    if board.actor != task.holder or task.status not in HELD or task.holder.startswith(HUMAN):
        return
    if board.now - task.work.minute_began >= 60:
        task.work.minute_began = board.now
        task.work.writes_this_minute = 0
    task.work.writes_this_minute += 1
    if task.status == "working":
        task.work.last_heard = board.now


def pause_if_flooded(board: BoardTransaction, task: Task) -> None:
    if task.work.writes_this_minute > board.limits.flood and "paused" in task.moves:
        task.work.minute_began = 0
        task.work.writes_this_minute = 0
        warning = f"{task.holder} wrote over {board.limits.flood} times in a minute."
        report(board, task, "event_flood", warning)
        board.notify("flood", warning, task.id)
        board.move(task, "paused", warning)


def _allowed_silence(board: BoardTransaction, task: Task) -> float:
    return board.limits.claim if task.status == "claimed" else board.limits.silence


def set_lapse_timer(board: BoardTransaction, task: Task) -> None:
    """Set the timer for when an attached agent's claim or work lapses, unless it is heard from."""
    seconds_left = task.work.last_heard + _allowed_silence(board, task) - board.now
    board.emit(Remind(Slot.LAPSE.of(task.id), seconds_left, Due()))


def on_lapse_timer(board: BoardTransaction, task: Task) -> None:
    if task.status not in HELD:
        return
    allowed = _allowed_silence(board, task)
    if board.now < task.work.last_heard + allowed - 0.01:
        set_lapse_timer(board, task)
        return
    fault = "did not start" if task.status == "claimed" else "was silent"
    why = f"{task.holder} {fault} for {allowed:g} s."
    board.announce("health.found", task, why, finding="silent_agent")
    lifecycle.fail(board, task, why, lapsed=True)


# The periodic check, which runs only while there is something to watch.


def set_check_timer(board: BoardTransaction) -> None:
    needed = board.has_held_tasks() or board.get(NUMBERS, _DISK_LOW)
    if needed and not TIMERS.get(board.txn, slot_key("", ADDRESS, _CHECK_SLOT)):
        board.emit(Remind(_CHECK_SLOT, board.limits.check, Due()))


def check_all(board: BoardTransaction) -> None:
    for task in board.tasks_at_work():
        if board.now - task.attempt.began > board.limits.long:
            _check_long_work(board, task)
        if task.holder == RUNNER:
            _check_run(board, task)
    fail_tasks_of_departed(board)


def _check_long_work(board: BoardTransaction, task: Task) -> None:
    """Flag long work once. From then on an attached agent must get further, or its work lapses.

    Runs and built-in workers have budgets, but an attached agent could send heartbeats for ever.
    """
    limits = board.limits
    is_attached = task.holder in board.attached
    if not task.attempt.flagged_as_long:
        task.attempt.flagged_as_long = True
        task.attempt.last_advanced = board.now
        warning = f"It has been at work for over {limits.long / 60:,.0f} minutes."
        report(board, task, "long_work", warning)
        board.notify("long", f"{task.definition.title}. {warning}", task.id)
        if is_attached:
            rule = f"Add an output or raise its progress every {limits.silence:g} s, or it lapses."
            board.send(task.holder, Mentioned(task.id, task.project, ADDRESS, f"{warning} {rule}"))
    elif is_attached and board.now - task.attempt.last_advanced > limits.silence:
        why = f"{task.holder} has worked long, and got no further for {limits.silence:g} s."
        report(board, task, "long_work", why)
        lifecycle.fail(board, task, why, lapsed=True)


def _check_run(board: BoardTransaction, task: Task) -> None:
    code_tasks.follow_run(board, task.code.run)  # In case an event was dropped.
    run = RUNS.get(board.txn, task.code.run)
    if not run or run.state not in WORKING or task.status != "working":
        return
    if not (has_work(board.txn, run.id) or waiting(board.txn, run.id)):
        why = f"Run {task.code.run} cannot move."
        report(board, task, "silent_agent", why)
        board.move(task, "escalated", f"{why} See its log, then: folkmoot resume {task.code.run}")


def fail_tasks_of_departed(board: BoardTransaction) -> None:
    for task in board.tasks_at_work():
        if task.holder not in (RUNNER, *board.builtin_workers, *board.attached):
            _fail_as_departed(board, task)


def on_detached(board: BoardTransaction, agent: str) -> None:
    """Take back the agent's tasks, even if it has returned: its mail, calls and timers are lost."""
    for task in board.held_by(agent):
        if task.attempt.began <= board.now:
            _fail_as_departed(board, task)


def _fail_as_departed(board: BoardTransaction, task: Task) -> None:
    why = f"{task.holder} has left the team."
    report(board, task, "silent_agent", why)
    lifecycle.fail(board, task, why, lapsed=True)
