"""The gauges, which are read from the store at each scrape, and so outlast a restart."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

import msgspec
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ...actors.agents import budgets
from ...actors.agents.messages import PLUGIN
from ...actors.board import index
from ...actors.board.records import INDEX, PROJECTS
from ...actors.board.tasks.records import TASKS
from ...actors.board.tasks.states import CLOSED, HELD, MOVES
from ...actors.kernel.records import ACTORS, OUTSIDE
from ...actors.meetings.records import MEETINGS
from ...actors.runs.branches.records import BranchState
from ...actors.runs.records import ENDED, RUNS, RunState
from ...actors.safety.approvals import WAITING
from ...actors.settings.run import RUN_SETTINGS
from ...storage.db.database import Txn
from ..home.roster import MEMBERS
from ..home.runtime import Runtime
from ..operations.runs import waiting

# An escalated task is set apart from the other tasks that wait. Deliveries hold up no work.
WAITS = (*(kind for kind in get_args(waiting.Kind) if kind != "delivery"), "escalated")
LOW_BUDGET = 0.8  # The share of a budget from which it counts as low.
Gauges = Iterator[GaugeMetricFamily]


class _Updated(msgspec.Struct):
    updated: float


class _ReadyTask(msgspec.Struct):
    """All that is read of a task that is ready, since a backlog can be long."""

    project: str
    meta: _Updated


_READY_TASK = msgspec.msgpack.Decoder(_ReadyTask)


class StoreGauges(Collector):
    def __init__(self, runtime: Runtime, roles: list[str]) -> None:
        self._runtime = runtime
        self._roles = roles

    def collect(self) -> Gauges:
        store = self._runtime.store
        with store.read() as txn:
            gauges = [
                *self._of_runs(txn),
                *_of_board(txn),
                *self._of_agents(txn),
                *self._of_waits_for_people(txn),
            ]
        yield from gauges
        yield _gauge("store_bytes", "The size of the store's file.", store.size())
        yield _gauge("store_used_bytes", "The part of it that is in use.", store.used)
        yield _gauge("store_quota_bytes", "The use at which new work is refused.", store.quota)

    def _of_runs(self, txn: Txn) -> Gauges:
        runs = Tally[str]()
        branches = Tally[str]()
        unfinished: list[str] = []
        queued = 0
        for _, run in RUNS.items(txn):
            runs[run.state] += 1
            branches.update(branch.state for branch in run.branches.values())
            if run.state not in ENDED:
                unfinished.append(run.id)
            if self._runtime.kernel.is_queued(run.id):
                queued += 1
        yield _gauge_by("runs", "Runs.", "state", get_args(RunState), runs)
        yield _gauge_by("branches", "Branches.", "state", get_args(BranchState), branches)
        yield _gauge("runs_queued", "Runs that wait for a free slot.", queued)
        yield _of_budgets(txn, unfinished)

    def _of_agents(self, txn: Txn) -> Gauges:
        kernel = self._runtime.kernel
        depths = Tally[str]()
        for address, depth in kernel.mailbox_depths().items():
            actor = ACTORS.get(txn, address)
            role = actor.card.role if actor else ""
            depths[role if role in self._roles else "other"] += depth
        yield _gauge_by("mailbox_depth", "Envelopes that wait.", "role", self._roles, depths)
        actors = filter(None, (ACTORS.get(txn, id) for id, _ in MEMBERS.items(txn)))
        pulses = [kernel.pulse(a.address) for a in actors if a.behaviour in (PLUGIN, OUTSIDE)]
        states = ("idle", "working", "throttled", "failing")
        yield _gauge_by(
            "agents", "Attached agents.", "state", states, Tally(p.state for p in pulses)
        )
        longest = max((pulse.seconds for pulse in pulses if pulse.state == "working"), default=0)
        yield _gauge("agent_turn_seconds", "The longest turn that a plugin is taking now.", longest)

    def _of_waits_for_people(self, txn: Txn) -> Gauges:
        requests = len(WAITING.values(txn))
        yield _gauge("approvals_waiting", "Permission requests that wait for a person.", requests)
        opened = [meeting.opened for _, meeting in MEETINGS.items(txn) if meeting.closed is None]
        yield _gauge("meetings_open", "Meetings that wait for a decision.", len(opened))
        yield _gauge("meeting_oldest_seconds", "The age of the oldest open meeting.", _age(opened))

        since: dict[str, list[float]] = {kind: [] for kind in WAITS}
        for item in waiting.holding_up_work(txn, self._runtime.kernel):
            task = TASKS.get(txn, item.id) if item.kind == "task" else None
            kind = "escalated" if task and task.status == "escalated" else item.kind
            since[kind].append(item.since)
        counts = {kind: len(times) for kind, times in since.items()}
        ages = {kind: _age(times) for kind, times in since.items()}
        yield _gauge_by("waiting", "What waits for a person.", "kind", WAITS, counts)
        yield _gauge_by("waiting_oldest_seconds", "The longest such wait.", "kind", WAITS, ages)


def _of_board(txn: Txn) -> Gauges:
    projects = PROJECTS.values(txn)
    tasks = sum((Tally(project.counts) for project in projects), Tally[str]())
    yield _gauge_by("tasks", "Tasks that are not archived.", "status", MOVES, tasks)

    active = {project.id for project in projects if project.state == "active"}
    queues = (index.READY, index.OFFERED, index.WOKEN_GOALS)
    stored = (TASKS.get_encoded(txn, id) for queue in queues for id in INDEX.values(txn, queue))
    ready = [_READY_TASK.decode(data) for data in stored if data]
    since = [task.meta.updated for task in ready if task.project in active]
    yield _gauge("tasks_ready", "Tasks that could start, and that nobody has taken.", len(since))
    yield _gauge("task_ready_oldest_seconds", "The longest such wait.", _age(since))


def _of_budgets(txn: Txn, unfinished_runs: list[str]) -> GaugeMetricFamily:
    goals = [TASKS.get(txn, id) for id in INDEX.values(txn, index.goals(index.ALL_PROJECTS))]
    open_goals = [goal.id for goal in goals if goal and goal.status not in CLOSED]
    lists = [index.listed(status, index.ALL_PROJECTS) for status in (*HELD, "escalated")]
    tasks = (TASKS.get(txn, id) for prefix in lists for id in INDEX.values(txn, prefix))
    accounts = {
        "run": _own_accounts(txn, unfinished_runs),
        "task": _own_accounts(txn, {task.scope for task in tasks if task}),
        "goal": filter(None, (budgets.goal_account(txn, goal) for goal in open_goals)),
    }
    about = "Budgets of unfinished work that are near their end, or at it."
    family = GaugeMetricFamily("folkmoot_budgets", about, labels=["of", "state"])
    for owner, owned in accounts.items():
        states = Tally(map(_state_of, owned))
        for state in ("low", "spent"):
            family.add_metric([owner, state], states[state])
    return family


def _own_accounts(txn: Txn, runs: Iterable[str]) -> Iterator[budgets.Account]:
    for run in runs:
        if settings := RUN_SETTINGS.get(txn, run):
            yield budgets.own_account(txn, run, settings.limits)


def _state_of(account: budgets.Account) -> str:
    if account.why_spent():
        return "spent"
    return "low" if account.share_used() >= LOW_BUDGET else "ample"


def _age(times: list[float]) -> float:
    """Return the seconds since the earliest of `times`, or 0 if there are none."""
    return time.time() - min(times) if times else 0


def _gauge(name: str, about: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"folkmoot_{name}", about, value)


def _gauge_by(
    name: str, about: str, label: str, values: Iterable[str], numbers: Mapping[str, float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"folkmoot_{name}", about, labels=[label])
    for value in values:
        family.add_metric([value], numbers[value])
    return family
