"""What people, the manager and the branches of a run send each other."""

from ..agents.messages import Assign
from ..kernel.cards import Card
from ..kernel.envelope import Body, Kind
from ..settings import Setup
from ..testing.effects import Examine, Tested


class Begin(Body, frozen=True, kw_only=True):
    """The envelope refers to the requirement."""

    KIND = Kind.QUERY
    title: str
    tree: str
    head: str
    kind: str
    setup: Setup
    cards: dict[str, Card]


class Proceed(Body, frozen=True, kw_only=True):
    """Carry on, under these settings. For a spec that waits, `objection` sends it back."""

    KIND = Kind.QUERY
    setup: Setup
    cards: dict[str, Card]
    objection: str = ""


class Recast(Body, frozen=True):
    """Give a role a new card, from its next step on."""

    KIND = Kind.QUERY
    card: Card

    def summary(self) -> str:
        return self.card.role


class CallMeeting(Body, frozen=True):
    KIND = Kind.MEETING_CALL


class Understood(Body, frozen=True):
    KIND = Kind.RESPONSE


class Round(Body, frozen=True, kw_only=True):
    """Have the coder do `assign`, if there is one, and then run `exam`, if there is one."""

    KIND = Kind.QUERY
    coder: Card
    tree: str
    context: str
    assign: Assign | None
    exam: Examine | None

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
    stuck: str = ""
    suggestion: str = ""
    tested: Tested | None = None

    def summary(self) -> str:
        return self.tested.summary() if self.tested else ""
