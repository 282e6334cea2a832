"""Goals and their plans as the board keeps them, and what wakes the commander."""

from typing import Literal

import msgspec

from ....storage.db.database import Table, numbered
from ....storage.text import headline
from ..records import Task, TaskDefinition
from ..tasks.entries import Comment
from ..transaction import BoardTransaction

MAX_EVENTS = 30
PlanState = Literal["proposed", "active", "superseded", "refused", "withdrawn"]


class Plan(msgspec.Struct, kw_only=True):
    number: int
    time: float
    reason: str
    state: PlanState = "proposed"
    outcome: str = ""  # Why it was refused, or who approved it.
    weaknesses: str = ""  # By the commander's own challenge.
    tasks: dict[str, TaskDefinition]
    # Beside the plan that was in force.
    added: list[str]
    changed: dict[str, list[str]]  # With the names of the terms.
    dropped: dict[str, TaskDefinition]
    must_haves: list[str]
    waived: list[str]

    def __str__(self) -> str:
        lines = [f"Plan {self.number}: {self.reason}"]
        for id, terms in self.tasks.items():
            how = "new, " if id in self.added else "changed, " if id in self.changed else ""
            after = f", after {' '.join(terms.depends_on)}" * bool(terms.depends_on)
            after += f", for {terms.assignee}" * bool(terms.assignee)
            lines.append(f"- {id} ({how}{terms.type}, {terms.risk} risk{after}): {terms.title}")
        lines += [f"- {id} is dropped: {terms.title}" for id, terms in self.dropped.items()]
        lines += [f"A new must-have: {text}" for text in self.must_haves]
        return "\n".join(lines + [f"A must-have is given up: {text}" for text in self.waived])


PLANS = Table("plan", Plan)  # goal|number


def plan_of(board: BoardTransaction, goal: Task, number: int) -> Plan | None:
    return board.get(PLANS, f"{goal.id}|{numbered(number)}")


def keep(board: BoardTransaction, goal: Task, plan: Plan) -> None:
    board.put(PLANS, f"{goal.id}|{numbered(plan.number)}", plan)
    board.announce("goal.plan", goal, f"Plan {plan.number} is {plan.state}.", state=plan.state)


def goal_of(board: BoardTransaction, task: Task) -> Task | None:
    while task.parent:
        task = board.task(task.parent)
    return task if task.goal_state else None


def wake(board: BoardTransaction, goal: Task, event: str) -> None:
    """Past the limit it still wakes, and reads the rest from the board."""
    assert goal.goal_state
    if len(events := goal.goal_state.events) < max(MAX_EVENTS, goal.goal_state.read_in_turn[0] + 1):
        events.append(headline(event, 1000))
    board.stir(goal)


def brief(board: BoardTransaction, goal: Task, text: str, by: str) -> None:
    board.note(goal, Comment(text=text, kind="briefing"), by)
    board.announce("goal.briefing", goal, text, text=text[:2000])
    board.notify("briefing", text, goal.id)


class MustHave(msgspec.Struct, frozen=True):
    number: int
    text: str
    state: Literal["shown", "planned", "uncovered", "waived"]
    tasks: list[str]
    evidence: str = ""

    def __str__(self) -> str:
        by = f" by {', '.join(self.tasks)}" * bool(self.tasks)
        return " ".join(f"{self.number}. {self.text} ({self.state}{by}) {self.evidence}".split())


def must_haves(board: BoardTransaction, goal: Task) -> list[MustHave]:
    """One is shown once a task that has it among its own is done."""
    assert goal.goal_state
    live = [task for task in board.found(f"under|{goal.id}|") if task.status != "cancelled"]
    found = list[MustHave]()
    for number, text in enumerate(goal.definition.must_haves, 1):
        tasks = [task for task in live if text in task.definition.must_haves]
        if done := next((task for task in tasks if task.status == "done"), None):
            own = done.definition.must_haves.index(text) + 1
            quote = next((p.quote for p in done.gate.evidence if p.must_have == own), "")
            found.append(MustHave(number, text, "shown", [done.id], quote))
        else:
            state = (
                "waived" if text in goal.goal_state.waived else "planned" if tasks else "uncovered"
            )
            found.append(MustHave(number, text, state, [task.id for task in tasks]))
    return found
