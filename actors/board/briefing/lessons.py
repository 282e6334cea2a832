"""Lessons: what earlier work has taught, which of them fit a task, and how they earn trust."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from ....storage.content import search
from ....storage.db.database import Table, Txn
from ....storage.text import folded
from ...agents.control_tools.board_tools import Finding
from .. import index
from ..records import INDEX

EVERYWHERE = ""  # The scope of a lesson that holds in all projects.
MAX_MATCHES = 5
MIN_STEMS = 2  # That a lesson must have in common with a task, and so must have at all.
MIN_OVERLAP = 0.15
PROVEN = 0.8  # The confidence from which a lesson counts as proven.
ALIKE = 0.6  # The share of their stems that a rewording has in common with a lesson.
ARTICLES = ("a", "an", "the")
NEGATION = re.compile(r"\b(?:not?|never|nor|none|cannot|without|avoid|\w+n['\u2019]t)\b", re.I)
LessonState = Literal["active", "deprecated", "retired"]


class Lesson(msgspec.Struct, kw_only=True):
    id: str
    number: int
    scope: str = msgspec.field(name="place")  # A directory, `general` or `EVERYWHERE`.
    kind: Finding
    text: str
    origins: list[str]  # One for each time that it was learned.
    confidence: float
    state: LessonState = "active"
    helped: int = 0
    failed: int = 0
    skill: str = ""  # The skill that it has become.
    updated: float
    words: list[str]  # The stems of its text,
    topic: list[str]  # and of the titles of the tasks that taught it.
    by_hand: bool = False  # A person added it. Any other may tell of some coder's work.

    @property
    def all_stems(self) -> set[str]:
        return {*self.words, *self.topic}

    def rate(self, *, helped: bool) -> None:
        """Move the confidence a quarter of the way to certainty, or to nothing."""
        if helped:
            self.helped += 1
        else:
            self.failed += 1
        target = 1 if helped else 0
        self.confidence = round(self.confidence + (target - self.confidence) / 4, 4)
        if self.state == "active" and self.confidence < 0.3 and self.failed >= 3:
            self.state = "deprecated"

    def says(self, text: str) -> bool:
        """Compare word for word, since one word can make another lesson, or the opposite."""
        return _wording(text) == _wording(self.text)

    def is_like(self, text: str, stems: set[str]) -> bool:
        """Whether `text`, whose stems are given, is a rewording of the lesson."""
        if len(NEGATION.findall(text)) != len(NEGATION.findall(self.text)):
            return False
        return len(stems.intersection(self.words)) >= ALIKE * len(stems.union(self.words))


def _wording(text: str) -> list[str]:
    words = (word.rstrip(".,;:!") for word in folded(text).split())
    return [word for word in words if word not in ARTICLES]


LESSONS = Table("lesson", Lesson)


def in_scope(txn: Txn, scope: str) -> Iterator[Lesson]:
    """Yield the lessons of one scope, and then those that hold everywhere."""
    for where in dict.fromkeys((scope, EVERYWHERE)):
        for id in INDEX.values(txn, index.lessons(where)):
            if lesson := LESSONS.get(txn, id):
                yield lesson


class Match(msgspec.Struct, frozen=True):
    """A lesson that fits a task."""

    id: str
    text: str  # As an agent is told it.
    shared: list[str]  # The stems that it has in common with the task.
    by_hand: bool = False


def matching(txn: Txn, scope: str, text: str) -> list[Match]:
    """Return the active lessons that fit `text` best, by their overlap and their confidence."""
    stems = set(search.stems(text))
    active = (lesson for lesson in in_scope(txn, scope) if lesson.state == "active")
    fitting = [lesson for lesson in active if _overlap(lesson, stems) >= MIN_OVERLAP]
    fitting.sort(
        key=lambda lesson: (_overlap(lesson, stems) * lesson.confidence, lesson.number),
        reverse=True,
    )
    return [
        Match(lesson.id, _as_told(lesson), sorted(lesson.all_stems & stems), lesson.by_hand)
        for lesson in fitting[:MAX_MATCHES]
    ]


def _overlap(lesson: Lesson, stems: set[str]) -> float:
    """Return the common stems as a share of either side's, so that length alone fits nothing."""
    lesson_stems = lesson.all_stems
    shared = len(lesson_stems & stems)
    if shared < MIN_STEMS:
        return 0
    return max(shared / len(lesson_stems), shared / len(stems) / 2)


def _as_told(lesson: Lesson) -> str:
    kind = lesson.kind.replace("_", " ").capitalize()
    source = f"[{lesson.id}, from {lesson.origins[0]}, confidence {lesson.confidence:.2f}]"
    return f"{kind}: {lesson.text} {source}"
