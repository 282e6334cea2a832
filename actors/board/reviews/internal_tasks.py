"""Duties: small tasks that the board files for itself, such as one review. No list shows them."""

from itertools import count

from ..records import ADDRESS, REVIEW, Task, TaskDefinition
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction

FIRST = 10**12  # Their numbers lie apart, so that those of people's tasks have no gaps.
# What the agent of each must handle.
NEEDS = {
    "approach": "plan",
    "plan_review": REVIEW,
    "review": REVIEW,
    "reconsider": REVIEW,
    "for": "advocate",
    "counter": "advocate",
    "against": "challenge",
    "judgment": "judge",
    "triage": "triage",
    "distil": "distil",
}


def order(board: BoardTransaction, subject: Task, kind: str, text: str, agent: str = "") -> Task:
    """It spends the budget of its `subject`, whose files it gets a copy of."""
    id = next(id for n in count(1) if not board.has(id := f"{subject.id}.{kind}.{n}"))
    terms = TaskDefinition(
        title=f"{kind.replace('_', ' ').capitalize()}: {subject.definition.title}"[:300],
        description=text,
        type=NEEDS[kind],
        about=subject.id,
        priority=subject.definition.priority,
        retries=1,
    )
    duty = Task(
        id=id,
        number=FIRST + board.number("duty"),
        project=subject.project,
        definition=terms,
        scope=subject.scope,
        filed_by=ADDRESS,
        created=board.now,
        updated=board.now,
        internal_kind=kind,
        preferred_agent=agent,
        base=subject.base,
        tree=subject.tree,
    )
    board.add(duty)
    return duty


def ended(duty: Task) -> bool:
    return duty.status not in ("pending", "claimed", "working", "waiting_human")


def dismiss(board: BoardTransaction, duty: Task) -> None:
    if duty.status not in CLOSED:
        board.move(duty, "cancelled", duty.reason)
