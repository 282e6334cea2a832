"""Timing each effect and its steps, in the effect's own thread."""

import dataclasses
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import msgspec

from ...actors.agents.messages import PLUGIN
from ...actors.agents.model_call import CallModel
from ...actors.agents.tool_call import CallTool
from ...actors.board import records as board
from ...actors.board import subjects
from ...actors.board.tasks.records import TASKS
from ...actors.board.transaction import BoardTransaction
from ...actors.kernel.effects import Effect, Job
from ...actors.kernel.envelope import Body
from ...actors.kernel.records import STATES, Registration
from ...actors.plugins.turn import PluginState
from ...storage.db.database import Txn
from ...storage.db.store import Store
from . import spans
from .content import Content
from .describing import Describer
from .spans import OUTCOME, Span

log = logging.getLogger(__name__)
MAX_WAITING = 2000  # Effects whose spans wait to be sent. Past it, the oldest are dropped.
MAX_STEPS = 1000  # Of one effect.
T = TypeVar("T")


@dataclass
class TimedEffect:
    """An effect's spans. They are sent together, so that a crash leaves none without its parent."""

    subject: str  # Empty for a plugin's call outside any task, which is a trace of its own.
    owner: Registration
    spans: list[Span] = field(default_factory=list[Span])  # The outermost have no parent yet.


class EffectTimer:
    """Wraps effects, and adds each to `finished` when it ends."""

    def __init__(self, store: Store, content: Content | None) -> None:
        self._store = store
        self._content = content
        self.finished = deque[TimedEffect](maxlen=MAX_WAITING)

    def wrap(self, effect: Effect[Any]) -> Effect[Any]:
        return dataclasses.replace(effect, run=partial(self._run, effect.run))

    def _run(self, run: Callable[[Any, Job], Body], request: Body, job: Job) -> Body:
        owner = job.owner
        subject = self._subject(owner, request)
        if not subject and owner.behaviour != PLUGIN:
            return run(request, job)
        describer = Describer(self._store, owner, self._content)
        steps: list[Span] = []
        own: list[Span] = []

        def around_step(step: object, work: Callable[[], T]) -> T:
            if len(steps) >= MAX_STEPS:
                return work()
            return _timed(work, job, partial(describer.step, step), steps)

        job.around_step = around_step
        try:
            return _timed(partial(run, request, job), job, partial(describer.effect, request), own)
        finally:
            if steps and isinstance(request, CallModel | CallTool):  # Its steps say it all.
                own = []
            for step in steps:
                step.parent = own[0].id if own else 0
            self.finished.append(TimedEffect(subject, owner, own + steps))

    def _subject(self, owner: Registration, request: Body) -> str:
        if owner.run:
            return spans.subject_of(owner.run, owner.address)
        with self._store.read() as txn:
            if owner.behaviour == PLUGIN:
                task = TASKS.get(txn, self._task_of_plugin(txn, owner.address))
            elif owner.address == board.ADDRESS:
                task = TASKS.get(txn, getattr(request, "task", ""))
            else:
                task = None
        if task is None:
            return ""
        return task.code.run or spans.task_subject(task.id)

    def _task_of_plugin(self, txn: Txn, address: str) -> str:
        """Return the task whose message led to a plugin's call, or else the one that it holds."""
        state = STATES.get(txn, address)
        calls = msgspec.msgpack.decode(state, type=PluginState).calls if state else []
        about = subjects.subject_of(calls[0].cause) if calls else ""
        if about.startswith(subjects.TASK):
            return about.removeprefix(subjects.TASK)
        at_work = BoardTransaction.read_only(self._store, txn).tasks_at_work()
        held = [task.id for task in at_work if task.holder == address]
        return held[0] if len(held) == 1 else ""


def _timed(
    work: Callable[[], T], job: Job, describe: Callable[[object], Span | None], into: list[Span]
) -> T:
    """Do `work`, and add its span to `into`. A fault in describing it does not fail the work."""
    began = time.time()
    result: object = None
    try:
        result = work()
        return result
    except BaseException as error:
        result = error
        raise
    finally:
        ended = time.time()
        try:
            if span := describe(result):
                span.id = secrets.randbits(64)
                span.began = began
                span.ended = ended
                if job.cancelled:  # Whatever then went wrong is no failure of the work.
                    span.error = ""
                    span.attributes[OUTCOME] = "cancelled"
                into.append(span)
        except Exception:
            log.exception("A span could not be described")
