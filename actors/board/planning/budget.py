"""The rule for changing what a goal and all its tasks may spend."""

import msgspec

from ....storage.errors import NotFound
from ...agents.budgets import BUDGETS, Budget
from ...kernel.instructions import Announce
from ..messages import SetBudget
from ..tasks.records import Task
from ..transaction import BoardTransaction


def with_amounts(budget: Budget, tokens: int, dollars: float | None) -> Budget:
    """Return `budget` with new amounts. 0 tokens, and None for dollars, change nothing."""
    return Budget(tokens or budget.tokens, budget.dollars if dollars is None else dollars)


def set_budget(board: BoardTransaction, goal: Task, request: SetBudget) -> None:
    board.require("manage", "Changing a budget")
    old = board.get(BUDGETS, goal.id)
    if not old:
        raise NotFound(f"Task {goal.id} is no goal.", "See `folkmoot goal list`.")
    new = with_amounts(old, request.tokens, request.dollars)
    board.put(BUDGETS, goal.id, new)
    board.emit(Announce("goal.budget", goal.id, {"task": goal.id, **msgspec.structs.asdict(new)}))
