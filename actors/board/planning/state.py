"""All that the commander remembers of a goal. Its context is made afresh from this at each turn."""

from typing import Literal

import msgspec

CLEAR = 0.8  # Above this confidence, a goal needs no more questions.
Phase = Literal["explore", "plan", "challenge", "execute"]


class GoalState(msgspec.Struct, kw_only=True):
    framed: bool = False
    question_rounds: int = msgspec.field(default=0, name="rounds")  # Of questions.
    ambiguity: float = 1
    confidence: float = 0

    plan_count: int = msgspec.field(default=0, name="versions")
    active_plan: int = msgspec.field(default=0, name="active")  # The plan in force.
    proposed_plan: int = msgspec.field(default=0, name="proposal")  # One that has not landed.
    challenged: bool = False
    needs_plan_review: bool = msgspec.field(
        default=False, name="reviewed"
    )  # Its risk needs a plan review.
    approval_reasons: list[str] = msgspec.field(
        default_factory=list[str], name="approval"
    )  # Why it needs a person.
    paused_tasks: list[str] = msgspec.field(
        default_factory=list[str], name="held"
    )  # The tasks that it would change. They are paused meanwhile.

    events: list[str] = []  # What it has not dealt with yet.
    messages_received: int = msgspec.field(default=0, name="messages")  # From people.
    messages_answered: int = msgspec.field(default=0, name="answered")
    read_in_turn: tuple[int, int] = msgspec.field(
        default=(0, 0), name="reading"
    )  # How many of both the turn in hand was shown.
    reply_task: str = msgspec.field(
        default="", name="reply"
    )  # The task in which it answers one, once it has reported.
    steered: bool = False
    plan_refused: bool = msgspec.field(
        default=False, name="refused"
    )  # A plan was, and none has landed since.
    unattended_plans: int = msgspec.field(
        default=0, name="unattended"
    )  # Plans that have landed since a person last had a say.
    waived: list[str] = []
    uncovered: list[str] = msgspec.field(
        default_factory=list[str], name="lost"
    )  # Must-haves that no task covers any longer.
    stall: Literal["", "told", "escalated"] = msgspec.field(
        default="", name="jam"
    )  # How far it has gone, while no task can move.

    @property
    def phase(self) -> Phase:
        if not self.framed:
            return "explore"
        if self.proposed_plan and not self.challenged:
            return "challenge"
        return "execute" if self.active_plan or self.proposed_plan else "plan"

    @property
    def has_unanswered_message(self) -> bool:
        return self.messages_received > self.messages_answered

    @property
    def plan_at_gate(self) -> bool:
        """Whether a plan is before the gate."""
        return bool(self.proposed_plan) and self.challenged and not self.has_unanswered_message

    def needs_turn(self, open_tasks: int) -> bool:
        """Whether there is anything for the commander to do."""
        if self.proposed_plan:
            return not self.plan_at_gate
        return self.has_unanswered_message or bool(self.events) or not open_tasks
