"""Who gets which task. It follows every change, and looks only at the head of each lane."""

from collections import Counter
from collections.abc import Iterator

from ...cards import Card
from ...kernel.records import HUMAN
from ..records import CODE, PRIORITIES, RUNNER, TRACK_RECORDS, Task, TrackRecord
from ..tasks import lifecycle
from ..transaction import BoardTransaction
from . import offers

LOOK_AHEAD = 4


def dispatch(board: BoardTransaction) -> bool:
    """Hand out one task, from the project that has the fewest at work. Whether there was one."""
    seated = lifecycle.at_work(board)
    free, busy = len(seated) < board.limits.at_work, Counter(task.project for task in seated)

    def turn(task: Task) -> tuple[object, ...]:
        terms, served = task.definition, board.project(task.project).served
        rank = PRIORITIES.index(terms.priority)
        return busy[task.project], served, rank, terms.deadline or float("inf"), task.number

    # The commander needs no seat, or a full board could not be steered.
    woken = (t for t in board.found("woken|", 50) if board.project(t.project).state == "active")
    heads = [*woken, *(_heads(board) if free else ())]
    return any(_place(board, task) for task in sorted(heads, key=turn))


def _heads(board: BoardTransaction) -> Iterator[Task]:
    start = ""
    while first := next(board.index("ready|", start), None):
        _, project, lane, _ = first[0].split("|")
        if board.project(project).state == "active":
            yield from board.found(f"ready|{project}|{lane}|", LOOK_AHEAD)
        start = f"{project}|{lane}|~"


def score(board: BoardTransaction, name: str, card: Card, wants: str) -> tuple[float, str]:
    record = board.get(TRACK_RECORDS, name) or TrackRecord()
    match = 1.0 if wants in card.handles else 0.5 * (not card.handles)
    track = (record.done + 1) / (record.done + record.failed + 2)
    free = 1 - lifecycle.load(board, name) / card.temperament.tasks
    total = 0.4 * match + 0.3 * track + 0.3 * free
    return total, f"{name} {total:.2f} (match {match:.1f}, record {track:.2f}, free {free:.2f})"


def _route(board: BoardTransaction, task: Task) -> tuple[str, dict[str, Card]]:
    """Its name, and its candidates. With none, the task is offered."""
    team, wants = board.builtin_workers | board.attached, task.needed_type
    team = {
        name: card for name, card in team.items() if name not in lifecycle.excluded(board, task)
    }
    others = {name: card for name, card in team.items() if name not in task.barred}
    able = {name: card for name, card in others.items() if wants in card.handles}
    if task.goal_state or task.internal_kind in (
        "triage",
        "distil",
    ):  # Only the loop has the tools.
        return f"It handles {wants}", {
            n: c for n, c in board.builtin_workers.items() if wants in c.handles
        }
    if task.preferred_agent in team:
        return "It goes back to the same agent", {task.preferred_agent: team[task.preferred_agent]}
    if task.handoff_type:
        return f"A handoff that needs {wants}", able
    if task.meant_for in others:
        return "It is assigned", {task.meant_for: team[task.meant_for]}
    if task.pipeline:
        return f"The stage {task.stage}", able or {
            n: c for n, c in team.items() if wants in c.handles
        }
    if task.gives_verdict:
        return "A review, by someone other than the author", able
    if task.internal_kind:
        return f"It handles {wants}", able
    return "A worker of the runtime's takes the offer", {
        n: c for n, c in able.items() if n in board.builtin_workers
    }


def _place(board: BoardTransaction, task: Task) -> bool:
    if task.meant_for.startswith(HUMAN) and not task.internal_kind:
        lifecycle.give(board, task, task.meant_for, "It is assigned.")
        return True
    if task.needed_type == CODE and task.meant_for in ("", RUNNER):
        lifecycle.give(board, task, RUNNER, "A code task is carried out by a run.")
        return True
    route, candidates = _route(board, task)
    if not candidates:
        return offers.begin(board, task)
    ranked = sorted(
        (
            (-total, -card.temperament.priority, name, grounds)
            for name, card in candidates.items()
            if lifecycle.load(board, name) < card.temperament.tasks
            for total, grounds in [score(board, name, card, task.needed_type)]
        ),
    )
    if ranked:
        lifecycle.give(
            board, task, ranked[0][2], f"{route}: {'; '.join(r[3] for r in ranked[:5])}."
        )
    return bool(ranked)
