"""The consequences of a change to a task: for its own work, its relatives and its dependents.

Each step brings one thing into line with the task as it now is, so a step can be repeated.
"""

from ..briefing import learning
from ..dispatching import code_tasks, offers, work
from ..hearing import marks
from ..main_line.rules import conflict_of
from ..planning import commander, goals
from ..reviews import gate, risks
from ..transaction import BoardTransaction
from . import attempts, checkpoints
from .definition import CODE
from .records import Task
from .states import AFRESH, CLOSED, HELD

_NOTHING_TO_SEE = " None"  # What dependents see of an open task that has no candidate.


def apply_all(board: BoardTransaction) -> None:
    """Take each changed task through the steps, until they mark no further task as changed."""
    while task := board.pop_changed():
        gate.forget_if_moved_on(task)
        if task.status in HELD:
            task.gate.blocks_task = False
        _follow_early_start(board, task)
        _block_or_unblock(board, task)
        _update_children(board, task)
        _follow_children(board, task)
        _drop_leftovers(board, task)
        marks.doubt_work_if_unread(task)
        gate.advance(board, task)
        commander.advance(board, task)
        work.advance(board, task)
        marks.refresh(board, task)
        _update_parent(board, task)
        _update_dependents(board, task)
        learning.learn_if_ended(board, task)
        board.reindex(task)


def _follow_early_start(board: BoardTransaction, task: Task) -> None:
    """Restart a task whose early start has gone stale, and forget early work that is now done."""
    for id, tree in task.code.early_start_trees.items():
        if board.task(id).code.candidate != tree and task.status not in CLOSED:
            _restart_stale(board, task, f"It is stale: {id} was decided otherwise.")
            return
    task.code.early_start_trees = {
        id: tree
        for id, tree in task.code.early_start_trees.items()
        if board.task(id).status != "done"
    }


def _restart_stale(board: BoardTransaction, task: Task, reason: str) -> None:
    was_paused = task.status == "paused"
    task.code.forget_trees()
    task.work.news = ""
    task.progress.stage = task.first_stage
    board.announce("task.stale", task)
    board.move_by_steps(task, "pending", reason)
    code_tasks.release_run(board, task)
    if was_paused:
        board.move(task, "paused", task.reason)


def _block_or_unblock(board: BoardTransaction, task: Task) -> None:
    """Keep a task blocked for as long as other tasks, or the review of its plan, hold it up."""
    if task.code.merging and (unmet := board.unmet_dependencies(task)):
        ids = ", ".join(other.id for other in unmet)
        task.reason = f"It is accepted, and is merged after {ids}."
    if task.status != "pending" and not task.wait.blocked_by_board:
        return
    awaited = _awaited_tasks(board, task)
    task.gate.blocks_task = not awaited and not task.is_internal and bool(risks.next_step(task))
    if task.gate.blocks_task and not task.is_goal:
        awaited = ["the review of its plan"]
    if awaited:
        board.move_by_steps(task, "blocked", f"It waits for {', '.join(awaited)}.")
        task.wait.blocked_by_board = True
    elif task.wait.blocked_by_board:
        board.move(task, "pending")


def _awaited_tasks(board: BoardTransaction, task: Task) -> list[str]:
    """Name the tasks that must get further before this one can be worked on."""
    awaited = [
        other.id
        for other in board.unmet_dependencies(task)
        if not _can_start_early(board, task, other)
    ]
    if task.history.attempts and task.open_children and not task.is_goal:
        awaited.append("its subtasks")
    # A pending task is launched all the same, since its sync may find the conflict gone.
    if task.status == "blocked" and task.needs_whole_line:
        project = board.project(task.project)
        if project.conflicts:
            awaited.append(conflict_of(project))
    return awaited


def _can_start_early(board: BoardTransaction, task: Task, dependency: Task) -> bool:
    return (
        task.needed_type == CODE
        and board.project(task.project).provisional
        and not task.code.skip_early_start
        and dependency.code.candidate is not None
        and dependency.project == task.project
    )


def _update_children(board: BoardTransaction, task: Task) -> None:
    """Cancel, pause or unpause the subtasks along with their parent."""
    if not task.hierarchy.child_counts:
        return
    paused_by_plan = task.goal_state.paused_tasks if task.goal_state else ""
    visible = f"{task.status} {paused_by_plan}"
    if visible == task.hierarchy.seen_by_children:
        return
    task.hierarchy.seen_by_children = visible
    for child in board.children_of(task):
        if task.status == "cancelled" and child.status not in CLOSED:
            board.move(child, "cancelled", "Its parent is cancelled.")
        elif _why_parent_pauses(task, child):
            _pause_with_parent(board, child)
        elif child.wait.paused_with_parent and child.wait.paused_from:
            board.move(child, child.wait.paused_from)


def _follow_children(board: BoardTransaction, task: Task) -> None:
    """Have a parent that nobody worked on wait for a person while none of its subtasks is open."""
    if not task.hierarchy.child_counts or task.is_goal or task.history.attempts:
        return
    if task.status == "pending" and not (task.open_children or task.hierarchy.work_requested):
        counts = task.hierarchy.child_counts
        tally = f"{counts.get('done', 0)} of {sum(counts.values())} done"
        reason = f"Its subtasks have ended, {tally}. Make it done, or pending to have it worked on."
        board.move(task, "waiting_human", reason)
    elif task.status == "waiting_human" and task.open_children:
        board.move(task, "pending")


def _why_parent_pauses(parent: Task, child: Task) -> str:
    state = parent.goal_state
    if state and child.id in state.paused_tasks:
        return f"Plan {state.proposed_plan} of {parent.id} would change it, and is not decided."
    return "Its parent is paused." if parent.status == "paused" else ""


def _pause_with_parent(board: BoardTransaction, task: Task) -> None:
    """Pause a subtask if its parent calls for that. A blocked one is paused once it can be."""
    if not task.hierarchy.parent or "paused" not in task.moves:
        return
    if why := _why_parent_pauses(board.task(task.hierarchy.parent), task):
        board.move(task, "paused", why)
        task.wait.paused_with_parent = True


def _drop_leftovers(board: BoardTransaction, task: Task) -> None:
    """End the offer, attempt, run, merge or question that belonged to an earlier status."""
    status = task.status  # What is dropped goes by the status from before any pause.
    _pause_with_parent(board, task)
    if status != "pending":
        offers.end(board, task)
    if status in AFRESH or (status == "escalated" and not task.code.run):
        attempts.close(board, task, status)
    if status in AFRESH:
        if not task.is_internal and (task.code.merged or task.code.tree == task.code.base):
            task.code.forget_trees()
            task.code.merged = False
        task.code.candidate = None
        code_tasks.release_run(board, task)
    if status not in ("review", "paused"):
        task.code.merging = False
    if status not in ("waiting_human", "paused"):
        checkpoints.withdraw(board, task)


def _update_parent(board: BoardTransaction, task: Task) -> None:
    """Count the task under its new status, and tell the commander if it has ended or is stuck."""
    if not task.hierarchy.parent or task.hierarchy.seen_by_parent == task.display_status:
        return
    status = task.display_status
    parent = board.task(task.hierarchy.parent)
    if task.hierarchy.seen_by_parent:
        parent.hierarchy.child_counts[task.hierarchy.seen_by_parent] -= 1
    parent.hierarchy.child_counts[status] = parent.hierarchy.child_counts.get(status, 0) + 1
    task.hierarchy.seen_by_parent = status
    board.mark_changed(parent)
    if parent.is_goal and status in (*CLOSED, "escalated") and not task.hierarchy.dropped:
        why = task.reason if task.status == "escalated" else ""
        goals.wake_commander(board, parent, f"{task.id} is {status}. {why}")


def _update_dependents(board: BoardTransaction, task: Task) -> None:
    """Have the dependents looked at once the task closes, reopens or has another candidate."""
    outcome = task.status if task.status in CLOSED else ""
    visible = f"{outcome} {task.code.candidate}"
    if visible == (task.hierarchy.seen_by_dependents or _NOTHING_TO_SEE):
        return
    task.hierarchy.seen_by_dependents = visible
    waiting = [other for other in board.dependents_of(task) if other.status not in CLOSED]
    for other in (*waiting, *board.early_starters_of(task)):
        board.mark_changed(other)
    if task.status == "cancelled":
        _report_stuck_dependents(board, task, waiting)


def _report_stuck_dependents(board: BoardTransaction, cancelled: Task, waiting: list[Task]) -> None:
    stuck = [other.id for other in waiting if not other.history.attempts]
    if not stuck:
        return
    warning = f"{', '.join(stuck[:10])} cannot start, since {cancelled.id} is cancelled."
    board.notify("stuck", warning, stuck[0])
    board.announce("health.found", cancelled, warning, finding="stuck_plan")
    for other in waiting:
        if goal := goals.goal_of(board, other):
            board.mark_changed(goal)
