"""Prometheus metrics. Counters follow the audit trail, and gauges are read at each scrape.

No label holds an id or anyone's text.
"""

import itertools
import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ...actors.agents.messages import PLUGIN
from ...actors.board.planning.goals import PlanState
from ...actors.board.records import PROJECTS
from ...actors.board.tasks.entries import Judgement
from ...actors.board.tasks.states import MOVES
from ...actors.kernel.envelope import Kind
from ...actors.kernel.records import ACTORS, EVENT, OUTSIDE, Audit
from ...actors.meetings.records import MEETINGS, Verb
from ...actors.runs.branches.supervisor import POWERS
from ...actors.runs.records import RUNS, BranchState, RunState, Suspension
from ...actors.safety.approvals import WAITING, RequestState
from ...actors.settings.run import Action
from ...actors.tools.toolbox import TOOLS
from ..config import cards
from ..home.roster import MEMBERS
from ..home.runtime import Runtime

QUICK = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
SLOW = (0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
WAITS = (10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)
PROVIDERS = ("anthropic", "openai", "local", "replay")
Labels = Iterable[str]
# For each type of event: its counter, and the fact of the event that labels it.
TALLIES: dict[str, tuple[str, str, str, Labels]] = {
    "spec.aligned": (
        "alignments",
        "Comparisons of readings.",
        "outcome",
        ("agreed", "differed", "skipped"),
    ),
    "test.ruled": ("disputes", "Disputed tests.", "outcome", ("corrected", "upheld", "amended")),
    "block.ended": (
        "blocks",
        "Agents' lacks of knowledge.",
        "outcome",
        ("solved", "unsolved", "refused"),
    ),
    "supervisor.ruled": ("rulings", "Uses of the supervisor's powers.", "decision", tuple(POWERS)),
    "approval.answered": (
        "approvals",
        "Permission requests.",
        "outcome",
        get_args(RequestState)[1:],
    ),
    "guardrail.tripped": ("guardrails", "Trips of guardrails.", "action", get_args(Action)[1:]),
    "meeting.decided": ("decisions", "Meetings' decisions.", "decision", get_args(Verb)),
    "task.checked": ("checks", "Work put to the gate's checks.", "outcome", ("passed", "failed")),
    "task.reviewed": ("reviews", "Verdicts on tasks.", "verdict", get_args(Judgement)),
    "goal.plan": ("plans", "Plans of goals, by what became of them.", "state", get_args(PlanState)),
    "lesson.changed": (
        "lessons",
        "Changes to lessons.",
        "outcome",
        ("learned", "merged", "rated", "deprecated", "edited"),
    ),
    "health.found": (
        "health_findings",
        "What the board's health checks found.",
        "finding",
        (
            "silent_agent",
            "long_work",
            "stuck_plan",
            "missing_output",
            "dropped_scope",
            "event_flood",
            "filling_disk",
        ),
    ),
}


class Metrics:
    def __init__(self, runtime: Runtime) -> None:
        self.registry = prometheus.CollectorRegistry()
        shipped = {cards.shipped(name).role for name in cards.shipped_names()}
        self._roles = roles = sorted({*shipped, "other"})
        count, times = self._counter, self._histogram
        outcomes = ("delivered", "refused", "dead")
        self._messages = count("messages", "Envelopes routed.", kind=Kind, outcome=outcomes)
        self._refusals = count("refusals", "Messages, reads and calls that were refused.")
        self._troubles = {
            "restarted": count("restarts", "Crashed or hung actors replaced.", role=roles),
            "dead": count("dead_letters", "Envelopes that kept crashing an actor.", role=roles),
            "throttled": count("throttles", "Actors held back for flooding.", role=roles),
        }
        self._suspensions = count(
            "suspensions", "Suspensions.", kind=(*get_args(Suspension), "spec")
        )
        self._faults = count("faults", "Faults planted in code.", outcome=("caught", "missed"))
        self._tallies = {
            event: (count(name, about, **{label: values}), label)
            for event, (name, about, label, values) in TALLIES.items()
        }
        self._moves = count("task_moves", "Tasks' moves, by where to.", status=MOVES)
        self._offers = count("task_offers", "Rounds of open offers.")
        self._merges = count(
            "line_merges", "Merges of accepted work.", outcome=("merged", "refused")
        )
        self._mail = count("mail", "Mails sent.")
        self._versions = count("spec_versions", "Versions of a spec that became active.")
        self._steers = count("steers", "People's corrections of working agents.")
        self._questions = count("questions", "Questions that agents answered in meetings.")
        self._test_runs = count("test_runs", "Verdicts on branches.", verdict=("pass", "fail"))
        self._tests = count("tests", "Tests run on branches.", outcome=("passed", "failed"))
        kinds = ("input", "cached", "output")
        self._tokens = count("model_tokens", "Tokens.", provider=PROVIDERS, kind=kinds)
        self._cost = count("model_cost_dollars", "Cost at list prices.", provider=PROVIDERS)
        self._tools = count(
            "tool_calls", "Agents' tool calls.", tool=TOOLS, outcome=("ok", "failed")
        )
        self._hooks = count("hooks", "Tries of hooks.", outcome=("delivered", "failed", "dropped"))
        self.requests = count("http_requests", "HTTP requests.", status=("2xx", "4xx", "5xx"))
        self._model = times("model", "Model calls, with their retries.", SLOW, provider=PROVIDERS)
        self._wait = times("meeting_wait", "From a meeting's opening to its close.", WAITS)
        timers = {
            "routing": times("routing", "From an envelope's sending to its actor's turn.", QUICK),
            "commit": times("commit", "Group commits, with their disk sync.", QUICK),
            "snapshot": times("snapshot", "Reading a directory into the store.", QUICK),
        }
        self.registry.register(_Gauges(runtime, roles))
        prometheus.ProcessCollector(registry=self.registry)
        runtime.store.observe = lambda work, seconds: timers[work].observe(seconds)
        runtime.kernel.observe(self._committed)

    def _counter(self, name: str, about: str, **labels: Labels) -> prometheus.Counter:
        made = prometheus.Counter(f"folkmoot_{name}", about, list(labels), registry=self.registry)
        _start_at_zero(made, labels)
        return made

    def _histogram(
        self, name: str, about: str, buckets: tuple[float, ...], **labels: Labels
    ) -> prometheus.Histogram:
        made = prometheus.Histogram(
            f"folkmoot_{name}_seconds", about, list(labels), buckets=buckets, registry=self.registry
        )
        _start_at_zero(made, labels)
        return made

    def _committed(self, audits: list[Audit]) -> None:
        for labels, number in Tally((a.kind, a.outcome) for a in audits if a.kind).items():
            self._messages.labels(*labels).inc(number)
        for audit in audits:
            if audit.outcome == EVENT:
                self._event(audit)
            if audit.outcome == "refused":
                self._refusals.inc()
            if trouble := self._troubles.get(audit.outcome):
                role = audit.data.get("role")
                trouble.labels(role if role in self._roles else "other").inc()

    def _event(self, audit: Audit) -> None:
        data = audit.data
        if tally := self._tallies.get(audit.topic):
            tally[0].labels(data[tally[1]]).inc()
        match audit.topic.split("."):
            case ["branch", "appraised"]:
                for outcome in ("caught", "missed"):
                    self._faults.labels(outcome).inc(float(data[outcome]))
            case ["task", status] if status in MOVES:
                self._moves.labels(status).inc()
            case ["task", "offered"]:
                self._offers.inc()
            case ["line", outcome]:
                self._merges.labels(outcome).inc()
            case ["mail", "sent"]:
                self._mail.inc()
            case ["spec", "activated"]:
                self._versions.inc()
            case ["run", "steered"]:
                self._steers.inc()
            case ["meeting", "asked"]:
                self._questions.inc()
            case [_, "suspended"] if "kind" in data:
                self._suspensions.labels(data["kind"]).inc()
            case ["branch", "tested"]:
                self._test_runs.labels(data["verdict"]).inc()
                for outcome in ("passed", "failed"):
                    self._tests.labels(outcome).inc(float(data[outcome]))
            case ["model", "called"]:
                self._model.labels(provider := data["provider"]).observe(float(data["seconds"]))
                self._cost.labels(provider).inc(max(float(data["cost"]), 0))
                for kind in ("input", "cached", "output"):
                    self._tokens.labels(provider, kind).inc(max(float(data[kind]), 0))
            case ["tool", "called"]:
                self._tools.labels(data["tool"], data["outcome"]).inc()
            case ["meeting", "closed"]:
                self._wait.observe(float(data["seconds"]))
            case ["hook", outcome]:
                self._hooks.labels(outcome).inc()
            case _:
                pass


def _start_at_zero(
    metric: prometheus.Counter | prometheus.Histogram, labels: Mapping[str, Labels]
) -> None:
    """`increase` misses the first event of a series that was not there before it."""
    for values in itertools.product(*labels.values()) if labels else ():
        metric.labels(*values)


class _Gauges(Collector):
    def __init__(self, runtime: Runtime, roles: list[str]) -> None:
        self._runtime = runtime
        self._roles = roles

    def collect(self) -> Iterator[GaugeMetricFamily]:
        store, kernel = self._runtime.store, self._runtime.kernel
        runs, branches, depths, queued = Tally[str](), Tally[str](), Tally[str](), 0
        with store.read() as txn:
            for _, run in RUNS.items(txn):
                runs[run.state] += 1
                branches.update(branch.state for branch in run.branches.values())
                queued += kernel.is_queued(run.id)
            tasks = sum((Tally(project.counts) for project in PROJECTS.values(txn)), Tally[str]())
            requests = len(WAITING.values(txn))
            opened = [m.opened for _, m in MEETINGS.items(txn) if m.closed is None]
            for address, depth in kernel.mailbox_depths().items():
                role = actor.card.role if (actor := ACTORS.get(txn, address)) else ""
                depths[role if role in self._roles else "other"] += depth
            actors = filter(None, (ACTORS.get(txn, id) for id, _ in MEMBERS.items(txn)))
            pulses = [kernel.pulse(a.address) for a in actors if a.behaviour in (PLUGIN, OUTSIDE)]
        states = ("idle", "working", "throttled", "failing")
        yield _by("runs", "Runs.", "state", get_args(RunState), runs)
        yield _by("branches", "Branches.", "state", get_args(BranchState), branches)
        yield _by("tasks", "Tasks that are not archived.", "status", MOVES, tasks)
        yield _by("mailbox_depth", "Envelopes that wait.", "role", self._roles, depths)
        yield _by("agents", "Attached agents.", "state", states, Tally(p.state for p in pulses))
        longest = max((pulse.seconds for pulse in pulses if pulse.state == "working"), default=0)
        oldest = time.time() - min(opened) if opened else 0
        for name, about, value in (
            ("agent_turn_seconds", "The longest turn that a plugin is taking now.", longest),
            ("approvals_waiting", "Permission requests that wait for a person.", requests),
            ("runs_queued", "Runs that wait for a seat.", queued),
            ("meetings_open", "Meetings that wait for a decision.", len(opened)),
            ("meeting_oldest_seconds", "The age of the oldest open meeting.", oldest),
            ("store_bytes", "The size of the store's file.", store.size()),
            ("store_used_bytes", "The part of it that is in use.", store.used),
            ("store_quota_bytes", "The use at which new work is refused.", store.quota),
        ):
            yield GaugeMetricFamily(f"folkmoot_{name}", about, value)


def _by(name: str, about: str, label: str, values: Labels, tally: Tally[str]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"folkmoot_{name}", about, labels=[label])
    for value in values:
        family.add_metric([value], tally[value])
    return family
