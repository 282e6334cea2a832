"""What actors send each other."""

import functools
import os
import re
from enum import IntEnum, StrEnum
from typing import Any, ClassVar, TypeVar

import msgspec

from ...storage.errors import Conflict, Error

ROUTER = "router"
EVERYONE = "*"
TEXT = "text"  # The topic of a plain message.
MAX_BODY = 256 << 10
Facts = dict[str, str | int | float]
B = TypeVar("B", bound="Body")


class Kind(StrEnum):
    QUERY = "query"
    RESPONSE = "response"
    NOTIFY = "notify"
    DECISION = "decision"
    MEETING_CALL = "meeting_call"
    BROADCAST = "broadcast"
    PERMISSION_REQUEST = "permission_request"


class Priority(IntEnum):
    LOW = 0
    NORMAL = 1
    HIGH = 2
    CRITICAL = 3


class Body(msgspec.Struct, frozen=True):
    """The small typed part of an envelope.

    A body's topic is its class name in snake case. Stores and cards hold topics, so a class that
    is renamed sets `TOPIC` to the old one. A subclass does not inherit `TOPIC`.
    """

    TOPIC: ClassVar[str]
    KIND: ClassVar[Kind] = Kind.NOTIFY

    def summary(self) -> str:
        """Return one line for the audit trail, which holds no content."""
        return ""


class SystemMessage(Body, frozen=True):
    """A body that only the router may send, so nobody can forge an effect's result or a timer."""

    KIND = Kind.RESPONSE


class UntypedBody(Body, frozen=True):
    """A body from someone who has no class for it."""

    topic: str
    fields: dict[str, Any]


def new_id() -> str:
    return os.urandom(8).hex()


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


@functools.cache
def topic_of(body: type[object]) -> str:
    return vars(body).get("TOPIC") or snake_case(body.__name__)


def encode(body: Body) -> bytes:
    data = msgspec.json.encode(body.fields if isinstance(body, UntypedBody) else body)
    if len(data) > MAX_BODY:
        raise Error(f"A message body holds at most {MAX_BODY >> 10} KiB.", "Send a reference.")
    return data


class Refusal(Conflict):
    """An error that ends a turn with nothing changed. The sender gets it as `Refused`."""


class Envelope(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message with its addresses.

    The router sets `time`, `sender` and, for an actor that belongs to one, `run`.
    """

    id: str
    time: float
    sender: str
    recipient: str  # An address, a `#group`, an `@role` or `*`.
    kind: Kind
    topic: str
    body: bytes  # JSON.
    ref: str = ""  # Content in the store, which the reader pulls under its own rights.
    summary: str = ""
    run: str = ""
    branch: str = ""
    priority: Priority = Priority.NORMAL
    answers: str = ""  # The id of the envelope, or of the effect, that this one answers.
    copy_of: str = ""  # In a member's copy, the id of the envelope that was sent to the group.
    slot: str = ""  # For an effect's result or a timer, the name that its owner gave it.
    about: str = ""  # The work that it is part of. An answer keeps that of its request.

    @property
    def data(self) -> dict[str, Any]:
        """The body's fields."""
        return msgspec.json.decode(self.body, type=dict[str, Any])

    def holds(self, body: type[Body]) -> bool:
        """Whether the envelope has the topic of that type of body."""
        return self.topic == topic_of(body)

    def open(self, body: type[B]) -> B:
        """Decode the body as that type, or raise a `Refusal`."""
        try:
            return msgspec.json.decode(self.body, type=body)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refusal(f"That is not a valid {topic_of(body)}: {error}.") from error


class Notice(Body, frozen=True):
    """Something that people should hear of."""

    text: str

    def summary(self) -> str:
        return self.text


class Event(SystemMessage, frozen=True):
    """Something that happened, for those in a group `#events/PATTERN`."""

    KIND = Kind.BROADCAST
    id: int  # Its number in the audit trail.
    type: str
    time: float
    run: str
    branch: str
    actor: str
    text: str
    data: Facts

    def summary(self) -> str:
        return self.type


class Refused(Body, frozen=True):
    """The answer to an envelope that was not delivered or not accepted. Never answered."""

    KIND = Kind.RESPONSE
    reason: str
    hint: str = ""
    code: str = Conflict.code
    facts: dict[str, list[str]] = {}

    def summary(self) -> str:
        return self.reason


class Failed(SystemMessage, frozen=True):
    """An effect gave no result."""

    cause: str  # "error", "crash", "timeout", or "interrupted" with its outcome unknown.
    error: str

    def summary(self) -> str:
        return f"{self.cause}: {self.error}"


class Escalation(SystemMessage, frozen=True):
    """Tells a parent that restarting its child has not helped."""

    child: str
    error: str

    def summary(self) -> str:
        return f"{self.child} keeps crashing: {self.error}"


class Crashed(SystemMessage, frozen=True):
    """Tells the group `CRASHES` of an actor's first crash on an envelope, and of its last."""

    actor: str
    run: str
    envelope: Envelope  # Without its body.
    error: str
    dead_letter: bool  # The envelope is not tried again.

    def summary(self) -> str:
        return f"{self.actor} crashed: {self.error}"
