"""What the kernel keeps in the store."""

import msgspec

from ...storage.db.database import Table
from ..cards import Card
from .envelope import Envelope, Event, Facts

EVENT = "event"
HUMAN = "human://"  # How a person's address begins.
PERSON = "person"  # The behaviour of an actor with no thread, who is heard from outside.
OUTSIDE = "outside"  # That of one in another process, which fetches its own mail.


class Registration(msgspec.Struct, frozen=True):
    """An actor exists once it is registered. It has a thread only while it has work."""

    address: str
    behaviour: str
    card: Card
    run: str = ""
    branch: str = ""
    supervisor: str = ""  # Empty for the router.


class Pending(msgspec.Struct, frozen=True):
    """An effect that was asked for and is not finished."""

    id: str
    owner: str
    run: str
    slot: str
    topic: str
    request: bytes

    @property
    def key(self) -> str:
        return slot_key(self.run, self.owner, self.slot)


class Timer(msgspec.Struct, frozen=True):
    due: float
    envelope: Envelope


class DeadLetter(msgspec.Struct, frozen=True):
    envelope: Envelope
    error: str


class Audit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Metadata only: who did what to whom, and how it ended."""

    number: int = 0
    time: float
    outcome: str  # delivered, refused, read, shared, started, restarted, throttled, dead or event.
    sender: str
    recipient: str
    topic: str
    kind: str = ""
    summary: str = ""
    run: str = ""
    branch: str = ""
    envelope: str = ""
    ref: str = ""
    data: Facts = {}

    def event(self) -> Event:
        """What was announced or, for any other record, what became of a message."""
        kind, data = self.topic, self.data
        if self.outcome != EVENT:
            kind = f"audit.{self.outcome}"
            data = data | {"to": self.recipient, "topic": self.topic, "kind": self.kind}
        return Event(
            self.number, kind, self.time, self.run, self.branch, self.sender, self.summary, data
        )


def slot_key(run: str, owner: str, slot: str) -> str:
    return f"{run}|{owner}|{slot}"


ACTORS = Table("actor", Registration)  # address
RUN_ACTORS = Table("cast", str)  # run|address
STATES = Table("state", bytes)  # address
MAIL = Table("mail", Envelope)  # address|urgency number
GROUPS = Table("group", str)  # group|address
EFFECTS = Table("effect", Pending)  # run|owner|slot
TIMERS = Table("timer", Timer)  # run|owner|slot
DEAD = Table("dead", DeadLetter)  # run|envelope id
REQUESTS = Table("request", float)  # idempotency key
REPLIES = Table("reply", Envelope)  # id of a person's envelope
AUDIT = Table("audit", Audit)  # number
TRAIL = Table("trail", int)  # run|number
COUNTERS = Table("counter", int)
