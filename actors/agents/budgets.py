"""What a run may spend, and what several that serve one goal may spend together."""

from collections.abc import Iterable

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


def _used(txn: Txn, runs: Iterable[str], but: str = "") -> Usage:
    found = (a for run in runs for a in ACTIVITY.values(txn, f"{run}|") if a.address != but)
    return sum((activity.usage for activity in found), Usage())


def spent(txn: Txn, goal: str, but: str = "") -> Usage:
    return _used(txn, CHARGES.values(txn, f"{goal}|"), but)


def over_budget(store: Store, me: Registration, own: Usage) -> tuple[str, str] | None:
    """Why no more can be paid for, and what to do. `own` usage may be ahead of its record."""
    limits = settings_of(store, me.run).limits
    with store.read() as txn:
        total = own + _used(txn, [me.run], me.address)
        if why := Budget(limits.tokens, limits.dollars).exceeded("The run", total):
            return why, "Resume with a larger --budget or --dollars."
        if (goal := CHARGED_TO.get(txn, me.run)) and (budget := BUDGETS.get(txn, goal)):
            why = budget.exceeded(f"The goal {goal}", own + spent(txn, goal, me.address))
    return (f"{why} See: folkmoot goal budget {goal}", "Raise it, then resume.") if why else None
