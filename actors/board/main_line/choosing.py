"""Working out what some chosen changes need, so that they can be delivered without the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....storage.db.store import Store
from ..tasks.records import TASKS
from ..transaction import BoardTransaction
from . import moving
from .records import AcceptedChange
from .testing import Trial

MAX_LEFT_OUT = 10  # How many changes are tried, one at a time, for whether the tests need them.


class Step(NamedTuple):
    """One change, as it is made on the way to a delivery."""

    change: AcceptedChange
    before: str
    after: str
    conflicts: list[bytes]


class Choice(NamedTuple):
    steps: list[Step]
    failing: list[str]  # The tests that fail on the last step's tree.
    tested: bool = False  # Whether that tree was tested now.

    @property
    def conflicts(self) -> list[bytes]:
        return sorted({path for step in self.steps for path in step.conflicts})


def dependencies_of(store: Store, task_id: str) -> set[str]:
    """Return the tasks that a task is declared to come after, however indirectly."""
    found: set[str] = set()
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        pending = [board.task(task_id)] if TASKS.get(txn, task_id) else []
        while pending:
            for id in set(pending.pop().definition.depends_on) - found:
                family = board.family_of(board.task(id))
                found.update(member.id for member in family)
                pending += family
    return found


@dataclass
class Chooser:
    """Chooses among `changes`, which the tree `start` lacks. With no `trial`, nothing is tested."""

    store: Store
    start: str
    changes: Sequence[AcceptedChange]
    trial: Trial | None

    def with_needs(self, chosen: Collection[int]) -> Choice:
        """Return the chosen changes, and the earlier ones that they depend on or fail without."""
        numbers = self._applying(self._declared(chosen))
        choice = self._tried(numbers)
        others = [c.number for c in self.changes if c.number not in numbers]
        earlier = [number for number in others if number < max(numbers, default=0)]
        if not (choice.failing and earlier):
            return choice
        numbers |= set(earlier)
        whole = self._tried(numbers)
        if whole.failing or whole.conflicts:
            return choice
        for number in earlier[::-1][:MAX_LEFT_OUT]:
            fewer = numbers - {number}
            if self._declared(fewer) != fewer:
                continue
            attempt = self._tried(fewer)
            if not (attempt.failing or attempt.conflicts):
                numbers = fewer
                whole = attempt
        return whole

    def _declared(self, numbers: Collection[int]) -> set[int]:
        """Add the changes of the tasks that these depend on, and earlier ones of the same tasks."""
        needed = set(numbers)
        for change in self.changes:
            if change.number in numbers and len(needed) < len(self.changes):
                tasks = {change.task, *dependencies_of(self.store, change.task)}
                earlier = (other for other in self.changes if other.number < change.number)
                needed.update(other.number for other in earlier if other.task in tasks)
        return needed

    def _applying(self, numbers: set[int]) -> set[int]:
        """Add earlier changes to the same files, newest first, while there is a conflict."""
        for step in self._steps(numbers):
            for other in reversed(self.changes):
                is_left_out = other.number < step.change.number and other.number not in numbers
                if is_left_out and not other.paths(self.store).isdisjoint(step.conflicts):
                    return self._applying(self._declared({*numbers, other.number}))
        return numbers

    def _steps(self, numbers: Collection[int]) -> list[Step]:
        steps: list[Step] = []
        tree = self.start
        for change in self.changes:
            if change.number in numbers:
                moved = moving.onto(self.store, change, tree)
                steps.append(Step(change, tree, moved.tree, moved.conflicts))
                tree = moved.tree
        return steps

    def _tried(self, numbers: Collection[int]) -> Choice:
        choice = Choice(self._steps(numbers), [])
        if not (self.trial and choice.steps) or choice.conflicts:
            return choice
        tree = choice.steps[-1].after
        accepted = [step.change.after for step in choice.steps]
        if tree == accepted[-1]:  # It was tested as it was merged.
            return choice
        return choice._replace(failing=self.trial.failures(tree, accepted), tested=True)
