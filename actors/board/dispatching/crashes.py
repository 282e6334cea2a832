"""What an agent's crash means for the tasks that it was working on.

The router tries an envelope a few times. The first crash is noted on the task. If the envelope
becomes a dead letter, the attempt has failed, or the offer goes on without that agent.
"""

import re

from ...kernel.envelope import Crashed, Envelope, Event, topic_of
from ..messages import Assigned, Mentioned, Offer, Withdrawn
from ..records import ADDRESS, TASK_OF_RUN
from ..subjects import START, TASK, TIMER, subject_of
from ..tasks import lifecycle
from ..tasks.entries import Observation
from ..tasks.records import Task
from ..tasks.states import HELD
from ..transaction import BoardTransaction
from . import health, offers

EVENT = topic_of(Event)
OCCASIONS = {
    topic_of(Offer): "on the offer",
    topic_of(Assigned): "on the assignment",
    topic_of(Withdrawn): "when the task was withdrawn",
    topic_of(Mentioned): "on a message",
    EVENT: "on an event",
    START: "",  # It may have died between turns.
}


def on_crash(board: BoardTransaction, crash: Crashed) -> None:
    if crash.run:
        _on_crash_in_run(board, crash)
        return
    if crash.actor not in board.attached:
        return
    what = f"{crash.actor} crashed {_occasion(crash.envelope)}".strip()
    for task in _tasks_concerned(board, crash):
        why = _note(board, task, what, crash.error)
        if not crash.dead_letter:
            continue
        if _is_part_of_attempt(task, crash):
            lifecycle.fail(board, task, why, lapsed=crash.envelope.topic == START)
        elif not crash.envelope.holds(Withdrawn):
            offers.drop_crashed(task, crash.actor, why)


def _on_crash_in_run(board: BoardTransaction, crash: Crashed) -> None:
    """Show the crash on the run's task. The run suspends the agent, and calls a meeting."""
    task_id = board.get(TASK_OF_RUN, crash.run)
    if not task_id:
        return
    task = board.task(task_id)
    if task.code.run != crash.run:
        return
    role = crash.actor.partition("/")[0]
    why = _note(board, task, f"The {role} of run {crash.run} crashed", crash.error)
    if crash.dead_letter:
        task.code.run_crash = why


def _occasion(envelope: Envelope) -> str:
    if envelope.slot.startswith(TIMER):
        return f"on its timer {envelope.slot.removeprefix(TIMER)}"
    if envelope.slot:
        return "on the result of a call"
    if envelope.answers:
        return "on a reply"
    return OCCASIONS.get(envelope.topic, "on a message")


def _tasks_concerned(board: BoardTransaction, crash: Crashed) -> list[Task]:
    """Return the task of the crashed turn or, if it may have been any, all that the agent holds."""
    subject = subject_of(crash.envelope)
    if subject.startswith(TASK):
        id = subject.removeprefix(TASK)
        return [board.task(id)] if board.has_task(id) else []
    if subject.startswith(TIMER):
        return _tasks_named_in(board, subject.removeprefix(TIMER)) or board.held_by(crash.actor)
    if subject in (START, EVENT):
        return board.held_by(crash.actor)
    return []


def _tasks_named_in(board: BoardTransaction, timer: str) -> list[Task]:
    """Return the tasks whose ids are words of the name. An id may itself hold - and _."""
    for word in (r"[\w-]+", r"[a-z0-9]+"):
        if ids := [id for id in re.findall(word, timer) if board.has_task(id)]:
            return [board.task(id) for id in dict.fromkeys(ids)]
    return []


def _note(board: BoardTransaction, task: Task, what: str, error: str) -> str:
    """Put the crash in the thread, unless that ends with one like it, and return its text."""
    text = f"{what}: {error.rstrip('.')}."
    for entry in board.thread(task):
        if not (isinstance(entry, Observation) and entry.by == ADDRESS):
            break
        if entry.text.startswith(f"{what}:"):
            return text
    health.report(board, task, "crashed_agent", text)
    return text


def _is_part_of_attempt(task: Task, crash: Crashed) -> bool:
    """Whether the attempt under way needed the turn, which was not left over from before it."""
    envelope = crash.envelope
    if task.status not in HELD or task.holder != crash.actor:
        return False
    if envelope.holds(Withdrawn) or subject_of(envelope) == EVENT:
        return False
    return envelope.time >= task.attempt.began
