"""What a run may spend, and what several that serve one goal may spend together."""

from dataclasses import dataclass, replace

import msgspec

from ...storage.db.database import Table, Txn
from ...storage.db.store import Store
from ..kernel.records import Registration
from ..models.base import Usage
from ..settings.run import TASK_SCOPE_PREFIX, Dollars, Limits, Positive, settings_of
from .messages import ACTIVITY, Activity

CALLS_TO_FINISH = 3  # What is kept for each agent at work when it is told to finish.
SHARE_TO_FINISH = 0.1  # The least that is kept of a budget for that.
# A call that is nearly all cached, or whose usage is not reported, hardly counts against a budget.
# So the budget also sets how many calls one assignment may take.
TOKENS_PER_STEP = 5000
MIN_STEPS = 100


class Budget(msgspec.Struct, frozen=True):
    tokens: Positive
    dollars: Dollars = 0  # 0 is no limit.


BUDGETS = Table("budget", Budget)  # goal
CHARGED_TO = Table("charged-to", str)  # run: its goal
CHARGES = Table("charge", str)  # goal|run


@dataclass(frozen=True)
class Account:
    """A budget, with the agents that spend from it."""

    owner: str  # As the subject of a sentence.
    budget: Budget
    agents: list[Activity]
    remedy: str  # How a person raises it.

    def why_spent(self) -> str:
        """Return a sentence on why the budget pays for no further call, or "" if it does."""
        total = _total(self.agents)
        if total.tokens >= self.budget.tokens:
            return f"{self.owner} used its budget of {self.budget.tokens:,} tokens."
        if self.budget.dollars and total.unpriced:
            return f"{self.owner} has a budget in dollars, and its model's price is unknown."
        if 0 < self.budget.dollars <= total.cost:
            return f"{self.owner} used its budget of ${self.budget.dollars:,.2f}."
        return ""

    def share_used(self) -> float:
        """Return the share that is used of the tokens or of the dollars, whichever is larger."""
        total = _total(self.agents)
        of_dollars = total.cost / self.budget.dollars if self.budget.dollars else 0
        return max(total.tokens / self.budget.tokens, of_dollars)

    def is_nearly_spent(self) -> bool:
        """Whether what is left pays for little more than the hand-ins of the agents at work."""
        total = _total(self.agents)
        last_calls = [agent.last_call for agent in self.agents if agent.working]
        # One that has made no call yet may well spend as much as any other.
        tokens = len(last_calls) * max((call.tokens for call in last_calls), default=0)
        cost = len(last_calls) * max((call.cost for call in last_calls), default=0)
        if is_near(self.budget.tokens, total.tokens, tokens):
            return True
        return bool(self.budget.dollars) and is_near(self.budget.dollars, total.cost, cost)


def is_near(limit: float, used: float, per_call: float) -> bool:
    """Whether it is time to finish, if each further call uses `per_call` of `limit`."""
    return limit - used <= max(CALLS_TO_FINISH * per_call, SHARE_TO_FINISH * limit)


def steps_for(budget: Budget) -> int:
    """Return how many model calls one assignment may take under `budget`."""
    return max(MIN_STEPS, budget.tokens // TOKENS_PER_STEP)


def accounts(store: Store, me: Registration, mine: Activity) -> list[Account]:
    """Return the budgets that the agent spends from: its goal's, if any, and last its run's.

    `mine` takes the place of the agent's stored activity, which may be behind.
    """

    def with_mine(account: Account) -> Account:
        others = [agent for agent in account.agents if agent.address != me.address]
        return replace(account, agents=[*others, msgspec.structs.replace(mine, working=True)])

    limits = settings_of(store, me.run).limits
    with store.read() as txn:
        shared = goal_account(txn, CHARGED_TO.get(txn, me.run) or "")
        own = own_account(txn, me.run, limits)
    return [with_mine(account) for account in (shared, own) if account]


def goal_account(txn: Txn, goal: str) -> Account | None:
    budget = BUDGETS.get(txn, goal)
    if not budget:
        return None
    remedy = f"Raise it with `folkmoot goal budget {goal}`."
    return Account(f"The goal {goal}", budget, _agents_of_goal(txn, goal), remedy)


def own_account(txn: Txn, run: str, limits: Limits) -> Account:
    """Return the account of a run or a task's scope. Under a goal, it may use the goal's tokens."""
    shared = BUDGETS.get(txn, CHARGED_TO.get(txn, run) or "")
    budget = Budget(shared.tokens if shared else limits.tokens, limits.dollars)
    agents = _agents_of_run(txn, run)
    if run.startswith(TASK_SCOPE_PREFIX):
        remedy = "Raise limits.tokens or limits.dollars in the settings."
        return Account("The task", budget, agents, remedy)
    remedy = f"Raise it with `folkmoot meeting decide {run} resume --budget N --dollars N`."
    return Account("The run", budget, agents, remedy)


def spent(txn: Txn, goal: str) -> Usage:
    """Return the usage of all the runs that are charged to `goal`."""
    return _total(_agents_of_goal(txn, goal))


def _agents_of_goal(txn: Txn, goal: str) -> list[Activity]:
    runs = CHARGES.values(txn, f"{goal}|")
    return [agent for run in runs for agent in _agents_of_run(txn, run)]


def _agents_of_run(txn: Txn, run: str) -> list[Activity]:
    return list(ACTIVITY.values(txn, f"{run}|"))


def _total(agents: list[Activity]) -> Usage:
    return sum((agent.usage for agent in agents), Usage())
