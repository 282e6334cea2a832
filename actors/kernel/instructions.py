"""What a turn may ask for. All of a turn's instructions commit together or not at all.

Each checks itself when it is made, in its actor's thread, so a bad one fails only its own turn.
A slot is a name under which an actor has at most one effect or timer.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from ...storage.db.database import Table
from ...storage.errors import Error
from ...storage.text import clean, headline
from ..cards import Card
from .envelope import Body, Envelope, Facts, Kind, Priority, UntypedBody, encode, topic_of

T = TypeVar("T")
MAX_REF = 2000
_NAME = re.compile(r"[A-Za-z0-9#@*][\w./:@*-]{0,149}", re.ASCII)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Error(
            f"{headline(clean(name), 60)!r} is not a valid name.",
            "Use up to 150 letters, digits and any of . / : @ _ -",
        )


@dataclass(slots=True)
class Send:
    """Send an envelope, if the sender's card allows it. If not, the sender gets `Refused`."""

    to: str  # An address, a `#group`, an `@role` or `*`.
    body: Body
    ref: str = ""
    answers: str = ""
    priority: Priority = Priority.NORMAL
    kind: Kind | None = None  # The body's own, unless set.
    run: str = ""  # For a sender that belongs to no run.
    id: str = ""
    awaited: bool = False  # An answer that a caller outside waits for, and needs no copy of.
    about: str = ""
    topic: str = field(init=False)
    data: bytes = field(init=False, repr=False)
    summary: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.topic = (
            self.body.topic if isinstance(self.body, UntypedBody) else topic_of(type(self.body))
        )
        check_name(self.to)
        check_name(self.topic)
        for optional_name in (self.answers, self.run, self.id):
            if optional_name:
                check_name(optional_name)
        if len(self.ref) > MAX_REF or clean(self.ref) != self.ref:
            raise Error(f"A reference is text of at most {MAX_REF} characters.")
        self.data = encode(self.body)
        self.summary = headline(clean(self.body.summary()), 200)


def answer(envelope: Envelope, body: Body, ref: str = "") -> Send:
    return Send(
        envelope.sender,
        body,
        ref,
        answers=envelope.id,
        kind=Kind.RESPONSE,
        run=envelope.run,
        about=envelope.about,
    )


@dataclass(slots=True)
class Start:
    """Run an effect. It replaces whatever is in the slot, whose result is then dropped."""

    slot: str
    request: Body
    about: str = ""  # For the envelope of its result.
    data: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_name(self.slot)
        self.data = encode(self.request)


@dataclass(slots=True)
class Remind:
    """Get `body` back after `seconds`, across restarts. It too replaces what is in the slot."""

    slot: str
    seconds: float
    body: Body
    data: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_name(self.slot)
        self.seconds = float(self.seconds)
        if math.isnan(self.seconds):  # It would put every actor's alarms out of order.
            raise Error("A timer needs a number of seconds, not NaN.")
        self.data = encode(self.body)


@dataclass(slots=True)
class Cancel:
    """Empty a slot of its effect or timer."""

    slot: str

    def __post_init__(self) -> None:
        check_name(self.slot)


@dataclass(slots=True)
class Spawn:
    """Register an actor, or give a registered one a new card. The spawner is its parent."""

    address: str
    behaviour: str
    card: Card
    run: str = ""
    branch: str = ""
    parent: str | None = None  # Another actor that is to be its parent, or "" for none.

    def __post_init__(self) -> None:
        check_name(self.address)


@dataclass(slots=True)
class Retire:
    """Remove an actor with its mail, effects, timers and groups. Its state stays."""

    address: str


@dataclass(slots=True)
class Acknowledge:
    """Take envelopes out of an outside actor's mailbox, so they are not handed over again."""

    ids: frozenset[str]
    # The id of the actor's answer to them. If that was refused they stay, unless nobody is left
    # to hear it.
    answer: str = ""


@dataclass(slots=True)
class Join:
    """Join or leave a group. Doing it for others takes the capability `convene`."""

    group: str
    member: str = ""
    leave: bool = False

    def __post_init__(self) -> None:
        check_name(self.group)
        check_name(self.member or self.group)


@dataclass(slots=True)
class Put(Generic[T]):
    """Write a record for others to read."""

    table: Table[T]
    key: str
    record: T
    data: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.data = msgspec.msgpack.encode(self.record)


@dataclass(slots=True)
class Append(Generic[T]):
    """Write a record under the table's next number, so that a reader can keep its place."""

    table: Table[T]
    record: T
    data: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.data = msgspec.msgpack.encode(self.record)


@dataclass(slots=True)
class Delete:
    """Remove a record."""

    table: Table[Any]
    key: str


@dataclass(slots=True)
class Announce:
    """Add an event to the audit trail, and pass it to those who subscribe to its type."""

    type: str
    text: str = ""
    data: Facts = field(default_factory=Facts)
    run: str = ""
    branch: str = ""


@dataclass(slots=True)
class Note:
    """Add a line to the audit trail."""

    outcome: str
    topic: str
    summary: str = ""
    ref: str = ""
    run: str = ""


Instruction = (
    Send
    | Start
    | Remind
    | Cancel
    | Spawn
    | Retire
    | Acknowledge
    | Join
    | Put[Any]
    | Append[Any]
    | Delete
    | Announce
    | Note
)
