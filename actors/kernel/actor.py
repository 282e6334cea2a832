"""The base class of the actors, and what passes between one of them and the router."""

import ctypes
import logging
import queue
import threading
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pykka

from ...storage.errors import Error, explain
from .envelope import ROUTER, Envelope, Kind, Refusal, Refused
from .instructions import Instruction, answer
from .records import Registration

log = logging.getLogger(__name__)


class Hang(Error):
    """Ends a turn that took too long. Another try would only hold up the mail again."""


@dataclass(slots=True)
class Turn:
    """What an actor has decided about one envelope."""

    state: bytes | None = None  # None leaves the state as it was.
    instructions: list[Instruction] = field(default_factory=list[Instruction])
    resting: bool = False  # The actor expects nothing soon, so its thread can go.


@dataclass(slots=True)
class Delivery:
    """From the router to an actor: one envelope, with the recipient's committed state."""

    recipient: Registration
    state: bytes | None
    envelope: Envelope
    mail_key: str  # The envelope's key in `MAIL`.
    thread_id: int = 0  # Set while the turn is being taken.
    extra_time: float = 0  # Seconds past the deadline, for an actor that times its turns itself.

    def interrupt(self) -> None:
        """End a turn that spins in Python, and so would slow every other thread for good."""
        if self.thread_id:
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread_id), stop)


@dataclass(slots=True)
class TurnTaken:
    """From an actor to the router: the turn for a delivery, which is yet to be committed."""

    delivery: Delivery
    turn: Turn


@dataclass(slots=True)
class TurnCrashed:
    """From an actor to the router: its turn raised an exception."""

    delivery: Delivery
    error: str
    is_final: bool = False  # The envelope is not tried again.


class DaemonActor(pykka.ThreadingActor):
    """A Pykka actor whose thread does not keep the process alive."""

    use_daemon_thread = True

    @staticmethod
    def _create_actor_inbox() -> "queue.SimpleQueue[Any]":
        """Return a faster queue than Pykka's default, which is written in Python."""
        return queue.SimpleQueue()


class Actor(DaemonActor):
    """A Pykka actor whose state and mail are in the store. A subclass gives it `turn`.

    Receives a `Delivery` from the router, one at a time, and sends back `TurnTaken` or
    `TurnCrashed`. The router makes an instance when there is mail, and stops it when it rests or
    crashes. An instance that is never started has no thread, so a test can call `turn` itself.
    """

    @abstractmethod
    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        """Decide what to do about `envelope`, in the actor's thread.

        `state` is the committed one, so a turn that fails leaves nothing behind.
        """

    def start_thread(
        self, tell_router: Callable[[TurnTaken | TurnCrashed], None]
    ) -> pykka.ActorRef[Any]:
        """Do what Pykka's `start` does, for an instance that has been made already."""
        self._tell_router = tell_router
        pykka.ActorRegistry.register(self.actor_ref)
        self._start_actor_loop()
        return self.actor_ref

    def on_receive(self, message: Delivery) -> None:
        try:
            try:
                message.thread_id = threading.get_ident()
                outcome = TurnTaken(message, self._take_turn(message))
            finally:
                message.thread_id = 0
        except BaseException as error:  # Pykka would let a SystemExit stop every actor.
            log.warning("%s crashed", message.recipient.address, exc_info=True)
            outcome = TurnCrashed(message, explain(error), isinstance(error, Hang))
        self._tell_router(outcome)

    def _take_turn(self, delivery: Delivery) -> Turn:
        envelope = delivery.envelope
        try:
            return self.turn(delivery.recipient, delivery.state, envelope)
        except Refusal as refusal:
            if envelope.sender == ROUTER or envelope.holds(Refused):
                raise  # Neither can be answered, so this counts as a crash.
            if envelope.about and envelope.kind != Kind.QUERY:
                raise  # Nobody waits for an answer, so its work would be dropped unseen.
            refused = Refused(refusal.message, refusal.hint, refusal.code)
            return Turn(instructions=[answer(envelope, refused)], resting=True)
