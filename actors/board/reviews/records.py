"""The review gate as data: its steps, where a task stands in it, and review protocols."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...agents.control_tools.board_tools import Proof
from ..tasks.entries import ReviewOutcome

# What the gate asks of an agent other than the author. Each is an internal task of its own.
AgentStep = Literal[
    "approach", "plan_review", "review", "for", "against", "counter", "judgment", "reconsider"
]
Step = Literal[AgentStep, "approval", "checks", "meeting", "person"]
REVIEW_STEPS: tuple[Step, ...] = ("plan_review", "review", "judgment", "reconsider")
HUMAN_STEPS: tuple[Step | None, ...] = (None, "approval", "meeting", "person")
MIN_CONFIDENCE = 0.6  # Below this, a person reviews.


class ReviewGate(msgspec.Struct, kw_only=True):
    """Where a task stands in the steps that its risk asks for."""

    # Until work is handed in, the steps are those that come before any work.
    handed_in: bool = False
    passed: list[Step] = []
    step: Step | None = None  # The one under way.
    waits_on: str = ""  # That step's internal task or meeting.
    restart_step: bool = False  # It began on an older definition.
    blocks_task: bool = False  # The gate alone keeps the task blocked.

    # The work.
    approach: str = ""  # The plan for it.
    confidence: float = 1  # The author's.
    evidence: list[Proof] = []
    meeting_accepted: bool = False  # By the meeting of its run.
    accepted_by: str = ""  # A person who did not wait for the checks.
    doubts: list[str] = []  # Why a person must look, whatever the risk.

    # Disagreement.
    debaters: list[str] = []  # They cannot judge.
    objection: str = ""  # The last review, if that was adverse.
    objector: str = ""
    objected_at: Step | None = None
    adverse_reviews: int = 0  # Since a person last had a say.
    rebutting: bool = False
    deadlock: str = ""  # Why a meeting must decide.
    needs_owner: bool = False  # Only an owner decides there.

    @property
    def rebuttable(self) -> bool:
        return bool(self.objection) and self.objected_at in ("review", "judgment")

    def clear_objections(self) -> None:
        self.objection = ""
        self.adverse_reviews = 0


class InternalResult(msgspec.Struct, frozen=True):
    """What the agent of an internal task has answered."""

    text: str
    outcome: ReviewOutcome = msgspec.field(default="approved", name="verdict")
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
        rules = list(self.checklist)
        if self.sections:
            rules.append(f"It has these headings: {', '.join(self.sections)}.")
        if self.min_characters:
            rules.append(f"It has {self.min_characters} characters or more.")
        if self.forbid:
            rules.append(f"No new line fits: {', '.join(self.forbid)}")
        if self.sources:
            rules.append("It names each source on a line `Source: PATH or URL`.")
        return "\n".join(f"- {rule}" for rule in rules)
