"""The colour and the words for a state. A colour never comes without its words."""

from typing import NamedTuple

from ...storage.content.snapshots import Snapshot
from ..operations.board.goals import GoalView
from ..operations.runs.views import BranchView, RunView


class Standing(NamedTuple):
    tone: str
    label: str


SUSPENSIONS = {
    "review": Standing("blue", "Ready for review"),
    "technical": Standing("red", "Technical block"),
    "cognitive": Standing("yellow", "Lacks knowledge"),
    "risk": Standing("orange", "Risky step held"),
    "fork": Standing("plain", "Forked"),
    "spec": Standing("plain", "Spec"),
    "tests": Standing("plain", "Blind tests"),
    "backup": Standing("orange", "Backup"),
    "milestone": Standing("plain", "Milestone"),
    "retry": Standing("plain", "Retry"),
    "root": Standing("plain", "Starting point"),
}
RUNNING = Standing("green", "Running")
ACCEPTED = Standing("violet", "Accepted")
VERSIONS = {
    "draft": Standing("green", "Draft"),
    "active": Standing("blue", "Active"),
    "superseded": Standing("grey", "Superseded"),
    "suspended": Standing("yellow", "Waiting for a meeting"),
}
TASKS = {
    "pending": Standing("plain", "Pending"),
    "claimed": Standing("green", "Claimed"),
    "working": Standing("green", "Working"),
    "paused": Standing("yellow", "Paused"),
    "review": Standing("blue", "In review"),
    "blocked": Standing("grey", "Blocked"),
    "failed": Standing("red", "Failed"),
    "escalated": Standing("orange", "Escalated"),
    "waiting_human": Standing("blue", "Waits for you"),
    "done": Standing("violet", "Done"),
    "cancelled": Standing("grey", "Cancelled"),
}
CHANGES = {
    "new": Standing("green", "New"),
    "changed": Standing("yellow", "Changed"),
    "dropped": Standing("red", "Dropped"),
    "": Standing("plain", "Unchanged"),
}
MUST_HAVES = {
    "shown": Standing("violet", "Shown"),
    "planned": Standing("plain", "Planned"),
    "uncovered": Standing("orange", "No task yet"),
    "waived": Standing("grey", "Given up"),
}
LIVES = {
    "draft": Standing("yellow", "Draft"),
    "active": Standing("green", "Active"),
    "deprecated": Standing("grey", "Deprecated"),
    "retired": Standing("grey", "Retired"),
    "broken": Standing("red", "Broken"),
}
AGENTS = {
    "idle": Standing("plain", "Idle"),
    "working": Standing("green", "Working"),
    "throttled": Standing("yellow", "Throttled"),
    "failing": Standing("red", "Failing"),
}


def of_snapshot(snapshot: Snapshot) -> Standing:
    known = (SUSPENSIONS.get(name) for name in (*snapshot.tags, snapshot.kind))
    return next(filter(None, known), Standing("plain", "Suspended"))


def of_branch(branch: BranchView) -> Standing:
    if branch.abandoned:
        return Standing("grey", "Abandoned")
    if branch.state in ("forked", "active"):
        return RUNNING
    if branch.stale:
        return Standing("grey", "Stale")
    if branch.state == "merged":
        return Standing("violet", "Merged")
    if branch.suspension == "review" and not branch.passes:
        return Standing("yellow", "Unverified" if branch.verdict == "unverified" else "Not met")
    return SUSPENSIONS[branch.suspension or "technical"]


def of_run(run: RunView) -> Standing:
    if run.state == "meeting":
        return Standing("blue", "In a meeting")
    if run.state == "checkpoint":
        if run.awaits_confirmation:
            return Standing("blue", "Spec to confirm")
        return Standing("red", "Stopped") if run.error else Standing("yellow", "Paused")
    if run.state == "suspended":
        return ACCEPTED
    if run.state == "aborted":
        return Standing("grey", "Aborted")
    if run.queued or run.interrupted:
        return Standing("yellow", "Queued" if run.queued else "Interrupted")
    if run.approvals:
        return Standing("orange", "Asks permission")
    return Standing("green", "Executing" if run.state == "executing" else "Planning")


def of_goal(goal: GoalView) -> Standing:
    if goal.waits:
        return Standing(
            "orange" if goal.waits == "help" else "blue", f"Waits for your {goal.waits}"
        )
    return TASKS.get(goal.stage) or Standing("green", goal.stage.capitalize())
