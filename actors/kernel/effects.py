"""Slow work, off the actors' threads: in bounded pools, with a deadline and a cancel."""

import itertools
import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import msgspec

from ...storage.errors import Error, explain
from ...storage.text import clip
from .clock import Clock
from .envelope import Body, Failed, encode, topic_of
from .records import PendingEffect, Registration

log = logging.getLogger(__name__)
R = TypeVar("R", bound=Body)
T = TypeVar("T")


class Cancelled(Exception):
    """Raised in an effect that notices its cancel."""


class Update(msgspec.Struct, frozen=True):
    """One line that a running effect has for people."""

    time: float
    text: str


class Job:
    """An effect's view of itself while it runs."""

    def __init__(self, owner: Registration) -> None:
        self.owner = owner
        self.slot = 0  # The lowest number that no other running job of its pool has.
        self.progress = ""  # Shown to people while it runs, and not stored.
        self.updates: tuple[Update, ...] = ()  # Likewise. The newest few, oldest first.
        self.printed: Callable[[], str] = str  # Returns the output of its latest program so far.
        self.around_step: Callable[[object, Callable[[], Any]], Any] | None = None  # See `step`.
        self._cancelled = threading.Event()
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

    def step(self, request: object, work: Callable[[], T]) -> T:
        """Do a part of the effect that a trace shows, such as one model call or one test run."""
        return self.around_step(request, work) if self.around_step else work()

    def check(self, wait: float = 0) -> None:
        """Raise if the job is cancelled now or within `wait` seconds."""
        if self._cancelled.wait(wait):
            raise Cancelled

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Generator[None]:
        """Within the block, a cancel calls `interrupt`, from another thread."""
        with self._lock:
            self.check()
            self._callbacks.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(interrupt)

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            for interrupt in self._callbacks:
                interrupt()


@dataclass(frozen=True)
class Effect(Generic[R]):
    """A kind of slow work, which an actor asks for with `Start` and a body of type `request`."""

    request: type[R]
    run: Callable[[R, Job], Body]
    pool: Callable[[R], tuple[str, int]]  # The name and the size of the pool that it runs in.
    # Whether it may run again after a crash. If not, its owner hears that it was interrupted.
    harmless: Callable[[R], bool] = lambda request: True
    costly: bool = False  # Worth waiting for, when the runtime is about to stop.
    awaited: bool = False  # A person waits for it, so it does not queue behind other runs.
    deadline: Callable[[R], float] = lambda request: 6 * 3600  # Seconds.


@dataclass(eq=False)
class _Execution:
    """One pending effect, while it waits in its pool or runs."""

    pending: PendingEffect
    effect: Effect[Any]
    request: Body
    job: Job
    pool_size: int
    thread: threading.Thread | None = None


@dataclass
class _Pool:
    waiting: deque[_Execution] = field(default_factory=deque[_Execution])
    slots: set[int] = field(default_factory=set[int])  # Those of its running jobs.


class EffectRunner:
    """Runs each effect in a thread of its own, as its pool has room. Any thread may call.

    `report` gets each result with its encoding, mostly in the effect's thread. A cancelled effect
    reports nothing.
    """

    def __init__(
        self,
        effects: Iterable[Effect[Any]],
        clock: Clock,
        report: Callable[[PendingEffect, Body, bytes], None],
    ) -> None:
        self._effects = {topic_of(effect.request): effect for effect in effects}
        self._clock = clock
        self._report = report
        self._pools: defaultdict[str, _Pool] = defaultdict(_Pool)
        self._executions: dict[str, _Execution] = {}  # By slot key.
        self._lock = threading.Lock()

    def start(
        self, pending: PendingEffect, owner: Registration, *, recovered: bool = False
    ) -> None:
        """Add an effect to its pool. It is `recovered` if an earlier process may have begun it."""
        try:
            effect = self._effects[pending.topic]
            request = cast(Body, msgspec.json.decode(pending.request, type=effect.request))
        except (KeyError, msgspec.DecodeError) as error:
            self._fail(pending, Failed("crash", f"{pending.topic} cannot run: {explain(error)}"))
            return
        if recovered and not effect.harmless(request):
            self._fail(pending, Failed("interrupted", "Interrupted, outcome unknown."))
            return
        pool_name, pool_size = effect.pool(request)
        execution = _Execution(pending, effect, request, Job(owner), pool_size)
        with self._lock:
            self._executions[pending.key] = execution
            self._pools[pool_name].waiting.append(execution)
            self._start_waiting(pool_name)

    def needs_run_slot(self, pending: PendingEffect) -> bool:
        """Whether the effect counts towards the limit on runs that work at once."""
        effect = self._effects.get(pending.topic)
        return bool(pending.run and effect and not effect.awaited)

    def cancel(self, key: str) -> None:
        with self._lock:
            execution = self._executions.pop(key, None)
        if execution:
            execution.job.cancel()

    def progress(self) -> dict[str, str]:
        """Return what each running effect says of itself, by its owner's address."""
        with self._lock:
            return {
                execution.pending.owner: execution.job.progress
                for execution in self._executions.values()
                if execution.job.progress
            }

    def updates(self) -> dict[str, tuple[Update, ...]]:
        """Return each running effect's newest lines, by its owner's address."""
        with self._lock:
            return {
                execution.pending.owner: execution.job.updates
                for execution in self._executions.values()
                if execution.job.updates
            }

    def printed(self, owner: str, slot: str) -> str:
        """Return what the program of a running effect has printed so far."""
        with self._lock:
            for execution in self._executions.values():
                if execution.pending.owner == owner and execution.pending.slot == slot:
                    return execution.job.printed()
        return ""

    def any_costly(self) -> bool:
        """Whether stopping now would lose something."""
        with self._lock:
            return any(execution.effect.costly for execution in self._executions.values())

    def stop(self, grace: float) -> None:
        """Cancel every effect, and wait up to `grace` seconds for their threads."""
        with self._lock:
            executions = list(self._executions.values())
            self._executions = {}
            for pool in self._pools.values():
                pool.waiting.clear()
        for execution in executions:
            execution.job.cancel()
        end = time.monotonic() + grace
        for execution in executions:
            if execution.thread:
                execution.thread.join(max(0, end - time.monotonic()))

    def _start_waiting(self, pool_name: str) -> None:
        """Start as many of a pool's waiting effects as fit. The caller holds the lock."""
        pool = self._pools[pool_name]
        while pool.waiting and len(pool.slots) < pool.waiting[0].pool_size:
            execution = pool.waiting.popleft()
            execution.job.slot = next(n for n in itertools.count() if n not in pool.slots)
            pool.slots.add(execution.job.slot)
            execution.thread = threading.Thread(
                target=self._run,
                args=(pool_name, execution),
                name=f"folkmoot-{pool_name}",
                daemon=True,
            )
            execution.thread.start()
        if not pool.slots and not pool.waiting:
            del self._pools[pool_name]  # Some are named for a run or a task, and would pile up.

    def _run(self, pool_name: str, execution: _Execution) -> None:
        deadline = execution.effect.deadline(execution.request)
        alarm = self._clock.after(deadline, lambda: self._expire(execution, deadline))
        try:
            execution.job.check()
            result = execution.effect.run(execution.request, execution.job)
            data = encode(result)
        except BaseException as error:
            expected = isinstance(error, Error | OSError)
            if not expected and not execution.job.cancelled:
                log.warning("%s crashed", execution.pending.topic, exc_info=True)
            result = Failed("error" if expected else "crash", clip(explain(error), 4000))
            data = encode(result)
        self._clock.cancel(alarm)
        with self._lock:
            self._pools[pool_name].slots.remove(execution.job.slot)
            self._start_waiting(pool_name)
        if self._claim_report(execution):
            self._report(execution.pending, result, data)

    def _expire(self, execution: _Execution, deadline: float) -> None:
        if self._claim_report(execution):
            execution.job.cancel()
            late = f"{execution.pending.topic} took more than {deadline:g} s."
            self._fail(execution.pending, Failed("timeout", late))

    def _claim_report(self, execution: _Execution) -> bool:
        """Whether the caller is the one to report. The end, the deadline and a cancel may race."""
        with self._lock:
            if self._executions.get(execution.pending.key) is not execution:
                return False
            del self._executions[execution.pending.key]
            return True

    def _fail(self, pending: PendingEffect, failure: Failed) -> None:
        self._report(pending, failure, encode(failure))
