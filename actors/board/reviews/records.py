"""The review gate as data: its steps, where a task stands in it, and review protocols."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...agents.control_tools.board_tools import Proof
from ..tasks.entries import Judgement

# What the gate asks of an agent other than the author. Each is a task of its own.
Duty = Literal[
    "approach", "plan_review", "review", "for", "against", "counter", "judgment", "reconsider"
]
Step = Literal[Duty, "approval", "checks", "meeting", "person"]
VERDICTS: tuple[Step, ...] = ("plan_review", "review", "judgment", "reconsider")
HUMAN_STEPS: tuple[Step | None, ...] = (None, "approval", "meeting", "person")
SURE = 0.6  # Below this confidence, a person reviews.


class ReviewGate(msgspec.Struct, kw_only=True):
    handed_in: bool = msgspec.field(
        default=False, name="handed"
    )  # Work is handed in. Until then, the steps are those before any work.
    passed: list[Step] = []
    step: Step | None = None  # The one under way.
    waits_on: str = msgspec.field(default="", name="out")  # Its duty, or its meeting.
    restart_step: bool = msgspec.field(
        default=False, name="restart"
    )  # That step began on other terms.
    approach: str = ""  # The plan for the work.
    confidence: float = 1  # The author's.
    evidence: list[Proof] = []
    meeting_accepted: bool = msgspec.field(
        default=False, name="met"
    )  # A run's meeting has accepted the work.
    doubts: list[str] = []  # Why a person must look, whatever the risk.
    debaters: list[str] = msgspec.field(
        default_factory=list[str], name="argued"
    )  # They took a side in a debate, and so cannot judge it.
    objection: str = ""  # The last verdict, if that was adverse.
    objector: str = ""
    objected_at: Step | None = msgspec.field(
        default=None, name="objected"
    )  # The step at which it came.
    adverse_verdicts: int = msgspec.field(
        default=0, name="adverse"
    )  # Such verdicts, since a person last had a say.
    rebutting: bool = False
    deadlock: str = ""  # Why a meeting must decide.
    needs_owner: bool = msgspec.field(default=False, name="escalated")  # And only an owner.
    accepted_by: str = ""  # A person who did not wait for the checks.

    @property
    def rebuttable(self) -> bool:
        return bool(self.objection) and self.objected_at in ("review", "judgment")


class Result(msgspec.Struct, frozen=True):
    """Of a duty."""

    text: str
    verdict: Judgement = "approved"
    confidence: float = 1


Texts = Annotated[
    tuple[Annotated[str, Meta(min_length=1, max_length=500)], ...], Meta(max_length=30)
]


class ReviewProtocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    description: str = ""
    checklist: Texts = ()  # For the reviewer. The author is told of it too.
    min_characters: Annotated[int, Meta(ge=0, le=10**6)] = 0
    sections: Texts = ()  # Headings that the work must have.
    forbid: Texts = ()  # Patterns that no new line may fit.
    sources: bool = False  # It must cite some, and the files among them must exist.

    def __str__(self) -> str:
        rules = [
            *self.checklist,
            *[f"It has these headings: {', '.join(self.sections)}."] * bool(self.sections),
            *[f"It has {self.min_characters} characters or more."] * bool(self.min_characters),
            *[f"No new line fits: {', '.join(self.forbid)}"] * bool(self.forbid),
            *["It names each source on a line `Source: PATH or URL`."] * self.sources,
        ]
        return "\n".join(f"- {rule}" for rule in rules)
