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
from .records import Pending, Registration

log = logging.getLogger(__name__)
R = TypeVar("R", bound=Body)


class Cancelled(Exception):
    """Raised in an effect that notices its cancel."""


class Job:
    """An effect's view of itself while it runs."""

    def __init__(self, owner: Registration) -> None:
        self.owner = owner
        self.slot = 0  # The lowest number that no other running job of its pool has.
        self.progress = ""  # Shown to people while it runs, and not stored.
        self._cancelled = threading.Event()
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    @property
    def cancelled(self) -> bool:
        return self._cancelled.is_set()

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
    request: type[R]
    run: Callable[[R, Job], Body]
    pool: Callable[[R], tuple[str, int]]  # Its name and size.
    # Whether it may run again after a crash. If not, its owner hears that it was interrupted.
    harmless: Callable[[R], bool] = lambda request: True
    costly: bool = False  # Worth waiting for, when the runtime is about to stop.
    awaited: bool = False  # A person waits for it, so it does not queue behind other runs.
    deadline: float = 6 * 3600


@dataclass(eq=False)
class _Task:
    pending: Pending
    effect: Effect[Any]
    request: Body
    job: Job
    size: int
    thread: threading.Thread | None = None


@dataclass
class _Pool:
    waiting: deque[_Task] = field(default_factory=deque[_Task])
    slots: set[int] = field(default_factory=set[int])


class Effects:
    """`report` gets each result, from the effect's thread. A cancelled effect reports nothing."""

    def __init__(
        self,
        effects: Iterable[Effect[Any]],
        clock: Clock,
        report: Callable[[Pending, Body, bytes], None],
    ) -> None:
        self._effects = {topic_of(effect.request): effect for effect in effects}
        self._clock = clock
        self._report = report
        self._pools: defaultdict[str, _Pool] = defaultdict(_Pool)
        self._tasks: dict[str, _Task] = {}
        self._lock = threading.Lock()

    def start(self, pending: Pending, owner: Registration, *, recovered: bool = False) -> None:
        try:
            effect = self._effects[pending.topic]
            request = cast(Body, msgspec.json.decode(pending.request, type=effect.request))
        except (KeyError, msgspec.DecodeError) as error:
            self._fail(pending, Failed("crash", f"{pending.topic} cannot run: {explain(error)}"))
            return
        if recovered and not effect.harmless(request):
            self._fail(pending, Failed("interrupted", "Interrupted, outcome unknown."))
            return
        name, size = effect.pool(request)
        with self._lock:
            task = self._tasks[pending.key] = _Task(pending, effect, request, Job(owner), size)
            self._pools[name].waiting.append(task)
            self._fill(name)

    def queues(self, pending: Pending) -> bool:
        effect = self._effects.get(pending.topic)
        return bool(pending.run and effect and not effect.awaited)

    def cancel(self, key: str) -> None:
        with self._lock:
            task = self._tasks.pop(key, None)
        if task:
            task.job.cancel()

    def progress(self) -> dict[str, str]:
        """What each owner's running effect says of itself."""
        with self._lock:
            return {t.pending.owner: t.job.progress for t in self._tasks.values() if t.job.progress}

    def costly(self) -> bool:
        """Whether stopping now would lose something."""
        with self._lock:
            return any(task.effect.costly for task in self._tasks.values())

    def stop(self, grace: float) -> None:
        with self._lock:
            tasks, self._tasks = list(self._tasks.values()), {}
            for pool in self._pools.values():
                pool.waiting.clear()
        for task in tasks:
            task.job.cancel()
        end = time.monotonic() + grace
        for task in tasks:
            if task.thread:
                task.thread.join(max(0, end - time.monotonic()))

    def _fill(self, name: str) -> None:
        pool = self._pools[name]
        while pool.waiting and len(pool.slots) < pool.waiting[0].size:
            task = pool.waiting.popleft()
            task.job.slot = next(n for n in itertools.count() if n not in pool.slots)
            pool.slots.add(task.job.slot)
            task.thread = threading.Thread(
                target=self._run, args=(name, task), name=f"folkmoot-{name}", daemon=True
            )
            task.thread.start()

    def _run(self, name: str, task: _Task) -> None:
        alarm = self._clock.after(task.effect.deadline, lambda: self._expire(task))
        try:
            task.job.check()
            result = task.effect.run(task.request, task.job)
            data = encode(result)
        except BaseException as error:
            expected = isinstance(error, Error | OSError)
            if not expected and not task.job.cancelled:
                log.warning("%s crashed", task.pending.topic, exc_info=True)
            result = Failed("error" if expected else "crash", clip(explain(error), 4000))
            data = encode(result)
        self._clock.cancel(alarm)
        with self._lock:
            self._pools[name].slots.remove(task.job.slot)
            self._fill(name)
        if self._claim(task):
            self._report(task.pending, result, data)

    def _expire(self, task: _Task) -> None:
        if self._claim(task):
            task.job.cancel()
            late = f"{task.pending.topic} took more than {task.effect.deadline:g} s."
            self._fail(task.pending, Failed("timeout", late))

    def _claim(self, task: _Task) -> bool:
        """Whether the caller is the one to report on `task`."""
        with self._lock:
            if self._tasks.get(task.pending.key) is not task:
                return False
            del self._tasks[task.pending.key]
            return True

    def _fail(self, pending: Pending, failure: Failed) -> None:
        self._report(pending, failure, encode(failure))
