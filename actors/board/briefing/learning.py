"""The rules that add, rate and change lessons: when a task ends, by the scribe, and by hand."""

from ....storage.content import search
from ....storage.db.database import numbered
from ....storage.errors import Conflict, Error, NotFound, coded
from ....storage.text import headline
from ...agents.control_tools.commander_tools import Distil
from ...agents.prompts import prompt
from ...kernel.envelope import Facts
from ...kernel.instructions import Announce
from ...kernel.records import HUMAN
from .. import index
from ..messages import Committed, PutLesson
from ..records import INDEX, NUMBERS
from ..reviews import internal_tasks
from ..tasks.definition import DISTIL, REPLY
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import findings
from .findings import Finding
from .lessons import LESSONS, MIN_STEMS, Lesson

MAX_PER_SCOPE = 1000
MAX_TEXT = 500
MAX_FOR_SCRIBE = 20


def learn_if_ended(board: BoardTransaction, task: Task) -> None:
    """Rate the lessons that an ended task was told, and keep what it has taught."""
    out_of_retries = task.wait.stranded and task.history.failures
    ended = task.status in ("done", "cancelled", "failed") or out_of_retries
    if not ended or task.is_internal or task.definition.type == REPLY:
        return
    last_seen = task.learning.learned_up_to
    if last_seen == task.meta.entry_count:
        return
    task.learning.learned_up_to = task.meta.entry_count
    scope = board.lesson_scope_of(task)
    _rate_lessons(board, task)
    for finding in findings.since(board, task, last_seen):
        _learn(board, scope, finding, topic=search.stems(task.definition.title))
    if not last_seen and task.history.attempts:
        _call_scribe_if_due(board, task, scope)


def _rate_lessons(board: BoardTransaction, task: Task) -> None:
    """Rate each lesson once. Cancelling counts against them only if the work had gone badly."""
    went_badly = (
        task.history.failures or task.gate.adverse_reviews or task.code.run_state == "aborted"
    )
    if task.learning.lessons_rated or (task.status == "cancelled" and not went_badly):
        return
    task.learning.lessons_rated = True
    for lesson in _lessons_by_id(board, task.learning.lessons):
        lesson.rate(helped=task.status == "done")
        _save(board, lesson, "deprecated" if lesson.state == "deprecated" else "rated")


def _lessons_by_id(board: BoardTransaction, ids: list[str]) -> list[Lesson]:
    lessons = (board.get(LESSONS, id) for id in ids)
    return [lesson for lesson in lessons if lesson]


def _lessons_in(board: BoardTransaction, scope: str) -> list[Lesson]:
    return _lessons_by_id(board, board.lesson_ids(scope))


def _save(board: BoardTransaction, lesson: Lesson, outcome: str) -> None:
    lesson.updated = board.now
    board.put(LESSONS, lesson.id, lesson)
    facts: Facts = {"lesson": lesson.id, "outcome": outcome}
    board.emit(Announce("lesson.changed", f"{lesson.id} is {outcome}.", facts))


def _learn(board: BoardTransaction, scope: str, finding: Finding, topic: list[str]) -> None:
    """Add a finding as a lesson, or merge it into one that it repeats.

    A lesson that was retired or deprecated takes in a rewording too, and stays so.
    """
    text = headline(finding.text, MAX_TEXT)
    stems = search.stems(text)
    if len(stems) < MIN_STEMS:
        return
    known = _lessons_in(board, scope)
    repeated = [lesson for lesson in known if lesson.says(text)]
    repeated += [old for old in known if old.state != "active" and old.is_like(text, set(stems))]
    if not repeated:
        _add(board, scope, finding, topic)
        return
    lesson = repeated[0]
    if finding.origin not in lesson.origins:
        lesson.origins = [*lesson.origins, finding.origin][:10]
        lesson.topic = list(dict.fromkeys(lesson.topic + topic))[:30]
        if not lesson.failed:
            lesson.confidence = max(lesson.confidence, finding.confidence)
        _save(board, lesson, "merged")


def _add(
    board: BoardTransaction,
    scope: str,
    finding: Finding,
    topic: list[str],
    *,
    by_hand: bool = False,
) -> Lesson:
    _make_room(board, scope)
    text = headline(finding.text, MAX_TEXT)
    number = board.next_number("lesson")
    lesson = Lesson(
        id=f"l{number}",
        number=number,
        scope=scope,
        kind=finding.kind,
        text=text,
        origins=[finding.origin],
        confidence=finding.confidence,
        updated=board.now,
        words=search.stems(text),
        topic=topic,
        by_hand=by_hand,
    )
    board.put(INDEX, index.lessons(scope) + numbered(number), lesson.id)
    _save(board, lesson, "learned")
    return lesson


def _make_room(board: BoardTransaction, scope: str) -> None:
    """Delete the least trusted lesson of a full scope, a deprecated one before any other."""
    known = _lessons_in(board, scope)
    if len(known) >= MAX_PER_SCOPE:
        worst = min(known, key=lambda old: (old.state != "deprecated", old.confidence, old.updated))
        board.delete(INDEX, index.lessons(scope) + numbered(worst.number))
        board.delete(LESSONS, worst.id)


def _call_scribe_if_due(board: BoardTransaction, task: Task, scope: str) -> None:
    """Count an ended task, and after enough of them have the scope's newest lessons distilled."""
    ended_counter = index.lessons(scope)
    last_listed_key = f"{ended_counter}seen"
    ended_tasks = board.next_number(ended_counter)
    interval = board.limits.distil
    if not interval or ended_tasks < interval or not board.live:
        return
    active = [lesson for lesson in _lessons_in(board, scope) if lesson.state == "active"]
    newest = active[-MAX_FOR_SCRIBE:]
    last_listed = board.get(NUMBERS, last_listed_key) or 0
    if sum(lesson.number > last_listed for lesson in newest) < 2:
        return
    board.put(NUMBERS, ended_counter, 0)
    board.put(NUMBERS, last_listed_key, newest[-1].number)
    listing = "\n".join(f"{lesson.id} ({lesson.kind}): {lesson.text}" for lesson in newest)
    internal = internal_tasks.file(board, task, DISTIL, prompt("duty-distil", {"lessons": listing}))
    internal.learning.lesson_scope = scope
    # The scribe sees only lessons, which have been screened, and none of the subject's files.
    internal.code.base = ""
    internal.code.tree = ""


def add_distilled(board: BoardTransaction, task: Task, report: Distil) -> None:
    """Keep the lessons that the scribe has drawn from several others."""
    for distilled in report.lessons:
        named = _lessons_by_id(board, [id.strip().lower() for id in set(distilled.sources)])
        sources = [lesson for lesson in named if lesson.scope == task.learning.lesson_scope]
        if len(sources) < 2:
            raise Error("Each lesson needs the ids of two or more that were listed.")
        sources.sort(key=lambda source: source.number)
        finding = Finding(
            kind=distilled.kind,
            text=distilled.text,
            origin=f"{task.holder}, out of {', '.join(source.id for source in sources)}",
            confidence=round(sum(source.confidence for source in sources) / len(sources), 4),
        )
        _learn(board, task.learning.lesson_scope, finding, topic=[])


def put_lesson(board: BoardTransaction, request: PutLesson) -> Committed:
    board.require("manage", "Changing what agents are told")
    if request.text is not None:
        if len(request.text) > MAX_TEXT:
            problem = f"A lesson has at most {MAX_TEXT} characters."
            raise coded("too_large", problem, "Write a skill.")
        if len(search.stems(request.text)) < MIN_STEMS:
            raise Error("That says too little for any task to fit it.")
    lesson = _edit(board, request) if request.id else _add_by_hand(board, request)
    return Committed(lesson.id)


def _add_by_hand(board: BoardTransaction, request: PutLesson) -> Lesson:
    if not request.text:
        raise Error("A new lesson needs its text.")
    for lesson in _lessons_in(board, request.scope):
        if lesson.state == "active" and lesson.says(request.text):
            raise Conflict(f"Lesson {lesson.id} says that already.", "Edit it, if you like.")
    finding = Finding(
        kind=request.kind or "best_practice",
        text=request.text,
        origin=board.actor.removeprefix(HUMAN),
        confidence=findings.FROM_PERSON,
    )
    return _add(board, request.scope, finding, topic=[], by_hand=True)


def _edit(board: BoardTransaction, request: PutLesson) -> Lesson:
    lesson = board.get(LESSONS, request.id.strip().lower())
    if not lesson:
        raise NotFound(f"There is no lesson {request.id!r}.", "See `folkmoot lesson list`.")
    if request.text is not None:
        lesson.text = headline(request.text, MAX_TEXT)
        lesson.words = search.stems(request.text)
    if request.state == "active" and lesson.state != "active":
        # It gets a fresh start, or its next failure would end it.
        lesson.confidence = max(lesson.confidence, 0.5)
        lesson.failed = 0
    lesson.state = request.state or lesson.state
    lesson.kind = request.kind or lesson.kind
    lesson.skill = request.skill or lesson.skill
    _save(board, lesson, "edited")
    return lesson
