"""The router: commits turns in groups, delivers what they sent, and supervises every actor.

All of it runs in the router's own thread, except where a docstring says otherwise.
"""

import functools
import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pykka

from ...storage.db.database import Txn
from ...storage.db.store import Store
from ...storage.errors import Error, StoreError, explain
from . import records as r
from .actor import Behaviour
from .actor_host import ActorHost, Delivery, Taken, Threaded
from .clock import Clock
from .effects import Effect, Effects
from .envelope import Body
from .records import Audit, Pending, Registration, Timer
from .routing import Policy
from .run_slots import RunSlots
from .supervision import Health, Limits
from .turn_writer import TurnWriter

log = logging.getLogger(__name__)
RETRY_COMMIT = 1.0


@dataclass(slots=True)
class Entry:
    """Something to write in the next commit."""

    write: Callable[[TurnWriter], None]
    done: Future[None] | None = None  # For a caller outside, who hears of a failure.
    taken: Taken | None = None


class Commits:
    """Lets other threads wait for the next commit."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.count = 0
        self.fault: Error | None = None  # Why the last one failed.
        self.observers: list[Callable[[list[Audit]], None]] = []  # They must be quick.

    def announce(self, fault: Error | None = None, audits: list[Audit] | None = None) -> None:
        for observer in self.observers:
            observer(audits or [])
        with self.changed:
            self.count += 1
            self.fault = fault
            self.changed.notify_all()


class Router(Threaded):
    def __init__(
        self,
        store: Store,
        behaviours: Mapping[str, Callable[[], Behaviour]],
        effects: Iterable[Effect[Any]],
        policy: Policy,
        limits: Limits,
    ) -> None:
        super().__init__()
        self._store = store
        self._behaviours = behaviours
        self._policy = policy
        self.limits = limits
        self._clock = Clock()
        self.effects = Effects(effects, self._clock, self._finished)
        self.commits = Commits()
        self.health: defaultdict[str, Health] = defaultdict(Health)
        self.awake: set[str] = set()  # Runs, and single actors.
        self.seats = RunSlots(self.effects)
        self.draining = False
        self.left: Container[str] | None = None  # Mail wakes any run but these.
        self.shells: dict[str, pykka.ActorRef[ActorHost]] = {}
        self.busy: dict[str, tuple[Delivery, float]] = {}
        self.held: set[str] = set()
        self.depths: dict[str, int] = {}
        self._batch: list[Entry] = []
        self._ready: deque[tuple[pykka.ActorRef[ActorHost], Delivery]] = deque()
        self._stalled: list[Entry] = []
        self._alarms: dict[str, int] = {}
        self._watching = False

    def post(self, message: Entry | Taken | Callable[[], None]) -> None:
        """From any thread."""
        try:  # noqa: SIM105
            self.actor_ref.tell(message)
        except pykka.ActorDeadError:
            pass

    def on_receive(self, message: Entry | Taken | Callable[[], None]) -> "Router":
        """Answers an `ask` with itself, which is how the kernel gets hold of it."""
        try:
            if isinstance(message, Taken):
                self._taken(message)
            elif isinstance(message, Entry):
                self._batch.append(message)
            else:
                message()
            inbox = self.actor_inbox
            while self._batch and (inbox.empty() or len(self._batch) >= self.limits.batch):
                self._commit()
        except Exception as error:  # Nothing supervises the router, so it must outlive a fault.
            log.exception("The router failed")
            self.commits.announce(Error(f"The router failed: {explain(error)}"))
        # Last, because a woken thread would take the interpreter at each read of the store.
        while self._ready:
            shell, delivery = self._ready.popleft()
            if self.shells.get(delivery.me.address) is shell:
                shell.tell(delivery)
        return self

    def on_stop(self) -> None:
        if self._batch:
            self._commit()
        self._clock.stop()
        for address in list(self.shells):
            self._dismiss(address)

    def wake(self, run: str, only: str = "") -> None:
        """Start delivering a run's mail, and take up the effects and timers that it left."""
        with self._store.read() as txn:
            cast = [only] if only else r.RUN_ACTORS.values(txn, f"{run}|")
            asleep = [me for a in cast if (me := r.ACTORS.get(txn, a)) and not self._is_awake(me)]
            self.awake.add(only or run)
            for me in asleep:
                slots = r.slot_key(run, me.address, "")
                for pending in r.EFFECTS.values(txn, slots):
                    self.seats.add(pending, me, recovered=True)
                for key, timer in r.TIMERS.items(txn, slots):
                    self._set_alarm(key, timer)
                self._dispatch(txn, me.address)
            self.seats.fill(txn, self.limits.runs)

    def stand_by(self, leave: Container[str]) -> None:
        """Set every timer, and let mail wake its run."""
        self.left = leave
        with self._store.read() as txn:
            for key, timer in r.TIMERS.items(txn):
                self._set_alarm(key, timer)

    def _is_awake(self, me: Registration) -> bool:
        return me.run in self.awake or me.address in self.awake

    def _finished(self, pending: Pending, result: Body, data: bytes) -> None:
        """From an effect's thread."""
        self.post(Entry(lambda ledger: ledger.finish(pending, result, data)))

    def _taken(self, taken: Taken) -> None:
        delivery, turn = taken.delivery, taken.turn
        address = delivery.me.address
        if address not in self.busy or self.busy[address][0] is not delivery:
            return  # It hung, and was replaced.
        if turn is None:
            self._crashed(delivery, taken.error)
            return

        def write(ledger: TurnWriter) -> None:
            if address not in ledger.retired:
                ledger.acknowledge(delivery.me, delivery.key, turn.state)
                ledger.carry_out(delivery.me, turn.instructions)

        self.busy[address] = (delivery, float("inf"))
        self._batch.append(Entry(write, taken=taken))

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        try:
            with self._store.timed("commit"), self._store.write() as txn:
                ledger = TurnWriter(txn, self._policy, self.depths, self.limits.mailbox)
                for entry in batch:
                    entry.write(ledger)
                ledger.close()
        except Exception as error:
            self._not_committed(batch, error)
            return
        for key in ledger.emptied:
            self.effects.cancel(key)
            if key in self._alarms:
                self._clock.cancel(self._alarms.pop(key))
        for pending, owner in ledger.started.values():
            if self._is_awake(owner):
                self.seats.add(pending, owner)
        for key, timer in ledger.timers.items():
            self._set_alarm(key, timer)
        turns = [entry.taken for entry in batch if entry.taken]
        for taken in turns:
            self.busy.pop(taken.delivery.me.address, None)
            self._charge(taken)
        for address in ledger.retired:
            self._dismiss(address)
            self.health.pop(address, None)
            if turn := self.busy.pop(address, None):
                turn[0].interrupt()
        for me in ledger.mailed.values():
            if self.left is not None and me.run not in self.left and me.run not in self.awake:
                self.wake(me.run)
        with self._store.read() as txn:
            self.seats.fill(txn, self.limits.runs)
            for address in ledger.mailed:
                self._dispatch(txn, address, ledger.actor(address))
            for taken in turns:
                if self.depths.get(address := taken.delivery.me.address) != 0:
                    self._dispatch(txn, address)
                if taken.turn and taken.turn.resting and address not in self.busy:
                    self._dismiss(address)
        self.commits.announce(None, ledger.audits)
        for entry in batch:
            if entry.done:
                entry.done.set_result(None)

    def _charge(self, taken: Taken) -> None:
        """An actor that goes past the rate on its card waits until it is back within it."""
        me = taken.delivery.me
        if me.address in self.health:
            self.health[me.address].failing = False
        if taken.turn and (rate := me.card.temperament.rate):
            health = self.health[me.address]
            health.bucket.delay(rate, time.monotonic())
            health.bucket.debt += 1 + len(taken.turn.instructions)
            if delay := health.bucket.delay(rate, time.monotonic()):
                health.throttled += 1
                why = f"It is over its rate of {rate} a second."
                self._batch.append(Entry(lambda ledger: ledger.note(me, "throttled", "rate", why)))
                self._hold(me.address, delay + 1)

    def _not_committed(self, batch: list[Entry], error: Exception) -> None:
        """Turns are taken again from committed state, and results are kept for another try."""
        if not isinstance(error, StoreError):
            log.exception("A commit failed")
        fault = error if isinstance(error, Error) else Error(f"A commit failed: {explain(error)}")
        self.depths.clear()
        for entry in batch:
            if entry.done:
                entry.done.set_exception(fault)
            elif entry.taken:
                self._restart(entry.taken.delivery.me.address, RETRY_COMMIT)
            else:
                self._stalled.append(entry)
        self._later(RETRY_COMMIT, self._retry_stalled)
        self.commits.announce(fault)

    def _retry_stalled(self) -> None:
        self._batch, self._stalled = self._stalled + self._batch, []

    def _dispatch(self, txn: Txn, address: str, me: Registration | None = None) -> None:
        if address in self.busy or address in self.held or self.draining:
            return
        mail = r.MAIL.first(txn, f"{address}|")
        me = me or (r.ACTORS.get(txn, address) if mail else None)
        if (
            mail is None
            or me is None
            or me.behaviour in (r.OUTSIDE, r.PERSON)
            or not self._is_awake(me)
        ):
            return
        self._store.observe("routing", max(time.time() - mail[1].time, 0))
        if address not in self.shells:
            self.shells[address] = ActorHost.start(functools.partial(self._make, me), self.post)
        delivery = Delivery(me, r.STATES.get(txn, address), mail[1], mail[0])
        self.busy[address] = (delivery, time.monotonic() + self.limits.turn_deadline)
        self._ready.append((self.shells[address], delivery))
        self._watch()

    def _make(self, me: Registration) -> Behaviour:
        """In the actor's thread."""
        if me.behaviour not in self._behaviours:
            raise Error(f"The behaviour {me.behaviour} is not installed.")
        return self._behaviours[me.behaviour]()

    def _dismiss(self, address: str) -> None:
        if shell := self.shells.pop(address, None):
            shell.stop(block=False)
        if not self.depths.get(address):
            self.depths.pop(address, None)

    def _crashed(self, delivery: Delivery, error: str) -> None:
        me, error = delivery.me, error[:1000]
        health = self.health[me.address]
        remedy = health.crashed(delivery.envelope.id, error, time.monotonic(), self.limits)
        self._dismiss(me.address)
        self.busy.pop(me.address)
        self.held.add(me.address)

        def write(ledger: TurnWriter) -> None:
            ledger.note(me, "restarted", delivery.envelope.topic, error)
            if remedy.bury:
                ledger.bury(me, delivery.key, delivery.envelope, error)
            if remedy.escalate:
                ledger.escalate(me, error)

        self._batch.append(Entry(write))
        self._commit()  # Before the restart, which must not meet a letter that is being buried.
        self._restart(me.address, remedy.delay)

    def _restart(self, address: str, delay: float) -> None:
        self._dismiss(address)
        self.busy.pop(address, None)
        self._hold(address, delay)

    def _hold(self, address: str, delay: float) -> None:
        self.held.add(address)

        def release() -> None:
            self.held.discard(address)
            with self._store.read() as txn:
                self._dispatch(txn, address)

        self._later(delay, release)

    def _watch(self) -> None:
        if self.busy and not self._watching:
            self._watching = True
            self._later(self.limits.turn_deadline / 4, self._fence)

    def _fence(self) -> None:
        """A thread cannot be killed, so one that hangs is left behind and replaced."""
        self._watching = False
        for address, (delivery, deadline) in list(self.busy.items()):
            if deadline < time.monotonic() and address in self.busy:
                delivery.interrupt()
                self._crashed(delivery, f"Its turn took over {self.limits.turn_deadline:g} s.")
        self._watch()

    def _set_alarm(self, key: str, timer: Timer) -> None:
        if key in self._alarms:
            self._clock.cancel(self._alarms[key])

        def ring() -> None:
            if self._alarms.get(key) == alarm:
                del self._alarms[key]
            self._batch.append(Entry(lambda ledger: ledger.fire(key, timer.envelope.id)))

        self._alarms[key] = alarm = self._later(timer.due - time.time(), ring)

    def _later(self, seconds: float, call: Callable[[], None]) -> int:
        return self._clock.after(seconds, lambda: self.post(call))
