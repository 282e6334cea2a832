"""An actor's behaviour, and the Pykka thread that takes its turns."""

import ctypes
import logging
import queue
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

import msgspec
import pykka

from ...storage.errors import explain
from .envelope import ROUTER, Body, Envelope, Refusal, Refused, SystemMessage, topic_of
from .instructions import Instruction, answer
from .records import Registration

log = logging.getLogger(__name__)
S = TypeVar("S")


@dataclass(slots=True)
class Turn:
    state: bytes | None = None  # None leaves it as it was.
    instructions: list[Instruction] = field(default_factory=list[Instruction])
    resting: bool = False  # It expects nothing soon, so its thread can go.


class Behaviour(Protocol):
    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        """Decide. `state` is the committed one, so a turn that fails leaves nothing behind."""
        ...


Rule = Callable[[S, Any, Envelope], Iterable[Instruction]]


class Machine(Generic[S]):
    """A behaviour made of rules, one for each type of body.

    A rule gets its own copy of the state, changes it, and yields instructions.
    """

    def __init__(
        self,
        state: type[S],
        rules: Mapping[Any, Rule[S]],  # By type of body.
        resting: Callable[[S], bool],
    ) -> None:
        self._type = state
        self._decoder = msgspec.msgpack.Decoder(state)
        self._rules = {topic_of(body): (body, rule) for body, rule in rules.items()}
        self._resting = resting

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        current = self._type() if state is None else self._decoder.decode(state)
        if envelope.topic not in self._rules:
            if envelope.answers or envelope.copy_of:
                return Turn(resting=self._resting(current))
            raise Refusal(
                f"{me.address} does not understand {envelope.topic!r}.",
                f"It takes: {', '.join(sorted(self._rules))}.",
            )
        body, rule = self._rules[envelope.topic]
        check_kind(envelope, body, issubclass(body, SystemMessage))
        self.before(current, envelope)
        instructions = list(rule(current, envelope.open(body), envelope))
        instructions += self.after(current, envelope)
        return Turn(msgspec.msgpack.encode(current), instructions, self._resting(current))

    def before(self, state: S, envelope: Envelope) -> None:
        """What precedes every rule."""

    def after(self, state: S, envelope: Envelope) -> Iterable[Instruction]:
        """What follows every rule."""
        return ()


@dataclass(slots=True)
class Delivery:
    me: Registration
    state: bytes | None
    envelope: Envelope
    key: str
    thread: int = 0  # The one that is taking its turn now.

    def interrupt(self) -> None:
        """Ends a turn that spins in Python, and so would slow every other thread for good."""
        if self.thread:
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread), stop)


@dataclass(slots=True)
class Taken:
    """A turn, or the crash that took its place, on its way to the router."""

    delivery: Delivery
    turn: Turn | None
    error: str = ""


class Threaded(pykka.ThreadingActor):
    use_daemon_thread = True

    @staticmethod
    def _create_actor_inbox() -> "queue.SimpleQueue[Any]":
        """The queue that Pykka would use is written in Python, and slower."""
        return queue.SimpleQueue()


class ActorHost(Threaded):
    """Runs in the actor's own thread. The router hands it one delivery at a time."""

    def __init__(self, make: Callable[[], Behaviour], report: Callable[[Taken], None]) -> None:
        super().__init__()
        self._make = make
        self._report = report
        self._behaviour: Behaviour | None = None

    def on_receive(self, message: Delivery) -> None:
        try:
            try:
                message.thread = threading.get_ident()
                taken = Taken(message, self._take(message))
            finally:
                message.thread = 0
        except BaseException as error:  # Pykka would let a SystemExit stop every actor.
            log.warning("%s crashed", message.me.address, exc_info=True)
            taken = Taken(message, None, explain(error))
        self._report(taken)

    def _take(self, delivery: Delivery) -> Turn:
        envelope = delivery.envelope
        self._behaviour = self._behaviour or self._make()
        try:
            return self._behaviour.turn(delivery.me, delivery.state, envelope)
        except Refusal as refusal:
            if envelope.sender == ROUTER or envelope.holds(Refused):
                raise
            return Turn(
                None, [answer(envelope, Refused(refusal.message, refusal.hint, refusal.code))], True
            )


def check_kind(envelope: Envelope, body: type[Body], inner: bool) -> None:
    """The gate goes by kind, so a body must not pass under another's."""
    if envelope.kind != body.KIND or (inner and envelope.sender != ROUTER):
        raise Refusal(f"{envelope.topic} cannot be sent as {envelope.kind} by {envelope.sender}.")
