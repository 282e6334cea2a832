"""The Pykka actor in whose thread a behaviour takes its turns."""

import ctypes
import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pykka

from ...storage.errors import explain
from .actor import Behaviour, Turn
from .envelope import ROUTER, Envelope, Refusal, Refused
from .instructions import answer
from .records import Registration

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Delivery:
    """From the router to a host: one envelope, with the recipient's committed state."""

    recipient: Registration
    state: bytes | None
    envelope: Envelope
    mail_key: str  # The envelope's key in `MAIL`.
    thread_id: int = 0  # Set while the turn is being taken.

    def interrupt(self) -> None:
        """End a turn that spins in Python, and so would slow every other thread for good."""
        if self.thread_id:
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.thread_id), stop)


@dataclass(slots=True)
class TurnTaken:
    """From a host to the router: the turn for a delivery, which is yet to be committed."""

    delivery: Delivery
    turn: Turn


@dataclass(slots=True)
class TurnCrashed:
    """From a host to the router: the behaviour raised an exception."""

    delivery: Delivery
    error: str


class DaemonActor(pykka.ThreadingActor):
    """A Pykka actor whose thread does not keep the process alive."""

    use_daemon_thread = True

    @staticmethod
    def _create_actor_inbox() -> "queue.SimpleQueue[Any]":
        """Return a faster queue than Pykka's default, which is written in Python."""
        return queue.SimpleQueue()


class ActorHost(DaemonActor):
    """The thread of one actor, for as long as that actor has work.

    Receives a `Delivery` from the router, one at a time. Sends `TurnTaken` or `TurnCrashed` back,
    through `report`. The behaviour is made and run in this thread, so a slow or faulty one holds
    up no other actor.
    """

    def __init__(
        self,
        make_behaviour: Callable[[], Behaviour],
        report: Callable[[TurnTaken | TurnCrashed], None],
    ) -> None:
        super().__init__()
        self._make_behaviour = make_behaviour
        self._report = report
        self._behaviour: Behaviour | None = None

    def on_receive(self, message: Delivery) -> None:
        try:
            try:
                message.thread_id = threading.get_ident()
                outcome = TurnTaken(message, self._take_turn(message))
            finally:
                message.thread_id = 0
        except BaseException as error:  # Pykka would let a SystemExit stop every actor.
            log.warning("%s crashed", message.recipient.address, exc_info=True)
            outcome = TurnCrashed(message, explain(error))
        self._report(outcome)

    def _take_turn(self, delivery: Delivery) -> Turn:
        envelope = delivery.envelope
        if self._behaviour is None:
            self._behaviour = self._make_behaviour()
        try:
            return self._behaviour.turn(delivery.recipient, delivery.state, envelope)
        except Refusal as refusal:
            if envelope.sender == ROUTER or envelope.holds(Refused):
                raise  # Neither can be answered, so this counts as a crash.
            refused = Refused(refusal.message, refusal.hint, refusal.code)
            return Turn(instructions=[answer(envelope, refused)], resting=True)
