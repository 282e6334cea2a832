"""What people, the manager and the branches of a run send each other."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ..agents.messages import Assign, AssignmentFailed
from ..cards import Card
from ..kernel.envelope import Body, Kind, SystemMessage
from ..settings.run import RunSettings
from ..verdicts.effects import BranchTested, CheckBranch, VerdictInputRefs
from .records import Disputed

MAX_STEER = 5000


class Begin(Body, frozen=True, kw_only=True):
    """The envelope refers to the requirement."""

    KIND = Kind.QUERY
    title: str
    tree: str
    head: str
    kind: str
    settings: RunSettings = msgspec.field(name="setup")
    cards: dict[str, Card]


class ResumeWithSettings(Body, frozen=True, kw_only=True):
    """Carry on, under these settings. For a spec that waits, `objection` sends it back."""

    TOPIC = "proceed"
    KIND = Kind.QUERY
    settings: RunSettings = msgspec.field(name="setup")
    cards: dict[str, Card]
    objection: str = ""
    confirmed: bool = False


class FollowUp(Body, frozen=True, kw_only=True):
    """A new version. The envelope refers to what is added to the requirement."""

    KIND = Kind.QUERY
    settings: RunSettings = msgspec.field(name="setup")
    cards: dict[str, Card]


class Pause(Body, frozen=True):
    KIND = Kind.QUERY


class Unpause(Body, frozen=True):
    """Carry on after a pause, under the same settings."""

    TOPIC = "go_on"
    KIND = Kind.QUERY


class Abort(Body, frozen=True):
    why: str


class AddSteer(Body, frozen=True):
    """A steer."""

    TOPIC = "correct"
    KIND = Kind.QUERY
    text: Annotated[str, Meta(max_length=MAX_STEER)]
    to: str = ""


class Waited(SystemMessage, frozen=True):
    snapshot: str


class ReplaceCard(Body, frozen=True):
    """Give a role a new card, from its next step on."""

    TOPIC = "recast"
    KIND = Kind.QUERY
    card: Card

    def summary(self) -> str:
        return self.card.role


class CallMeeting(Body, frozen=True):
    KIND = Kind.MEETING_CALL
    spec: bool = False  # Suspend the spec too, and so pause the run.


class Round(Body, frozen=True, kw_only=True):
    """Have the coder do `assign`, if there is one, and then run `exam`, if there is one."""

    KIND = Kind.QUERY
    coder: Card
    tree: str
    context: str
    assign: Assign | None
    exam: CheckBranch | None
    grounds: VerdictInputRefs

    def summary(self) -> str:
        return self.assign.task if self.assign else "test"


class CarryOnWith(Body, frozen=True):
    """Take up the round in hand, in case it was halted. The coder's card may have changed."""

    coder: Card


class RoundOver(Body, frozen=True, kw_only=True):
    KIND = Kind.RESPONSE
    tree: str
    context: str
    said: str = ""  # The coder's summary, or its reason for a fork.
    directions: list[str] = []
    dispute: Disputed | None = None
    stuck: AssignmentFailed | None = None
    tested: BranchTested | None = None

    def summary(self) -> str:
        return self.tested.summary() if self.tested else ""
