"""Goals and their plans as the board keeps them, and what wakes the commander."""

from typing import Literal

import msgspec

from ....storage.db.database import Table, numbered
from ....storage.text import headline
from ..tasks.definition import TaskDefinition
from ..tasks.entries import Comment
from ..tasks.records import Task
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
    # The differences from the plan that was active.
    added: list[str]
    changed: dict[str, list[str]]  # With the names of the fields that differ.
    dropped: dict[str, TaskDefinition]
    must_haves: list[str]
    waived: list[str]

    def __str__(self) -> str:
        lines = [f"Plan {self.number}: {self.reason}"]
        lines += [self._line_for(id, definition) for id, definition in self.tasks.items()]
        lines += [f"- {id} is dropped: {old.title}" for id, old in self.dropped.items()]
        lines += [f"A new must-have: {text}" for text in self.must_haves]
        lines += [f"A must-have is given up: {text}" for text in self.waived]
        return "\n".join(lines)

    def _line_for(self, id: str, definition: TaskDefinition) -> str:
        facts: list[str] = []
        if id in self.added:
            facts.append("new")
        elif id in self.changed:
            facts.append("changed")
        facts += [definition.type, f"{definition.risk} risk"]
        if definition.depends_on:
            facts.append(f"after {' '.join(definition.depends_on)}")
        if definition.assignee:
            facts.append(f"for {definition.assignee}")
        return f"- {id} ({', '.join(facts)}): {definition.title}"


PLANS = Table("plan", Plan)  # goal|number


def plan_of(board: BoardTransaction, goal: Task, number: int) -> Plan | None:
    return board.get(PLANS, f"{goal.id}|{numbered(number)}")


def save_plan(board: BoardTransaction, goal: Task, plan: Plan) -> None:
    board.put(PLANS, f"{goal.id}|{numbered(plan.number)}", plan)
    board.announce("goal.plan", goal, f"Plan {plan.number} is {plan.state}.", state=plan.state)


def goal_of(board: BoardTransaction, task: Task) -> Task | None:
    """Return the goal that the task is, or lies beneath."""
    while task.hierarchy.parent:
        task = board.task(task.hierarchy.parent)
    return task if task.is_goal else None


def wake_commander(board: BoardTransaction, goal: Task, event: str) -> None:
    """Give the commander an event. Past the limit it still wakes, and reads the board instead."""
    state = goal.goal_state
    assert state
    events_read, _ = state.shown_in_assignment
    if len(state.events) < max(MAX_EVENTS, events_read + 1):
        state.events.append(headline(event, 1000))
    board.mark_changed(goal)


def brief_people(board: BoardTransaction, goal: Task, text: str, by: str) -> None:
    board.add_entry(goal, Comment(text=text, kind="briefing"), by)
    board.announce("goal.briefing", goal, text, text=text[:2000])
    board.notify("briefing", text, goal.id)


class MustHave(msgspec.Struct, frozen=True):
    number: int
    text: str
    state: Literal["shown", "planned", "uncovered", "waived"]
    tasks: list[str]
    evidence: str = ""

    def __str__(self) -> str:
        by = f" by {', '.join(self.tasks)}" if self.tasks else ""
        return " ".join(f"{self.number}. {self.text} ({self.state}{by}) {self.evidence}".split())


def must_haves(board: BoardTransaction, goal: Task) -> list[MustHave]:
    """Return how each of the goal's must-haves stands. A task that is done shows its own."""
    assert goal.goal_state
    waived = goal.goal_state.waived
    tasks = [task for task in board.children_of(goal) if task.status != "cancelled"]
    numbered_texts = enumerate(goal.definition.must_haves, 1)
    return [_must_have(number, text, tasks, waived) for number, text in numbered_texts]


def _must_have(number: int, text: str, tasks: list[Task], waived: list[str]) -> MustHave:
    covering = [task for task in tasks if text in task.definition.must_haves]
    for task in covering:
        if task.status == "done":
            return MustHave(number, text, "shown", [task.id], _quote_for(task, text))
    ids = [task.id for task in covering]
    if text in waived:
        return MustHave(number, text, "waived", ids)
    return MustHave(number, text, "planned" if covering else "uncovered", ids)


def _quote_for(task: Task, must_have: str) -> str:
    number = task.definition.must_haves.index(must_have) + 1
    return next((proof.quote for proof in task.gate.evidence if proof.must_have == number), "")
