"""Who gets which task. Dispatch follows every change, and looks only at the head of each lane."""

from collections import Counter
from typing import NamedTuple

from ...cards import Card
from ...kernel.records import HUMAN
from ..records import RUNNER, TRACK_RECORDS, TrackRecord
from ..tasks import attempts
from ..tasks.definition import CODE, DISTIL, PRIORITIES, TRIAGE
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import offers

LOOK_AHEAD = 4  # The tasks of each lane that are tried.
MAX_WOKEN_GOALS = 50


class Candidates(NamedTuple):
    agents: dict[str, Card]
    reason: str  # Why the task goes to one of these.


class Score(NamedTuple):
    agent: str
    total: float
    priority: int  # From its card, to break a tie.
    explanation: str


def dispatch_one(board: BoardTransaction) -> bool:
    """Hand out one task, from the project with the fewest at work. Return whether one was."""
    at_work = board.tasks_at_work()
    at_work_in = Counter(task.project for task in at_work)

    def precedence(task: Task) -> tuple[float, ...]:
        return (
            at_work_in[task.project],
            board.project(task.project).served,
            PRIORITIES.index(task.definition.priority),
            task.definition.deadline or float("inf"),
            task.meta.number,
        )

    # The commander is exempt from the limit, or a full board could not be steered.
    ready = [goal for goal in board.woken_goals(MAX_WOKEN_GOALS) if _is_active(board, goal.project)]
    if len(at_work) < board.limits.at_work:
        for lane in board.lanes():
            if _is_active(board, lane.project):
                ready += board.head_of(lane, LOOK_AHEAD)
    return any(_hand_out(board, task) for task in sorted(ready, key=precedence))


def _is_active(board: BoardTransaction, project: str) -> bool:
    return board.project(project).state == "active"


def _hand_out(board: BoardTransaction, task: Task) -> bool:
    """Give the task to someone, or offer it. Return False if it must wait."""
    if task.meant_for.startswith(HUMAN) and not task.is_internal:
        attempts.give_to(board, task, task.meant_for, "It is assigned.")
        return True
    if task.needed_type == CODE and task.meant_for in ("", RUNNER):
        attempts.give_to(board, task, RUNNER, "A code task is carried out by a run.")
        return True
    candidates = _find_candidates(board, task)
    if not candidates.agents:
        return offers.begin(board, task)
    scores = [
        _score(board, name, card, task.needed_type)
        for name, card in candidates.agents.items()
        if board.load_of(name) < card.temperament.tasks
    ]
    if not scores:
        return False
    scores.sort(key=lambda score: (-score.total, -score.priority, score.agent))
    explanations = "; ".join(score.explanation for score in scores[:5])
    attempts.give_to(board, task, scores[0].agent, f"{candidates.reason}: {explanations}.")
    return True


def _find_candidates(board: BoardTransaction, task: Task) -> Candidates:
    """Return the agents that may take the task, and why. With none, the caller offers the task."""
    needed = task.needed_type
    if task.is_goal or task.meta.internal_kind in (TRIAGE, DISTIL):  # Only these have the tools.
        return Candidates(_handling(needed, board.builtin_workers), f"It handles {needed}")
    excluded = attempts.excluded_agents(board, task)
    everyone = board.builtin_workers | board.attached
    team = {name: card for name, card in everyone.items() if name not in excluded}
    unbarred = {name: card for name, card in team.items() if name not in task.routing.barred}
    able = _handling(needed, unbarred)
    if task.routing.preferred_agent in team:
        agent = task.routing.preferred_agent
        return Candidates({agent: team[agent]}, "It goes back to the same agent")
    if task.routing.handoff_type:
        return Candidates(able, f"A handoff that needs {needed}")
    if task.meant_for in unbarred:
        return Candidates({task.meant_for: team[task.meant_for]}, "It is assigned")
    if task.pipeline:
        return Candidates(able or _handling(needed, team), f"The stage {task.progress.stage}")
    if task.ends_in_review:
        return Candidates(able, "A review, by someone other than the author")
    if task.is_internal:
        return Candidates(able, f"It handles {needed}")
    builtin = {name: card for name, card in able.items() if name in board.builtin_workers}
    return Candidates(builtin, "A worker of the runtime's takes the offer")


def _handling(type: str, agents: dict[str, Card]) -> dict[str, Card]:
    return {name: card for name, card in agents.items() if type in card.handles}


def _score(board: BoardTransaction, agent: str, card: Card, needed_type: str) -> Score:
    """Rate an agent for a task by its card, its track record and how free it is."""
    if needed_type in card.handles:
        match = 1.0
    elif card.handles:
        match = 0.0
    else:  # Its card names no type, so it takes anything.
        match = 0.5
    record = board.get(TRACK_RECORDS, agent) or TrackRecord()
    success = (record.done + 1) / (record.done + record.failed + 2)
    free = 1 - board.load_of(agent) / card.temperament.tasks
    total = 0.4 * match + 0.3 * success + 0.3 * free
    explanation = f"{agent} {total:.2f} (match {match:.1f}, record {success:.2f}, free {free:.2f})"
    return Score(agent, total, card.temperament.priority, explanation)
