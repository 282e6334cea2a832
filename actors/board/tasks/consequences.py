"""The consequences of a change: for a task's own work, its parent and its dependents.

Each step brings one thing into line with the task as it now is, so it can be repeated.
"""

from ...kernel.instructions import Cancel, Remind
from ...kernel.records import HUMAN
from ..briefing import learning
from ..dispatching import builtin_workers, code_tasks
from ..messages import Assigned, Claim, Due, Withdrawn
from ..planning import commander, goals
from ..records import CODE, RUNNER, Task
from ..reviews import gate, risks
from ..transaction import BoardTransaction
from . import checkpoints, lifecycle
from .states import CLOSED, HELD, Status

AFRESH: tuple[Status, ...] = ("pending", "blocked", "failed", "cancelled")


def apply_all(board: BoardTransaction) -> None:
    while board.stirred:
        task = board.stirred.pop(next(iter(board.stirred)))
        for step in _STEPS:
            step(board, task)
        board.reindex(task)


def _dependencies(board: BoardTransaction, task: Task) -> None:
    gate.leave(task)
    if task.status in HELD:
        task.blocked_by_gate = False
    overtaken = [
        id for id, tree in task.early_start_trees.items() if board.task(id).candidate != tree
    ]
    if overtaken and task.status not in CLOSED:
        task.base, task.tree, task.early_start_trees, task.news = None, None, {}, ""
        task.stage = next(iter(task.definition.stages), "")
        board.announce("task.stale", task)
        was_paused = task.status == "paused"
        board.bring(task, "pending", f"It is stale: {overtaken[0]} was decided otherwise.")
        code_tasks.let_go(board, task)
        if was_paused:
            board.move(task, "paused", task.reason)
    for other in list(map(board.task, task.early_start_trees)):
        if other.status == "done":
            del task.early_start_trees[other.id]
    if task.merging and (first := [other.id for other in board.unmet(task)]):
        task.reason = f"It is accepted, and is merged after {', '.join(first)}."
    if task.status != "pending" and not task.blocked_by_board:
        return
    hopeful = (
        task.needed_type == CODE
        and board.project(task.project).provisional
        and not task.skip_early_start
    )
    waits = [
        other.id
        for other in board.unmet(task)
        if not (hopeful and other.candidate is not None and other.project == task.project)
    ]
    waits += ["its subtasks"] * bool(task.attempts and task.open_children and not task.goal_state)
    task.blocked_by_gate = not (waits or task.internal_kind) and bool(risks.due(task))
    if waits or (task.blocked_by_gate and not task.goal_state):
        waits = waits or ["the review of its plan"]
        board.bring(task, "blocked", f"It waits for {', '.join(waits)}.")
        task.blocked_by_board = True
    elif task.blocked_by_board:
        board.move(task, "pending")


def _subtasks(board: BoardTransaction, task: Task) -> None:
    if not task.child_counts:
        return
    leads = f"{task.status} {task.goal_state.paused_tasks if task.goal_state else ''}"
    for child in board.found(f"under|{task.id}|") if task.seen_by_children != leads else ():
        if task.status == "cancelled" and child.status not in CLOSED:
            board.move(child, "cancelled", "Its parent is cancelled.")
        elif why := _holds(task, child):
            _pause_beneath(board, child, why)
        elif child.paused_with_parent and child.paused_from:
            board.move(child, child.paused_from)
    task.seen_by_children = leads
    if task.goal_state:
        return
    if task.status == "pending" and not (
        task.attempts or task.open_children or task.work_requested
    ):
        done = f"{task.child_counts.get('done', 0)} of {sum(task.child_counts.values())} done"
        said = f"Its subtasks have ended, {done}. Make it done, or pending to have it worked on."
        board.move(task, "waiting_human", said)
    elif task.status == "waiting_human" and task.open_children and not task.attempts:
        board.move(task, "pending")


def _holds(parent: Task, child: Task) -> str:
    if parent.goal_state and child.id in parent.goal_state.paused_tasks:
        return f"Plan {parent.goal_state.proposed_plan} of {parent.id} would change it, and is not decided."
    return "Its parent is paused." * (parent.status == "paused")


def _pause_beneath(board: BoardTransaction, child: Task, why: str) -> None:
    if "paused" in child.moves:
        board.move(child, "paused", why)
        child.paused_with_parent = True


def _tidy(board: BoardTransaction, task: Task) -> None:
    status = task.status
    if task.parent and (why := _holds(board.task(task.parent), task)):
        _pause_beneath(board, task, why)  # Such as one that was blocked when that began.
    if status != "pending" and task.offer_round:
        board.out.append(Cancel(f"offer/{task.id}"))
    if status != "pending":
        task.offer_deadlines, task.offer_round = None, 0
    if status in (*AFRESH, "escalated") and not (task.run and status == "escalated"):
        lifecycle.close_attempt(board, task, status)
    if status in AFRESH:
        if not task.internal_kind and (
            task.merged or task.tree == task.base
        ):  # It starts from the line as that will be.
            task.base, task.tree, task.early_start_trees, task.merged = None, None, {}, False
        task.candidate = None
        code_tasks.let_go(board, task)
    if status not in ("review", "paused"):
        task.merging = False
    if status not in ("waiting_human", "paused"):
        checkpoints.withdraw(board, task)


def _work(board: BoardTransaction, task: Task) -> None:
    ours = task.holder == RUNNER or task.holder in board.builtin_workers
    if task.status == "claimed" and ours:
        board.move(task, "working")
    was, now = task.started_for, (task.status, task.attempts) if task.status in HELD else None
    if was == now:
        return
    task.started_for, before = now, task.started_holder
    task.started_holder = task.holder if now else ""
    if was and not (now and now[1] == was[1]):
        _stop(board, task, before)
    if not now:
        return
    task.last_heard = board.now
    if task.holder == RUNNER:
        code_tasks.engage(board, task)
    elif ours:
        code_tasks.launch(board, task)
    elif task.holder.startswith(HUMAN):
        if board.actor != task.holder:
            board.notify("assigned", task.definition.title, task.id, task.holder)
    else:
        watch(board, task)
        if board.actor != task.holder or not (was or board.envelope.holds(Claim)):
            board.send(
                task.holder,
                Assigned(task.id, task.project, f"{task.definition.title}\n{task.news}".strip()),
            )


def watch(board: BoardTransaction, task: Task) -> None:
    """Until an attached agent's claim or work lapses."""
    allowed = board.limits.claim if task.status == "claimed" else board.limits.silence
    board.out.append(Remind(f"lapse/{task.id}", task.last_heard + allowed - board.now, Due()))


def lapse(board: BoardTransaction, task: Task) -> None:
    claimed = task.status == "claimed"
    allowed = board.limits.claim if claimed else board.limits.silence
    if task.status in HELD and board.now < task.last_heard + allowed - 0.01:
        watch(board, task)
    elif task.status in HELD:
        why = f"{task.holder} {'did not start' if claimed else 'was silent'} for {allowed:g} s."
        board.announce("health.found", task, why, finding="silent_agent")
        lifecycle.fail(board, task, why, lapsed=True)


def _stop(board: BoardTransaction, task: Task, holder: str) -> None:
    board.out.append(Cancel(f"lapse/{task.id}"))
    if holder == RUNNER:
        code_tasks.pause(board, task)
    elif holder in board.builtin_workers:
        builtin_workers.stop(board, task, holder)
    elif holder in board.attached and board.actor != holder:
        board.send(
            holder, Withdrawn(task.id, task.project, f"It is {task.status}. {task.reason}".strip())
        )


def _parent(board: BoardTransaction, task: Task) -> None:
    if task.parent and task.seen_by_parent != task.display_status:
        counts = (parent := board.task(task.parent)).child_counts
        if task.seen_by_parent:
            counts[task.seen_by_parent] -= 1
        counts[task.display_status], task.seen_by_parent = (
            counts.get(task.display_status, 0) + 1,
            task.display_status,
        )
        board.stir(parent)
        if parent.goal_state and task.display_status in (*CLOSED, "escalated") and not task.dropped:
            why = task.reason * (task.status == "escalated")
            goals.wake(board, parent, f"{task.id} is {task.display_status}. {why}")


def _dependents(board: BoardTransaction, task: Task) -> None:
    gives = f"{task.status if task.status in CLOSED else ''} {task.candidate}"
    if gives == (task.seen_by_dependents or " None"):
        return
    task.seen_by_dependents = gives
    waiting = [other for other in board.found(f"after|{task.id}|") if other.status not in CLOSED]
    for other in waiting:
        board.stir(other)
    for other in board.found(f"upon|{task.id}|"):
        board.stir(other)
    stuck = [other.id for other in waiting if not other.attempts]
    if stuck and task.status == "cancelled":
        said = f"{', '.join(stuck[:10])} cannot start, since {task.id} is cancelled."
        board.notify("stuck", said, stuck[0])
        board.announce("health.found", task, said, finding="stuck_plan")
        for goal in filter(None, (goals.goal_of(board, other) for other in waiting)):
            board.stir(goal)


_STEPS = (
    *(_dependencies, _subtasks, _tidy, gate.advance, commander.advance),
    *(_work, _parent, _dependents, learning.advance),
)
