"""What a task asks for: its definition, its type and its pipeline."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from ...cards import Name

# The project of tasks that have none, and the type of task that no built-in worker takes.
GENERAL = "general"

# The types of task that the board's rules know of.
CODE = "code"
DOCS = "docs"
REVIEW = "review"
JUDGE = "judge"
REPLY = "reply"
GOAL = "goal"
TRIAGE = "triage"
DISTIL = "distil"
RESERVED_TYPES = (REPLY, GOAL)  # The gate treats them apart, so no agent may ask for one.

Line = Annotated[str, Meta(max_length=2000)]
Lines = Annotated[list[Line], Meta(max_length=50)]
Prose = Annotated[str, Meta(max_length=20_000)]
Word = Annotated[str, Meta(max_length=100)]
Words = Annotated[list[Word], Meta(max_length=100)]
Time = Annotated[float, Meta(ge=0, le=10**11, description="Seconds since 1970.")]
Risk = Literal["low", "standard", "high", "extreme"]
Priority = Literal["critical", "high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("critical", "high", "normal", "low")


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    needs: Name  # What its agent must handle. `code` is a run, and `review` ends in a review.
    prompt: Prose = ""
    risks: tuple[Risk, ...] = ()  # If any are given, the stage is only for tasks with one of them.
    tags: tuple[str, ...] = ()  # The same, for tags.
    skip_tags: tuple[str, ...] = ()
    back_to: str = ""  # The stage that any review but an approval rolls back to.
    loops: Annotated[int, Meta(ge=0, le=20)] = 2  # How often it may roll back.

    def __post_init__(self) -> None:
        """Put names and tags in lower case, as a task's tags and a stage's name are."""
        force_setattr(self, "back_to", self.back_to.strip().lower())
        force_setattr(self, "tags", tuple(tag.strip().lower() for tag in self.tags))
        force_setattr(self, "skip_tags", tuple(tag.strip().lower() for tag in self.skip_tags))


class Pipeline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=20)]
    description: str = ""

    def __post_init__(self) -> None:
        names = [stage.name for stage in self.stages]
        if len(set(names)) < len(names):
            raise ValueError("Each stage needs a name of its own")
        for number, stage in enumerate(self.stages):
            if stage.back_to not in ("", *names[:number]):
                raise ValueError(f"back_to of {stage.name} must name an earlier stage")


class TaskDefinition(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is asked for."""

    title: Annotated[str, Meta(max_length=300)] = ""
    description: Prose = ""
    goal: Line = ""
    intent: Line = ""
    end_state: Line = ""
    constraints: Lines = []
    must_haves: Lines = []
    verify: Lines = []
    type: Word = GENERAL
    risk: Risk = "standard"
    priority: Priority = "normal"
    deadline: Time = 0
    estimate: Annotated[float, Meta(ge=0, le=10**7, description="In minutes.")] = 0
    assignee: Word = ""
    depends_on: Words = []
    about: Word = ""  # The task that it reviews.
    stages: Words = []
    tags: Words = []
    retries: Annotated[int, Meta(ge=0, le=20)] = 2


def bare_tag(written: str) -> str:
    """Return a tag as it is stored, without the # that a task's card shows before it."""
    return written.strip().lower().lstrip("#")
