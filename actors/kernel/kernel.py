"""The kernel as the world outside the actors sees it. Any thread but an actor's may call."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Set
from concurrent.futures import Future
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar, cast

from ...storage.db.database import Txn, numbered
from ...storage.db.store import Store
from ...storage.errors import Error, coded
from ..cards import Card
from . import records as r
from .actor import Behaviour
from .effects import Effect
from .envelope import Envelope, Refused, new_id
from .instructions import Instruction, Join, Send, check_name
from .records import Audit, Registration
from .router import Entry, Router
from .routing import PEOPLE, PatternPolicy, Policy
from .supervision import Health, Limits
from .turn_writer import TurnWriter

T = TypeVar("T")


class Pulse(NamedTuple):
    """How an actor has fared since this process began."""

    state: Literal["idle", "working", "throttled", "failing"]
    seconds: float  # For how long its present turn has run.
    restarts: int
    throttled: int
    error: str


class Stopped(Error):
    code = "unavailable"

    def __init__(self) -> None:
        super().__init__("The runtime is shutting down.")


class Kernel:
    """Nothing is delivered within a run until it is woken. The run "" holds all other actors."""

    def __init__(
        self,
        store: Store,
        behaviours: Mapping[str, Callable[[], Behaviour]],
        effects: Iterable[Effect[Any]] = (),
        policy: Policy | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.store = store
        self._stopped = self.polls_ended = False
        started = Router.start(
            store, behaviours, effects, policy or PatternPolicy(), limits or Limits()
        )
        self._router = cast(Router, started.ask(lambda: None))

    def stop(self, grace: float = 2) -> None:
        """Effects are cancelled and stay pending, as after a crash."""
        self._stopped = True
        self._router.actor_ref.stop()
        self._router.effects.stop(grace)
        self._router.commits.announce()

    def drain(self, timeout: float) -> bool:
        """Begin no more turns, and say whether the costly effects finished in time."""
        self._router.draining = True
        self.wait_for_turns(1)
        return bool(self.wait(lambda _: not self._router.effects.costly() or None, timeout))

    def wait_for_turns(self, timeout: float) -> None:
        """Wait until no actor is taking a turn."""
        self.wait(lambda _: not self._router.busy or None, timeout)

    def end_polls(self) -> None:
        """End every `poll`, now and from now on."""
        self.polls_ended = True
        self._router.commits.announce()

    def set_limits(self, **changes: Any) -> None:
        self._router.limits = dataclasses.replace(self._router.limits, **changes)

    def observe(self, observer: Callable[[list[Audit]], None]) -> None:
        """Have the router's thread call `observer` after each commit."""
        self._router.commits.observers.append(observer)

    def wake(self, run: str, only: str = "") -> None:
        if not self.is_awake(only or run):
            self._in_router(lambda: self._router.wake(run, only))

    def recover(self, leave: Set[str] = frozenset()) -> int:
        """Wake every run that has work left, oldest first, and count them.

        From now on any other wakes when it is sent something, or when one of its timers rings.
        Those that are named in `leave` wait for `wake`.
        """
        self._in_router(lambda: self._router.stand_by(leave))
        with self.store.read() as txn:
            mailed = {key.partition("|")[0] for key, _ in r.MAIL.items(txn)}
            runs = {me.run for address in mailed if (me := r.ACTORS.get(txn, address))}
            runs |= {pending.run for _, pending in r.EFFECTS.items(txn)}
            runs -= {"", *leave}
            due = sorted(runs, key=lambda run: [a.number for a in trail(txn, run, limit=1)])
        for run in due:
            self.wake(run)
        return len(due)

    def is_awake(self, run: str) -> bool:
        return run in self._router.awake

    def is_left_asleep(self, run: str) -> bool:
        """Whether `recover` left it, and nobody has woken it since."""
        return run in (self._router.left or ()) and not self.is_awake(run)

    @property
    def fault(self) -> Error | None:
        """Why the last commit failed, if it did."""
        return self._router.commits.fault

    def is_queued(self, run: str) -> bool:
        return run in self._router.seats.waiting

    def register(self, me: Registration) -> Registration:
        """Register a top-level actor, or bring its card up to date."""
        check_name(me.address)
        with self.store.read() as txn:
            known = r.ACTORS.get(txn, me.address) == me

        def write(ledger: TurnWriter) -> None:
            ledger.register(me)
            ledger.carry_out(me, [Join(PEOPLE)] if me.behaviour == r.PERSON else [])

        if not known:
            self._write(write)
        return me

    def register_person(self, address: str, card: Card) -> Registration:
        """Register a person, who then hears all that is sent to `PEOPLE`."""
        return self.register(Registration(address, r.PERSON, card))

    def submit(self, me: Registration, instructions: list[Instruction], key: str = "") -> None:
        """Commit a turn for someone outside. A repeat with the same `key` does nothing."""

        def write(ledger: TurnWriter) -> None:
            if not key or ledger.first_time(key):
                ledger.carry_out(me, instructions)

        self._write(write)

    def post(self, me: Registration, instructions: list[Instruction]) -> None:
        """Like `submit`, with no wait for the commit. Any thread may call."""
        self._router.post(Entry(lambda ledger: ledger.carry_out(me, instructions)))

    def ask(self, me: Registration, send: Send) -> Envelope:
        """Send, and wait for the answer. A repeat with the same `send.id` only waits."""
        send.id = id = send.id or new_id()
        self.submit(me, [send], id)
        return self.wait_for_answer(id)

    def wait_for_answer(self, id: str) -> Envelope:
        """Wait for the answer to what was sent with this id. A refusal is raised."""
        reply = self.wait(lambda txn: answer_to(txn, id))
        assert reply is not None
        return reply

    def poll(self, look: Callable[[Txn], T | None], seconds: float) -> T | None:
        """Like `wait`, for a caller who will ask again."""

        def looking(txn: Txn) -> list[T | None] | None:
            return [found] if (found := look(txn)) is not None or self.polls_ended else None

        return (self.wait(looking, seconds) or [None])[0]

    def wait(self, look: Callable[[Txn], T | None], timeout: float | None = None) -> T | None:
        """Look after each commit until something is found, or return None at the timeout."""
        commits = self._router.commits
        end = None if timeout is None else time.monotonic() + timeout
        while True:
            seen = commits.count
            if self._stopped:
                raise Stopped
            with self.store.read() as txn:
                if (found := look(txn)) is not None:
                    return found
            left = None if end is None else end - time.monotonic()
            with commits.changed:
                if commits.count == seen and not commits.changed.wait(left):
                    return None
                if commits.fault:
                    raise commits.fault

    def redeliver(self, run: str) -> None:
        self._write(lambda ledger: ledger.redeliver(run))

    def progress(self) -> dict[str, str]:
        return self._router.effects.progress()

    def threads(self) -> list[str]:
        """The actors that hold a thread now."""
        return sorted(self._router.shells)

    def pulse(self, address: str) -> Pulse:
        router = self._router
        health, turn = router.health.get(address) or Health(), router.busy.get(address)
        state = "throttled" if address in router.held else "working" if turn else "idle"
        seconds = max(time.monotonic() - turn[1] + router.limits.turn_deadline, 0) if turn else 0
        state = "failing" if health.failing else state
        return Pulse(state, seconds, health.restarts, health.throttled, health.error)

    def mailbox_depths(self) -> dict[str, int]:
        """The mailboxes in use that hold something."""
        return {address: n for address, n in self._router.depths.copy().items() if n}

    def _in_router(self, work: Callable[[], None]) -> None:
        done: Future[None] = Future()

        def call() -> None:
            try:
                done.set_result(work())
            except Exception as error:
                done.set_exception(error)

        self._router.post(call)
        self._result(done)

    def _write(self, write: Callable[[TurnWriter], None]) -> None:
        done: Future[None] = Future()
        self._router.post(Entry(write, done))
        self._result(done)

    def _result(self, done: Future[None]) -> None:
        while True:
            try:
                return done.result(1)
            except TimeoutError:
                if self._stopped:
                    raise Stopped from None


def answer_to(txn: Txn, id: str) -> Envelope | None:
    """For someone outside. A refusal is raised."""
    reply = r.REPLIES.get(txn, id)
    if reply and reply.holds(Refused):
        refused = reply.open(Refused)
        raise coded(refused.code, refused.reason, refused.hint, refused.facts)
    return reply


def trail(txn: Txn, run: str, after: int = 0, limit: int = 1000) -> list[Audit]:
    """With no `run`, the whole audit trail."""
    if not run:
        return [a for _, a in islice(r.AUDIT.items(txn, "", numbered(after + 1)), limit)]
    audits: list[Audit] = []
    for _, number in r.TRAIL.items(txn, f"{run}|", numbered(after + 1)):
        if len(audits) == limit:
            break
        if audit := r.AUDIT.get(txn, numbered(number)):
            audits.append(audit)
    return audits
