"""The kernel as the world outside the actors sees it. Any thread but an actor's may call."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping, Set
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar, cast

from ...storage.db.database import Txn, numbered
from ...storage.db.store import Store
from ...storage.errors import Error, coded
from ..cards import Card
from . import records as r
from .actor import Actor
from .commits import Commits
from .effects import Effect, Update
from .envelope import Envelope, Refused, new_id
from .instructions import Instruction, Join, Send, check_name
from .records import Audit, Registration
from .router import Router, Write
from .routing import PEOPLE, PatternPolicy, Policy
from .supervision import Limits, Pulse
from .turn_writer import TurnWriter

T = TypeVar("T")


class Stopped(Error):
    code = "unavailable"

    def __init__(self) -> None:
        super().__init__("The runtime is shutting down.")


class Kernel:
    """Starts the router, passes it writes, and waits for their results.

    Nothing is delivered within a run until it is woken. The run "" holds all other actors.
    """

    def __init__(
        self,
        store: Store,
        behaviours: Mapping[str, Callable[[], Actor]],
        effects: Iterable[Effect[Any]] = (),
        policy: Policy | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.store = store
        self.polls_ended = False
        self._stopped = False
        self._commits = Commits()
        router_ref = Router.start(
            store=store,
            behaviours=behaviours,
            effects=effects,
            policy=policy or PatternPolicy(),
            limits=limits or Limits(),
            commits=self._commits,
        )
        self._router = cast(Router, router_ref.ask(lambda: None))

    # Starting and stopping.

    def set_limits(self, **changes: Any) -> None:
        self._router.set_limits(**changes)

    def set_time(self, now: float, *, running: bool) -> None:
        """Set the time of envelopes and timers, for a test. Unless `running`, it stands still."""
        self._call_in_router(lambda: self._router.set_time(now, running))

    def wake(self, run: str, only: str = "") -> None:
        """Start delivering to a run's actors, or `only` to the one at that address."""
        if not self.is_awake(only or run):
            self._call_in_router(lambda: self._router.wake(run, only))

    def recover(self, leave: Set[str] = frozenset()) -> int:
        """Wake every run that has work left, oldest first, and count them.

        From now on any other wakes when it is sent something, or when one of its timers rings.
        Those that are named in `leave` wait for `wake`.
        """
        self._call_in_router(lambda: self._router.wake_on_mail(leave))
        with self.store.read() as txn:
            runs = _runs_with_work(txn) - {"", *leave}
            oldest_first = sorted(runs, key=lambda run: _first_audit_number(txn, run))
        for run in oldest_first:
            self.wake(run)
        return len(oldest_first)

    def drain(self, timeout: float) -> bool:
        """Begin no more turns, and return whether the costly effects finished in time."""
        self._router.begin_no_more_turns()
        self.wait_for_turns(1)
        return self._wait_until(lambda: not self._router.has_costly_effects(), timeout)

    def end_polls(self) -> None:
        """End every `poll`, now and from now on."""
        self.polls_ended = True
        self._commits.announce()

    def stop(self, grace: float = 2) -> None:
        """Stop every actor. Effects are cancelled and stay pending, as after a crash."""
        self._stopped = True
        self._router.shut_down(grace)
        self._commits.announce()

    # Writing.

    def register(self, actor: Registration) -> Registration:
        """Register a top-level actor, or bring its card up to date."""
        check_name(actor.address)
        with self.store.read() as txn:
            is_up_to_date = r.ACTORS.get(txn, actor.address) == actor

        def write(writer: TurnWriter) -> None:
            writer.actors.add(actor)
            if actor.behaviour == r.PERSON:
                writer.carry_out(actor, [Join(PEOPLE)])

        if not is_up_to_date:
            self._commit(write)
        return actor

    def register_person(self, address: str, card: Card) -> Registration:
        """Register a person, who then hears all that is sent to `PEOPLE`."""
        return self.register(Registration(address, r.PERSON, card))

    def submit(self, me: Registration, instructions: list[Instruction], key: str = "") -> None:
        """Commit a turn for someone outside. A repeat with the same `key` does nothing."""
        self._commit(lambda writer: writer.write_request(me, instructions, key))

    @contextmanager
    def submitting(
        self, me: Registration, instructions: list[Instruction], key: str
    ) -> Generator[None]:
        """Submit a turn that is committed no later than anything that the block submits.

        It takes a commit of its own only if the block ends before any other.
        """

        def write(writer: TurnWriter) -> None:
            writer.write_request(me, instructions, key)

        self._router.riders.add(write)
        try:
            yield
        finally:
            if write in self._router.riders:
                self._router.riders.discard(write)
                self._commit(write)

    def post(self, me: Registration, instructions: list[Instruction]) -> None:
        """Submit a turn with no wait for the commit, so that any thread may call."""
        self._router.post(Write(lambda writer: writer.carry_out(me, instructions)))

    def ask(self, me: Registration, send: Send) -> Envelope:
        """Send, and wait for the answer. A repeat with the same `send.id` only waits."""
        send.id = send.id or new_id()
        sent = self._post_write(lambda writer: writer.write_request(me, [send], send.id))

        def look(txn: Txn) -> Envelope | None:
            if sent.done():
                sent.result()  # Raises if its commit failed.
            return answer_to(txn, send.id)

        reply = self._wait(look, None, recipient=me.address)
        assert reply is not None
        return reply

    def redeliver(self, run: str) -> None:
        """Give a run's dead letters back to those of its actors that have no parent."""
        self._commit(lambda writer: writer.redeliver(run))

    # Waiting.

    def wait(self, look: Callable[[Txn], T | None], timeout: float | None = None) -> T | None:
        """Call `look` after each commit, and return its first result, or None at the timeout."""
        return self._wait(look, timeout)

    def poll(
        self, look: Callable[[Txn], T | None], seconds: float, recipient: str = ""
    ) -> T | None:
        """Wait for a caller who will ask again, and whom `end_polls` may therefore cut short.

        Give a `recipient` if only an envelope to that address can end the wait.
        """
        return self._wait(look, seconds, recipient=recipient, is_poll=True)

    def wait_for_answer(self, id: str) -> Envelope:
        """Wait for the answer to what was sent with this id. A refusal is raised."""
        reply = self.wait(lambda txn: answer_to(txn, id))
        assert reply is not None
        return reply

    def wait_for_turns(self, timeout: float) -> None:
        """Wait until no actor is taking a turn."""
        self._wait_until(lambda: not self._router.has_open_turns(), timeout)

    # Looking.

    def observe(self, observer: Callable[[list[Audit]], None]) -> None:
        """Have the router's thread call `observer`, which must be quick, after each commit."""
        self._commits.observe(observer)

    def now(self) -> float:
        """Return the time that an envelope would get."""
        return self._router.now()

    @property
    def fault(self) -> Error | None:
        """Why the last commit failed, if it did."""
        return self._commits.fault

    def is_awake(self, run: str) -> bool:
        return self._router.is_awake(run)

    def is_left_asleep(self, run: str) -> bool:
        """Whether `recover` left the run, and nobody has woken it since."""
        return self._router.is_left_asleep(run)

    def is_queued(self, run: str) -> bool:
        """Whether the run's effects wait for other runs to finish."""
        return self._router.is_queued(run)

    def progress(self) -> dict[str, str]:
        """Return what each running effect says of itself, by its owner's address."""
        return self._router.effect_progress()

    def updates(self) -> dict[str, tuple[Update, ...]]:
        """Return each running effect's newest lines, by its owner's address."""
        return self._router.effect_updates()

    def printed(self, owner: str, slot: str) -> str:
        """Return what the program of a running effect has printed so far."""
        return self._router.effect_printed(owner, slot)

    def pulse(self, address: str) -> Pulse:
        return self._router.pulse(address)

    def mailbox_depths(self) -> dict[str, int]:
        """Return how many envelopes wait in each mailbox that is in use and not empty."""
        return self._router.mailbox_depths()

    def _wait(
        self,
        look: Callable[[Txn], T | None],
        timeout: float | None,
        *,
        recipient: str = "",
        is_poll: bool = False,
    ) -> T | None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            commits_seen = self._commits.count
            if self._stopped:
                raise Stopped
            with self.store.read() as txn:
                result = look(txn)
            if result is not None or (is_poll and self.polls_ended):
                return result
            remaining = None if deadline is None else deadline - time.monotonic()
            if not self._commits.wait_past(commits_seen, remaining, recipient):
                return None

    def _wait_until(self, condition: Callable[[], bool], timeout: float) -> bool:
        return bool(self.wait(lambda _: True if condition() else None, timeout))

    def _call_in_router(self, work: Callable[[], None]) -> None:
        finished: Future[None] = Future()

        def call() -> None:
            try:
                finished.set_result(work())
            except Exception as error:
                finished.set_exception(error)

        self._router.post(call)
        self._wait_for_router(finished)

    def _commit(self, write: Callable[[TurnWriter], None]) -> None:
        self._wait_for_router(self._post_write(write))

    def _post_write(self, write: Callable[[TurnWriter], None]) -> Future[None]:
        committed: Future[None] = Future()
        self._router.post(Write(write, committed))
        return committed

    def _wait_for_router(self, future: Future[None]) -> None:
        """Wait for a future that the router sets, unless it stops first."""
        while True:
            try:
                return future.result(1)
            except TimeoutError:
                if self._stopped:
                    raise Stopped from None


def answer_to(txn: Txn, id: str) -> Envelope | None:
    """Return the answer, if any yet, to what someone outside sent as `id`. A refusal is raised."""
    reply = r.REPLIES.get(txn, id)
    if reply and reply.holds(Refused):
        refused = reply.open(Refused)
        raise coded(refused.code, refused.reason, refused.hint, refused.facts)
    return reply


def trail(txn: Txn, run: str, after: int = 0, limit: int = 1000) -> list[Audit]:
    """Return a run's audit records after the number `after`, or with no `run`, everyone's."""
    if not run:
        return [audit for _, audit in islice(r.AUDIT.items(txn, "", numbered(after + 1)), limit)]
    audits: list[Audit] = []
    for _, number in r.TRAIL.items(txn, f"{run}|", numbered(after + 1)):
        if len(audits) == limit:
            break
        if audit := r.AUDIT.get(txn, numbered(number)):
            audits.append(audit)
    return audits


def _runs_with_work(txn: Txn) -> set[str]:
    addresses_with_mail = {key.partition("|")[0] for key, _ in r.MAIL.items(txn)}
    actors = (r.ACTORS.get(txn, address) for address in addresses_with_mail)
    runs_with_mail = {actor.run for actor in actors if actor}
    return runs_with_mail | {pending.run for _, pending in r.EFFECTS.items(txn)}


def _first_audit_number(txn: Txn, run: str) -> int:
    first = trail(txn, run, limit=1)
    return first[0].number if first else 0
