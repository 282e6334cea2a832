"""All that the commander remembers of a goal. Each assignment's context is made from this."""

from typing import Literal

import msgspec

CLEAR_ENOUGH = 0.8  # Above this confidence, a goal needs no more questions.
Phase = Literal["explore", "plan", "challenge", "execute"]


class GoalState(msgspec.Struct, kw_only=True):
    # Working out what the person wants.
    framed: bool = False
    question_rounds: int = 0
    ambiguity: float = 1
    confidence: float = 0

    # Plans, by number. 0 is none.
    plan_count: int = 0
    active_plan: int = 0
    proposed_plan: int = 0
    plan_refused: bool = False  # And none was activated since.
    unattended_plans: int = 0  # Since a person last had a say.

    # The proposed plan.
    challenged: bool = False  # The commander has looked for its weaknesses.
    needs_plan_review: bool = False
    # Why a person must approve it.
    approval_reasons: list[str] = []
    # The tasks that it would change. They are paused until it is decided.
    paused_tasks: list[str] = []

    # What wakes the commander.
    events: list[str] = []  # What it has not dealt with yet.
    messages_received: int = 0  # From people.
    messages_answered: int = 0
    # How many events, and how many messages, its current assignment was shown.
    shown_in_assignment: tuple[int, int] = (0, 0)
    # The task in which it answers a message that came after its report.
    reply_task: str = ""
    steered: bool = False  # A person wrote while there was a plan, so the next needs approval.
    # Who has been called on, while no task can move: the commander, and then a person.
    stall: Literal["", "told", "escalated"] = ""

    # Must-haves that were given up, and those that no task covers any longer.
    waived: list[str] = []
    uncovered: list[str] = []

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
        """Whether the commander is finished with the proposed plan, which is now the gate's."""
        return bool(self.proposed_plan) and self.challenged and not self.has_unanswered_message

    def needs_commander(self, open_tasks: int) -> bool:
        """Whether there is anything for the commander to do."""
        if self.proposed_plan:
            return not self.plan_at_gate
        return self.has_unanswered_message or bool(self.events) or not open_tasks
