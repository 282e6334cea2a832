"""The router: commits turns in batches, delivers what they sent, and supervises every actor."""

import dataclasses
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import pykka

from ...storage.db.store import Store
from ...storage.errors import Error, StoreError, explain
from . import records as r
from .actor import Actor, DaemonActor, Delivery, TurnCrashed, TurnTaken
from .clock import Clock
from .commits import Commits
from .courier import Courier
from .effects import Effect, EffectRunner, Update
from .envelope import Body
from .records import PendingEffect, Registration, Timer
from .routing import Policy
from .run_slots import RunSlots
from .supervision import Bucket, Health, Limits, Pulse
from .timers import Timers
from .turn_writer import TurnWriter

log = logging.getLogger(__name__)
RETRY_COMMIT = 1.0  # Seconds.


@dataclass(slots=True)
class Write:
    """Something to write in the next commit."""

    apply: Callable[[TurnWriter], None]
    committed: Future[None] | None = None  # For a caller outside, who hears of a failure.
    taken: TurnTaken | None = None  # The turn that it writes, if it is an actor's.


RouterMessage = Write | TurnTaken | TurnCrashed | Callable[[], None]


class Router(DaemonActor):
    """The Pykka actor through which every envelope passes.

    Receives:
    - `TurnTaken` or `TurnCrashed`, from an `Actor`.
    - `Write`, from the `Kernel` or from an effect that has ended.
    - A function to call in its thread, from the `Kernel` or the `Clock`.

    Sends a `Delivery` to an `Actor`, and the next one only when that turn has been committed.

    The `Courier` does the delivering, the `TurnWriter` the writing, and the `EffectRunner` and the
    `Timers` what a turn has asked for. The router's state changes in its own thread, so it takes
    no locks. Its methods are grouped by who may call.
    """

    def __init__(
        self,
        store: Store,
        behaviours: Mapping[str, Callable[[], Actor]],
        effects: Iterable[Effect[Any]],
        policy: Policy,
        limits: Limits,
        commits: Commits,
    ) -> None:
        super().__init__()
        self._store = store
        self._policy = policy
        self._limits = limits
        self._commits = commits
        self._clock = Clock()
        self._effects = EffectRunner(effects, self._clock, self._post_effect_result)
        self._run_slots = RunSlots(self._effects)
        self._timers = Timers(self._clock, self.post, self._fire_timer)
        self._courier = Courier(store, behaviours, self.post)

        self._wakes_on_mail = False
        self._left_asleep: Container[str] = ()  # The runs that mail does not wake.
        self._batch: list[Write] = []
        self._writes_to_retry: list[Write] = []
        # Writes that cause no commit, and go with the next that succeeds. Any thread may add one.
        self.riders: set[Callable[[TurnWriter], None]] = set()
        self._health: defaultdict[str, Health] = defaultdict(Health)  # By address.
        self._hang_check_is_set = False

    # For any thread.

    def post(self, message: RouterMessage) -> None:
        """Put a message in the router's inbox. After the router has stopped, it is dropped."""
        try:  # noqa: SIM105 (`suppress` is slower, and every turn passes here)
            self.actor_ref.tell(message)
        except pykka.ActorDeadError:
            pass

    def shut_down(self, grace: float) -> None:
        """Stop the router, cancel the effects, and give them `grace` seconds to end."""
        self.actor_ref.stop()
        self._effects.stop(grace)

    def begin_no_more_turns(self) -> None:
        self._courier.draining = True

    def set_limits(self, **changes: Any) -> None:
        self._limits = dataclasses.replace(self._limits, **changes)

    def now(self) -> float:
        return self._clock.now()

    def is_awake(self, run_or_address: str) -> bool:
        return run_or_address in self._courier.awake

    def is_left_asleep(self, run: str) -> bool:
        return run in self._left_asleep and run not in self._courier.awake

    def is_queued(self, run: str) -> bool:
        return self._run_slots.is_queued(run)

    def has_open_turns(self) -> bool:
        return bool(self._courier.open_turns)

    def has_costly_effects(self) -> bool:
        return self._effects.any_costly()

    def effect_progress(self) -> dict[str, str]:
        return self._effects.progress()

    def effect_updates(self) -> dict[str, tuple[Update, ...]]:
        return self._effects.updates()

    def effect_printed(self, owner: str, slot: str) -> str:
        return self._effects.printed(owner, slot)

    def mailbox_depths(self) -> dict[str, int]:
        depths = self._courier.mailbox_depths.copy()
        return {address: depth for address, depth in depths.items() if depth}

    def pulse(self, address: str) -> Pulse:
        health = self._health.get(address) or Health()
        open_turn = self._courier.open_turns.get(address)
        if health.failing:
            state = "failing"
        elif address in self._courier.held:
            state = "throttled"
        elif open_turn:
            state = "working"
        else:
            state = "idle"
        seconds = max(time.monotonic() - open_turn.began, 0) if open_turn else 0
        return Pulse(state, seconds, health.restarts, health.throttled, health.error)

    def _post_effect_result(self, pending: PendingEffect, result: Body, data: bytes) -> None:
        self.post(Write(lambda writer: writer.finish_effect(pending, result, data)))

    # All the rest is for the router's thread alone.

    def on_receive(self, message: RouterMessage) -> "Router":
        """Handle a message, and commit the batch once it is full or the inbox is empty.

        An `ask` is answered with the router itself, which is how the kernel gets hold of it.
        """
        try:
            if isinstance(message, TurnTaken):
                self._on_turn_taken(message)
            elif isinstance(message, Write):
                self._batch.append(message)
            elif isinstance(message, TurnCrashed):
                self._on_turn_crashed(message)
            else:
                message()
            inbox = self.actor_inbox
            while self._batch and (inbox.empty() or len(self._batch) >= self._limits.batch):
                self._commit()
        except Exception as error:  # Nothing supervises the router, so it must outlive a fault.
            log.exception("The router failed")
            self._commits.announce(Error(f"The router failed: {explain(error)}"))
        # Last, because a woken thread would take the interpreter at each read of the store.
        if self._courier.open_turns:
            self._courier.flush()
            if not self._hang_check_is_set:
                self._set_hang_check()
        return self

    def on_stop(self) -> None:
        if self._batch:
            self._commit()
        self._clock.stop()
        self._courier.stop_all()

    def wake(self, run: str, only: str = "") -> None:
        """Start delivering a run's mail, and take up the effects and timers that it left.

        `only` is the address of one actor to wake, in place of the whole run.
        """
        with self._store.read() as txn:
            addresses = [only] if only else r.RUN_ACTORS.values(txn, f"{run}|")
            actors = (r.ACTORS.get(txn, address) for address in addresses)
            asleep = [actor for actor in actors if actor and not self._courier.is_awake(actor)]
            self._courier.awake.add(only or run)
            for actor in asleep:
                slots = r.slot_key(run, actor.address, "")
                for pending in r.EFFECTS.values(txn, slots):
                    self._run_slots.start_or_queue(pending, actor, recovered=True)
                self._timers.set_stored(txn, slots)
                self._courier.deliver_next(txn, actor.address)
            self._run_slots.start_queued(txn, self._limits.runs)

    def wake_on_mail(self, leave: Container[str]) -> None:
        """Set every timer, and from now on let mail wake any run but those in `leave`."""
        self._left_asleep = leave
        self._wakes_on_mail = True
        with self._store.read() as txn:
            self._timers.set_stored(txn)

    def set_time(self, now: float, running: bool) -> None:
        """Set the clock. The timers follow it, and every actor's rate starts afresh."""
        self._clock.set(now, running)
        for health in self._health.values():
            health.bucket = Bucket()
        with self._store.read() as txn:
            self._timers.set_stored(txn)

    # Committing.

    def _on_turn_taken(self, taken: TurnTaken) -> None:
        delivery = taken.delivery
        if not self._courier.end_turn(delivery):
            return
        actor = delivery.recipient

        def write(writer: TurnWriter) -> None:
            if actor.address not in writer.retired:
                writer.write_turn(actor, delivery.mail_key, taken.turn)

        self._batch.append(Write(write, taken=taken))

    def _fire_timer(self, key: str, timer: Timer) -> None:
        self._batch.append(Write(lambda writer: writer.fire_timer(key, timer.envelope.id)))

    def _commit(self) -> None:
        """Write the batch in one transaction, and only then set going what it asks for."""
        batch = self._batch
        self._batch = []
        riders = self.riders.copy()
        try:
            with self._store.timed("commit"), self._store.write() as txn:
                depths = self._courier.mailbox_depths
                now = self._clock.now()
                writer = TurnWriter(txn, now, self._policy, depths, self._limits.mailbox)
                for rider in riders:
                    rider(writer)
                for write in batch:
                    write.apply(writer)
                writer.close()
        except Exception as error:
            self._handle_failed_commit(batch, error)
            return
        self.riders.difference_update(riders)
        turns = [write.taken for write in batch if write.taken]
        self._update_effects_and_timers(writer)
        for taken in turns:
            self._close_turn(taken)
        for address in writer.retired:
            self._forget(address)
        if self._wakes_on_mail:
            self._wake_runs_of(writer.recipients.values())
        with self._store.read() as txn:
            self._run_slots.start_queued(txn, self._limits.runs)
            for address in writer.recipients:
                self._courier.deliver_next(txn, address, writer.actors.get(address))
            for taken in turns:
                self._courier.continue_or_rest(txn, taken)
        self._commits.announce(None, writer.audit.written)
        for write in batch:
            if write.committed:
                write.committed.set_result(None)

    def _update_effects_and_timers(self, writer: TurnWriter) -> None:
        for key in writer.emptied_slots:
            self._effects.cancel(key)
            self._timers.cancel(key)
        for pending, owner in writer.new_effects.values():
            if self._courier.is_awake(owner):
                self._run_slots.start_or_queue(pending, owner)
        for key, timer in writer.new_timers.items():
            self._timers.set(key, timer)

    def _close_turn(self, taken: TurnTaken) -> None:
        actor = taken.delivery.recipient
        self._courier.open_turns.pop(actor.address, None)
        if actor.address in self._health:
            self._health[actor.address].failing = False
        if actor.card.temperament.rate:
            self._throttle(actor, cost=1 + len(taken.turn.instructions))

    def _forget(self, address: str) -> None:
        self._health.pop(address, None)
        if open_turn := self._courier.stop(address):
            open_turn.delivery.interrupt()

    def _wake_runs_of(self, actors: Iterable[Registration]) -> None:
        for actor in actors:
            if actor.run not in self._left_asleep and actor.run not in self._courier.awake:
                self.wake(actor.run)

    def _handle_failed_commit(self, batch: list[Write], error: Exception) -> None:
        """Tell the callers, have the turns taken again, and keep all else for another try."""
        if not isinstance(error, StoreError):
            log.exception("A commit failed")
        fault = error if isinstance(error, Error) else Error(f"A commit failed: {explain(error)}")
        self._courier.mailbox_depths.clear()
        for write in batch:
            if write.committed:
                write.committed.set_exception(fault)
            elif write.taken:
                self._restart(write.taken.delivery.recipient.address, RETRY_COMMIT)
            else:
                self._writes_to_retry.append(write)
        self._call_later(RETRY_COMMIT, self._retry_writes)
        self._commits.announce(fault)

    def _retry_writes(self) -> None:
        self._batch = self._writes_to_retry + self._batch
        self._writes_to_retry = []

    # Supervising.

    def _throttle(self, actor: Registration, cost: int) -> None:
        """Charge a turn to the rate on the actor's card, and hold an actor that has passed it."""
        rate = actor.card.temperament.rate
        health = self._health[actor.address]
        delay = health.bucket.spend(cost, rate, time.monotonic())
        if delay:
            health.throttled += 1
            why = f"It is over its rate of {rate} a second."
            self._batch.append(
                Write(lambda writer: writer.audit.note(actor, "throttled", "rate", why))
            )
            self._hold(actor.address, delay + 1)

    def _on_turn_crashed(self, crashed: TurnCrashed) -> None:
        if self._courier.end_turn(crashed.delivery):
            self._handle_crash(crashed.delivery, crashed.error, crashed.is_final)

    def _handle_crash(self, delivery: Delivery, error: str, is_final: bool = False) -> None:
        actor = delivery.recipient
        error = error[:1000]
        health = self._health[actor.address]
        limits = dataclasses.replace(self._limits, attempts=1) if is_final else self._limits
        remedy = health.record_crash(delivery.envelope.id, error, time.monotonic(), limits)
        self._courier.stop(actor.address)
        is_news = health.attempts == 1 or remedy.dead_letter
        self._courier.held.add(actor.address)

        def write(writer: TurnWriter) -> None:
            writer.audit.note(actor, "restarted", delivery.envelope.topic, error)
            if is_news:
                writer.report_crash(actor, delivery.envelope, error, remedy.dead_letter)
            if remedy.dead_letter:
                writer.make_dead_letter(actor, delivery.mail_key, delivery.envelope, error)
            if remedy.escalate:
                writer.escalate(actor, error)

        self._batch.append(Write(write))
        self._commit()  # Before the restart, which must not be handed the dead letter.
        self._restart(actor.address, remedy.delay)

    def _restart(self, address: str, delay: float) -> None:
        """Drop an actor's thread and open turn. It goes on from committed state after `delay`."""
        self._courier.stop(address)
        self._hold(address, delay)

    def _hold(self, address: str, seconds: float) -> None:
        """Deliver nothing to an actor for a while."""
        self._courier.held.add(address)

        def release() -> None:
            self._courier.held.discard(address)
            with self._store.read() as txn:
                self._courier.deliver_next(txn, address)

        self._call_later(seconds, release)

    def _set_hang_check(self) -> None:
        self._hang_check_is_set = True
        self._call_later(self._limits.turn_deadline / 4, self._replace_hung_actors)

    def _replace_hung_actors(self) -> None:
        """Treat each overdue turn as a crash. A thread cannot be killed, so it is left behind."""
        self._hang_check_is_set = False
        limit = self._limits.turn_deadline
        for address, open_turn in list(self._courier.open_turns.items()):
            seconds = time.monotonic() - open_turn.began - open_turn.delivery.extra_time
            if seconds > limit and address in self._courier.open_turns:
                open_turn.delivery.interrupt()
                self._handle_crash(open_turn.delivery, f"Its turn took over {limit:g} s.")

    def _call_later(self, seconds: float, call: Callable[[], None]) -> None:
        """Run `call` in the router's thread after `seconds`."""
        self._clock.after(seconds, lambda: self.post(call))
