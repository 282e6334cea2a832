"""A task's eleven states, and the moves between them."""

from collections import deque
from typing import Literal

Status = Literal[
    "pending",
    "claimed",
    "working",
    "paused",
    "review",
    "blocked",
    "failed",
    "escalated",
    "waiting_human",
    "done",
    "cancelled",
]
# `paused` also goes back to the state that it was paused from.
MOVES: dict[Status, tuple[Status, ...]] = {
    "pending": ("claimed", "paused", "blocked", "escalated", "waiting_human", "cancelled"),
    "claimed": ("working", "paused", "pending", "cancelled"),
    "working": (
        "review",
        "done",
        "blocked",
        "failed",
        "paused",
        "escalated",
        "waiting_human",
        "pending",
        "cancelled",
    ),
    "paused": ("cancelled",),
    "review": (
        "done",
        "working",
        "pending",
        "failed",
        "paused",
        "escalated",
        "waiting_human",
        "cancelled",
    ),
    "blocked": ("pending", "escalated", "cancelled"),
    "failed": ("pending", "escalated", "cancelled"),
    "escalated": ("working", "pending", "paused", "cancelled"),
    "waiting_human": ("working", "pending", "review", "done", "escalated", "paused", "cancelled"),
    "done": ("cancelled",),
    "cancelled": ("pending",),
}
HELD: tuple[Status, ...] = ("claimed", "working")
CLOSED: tuple[Status, ...] = ("done", "cancelled")
# In these, the work in progress is let go: any next attempt starts afresh.
AFRESH: tuple[Status, ...] = ("pending", "blocked", "failed", "cancelled")
NEEDS_A_PERSON: tuple[Status, ...] = ("escalated", "waiting_human", "review")
# What a parent shows of its children, most urgent first.
URGENCY: tuple[Status, ...] = (
    *NEEDS_A_PERSON,
    "working",
    "claimed",
    "pending",
    "failed",
    "blocked",
)
# All that a task's own worker may ask for.
WORKER_MOVES: tuple[Status, ...] = (
    "working",
    "review",
    "blocked",
    "failed",
    "escalated",
    "waiting_human",
    "pending",
)


def moves_from(status: Status, paused_from: Status | None) -> tuple[Status, ...]:
    if status == "paused" and paused_from:
        return (paused_from, *MOVES[status])
    return MOVES[status]


def shortest_path(start: Status, paused_from: Status | None, target: Status) -> list[Status]:
    """Return the fewest legal moves to `target`, avoiding any status that would mislead."""
    paths: deque[list[Status]] = deque([[start]])
    while True:
        path = paths.popleft()
        if path[-1] == target:
            return path[1:]
        avoided = {*path, "done", "paused", "cancelled"} - {target}
        legal = moves_from(path[-1], paused_from)
        preferred: list[Status] = [step for step in legal if step not in avoided]
        for step in preferred or legal:
            paths.append([*path, step])
