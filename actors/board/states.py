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
        *("review", "done", "blocked", "failed", "paused", "escalated", "waiting_human"),
        *("pending", "cancelled"),
    ),
    "paused": ("cancelled",),
    "review": (
        *("done", "working", "pending", "failed", "paused", "escalated", "waiting_human"),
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
# In these, the work in hand is let go: any next attempt starts afresh.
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
WORKERS_MOVES: tuple[Status, ...] = (
    *("working", "review", "blocked", "failed", "escalated", "waiting_human", "pending"),
)


def moves_from(status: Status, paused_from: Status | None) -> tuple[Status, ...]:
    return (paused_from, *MOVES[status]) if status == "paused" and paused_from else MOVES[status]


def way(status: Status, paused_from: Status | None, goal: Status) -> list[Status]:
    """The shortest run of legal moves. It passes through no state that would mislead."""
    ways: deque[list[Status]] = deque([[status]])
    while (found := ways.popleft())[-1] != goal:
        avoided = {*found, "done", "paused", "cancelled"} - {goal}
        legal = moves_from(found[-1], paused_from)
        steps: list[Status] = [step for step in legal if step not in avoided]
        for step in steps or legal:
            ways.append([*found, step])
    return found[1:]
