"""What a run may spend, and what several that serve one goal may spend together."""

from typing import NamedTuple

import msgspec

from ...storage.db.database import Table, Txn
from ...storage.db.store import Store
from ..kernel.records import Registration
from ..models.base import Usage
from ..settings.run import Dollars, Positive, settings_of
from .messages import ACTIVITY


class Budget(msgspec.Struct, frozen=True):
    tokens: Positive
    dollars: Dollars = 0  # 0 is no limit.

    def exceeded(self, whose: str, total: Usage) -> str:
        """Return a sentence on how `total` exceeds the budget, or "" if it does not."""
        if total.tokens >= self.tokens:
            return f"{whose} used its budget of {self.tokens:,} tokens."
        if self.dollars and total.unpriced:
            return f"{whose} has a budget in dollars, and its model's price is unknown."
        if 0 < self.dollars <= total.cost:
            return f"{whose} used its budget of ${self.dollars:,.2f}."
        return ""


BUDGETS = Table("budget", Budget)  # goal
CHARGED_TO = Table("charged-to", str)  # run: its goal
CHARGES = Table("charge", str)  # goal|run


class Overrun(NamedTuple):
    reason: str
    suggestion: str


def over_budget(store: Store, me: Registration, my_usage: Usage) -> Overrun | None:
    """Return why the agent's run or goal can pay for no more, or None if both can.

    `my_usage` takes the place of the agent's stored usage, which may be behind.
    """
    limits = settings_of(store, me.run).limits
    with store.read() as txn:
        run_total = my_usage + _spent_by_run(txn, me.run, except_agent=me.address)
        if reason := Budget(limits.tokens, limits.dollars).exceeded("The run", run_total):
            return Overrun(reason, "Resume with a larger --budget or --dollars.")
        goal = CHARGED_TO.get(txn, me.run)
        budget = BUDGETS.get(txn, goal) if goal else None
        if not goal or not budget:
            return None
        goal_total = my_usage + spent(txn, goal, except_agent=me.address)
    if reason := budget.exceeded(f"The goal {goal}", goal_total):
        return Overrun(f"{reason} See: folkmoot goal budget {goal}", "Raise it, then resume.")
    return None


def spent(txn: Txn, goal: str, except_agent: str = "") -> Usage:
    """Return the usage of all the runs that are charged to `goal`."""
    runs = CHARGES.values(txn, f"{goal}|")
    return sum((_spent_by_run(txn, run, except_agent) for run in runs), Usage())


def _spent_by_run(txn: Txn, run: str, except_agent: str) -> Usage:
    activities = ACTIVITY.values(txn, f"{run}|")
    return sum((agent.usage for agent in activities if agent.address != except_agent), Usage())
