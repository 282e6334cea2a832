"""How a state or a cost is shown, the same in the terminal, on the page and in a record.

A colour never comes without its words.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple

from ...actors.models.base import Usage
from ...actors.runs.branches.records import SUSPENSION_WORDS, Suspension
from ...storage.content.snapshots import Snapshot
from ...storage.text import counted
from .runs.views import BranchView, RunView
from .verify.records import OUTCOME_WORDS, Outcome

if TYPE_CHECKING:  # `folkmoot status` must start without loading the board.
    from .board.goals import GoalView

Tone = Literal["plain", "grey", "green", "blue", "violet", "yellow", "orange", "red"]


class Label(NamedTuple):
    tone: Tone
    text: str


_SUSPENSION_TONES: dict[Suspension, Tone] = {
    "review": "blue",
    "technical": "red",
    "cognitive": "yellow",
    "risk": "orange",
    "fork": "plain",
    "unneeded": "grey",
    "failed": "red",
}
SUSPENSIONS: dict[str, Label] = {
    kind: Label(tone, SUSPENSION_WORDS[kind].capitalize())
    for kind, tone in _SUSPENSION_TONES.items()
}
SNAPSHOTS = {  # By a snapshot's tag or kind.
    **SUSPENSIONS,
    "spec": Label("plain", "Spec"),
    "tests": Label("plain", "Blind tests"),
    "backup": Label("orange", "Backup"),
    "milestone": Label("plain", "Milestone"),
    "retry": Label("plain", "Retry"),
    "root": Label("plain", "Starting point"),
}
_OUTCOME_TONES: dict[Outcome, Tone] = {
    "verified": "green",
    "refuted": "red",
    "unverified": "yellow",
}
OUTCOMES = {name: Label(tone, OUTCOME_WORDS[name]) for name, tone in _OUTCOME_TONES.items()}
RUNNING = Label("green", "Running")
UNVERIFIED = Label("yellow", "Unverified")
ACCEPTED = Label("violet", "Accepted")
ACCEPTED_WITHOUT_A_PASS = {  # By verdict.
    "fail": "The accepted work has not passed the tests.",
    "unverified": "The accepted work has a criterion that is unverified.",
}
HALTS = {"paused": Label("yellow", "Paused"), "interrupted": Label("yellow", "Interrupted")}
WAITING = {  # By the kind of an item under "Needs you".
    "permission": Label("orange", "Asks permission"),
    "question": Label("orange", "Asks you"),
    "meeting": Label("blue", "In a meeting"),
    "spec": Label("blue", "Spec to confirm"),
    "stopped": Label("red", "Stopped"),
    **HALTS,
    "conflict": Label("red", "In conflict"),
    "acceptance": Label("blue", "To accept"),
    "delivery": Label("blue", "To apply"),
    "task": Label("orange", "Waits for you"),
}
VERSIONS = {
    "draft": Label("green", "Draft"),
    "active": Label("blue", "Active"),
    "superseded": Label("grey", "Superseded"),
    "suspended": Label("yellow", "Waiting for a meeting"),
}
TASKS = {
    "pending": Label("plain", "Pending"),
    "claimed": Label("green", "Claimed"),
    "working": Label("green", "Working"),
    "paused": Label("yellow", "Paused"),
    "review": Label("blue", "In review"),
    "blocked": Label("grey", "Blocked"),
    "failed": Label("red", "Failed"),
    "escalated": Label("orange", "Escalated"),
    "waiting_human": Label("blue", "Waits for you"),
    "done": Label("violet", "Done"),
    "cancelled": Label("grey", "Cancelled"),
}
CHANGES = {
    "waiting": Label("blue", "Not delivered"),
    "applied": Label("green", "In the folder"),
    "conflict": Label("red", "In conflict"),
    "marked": Label("red", "Markers in the folder"),
    "delivered": Label("green", "Delivered"),
    "withdrawn": Label("grey", "Withdrawn"),
}
PLAN_CHANGES = {
    "new": Label("green", "New"),
    "changed": Label("yellow", "Changed"),
    "dropped": Label("red", "Dropped"),
    "": Label("plain", "Unchanged"),
}
MUST_HAVES = {
    "shown": Label("violet", "Shown"),
    "planned": Label("plain", "Planned"),
    "uncovered": Label("orange", "No task yet"),
    "waived": Label("grey", "Given up"),
}
LESSONS_AND_SKILLS = {
    "draft": Label("yellow", "Draft"),
    "active": Label("green", "Active"),
    "deprecated": Label("grey", "Deprecated"),
    "retired": Label("grey", "Retired"),
    "broken": Label("red", "Broken"),
}
MATTERS = {  # That a reviewer may be granted.
    "review": "Work that is ready for review",
    "technical": "Technical blocks",
    "cognitive": "Agents that lack knowledge",
    "risk": "Risky steps",
    "spec": "The spec",
    "run": "A run's strategy and its end",
    "edits": "Edits to a coder's workspace",
}
AGENTS = {
    "idle": Label("plain", "Idle"),
    "working": Label("green", "Working"),
    "throttled": Label("yellow", "Throttled"),
    "failing": Label("red", "Failing"),
}


def of_snapshot(snapshot: Snapshot) -> Label:
    for name in (*snapshot.tags, snapshot.kind):
        if name in SNAPSHOTS:
            return SNAPSHOTS[name]
    return Label("plain", "Suspended")


def of_branch(branch: BranchView) -> Label:
    if branch.abandoned:
        return Label("grey", "Abandoned")
    if branch.state in ("forked", "active"):
        return HALTS.get(branch.halt, RUNNING)
    if branch.stale:
        return Label("grey", "Stale")
    if branch.state == "merged":
        return Label("violet", "Merged")
    if branch.suspension == "review" and not branch.passes:
        return UNVERIFIED if branch.verdict == "unverified" else Label("yellow", "Not met")
    return SUSPENSIONS[branch.suspension or "technical"]


def describe_branch(branch: BranchView) -> str:
    """Return a branch's label for a line of text, adding "unverified" where it applies."""
    label = of_branch(branch)
    if branch.verdict == "unverified" and label != UNVERIFIED and not branch.abandoned:
        return f"{label.text.lower()}, unverified"
    return label.text.lower()


def of_accepted_work(run: RunView) -> Label:
    if run.accepted_verdict == "fail":
        return Label("red", "Accepted, no pass")
    if run.accepted_verdict == "unverified":
        return Label("yellow", "Accepted, unverified")
    return ACCEPTED


def of_run(run: RunView) -> Label:
    if run.state == "meeting":
        return WAITING["meeting"]
    if run.state == "checkpoint":
        if run.awaits_confirmation:
            return WAITING["spec"]
        return WAITING["stopped" if run.error else "paused"]
    if run.state == "suspended":
        return of_accepted_work(run)
    if run.state == "concluded":
        return Label("grey", "Concluded")
    if run.state == "aborted":
        return Label("grey", "Aborted")
    if run.queued:
        return Label("yellow", "Queued")
    if run.interrupted:
        return WAITING["interrupted"]
    if run.approvals:
        return WAITING["permission"]
    return Label("green", "Executing" if run.state == "executing" else "Planning")


def of_goal(goal: "GoalView") -> Label:
    if goal.waits:
        tone = "orange" if goal.waits == "help" else "blue"
        return Label(tone, f"Waits for your {goal.waits}")
    if goal.waiting_tasks:
        return Label("blue", f"Waits for you, on {counted(len(goal.waiting_tasks), 'task')}")
    return TASKS.get(goal.stage) or Label("green", goal.stage.capitalize())


def format_cost(usage: Usage) -> str:
    """Return the cost in dollars, with a plus sign if some of the calls have no known price."""
    if not usage.unpriced:
        return f"${usage.cost:,.2f}"
    return f"${usage.cost:,.2f}+" if usage.cost else "price unknown"
