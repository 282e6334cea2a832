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
