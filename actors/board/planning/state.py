"""All that the commander remembers of a goal. Its context is made afresh from this at each turn."""

from typing import Literal

import msgspec

CLEAR = 0.8  # Above this confidence, a goal needs no more questions.
Phase = Literal["explore", "plan", "challenge", "execute"]


class GoalState(msgspec.Struct, kw_only=True):
    framed: bool = False
    rounds: int = 0  # Of questions.
    ambiguity: float = 1
    confidence: float = 0

    versions: int = 0
    active: int = 0  # The plan in force.
    proposal: int = 0  # One that has not landed.
    challenged: bool = False
    reviewed: bool = False  # Its risk needs a plan review.
    approval: list[str] = []  # Why it needs a person.
    held: list[str] = []  # The tasks that it would change. They are paused meanwhile.

    events: list[str] = []  # What it has not dealt with yet.
    messages: int = 0  # From people.
    answered: int = 0
    reading: tuple[int, int] = (0, 0)  # How many of both the turn in hand was shown.
    reply: str = ""  # The task in which it answers one, once it has reported.
    steered: bool = False
    refused: bool = False  # A plan was, and none has landed since.
    unattended: int = 0  # Plans that have landed since a person last had a say.
    waived: list[str] = []
    lost: list[str] = []  # Must-haves that no task covers any longer.
    jam: Literal["", "told", "escalated"] = ""  # How far it has gone, while no task can move.

    @property
    def phase(self) -> Phase:
        if not self.framed:
            return "explore"
        if self.proposal and not self.challenged:
            return "challenge"
        return "execute" if self.active or self.proposal else "plan"

    @property
    def addressed(self) -> bool:
        return self.messages > self.answered

    @property
    def submitted(self) -> bool:
        """Whether a plan is before the gate."""
        return bool(self.proposal) and self.challenged and not self.addressed

    def due(self, open_tasks: int) -> bool:
        """Whether there is anything for the commander to do."""
        if self.proposal:
            return not self.submitted
        return self.addressed or bool(self.events) or not open_tasks
