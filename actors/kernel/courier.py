"""Handing envelopes to actors, one turn at a time. Runs in the router's thread."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pykka

from ...storage.db.database import Txn
from ...storage.db.store import Store
from ...storage.errors import Error, explain
from . import records as r
from .actor import Actor, Delivery, TurnCrashed, TurnTaken
from .records import Registration

log = logging.getLogger(__name__)
# Seconds for which turns that began together are waited for, so that they share one commit.
GATHER = 0.002


@dataclass(slots=True)
class OpenTurn:
    """A delivery whose turn has not been committed yet."""

    delivery: Delivery
    began: float  # Infinite once the turn is taken, since waiting for a commit is no hang.


class Courier:
    """Starts and stops the actors' threads, and hands each its next envelope when it may have one.

    Other threads may look at the public fields.
    """

    def __init__(
        self,
        store: Store,
        behaviours: Mapping[str, Callable[[], Actor]],
        tell_router: Callable[[TurnTaken | TurnCrashed], None],
    ) -> None:
        self._store = store
        self._behaviours = behaviours
        self._tell_router = tell_router
        self._outbox: deque[tuple[pykka.ActorRef[Actor], Delivery]] = deque()
        self._gathering: set[str] = set()  # The addresses whose turns `flush` waits for.
        self._gathered = threading.Event()
        self.draining = False  # No more turns begin.
        self.awake: set[str] = set()  # Runs, and the addresses of single actors.

        # By address.
        self._running: dict[str, pykka.ActorRef[Actor]] = {}
        self.open_turns: dict[str, OpenTurn] = {}
        self.held: set[str] = set()  # Throttled, or waiting for a restart.
        self.mailbox_depths: dict[str, int] = {}  # A cache, which the `Mailer` keeps in step.

    def is_awake(self, actor: Registration) -> bool:
        return actor.run in self.awake or actor.address in self.awake

    def deliver_next(self, txn: Txn, address: str, actor: Registration | None = None) -> None:
        """Open a turn for an actor's most urgent envelope, if it has one and may take a turn now.

        The actor gets the envelope at the next `flush`.
        """
        if address in self.open_turns or address in self.held or self.draining:
            return
        mail = r.MAIL.first(txn, f"{address}|")
        if mail is None:
            return
        actor = actor or r.ACTORS.get(txn, address)
        if actor is None or actor.is_outside or not self.is_awake(actor):
            return
        mail_key, envelope = mail
        self._store.observe("routing", max(time.time() - envelope.time, 0))
        delivery = Delivery(actor, r.STATES.get(txn, address), envelope, mail_key)
        self.open_turns[address] = OpenTurn(delivery, time.monotonic())
        if running := self._running.get(address) or self._start(delivery):
            self._outbox.append((running, delivery))

    def _start(self, delivery: Delivery) -> pykka.ActorRef[Actor] | None:
        """Start the recipient's thread. If that fails, the delivery's turn has crashed."""
        actor = delivery.recipient
        try:
            if actor.behaviour not in self._behaviours:
                raise Error(f"The behaviour {actor.behaviour} is not installed.")
            running = self._behaviours[actor.behaviour]().start_thread(self._hand_back)
        except Exception as error:
            log.warning("%s crashed", actor.address, exc_info=True)
            self._tell_router(TurnCrashed(delivery, explain(error)))
            return None
        self._running[actor.address] = running
        return running

    def flush(self) -> None:
        """Send the deliveries, except to a thread that has been stopped meanwhile.

        If there are several, wait a moment for their turns. Otherwise the first to end would be
        committed alone, while the others took the interpreter from the router at each write.
        """
        is_group = len(self._outbox) > 1
        if is_group:
            self._gathering = {delivery.recipient.address for _, delivery in self._outbox}
            self._gathered.clear()
        while self._outbox:
            running, delivery = self._outbox.popleft()
            if self._running.get(delivery.recipient.address) is running:
                running.tell(delivery)
        if is_group:
            self._gathered.wait(GATHER)

    def _hand_back(self, outcome: TurnTaken | TurnCrashed) -> None:
        """Pass the end of a turn to the router. Runs in the actor's thread."""
        self._tell_router(outcome)
        gathering = self._gathering
        if gathering:
            gathering.discard(outcome.delivery.recipient.address)
            if not gathering:
                self._gathered.set()

    def end_turn(self, delivery: Delivery) -> bool:
        """Note that the turn has ended, and return whether it counts: one that hung does not."""
        open_turn = self.open_turns.get(delivery.recipient.address)
        if open_turn is None or open_turn.delivery is not delivery:
            return False
        open_turn.began = math.inf
        return True

    def continue_or_rest(self, txn: Txn, taken: TurnTaken) -> None:
        """After a committed turn, deliver the actor's next envelope, or let its thread go."""
        address = taken.delivery.recipient.address
        if self.mailbox_depths.get(address) != 0:  # An unknown depth may hide mail.
            self.deliver_next(txn, address)
        if taken.turn.resting and address not in self.open_turns:
            self.stop(address)

    def stop(self, address: str) -> OpenTurn | None:
        """Stop an actor's thread. Return its open turn, if it had one, which is dropped."""
        if running := self._running.pop(address, None):
            running.stop(block=False)
        if not self.mailbox_depths.get(address):
            self.mailbox_depths.pop(address, None)
        return self.open_turns.pop(address, None)

    def stop_all(self) -> None:
        for address in list(self._running):
            self.stop(address)
