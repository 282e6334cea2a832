"""Prometheus metrics. Counters follow the audit trail, and the gauges are in `gauges.py`.

No label holds an id or anyone's text.
"""

import itertools
import logging
from collections import Counter as Tally
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, get_args

import prometheus_client as prometheus

from ...actors.board.planning.goals import PlanState
from ...actors.board.tasks.entries import ReviewOutcome
from ...actors.board.tasks.states import MOVES
from ...actors.kernel.envelope import Kind
from ...actors.kernel.records import EVENT, Audit
from ...actors.meetings.records import MEETINGS, Verb
from ...actors.runs.branches.records import BranchVerdict, Suspension
from ...actors.runs.branches.supervisor import POWERS
from ...actors.runs.outcome.recommendation import frozen_run
from ...actors.safety.approvals import RequestState
from ...actors.settings.run import Action
from ...actors.tools.toolbox import TOOLS
from ..config import cards
from ..home.runtime import Runtime
from ..operations.meetings.evidence import meeting_view
from ..operations.verify.records import BEST_FIRST
from ..operations.verify.report import report_on
from .gauges import StoreGauges

log = logging.getLogger(__name__)

QUICK_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
SLOW_BUCKETS = (0.1, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
WAIT_BUCKETS = (10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)
VERDICT_BUCKETS = (2.5, 5, 10, 20, 40, 80, 160, 320, 640, 1200, 1800, 3600, 4 * 3600, 86_400)
PROVIDERS = ("anthropic", "openai", "local", "replay")
Labels = Iterable[str]


class EventCounter(NamedTuple):
    name: str
    about: str
    label: str  # The fact of the event that labels the count.
    values: Labels


# By the type of event that each counts.
EVENT_COUNTERS = {
    "branch.judged": EventCounter(
        "branch_verdicts",
        "Verdicts on the branches with which runs stopped.",
        "verdict",
        get_args(BranchVerdict),
    ),
    "spec.aligned": EventCounter(
        "alignments",
        "Comparisons of readings.",
        "outcome",
        ("agreed", "differed", "skipped"),
    ),
    "test.ruled": EventCounter(
        "disputes", "Disputed tests.", "outcome", ("corrected", "upheld", "amended")
    ),
    "block.ended": EventCounter(
        "blocks",
        "Agents' lacks of knowledge.",
        "outcome",
        ("solved", "unsolved", "refused"),
    ),
    "supervisor.ruled": EventCounter(
        "rulings", "Uses of the supervisor's powers.", "decision", tuple(POWERS)
    ),
    "approval.answered": EventCounter(
        "approvals",
        "Permission requests.",
        "outcome",
        get_args(RequestState)[1:],
    ),
    "guardrail.tripped": EventCounter(
        "guardrails", "Trips of guardrails.", "action", get_args(Action)[1:]
    ),
    "meeting.decided": EventCounter(
        "decisions", "Meetings' decisions.", "decision", get_args(Verb)
    ),
    "task.checked": EventCounter(
        "checks", "Work that the board has checked.", "outcome", ("passed", "failed")
    ),
    "task.reviewed": EventCounter(
        "reviews", "Reviews of tasks.", "verdict", get_args(ReviewOutcome)
    ),
    "goal.plan": EventCounter(
        "plans", "Plans of goals, by what became of them.", "state", get_args(PlanState)
    ),
    "lesson.changed": EventCounter(
        "lessons",
        "Changes to lessons.",
        "outcome",
        ("learned", "merged", "rated", "deprecated", "edited"),
    ),
    "health.found": EventCounter(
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
    """The registry of all metrics, which it keeps up to date from the runtime's commits."""

    def __init__(self, runtime: Runtime) -> None:
        self.registry = prometheus.CollectorRegistry()
        self._store = runtime.store
        shipped = [cards.shipped(name) for name in cards.shipped_names()]
        roles = sorted({"other", *(card.role for card in shipped)})
        programs = {card.program.name for card in shipped if card.program.name}
        providers = sorted({*PROVIDERS, *programs})
        self._roles = roles
        count = self._counter
        times = self._histogram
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
        self._event_counters = {
            event: count(name, about, **{label: values})
            for event, (name, about, label, values) in EVENT_COUNTERS.items()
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
        self._test_runs = count("test_runs", "Test runs on branches.", verdict=("pass", "fail"))
        self._verifications = count("verifications", "Verifications' verdicts.", verdict=BEST_FIRST)
        # Working out a verification's verdict would hold up the router's thread.
        self._reporter = ThreadPoolExecutor(1, "folkmoot-metrics")
        runtime.on_close.callback(self._reporter.shutdown)
        self._tests = count("tests", "Tests run on branches.", outcome=("passed", "failed"))
        kinds = ("input", "cached", "output")
        self._tokens = count("model_tokens", "Tokens.", provider=providers, kind=kinds)
        self._cost = count("model_cost_dollars", "Cost at list prices.", provider=providers)
        self._tools = count(
            "tool_calls", "Agents' tool calls.", tool=TOOLS, outcome=("ok", "failed")
        )
        self._hooks = count("hooks", "Tries of hooks.", outcome=("delivered", "failed", "dropped"))
        self.requests = count("http_requests", "HTTP requests.", status=("2xx", "4xx", "5xx"))
        self._model = times(
            "model", "Model calls, with their retries.", SLOW_BUCKETS, provider=providers
        )
        self._wait = times("meeting_wait", "From a meeting's opening to its close.", WAIT_BUCKETS)
        self._verdict_wait = times(
            "verdict",
            "From the start of work to its verdict.",
            VERDICT_BUCKETS,
            of=("run", "verification"),
        )
        timers = {
            "routing": times(
                "routing", "From an envelope's sending to its actor's turn.", QUICK_BUCKETS
            ),
            "commit": times("commit", "Group commits, with their disk sync.", QUICK_BUCKETS),
            "snapshot": times("snapshot", "Reading a directory into the store.", QUICK_BUCKETS),
        }
        self.registry.register(StoreGauges(runtime, roles))
        prometheus.ProcessCollector(registry=self.registry)
        runtime.store.observe = lambda work, seconds: timers[work].observe(seconds)
        runtime.kernel.observe(self._count_commit)

    def _counter(self, name: str, about: str, **labels: Labels) -> prometheus.Counter:
        metric = prometheus.Counter(f"folkmoot_{name}", about, list(labels), registry=self.registry)
        _start_at_zero(metric, labels)
        return metric

    def _histogram(
        self, name: str, about: str, buckets: tuple[float, ...], **labels: Labels
    ) -> prometheus.Histogram:
        metric = prometheus.Histogram(
            f"folkmoot_{name}_seconds", about, list(labels), buckets=buckets, registry=self.registry
        )
        _start_at_zero(metric, labels)
        return metric

    def _count_commit(self, audits: list[Audit]) -> None:
        for labels, number in Tally((a.kind, a.outcome) for a in audits if a.kind).items():
            self._messages.labels(*labels).inc(number)
        for audit in audits:
            if audit.outcome == EVENT:
                self._count_event(audit)
            if audit.outcome == "refused":
                self._refusals.inc()
            if trouble := self._troubles.get(audit.outcome):
                role = audit.data.get("role")
                trouble.labels(role if role in self._roles else "other").inc()

    def _count_event(self, audit: Audit) -> None:
        data = audit.data
        if counter := self._event_counters.get(audit.topic):
            counter.labels(data[EVENT_COUNTERS[audit.topic].label]).inc()
        match audit.topic.split("."):
            case ["branch", "appraised"]:
                for outcome in ("caught", "missed"):
                    self._faults.labels(outcome).inc(float(data[outcome]))
            case ["task", status] if status in MOVES:
                self._moves.labels(status).inc()
            case ["task", "offered"]:
                self._offers.inc()
            case ["line", "merged" | "refused" as outcome]:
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
                self._count_model_call(audit)
            case ["tool", "called"]:
                self._tools.labels(data["tool"], data["outcome"]).inc()
            case ["meeting", "closed"]:
                self._wait.observe(float(data["seconds"]))
            case ["verdict", "reached"]:
                self._verdict_wait.labels(data["of"]).observe(max(float(data["seconds"]), 0))
                if data["of"] == "verification":
                    self._reporter.submit(self._count_verification, str(data["meeting"]))
            case ["hook", outcome]:
                self._hooks.labels(outcome).inc()
            case _:
                pass

    def _count_verification(self, meeting_id: str) -> None:
        store = self._store
        try:
            with store.read() as txn:
                meeting = MEETINGS.find(txn, meeting_id, "meeting")
            report = report_on(store, frozen_run(store, meeting), meeting_view(store, meeting))
        except Exception:
            log.exception("The verdict of meeting %s was not counted", meeting_id)
            return
        self._verifications.labels(report.verdict).inc()

    def _count_model_call(self, audit: Audit) -> None:
        data = audit.data
        provider = data["provider"]
        self._model.labels(provider).observe(float(data["seconds"]))
        self._cost.labels(provider).inc(max(float(data["cost"]), 0))
        for kind in ("input", "cached", "output"):
            self._tokens.labels(provider, kind).inc(max(float(data[kind]), 0))


def _start_at_zero(
    metric: prometheus.Counter | prometheus.Histogram, labels: Mapping[str, Labels]
) -> None:
    """Make every series now, since `increase` misses the first event of a new one."""
    if labels:
        for values in itertools.product(*labels.values()):
            metric.labels(*values)
