"""Starting and stopping the work on a task, whoever holds it.

A person is notified and an attached agent gets a message. A run or a built-in worker needs a
launch first: an effect that reads the project's settings and works out the tree to start from.
"""

from msgspec.structs import replace

from ...kernel import documents
from ...kernel.instructions import Cancel, Start
from ...kernel.records import HUMAN
from ...settings.run import RUN_SETTINGS
from .. import mail
from ..briefing import briefs
from ..hearing import sending
from ..main_line.rules import conflict_of, take_synced
from ..messages import Claim, Launch, Launched, Prepared, Withdrawn
from ..records import RUNNER
from ..slots import Slot
from ..tasks.records import StartedWork, Task
from ..tasks.states import HELD
from ..transaction import BoardTransaction
from . import builtin_workers, code_tasks, health


def advance(board: BoardTransaction, task: Task) -> None:
    """Start or stop the work, and send whoever does it the task's new messages."""
    if task.code.run:  # Ahead of the request that may resume the run.
        sending.to_run(board, task)
    _start_or_stop(board, task)
    if task.status not in HELD:
        return
    if task.holder in board.builtin_workers:
        if task.work.request_id:  # Otherwise they go with its assignment.
            builtin_workers.steer(board, task)
    elif task.holder != RUNNER and not task.holder.startswith(HUMAN):
        sending.to_attached(board, task, task.holder)


def _start_or_stop(board: BoardTransaction, task: Task) -> None:
    """Bring the work into line with the task's status and its current attempt."""
    starts_by_itself = task.holder == RUNNER or task.holder in board.builtin_workers
    if task.status == "claimed" and starts_by_itself:
        board.move(task, "working")
    is_held = task.status in HELD
    previous = task.work.started
    if previous:
        is_same_attempt = is_held and previous.attempt == task.history.attempts
        if is_same_attempt and previous.status == task.status:
            return
        if not is_same_attempt:
            _stop(board, task, previous.holder)
    task.work.started = None
    if is_held:
        task.work.started = StartedWork(task.status, task.history.attempts, task.holder)
        _start(board, task, was_held=previous is not None)


def _start(board: BoardTransaction, task: Task, *, was_held: bool) -> None:
    task.work.last_heard = board.now
    by_holder = board.actor == task.holder
    if task.holder == RUNNER and task.code.run:
        code_tasks.resume_run(board, task)
    elif task.holder == RUNNER or task.holder in board.builtin_workers:
        _launch(board, task)
    elif task.holder.startswith(HUMAN):
        if not by_holder:
            board.notify("assigned", task.definition.title, task.id, task.holder)
    else:
        health.set_lapse_timer(board, task)
        knows_already = by_holder and (was_held or board.envelope.holds(Claim))
        if not knows_already:
            sending.assign_attached(board, task)


def _stop(board: BoardTransaction, task: Task, holder: str) -> None:
    board.emit(Cancel(Slot.LAPSE.of(task.id)))
    if holder == RUNNER:
        board.emit(Cancel(Slot.LAUNCH.of(task.id)))
        code_tasks.pause_run(board, task)
    elif holder in board.builtin_workers:
        board.emit(Cancel(Slot.LAUNCH.of(task.id)))
        builtin_workers.stop(board, task, holder)
    elif holder in board.attached and board.actor != holder:
        text = f"It is {task.status}. {task.reason}".strip()
        board.send(holder, Withdrawn(task.id, task.project, text))


def _launch(board: BoardTransaction, task: Task) -> None:
    unaccepted = _unaccepted_work(board, task) if task.code.tree is None else []
    task.code.early_start_trees |= {other.id: other.code.candidate or "" for other in unaccepted}
    worker = board.builtin_workers.get(task.holder)
    requirement = f"{briefs.requirement(board, task)}\n\n{task.work.news}".strip()
    if letter := mail.text_for_holder(board, task):  # Guardrails screen it as they do a task.
        requirement = f"{requirement}\n\n{letter}"
    request = Launch(
        task=task.id,
        project=task.project,
        line=board.project(task.project).line,
        tree=task.code.tree,
        early_work=[
            (other.id, other.code.base or "", other.code.candidate or "") for other in unaccepted
        ],
        for_run=worker is None,
        has_own_model=worker is not None and not worker.needs_model,
        requirement=documents.publish(board.store, "", "board", requirement),
    )
    board.emit(Start(Slot.LAUNCH.of(task.id), request))


def _unaccepted_work(board: BoardTransaction, task: Task) -> list[Task]:
    """Return the tasks whose work this one starts early from, each after all that it builds on."""
    direct = [other for other in board.unmet_dependencies(task) if other.code.candidate is not None]
    indirect = [board.task(id) for other in direct for id in other.code.early_start_trees]
    by_id = {other.id: other for other in (*direct, *indirect) if other.status != "done"}
    return sorted(by_id.values(), key=lambda other: other.code.candidate_since)


def on_launched(board: BoardTransaction, task: Task, result: Launched) -> None:
    """Begin the run or assign the worker, unless what it would start from has a conflict."""
    project = board.project(task.project)
    take_synced(board, project, result.line_before, result.line)
    if result.line and result.line.conflicts and task.needs_whole_line:
        task.code.early_start_trees = {}
        board.move(task, "blocked", f"It waits for {conflict_of(project)}.")
        task.wait.blocked_by_board = True
        return
    if result.conflicts:
        task.code.early_start_trees = {}
        task.code.skip_early_start = True
        board.move(task, "pending", f"What it would start from conflicts in {result.conflicts}.")
        return
    if task.code.tree is None:
        task.code.base = task.code.tree = result.start
    prepared = documents.load(board.store, result.prepared, Prepared)
    task.learning.background = prepared.background
    if task.holder == RUNNER:
        code_tasks.begin_run(board, task, prepared)
    elif task.holder in board.builtin_workers:
        board.put(RUN_SETTINGS, task.scope, replace(prepared.settings, start=task.code.base))
        builtin_workers.assign(board, task)


def on_launch_failed(board: BoardTransaction, task: Task, error: str) -> None:
    task.code.early_start_trees = {}
    board.move_by_steps(task, "escalated", f"It could not be started: {error}")
