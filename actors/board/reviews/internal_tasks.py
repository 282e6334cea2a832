"""Small tasks that the board files for itself, such as one review. No list shows them."""

from itertools import count

from ..records import ADDRESS
from ..tasks.definition import DISTIL, JUDGE, REVIEW, TRIAGE, TaskDefinition
from ..tasks.records import CodeState, Routing, Task, TaskMetadata
from ..tasks.states import CLOSED
from ..transaction import BoardTransaction

FIRST_NUMBER = 10**12  # Their numbers lie apart, so that those of people's tasks have no gaps.
# For each kind of internal task, the type that its agent must handle.
TYPE_OF_KIND = {
    "approach": "plan",
    "plan_review": REVIEW,
    "review": REVIEW,
    "reconsider": REVIEW,
    "for": "advocate",
    "counter": "advocate",
    "against": "challenge",
    "judgment": JUDGE,
    TRIAGE: TRIAGE,
    DISTIL: DISTIL,
}


def file(
    board: BoardTransaction, subject: Task, kind: str, description: str, preferred_agent: str = ""
) -> Task:
    """File an internal task, which spends the budget of `subject` and gets a copy of its files."""
    ids = (f"{subject.id}.{kind}.{number}" for number in count(1))
    definition = TaskDefinition(
        title=f"{kind.replace('_', ' ').capitalize()}: {subject.definition.title}"[:300],
        description=description,
        type=TYPE_OF_KIND[kind],
        about=subject.id,
        priority=subject.definition.priority,
        retries=1,
    )
    task = Task(
        id=next(id for id in ids if not board.has_task(id)),
        project=subject.project,
        definition=definition,
        scope=subject.scope,
        meta=TaskMetadata(
            number=FIRST_NUMBER + board.next_number("duty"),
            filed_by=ADDRESS,
            created=board.now,
            updated=board.now,
            internal_kind=kind,
        ),
        routing=Routing(preferred_agent=preferred_agent),
        code=CodeState(base=subject.code.base, tree=subject.code.tree),
    )
    board.add_task(task)
    return task


def has_ended(task: Task) -> bool:
    """Whether an internal task is over, with or without a result."""
    return task.status not in ("pending", "claimed", "working", "waiting_human")


def dismiss(board: BoardTransaction, task: Task) -> None:
    if task.status not in CLOSED:
        board.move(task, "cancelled", task.reason)
