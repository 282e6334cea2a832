"""What the kernel keeps in the store."""

import msgspec

from ...storage.db.database import Table
from ..cards import Card
from .envelope import Envelope, Event, Facts

EVENT = "event"  # The outcome in the audit record of an announcement.
HUMAN = "human://"  # How a person's address begins.
PERSON = "person"  # The behaviour of an actor with no thread, who is heard from outside.
OUTSIDE = "outside"  # The behaviour of one in another process, which fetches its own mail.


class Registration(msgspec.Struct, frozen=True):
    """An actor's identity. It exists once registered, and has a thread only while it has work."""

    address: str
    behaviour: str  # The name under which its class is wired in, or `PERSON` or `OUTSIDE`.
    card: Card
    run: str = ""  # Its set of actors: they wake together, and no other run can write to them.
    branch: str = ""  # A label within the run, which its envelopes and audit records carry.
    # The actor that spawned this one, and is told if it keeps crashing. Empty if there is none.
    parent: str = msgspec.field(default="", name="supervisor")

    @property
    def is_outside(self) -> bool:
        """Whether the actor is a person or another process, and so takes no turns here."""
        return self.behaviour in (PERSON, OUTSIDE)


class PendingEffect(msgspec.Struct, frozen=True):
    """An effect that was asked for and is not finished."""

    id: str
    owner: str
    run: str
    slot: str
    topic: str
    request: bytes  # JSON.
    about: str = ""

    @property
    def key(self) -> str:
        return slot_key(self.run, self.owner, self.slot)


class Timer(msgspec.Struct, frozen=True):
    """An envelope that its recipient asked to get at the time `due`."""

    due: float
    envelope: Envelope


class DeadLetter(msgspec.Struct, frozen=True):
    """An envelope that crashed its recipient on every try."""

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
        """Return what was announced or, for any other record, what became of a message."""
        event_type = self.topic
        data = self.data
        if self.outcome != EVENT:
            event_type = f"audit.{self.outcome}"
            data = data | {"to": self.recipient, "topic": self.topic, "kind": self.kind}
        return Event(
            id=self.number,
            type=event_type,
            time=self.time,
            run=self.run,
            branch=self.branch,
            actor=self.sender,
            text=self.summary,
            data=data,
        )


def slot_key(run: str, owner: str, slot: str) -> str:
    """Return the key of a slot: a name under which an actor has at most one effect or timer."""
    return f"{run}|{owner}|{slot}"


# Each comment gives the table's key.
ACTORS = Table("actor", Registration, cached=True)  # address
RUN_ACTORS = Table("cast", str)  # run|address
STATES = Table("state", bytes)  # address
MAIL = Table("mail", Envelope)  # address|urgency number
GROUPS = Table("group", str)  # group|address
EFFECTS = Table("effect", PendingEffect)  # run|owner|slot
TIMERS = Table("timer", Timer)  # run|owner|slot
DEAD = Table("dead", DeadLetter)  # run|envelope id
REQUESTS = Table("request", float)  # idempotency key
REPLIES = Table("reply", Envelope)  # id of the envelope that is answered
AUDIT = Table("audit", Audit)  # number
TRAIL = Table("trail", int)  # run|number
COUNTERS = Table("counter", int)  # a table's name, or "number" for the audit trail
