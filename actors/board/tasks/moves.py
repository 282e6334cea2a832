"""The rules for a change of status that someone asks for: who may make it, and what it does."""

from ....storage.errors import Conflict, Denied, Unconfirmed
from ...kernel.records import HUMAN
from ...runs.records import RUNS
from ..hearing import posting
from ..messages import Claim, SetStatus
from ..reviews import risks
from ..transaction import BoardTransaction, illegal_move
from . import attempts, lifecycle
from .definition import CODE
from .entries import Comment, Move
from .records import Task
from .states import AFRESH, CLOSED, HELD, WORKER_MOVES, Status


def claim(board: BoardTransaction, task: Task, _: Claim) -> None:
    board.require("claim", "Claiming a task")
    if task.is_goal:
        raise Conflict(f"{task.id} is a goal, which only the commander takes.")
    if task.status != "pending" or task.open_children:
        by_whom = f", by {task.holder}" if task.status in HELD else ""
        raise Conflict(
            f"Task {task.id} is {task.display_status}{by_whom}.",
            "Only a pending one can be claimed.",
        )
    if board.project(task.project).state != "active":
        raise Conflict(f"Project {task.project} is not active.")
    if not board.actor.startswith(HUMAN):
        _require_open_to_agent(board, task, board.actor)
    attempts.give_to(board, task, board.actor, f"{board.actor} claimed it.")


def _require_open_to_agent(board: BoardTransaction, task: Task, agent: str) -> None:
    reserved = task.meant_for not in ("", agent, *task.routing.barred) and not task.routing.offer
    if task.needed_type == CODE or task.pipeline or task.is_internal or reserved:
        raise Conflict(f"Task {task.id} is not open to claims: the board assigns it.")
    # A barred agent may claim the task again once all the others are barred too.
    barred = task.routing.barred
    still_barred = agent in barred and any(name not in barred for name in board.attached)
    if still_barred or agent in attempts.excluded_agents(board, task):
        raise Conflict(f"Task {task.id} is for someone other than {agent}.")
    card = board.sender_card
    if card and board.load_of(agent) >= card.temperament.tasks:
        raise Conflict(
            f"{agent} holds {card.temperament.tasks} tasks already.", "Finish one first."
        )


def set_status(board: BoardTransaction, task: Task, request: SetStatus) -> int:
    """Move the task. Return the number of the entry that shows who reads the reason, if any."""
    reason = request.reason.strip()
    deed = deed_of(task, request.status)
    is_own_hand_in = request.status == "review" and task.holder == board.actor
    first_new = task.meta.entry_count + 1
    move(board, task, request)
    if not reason or is_own_hand_in or not board.may("decide"):
        return 0
    added = (board.entry(task, number) for number in range(first_new, task.meta.entry_count + 1))
    moves = (entry for entry in added if isinstance(entry, Move) and entry.by == board.actor)
    entry = next((entry for entry in moves if reason[:100] in entry.text), None)
    entry = entry or board.add_entry(task, Comment(text=reason))
    posting.post_reason(board, task, entry, deed, reason)
    posting.wake_commander(board, task)
    return entry.number


def deed_of(task: Task, status: Status) -> str:
    """Return what a person does by moving the task, as its worker is told."""
    if _is_unpausing(task, status):
        return "resumed the task"
    if task.status == "review" and status == "working":
        return "sent the work back"
    if task.status == "review" and status == "failed":
        return "rejected the work"
    return f"made the task {status}"


def move(board: BoardTransaction, task: Task, request: SetStatus) -> None:
    status = request.status
    reason = request.reason.strip()
    _require_allowed(board, task, status)
    if status == "cancelled":
        _require_no_merged_work(board, task, request)
    if status == "done" and not task.has_work:
        _require_done_without_work(board, task, request)
        reason = f"It is done without work. {reason}".strip()

    if _is_unpausing(task, status):
        board.move(task, status, reason, board.actor)
    elif status == "claimed":
        claim(board, task, Claim(task=task.id))
    elif status == "review" and task.status == "working":
        lifecycle.hand_in(board, task, reason, request.confidence, request.evidence)
    elif status == "failed" and not board.may("decide"):
        lifecycle.fail(board, task, reason or "It failed.")
    elif status == "done":
        _accept(board, task, reason)
    elif status == "working" and task.status != "claimed":
        _back_to_work(board, task, reason)
    elif status == "pending":
        _back_to_pending(board, task, reason)
    else:
        board.move(task, status, reason, board.actor)


def _is_unpausing(task: Task, status: Status) -> bool:
    return task.status == "paused" and status != "cancelled"


def _accept(board: BoardTransaction, task: Task, reason: str) -> None:
    """Finish the task on a person's word, which takes the place of all steps but the checks."""
    if risks.next_step(task) == "checks" and task.has_work:
        task.gate.accepted_by = board.actor
        task.reason = f"{board.actor} has accepted it, on condition that it passes its checks."
    else:
        lifecycle.finish(board, task, reason, board.actor)


def _back_to_work(board: BoardTransaction, task: Task, reason: str) -> None:
    task.history.failures = 0
    task.gate.clear_objections()
    lifecycle.send_back(board, task, reason, board.actor)


def _back_to_pending(board: BoardTransaction, task: Task, reason: str) -> None:
    if board.may("decide"):  # A person gives it a fresh start.
        task.history.failures = 0
        task.routing.barred = []
        task.gate.adverse_reviews = 0
    else:  # Its worker gives it back, for others to take.
        task.routing.barred.append(board.actor)
        task.work.news = reason or task.work.news
    task.hierarchy.work_requested = task.status == "waiting_human" and not task.open_children
    board.move(task, "pending", reason, board.actor)


def _require_allowed(board: BoardTransaction, task: Task, status: Status) -> None:
    if status not in task.moves:
        raise illegal_move(task, status, task.moves)
    if not board.may("decide"):
        _require_worker_may(board, task, status)
    if status != "paused" and not board.may("manage"):
        _require_non_owner_may(board, task, status)
    if why := _obstacle(board, task, status):
        possible: list[Status] = [move for move in task.moves if not _obstacle(board, task, move)]
        raise illegal_move(task, status, tuple(possible), why)


def _require_worker_may(board: BoardTransaction, task: Task, status: Status) -> None:
    if not board.may("claim"):
        raise Denied(f"{board.actor} may not change a task's status.")
    attempts.require_holder(board, task)
    if status not in WORKER_MOVES:
        possible: list[Status] = [move for move in task.moves if move in WORKER_MOVES]
        why = f"A task's own worker cannot make it {status}."
        raise illegal_move(task, status, tuple(possible), why)


def _require_non_owner_may(board: BoardTransaction, task: Task, status: Status) -> None:
    """Allow no more through the task than a meeting, or `resume`, would let the sender do."""
    if task.code.run:
        if status == "working" and task.code.run_state == "checkpoint":
            raise Denied(f"That would resume run {task.code.run}.", "An owner can.")
        if not _is_unpausing(task, status) and not board.may("decide:run"):
            raise Denied(f"That would stop run {task.code.run}.", "An owner can.")
    if task.gate.needs_owner:
        raise Denied(f"The meeting on task {task.id} waits for an owner.")


def _require_no_merged_work(board: BoardTransaction, task: Task, request: SetStatus) -> None:
    """Refuse to cancel a task whose work would be delivered all the same."""
    revert = f"`folkmoot task revert {task.id}`"
    if task.code.merged:
        raise Conflict(
            f"The work of {task.id} is on the main line of {task.project}.",
            f"To take it out and cancel the task, use {revert}.",
        )
    merged = [member.id for member in board.family_of(task) if member.code.merged]
    if merged and not request.keep_merged:
        raise Unconfirmed(
            f"Work under {task.id} is on the main line: {', '.join(merged[:10])}.",
            f"Add --keep-merged to cancel only the rest. To take it out first, use {revert}.",
            confirm_with="keep_merged",
        )


def _require_done_without_work(board: BoardTransaction, task: Task, request: SetStatus) -> None:
    problem = f"No work has been done on task {task.id}."
    if not board.actor.startswith(HUMAN):
        raise Conflict(problem, "Only a person can make it done all the same.")
    if not request.without_work:
        hint = "To make it done and start what waits for it, add --without-work."
        raise Unconfirmed(problem, hint, confirm_with="without_work")


def _obstacle(board: BoardTransaction, task: Task, status: Status) -> str:
    """Return why a legal move cannot be made now, or nothing if it can."""
    if _is_unpausing(task, status):
        return f"{task.reason} See {task.hierarchy.parent}." if task.wait.paused_with_parent else ""
    return (
        _obstacle_in_other_tasks(board, task, status)
        or _obstacle_in_review(task, status)
        or (_obstacle_to_working(board, task) if status == "working" else "")
    )


def _obstacle_in_other_tasks(board: BoardTransaction, task: Task, status: Status) -> str:
    if (
        task.status == "cancelled"
        and task.hierarchy.parent
        and board.task(task.hierarchy.parent).status in CLOSED
    ):
        return f"Reopen its parent, {task.hierarchy.parent}, first."
    if status in ("done", "review") and task.open_children:
        return f"Task {task.id} has subtasks that are still open."
    if status == "pending" and task.status == "blocked" and task.wait.blocked_by_board:
        return f"Task {task.id} is blocked. {task.reason}"
    return ""


def _obstacle_in_review(task: Task, status: Status) -> str:
    leaves_meeting = status == "working" and task.code.run_state == "meeting"
    if task.code.run and (status in ("done", "review") or leaves_meeting):
        return f"That is decided in its run's meeting: folkmoot meeting open {task.code.run}"
    if status == "review" and (task.current_stage or task.is_internal) and task.ends_in_review:
        return "It ends with a review: post one to its reviews."
    if status in ("paused", "cancelled"):
        return ""
    if task.gate.step == "approval":
        return f"It waits for approval: folkmoot approvals allow {task.work.checkpoint}"
    if task.gate.step == "meeting":
        return f"That is decided in its meeting: folkmoot meeting show {task.gate.waits_on}"
    return ""


def _obstacle_to_working(board: BoardTransaction, task: Task) -> str:
    if task.work.checkpoint:
        return f"Answer what it asks: folkmoot approvals allow {task.work.checkpoint}"
    if not task.holder:
        return f"Nobody has held task {task.id}. Make it pending."
    if task.status == "claimed" and not task.holder.startswith(HUMAN):
        working = [other for other in board.tasks_at_work() if other.status == "working"]
        if len(working) >= board.limits.at_work:
            return (
                f"{board.limits.at_work} tasks are at work already. Try again when one has ended."
            )
    return ""


def meetings_closed_by(board: BoardTransaction, task: Task, status: Status) -> list[str]:
    """Return the open meetings of the runs that moving the task to `status` would abort.

    Cancelling a task aborts the runs of its subtasks too.
    """
    if status not in AFRESH or status not in task.moves or task.wait.paused_from == status:
        return []
    tasks = board.family_of(task) if status == "cancelled" else [task]
    runs = (RUNS.get(board.txn, member.code.run) for member in tasks if member.code.run)
    return [run.meetings.open for run in runs if run and run.meetings.open]
