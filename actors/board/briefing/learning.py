"""Learning from a task that has ended: its lessons are rated, and new ones are distilled."""

from collections.abc import Iterator
from typing import NamedTuple

from ....storage.content import search
from ....storage.db.database import numbered
from ....storage.errors import Conflict, Error, NotFound, coded
from ....storage.text import headline
from ...agents.control_tools.board_tools import Finding
from ...agents.control_tools.commander_tools import Distil
from ...agents.prompts import prompt
from ...kernel import documents
from ...kernel.instructions import Announce
from ...kernel.records import HUMAN
from ...meetings.records import MEETINGS
from ...runs.records import RUNS, Run
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import load_suite
from ..messages import Committed, PutLesson
from ..records import ADDRESS, INDEX, NUMBERS, REPLY, Task
from ..reviews import internal_tasks
from ..tasks.entries import AnyEntry, Attempt, Comment, Decision, Observation, Review
from ..transaction import BoardTransaction
from . import lessons
from .lessons import LESSONS, Lesson

MAX_KEPT = 1000  # In one place.
MAX_FROM_A_TASK = 10
MAX_TEXT = 500


class Found(NamedTuple):
    kind: Finding
    text: str
    origin: str
    confidence: float = 0.5


def advance(board: BoardTransaction, task: Task) -> None:
    ended = task.status in ("done", "cancelled", "failed") or (task.stranded and task.failures)
    if (
        not ended
        or task.internal_kind
        or task.definition.type == REPLY
        or task.learned_up_to == task.entry_count
    ):
        return
    first, place = not task.learned_up_to, board.lesson_scope_of(task)
    entries = [*board.thread(task, min(task.entry_count - task.learned_up_to, 1000))][::-1]
    task.learned_up_to = task.entry_count
    given_up = task.failures or task.gate.adverse_verdicts or task.run_state == "aborted"
    if not task.lessons_rated and (task.status != "cancelled" or given_up):
        task.lessons_rated = True
        for lesson in filter(None, (board.get(LESSONS, id) for id in task.lessons)):
            lesson.rate(helped=task.status == "done")
            _keep(board, lesson, "deprecated" if lesson.state == "deprecated" else "rated")
    attempts = (entry for entry in board.thread(task, 1000) if isinstance(entry, Attempt))
    runs = [*filter(None, (RUNS.get(board.txn, id) for id in {a.run for a in attempts if a.run}))]
    fresh = {entry.run for entry in entries if isinstance(entry, Attempt)}
    found = [
        *_in_thread(task, entries),
        *(f for r in runs if r.id in fresh for f in _in_run(board, r)),
    ]
    screens = [screen for run in runs if found for screen in _screens(board, run)]
    for item in sorted(found, key=lambda item: -item.confidence)[:MAX_FROM_A_TASK]:
        text = item.text
        for screen in screens:
            text = text and screen.masked(text)
        if text is not None:
            _learn(board, place, item._replace(text=text), search.stems(task.definition.title))
    if first and task.attempts:
        _call_the_scribe(board, task, place)


def _in_thread(task: Task, entries: list[AnyEntry]) -> Iterator[Found]:
    objections = list[Found]()
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        origin = f"{entry.by.removeprefix(HUMAN)} on task {task.id}"
        trust = 0.7 if entry.by.startswith(HUMAN) else 0.5
        match entry:
            case Observation(lesson=kind) if kind:
                yield Found(kind, entry.text, origin, trust)
            case Observation() if entry.severity != "info" and entry.by != ADDRESS:
                yield Found("pitfall", entry.text, origin, trust - 0.1)
            case Decision():
                yield Found("decision", f"{entry.text} {entry.grounds}", origin, trust)
            case Review(step="reconsider", verdict="approved"):
                del objections[-1:]  # The rebuttal held.
            case Review() if entry.verdict != "approved" and entry.step != "reconsider":
                text = entry.text or (following.text if isinstance(following, Comment) else "")
                objections.append(Found("pitfall", text, f"a review by {origin}", trust))
            case Comment(kind="decision"):
                yield Found("decision", entry.text, f"a meeting on task {task.id}", 0.7)
            case _:
                pass
    yield from objections


def _in_run(board: BoardTransaction, run: Run) -> Iterator[Found]:
    """A coder notes a finding when it forks or gives up. A meeting's notes are not for coders."""
    for branch in run.branches.values():
        origin = f"branch {branch.id} of run {run.id}"
        if branch.failure_note:
            yield Found("pitfall", branch.failure_note, origin, 0.4)
        if branch.direction and branch.passes and branch.state == "merged":
            yield Found("best_practice", f"This repair passed: {branch.direction}", origin)
        elif branch.direction and branch.tested and not (branch.tested.ok or branch.stale):
            yield Found("pitfall", f"This repair did not pass: {branch.direction}", origin, 0.4)
    for meeting in filter(None, (MEETINGS.get(board.txn, id) for id in run.meetings)):
        for decision in (decision for decision in meeting.decisions if decision.prompt):
            yield Found("decision", decision.prompt, f"a meeting on run {run.id}", 0.7)


def _screens(board: BoardTransaction, run: Run) -> Iterator[LeakFilter]:
    """No lesson carries a blind test, of any version, to a coder."""
    public = documents.load(board.store, run.spec_text, str) if run.spec_text else ""
    for suite in run.suites:
        yield LeakFilter.over(board.store, load_suite(board.store, suite).files, public, ())


def _keep(board: BoardTransaction, lesson: Lesson, outcome: str) -> None:
    lesson.updated = board.now
    board.put(LESSONS, lesson.id, lesson)
    facts = {"lesson": lesson.id, "outcome": outcome}
    board.out.append(Announce("lesson.changed", f"{lesson.id} is {outcome}.", {**facts}))


def _known(board: BoardTransaction, place: str) -> list[Lesson]:
    return [*filter(None, (board.get(LESSONS, id) for _, id in board.index(lessons.shelf(place))))]


def _learn(board: BoardTransaction, place: str, found: Found, topic: list[str]) -> None:
    """A lesson takes in a finding that repeats it. One that was retired or deprecated takes in a
    rewording too, and stays so."""
    text = headline(found.text, MAX_TEXT)
    if len(words := search.stems(text)) < 2:
        return
    known = _known(board, place)
    twins = [lesson for lesson in known if lesson.says(text)]
    twins += [old for old in known if old.state != "active" and old.is_like(text, set(words))]
    if not twins:
        _add(board, place, found, topic)
    elif found.origin not in (twin := twins[0]).origins:
        twin.origins = [*twin.origins, found.origin][:10]
        twin.topic = [*dict.fromkeys(twin.topic + topic)][:30]
        if not twin.failed:
            twin.confidence = max(twin.confidence, found.confidence)
        _keep(board, twin, "merged")


def _add(board: BoardTransaction, place: str, found: Found, topic: list[str]) -> Lesson:
    text = headline(found.text, MAX_TEXT)
    if len(known := _known(board, place)) >= MAX_KEPT:
        worst = min(known, key=lambda k: (k.state != "deprecated", k.confidence, k.updated))
        board.put(INDEX, lessons.shelf(place) + numbered(worst.number), None)
        board.put(LESSONS, worst.id, None)
    number = board.number("lesson")
    lesson = Lesson(
        id=f"l{number}",
        number=number,
        scope=place,
        kind=found.kind,
        text=text,
        origins=[found.origin],
        confidence=found.confidence,
        updated=board.now,
        words=search.stems(text),
        topic=topic,
    )
    board.put(INDEX, lessons.shelf(place) + numbered(number), lesson.id)
    _keep(board, lesson, "learned")
    return lesson


def _call_the_scribe(board: BoardTransaction, task: Task, place: str) -> None:
    count, every = board.number(key := lessons.shelf(place)), board.limits.distil
    if not (0 < every <= count and board.live):
        return
    newest = [lesson for lesson in _known(board, place) if lesson.state == "active"][-20:]
    seen = board.get(NUMBERS, f"{key}seen") or 0
    if sum(lesson.number > seen for lesson in newest) >= 2:
        board.put(NUMBERS, key, 0)
        board.put(NUMBERS, f"{key}seen", newest[-1].number)
        listed = "\n".join(f"{lesson.id} ({lesson.kind}): {lesson.text}" for lesson in newest)
        duty = internal_tasks.order(
            board, task, "distil", prompt("duty-distil", {"lessons": listed})
        )
        # It sees only lessons, which have been screened, and none of its subject's files.
        duty.lesson_scope, duty.base, duty.tree = place, "", ""


def distilled(board: BoardTransaction, duty: Task, said: Distil) -> None:
    for item in said.lessons:
        named = (board.get(LESSONS, id.strip().lower()) for id in {*item.sources})
        sources = sorted(
            (s for s in named if s and s.scope == duty.lesson_scope), key=lambda s: s.number
        )
        if len(sources) < 2:
            raise Error("Each lesson needs the ids of two or more that were listed.")
        origin = f"{duty.holder}, out of {', '.join(source.id for source in sources)}"
        trust = round(sum(source.confidence for source in sources) / len(sources), 4)
        _learn(board, duty.lesson_scope, Found(item.kind, item.text, origin, trust), [])


def _added_by_hand(board: BoardTransaction, asked: PutLesson) -> Lesson:
    if not asked.text:
        raise Error("A new lesson needs its text.")
    for lesson in _known(board, asked.scope):
        if lesson.state == "active" and lesson.says(asked.text):
            raise Conflict(f"Lesson {lesson.id} says that already.", "Edit it, if you like.")
    found = Found(asked.kind or "best_practice", asked.text, board.actor.removeprefix(HUMAN), 0.7)
    return _add(board, asked.scope, found, [])


def put(board: BoardTransaction, asked: PutLesson) -> Committed:
    board.require("manage", "Changing what agents are told")
    if asked.text is not None and len(asked.text) > MAX_TEXT:
        raise coded("too_large", f"A lesson has at most {MAX_TEXT} characters.", "Write a skill.")
    if asked.text is not None and len(search.stems(asked.text)) < 2:
        raise Error("That says too little for any task to fit it.")
    if not asked.id:
        return Committed(_added_by_hand(board, asked).id)
    if not (lesson := board.get(LESSONS, asked.id.strip().lower())):
        raise NotFound(f"There is no lesson {asked.id!r}.", "See `folkmoot lesson list`.")
    if asked.text is not None:
        lesson.text, lesson.words = headline(asked.text, MAX_TEXT), search.stems(asked.text)
    state = asked.state or lesson.state
    if state == "active" != lesson.state:  # A fresh start, or its next failure would end it.
        lesson.confidence, lesson.failed = max(lesson.confidence, 0.5), 0
    lesson.kind, lesson.state, lesson.skill = (
        asked.kind or lesson.kind,
        state,
        asked.skill or lesson.skill,
    )
    _keep(board, lesson, "edited")
    return Committed(lesson.id)
