"""Lessons: what earlier work has taught, which of them fit a task, and how they earn trust."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec
import xxhash

from ....storage.content import search
from ....storage.db.database import Table, Txn
from ....storage.text import folded
from ...agents.control_tools.board_tools import Finding
from ..records import INDEX

EVERYWHERE = ""  # The place of a lesson that holds in all.
MAX_TOLD = 5
PROVEN = 0.8
ALIKE = 0.6  # The share of their stems that a rewording has in common with a lesson.
ARTICLES = ("a", "an", "the")
NEGATION = re.compile(r"\b(?:not?|never|nor|none|cannot|without|avoid|\w+n['\u2019]t)\b", re.I)
LessonState = Literal["active", "deprecated", "retired"]


class Lesson(msgspec.Struct, kw_only=True):
    id: str
    number: int
    scope: str = msgspec.field(name="place")
    kind: Finding
    text: str
    origins: list[str]  # One for each time that it was learned.
    confidence: float
    state: LessonState = "active"
    helped: int = 0
    failed: int = 0
    skill: str = ""  # That it has become.
    updated: float
    words: list[str]  # The stems of its text,
    topic: list[str]  # and of the titles of the tasks that taught it.

    def rate(self, *, helped: bool) -> None:
        """A quarter of the way to certainty, or to nothing."""
        self.confidence = round(self.confidence + (helped - self.confidence) / 4, 4)
        self.helped, self.failed = self.helped + helped, self.failed + (not helped)
        if self.state == "active" and self.confidence < 0.3 and self.failed >= 3:
            self.state = "deprecated"

    def says(self, text: str) -> bool:
        """Word for word, since one word can make it another lesson, or its opposite."""
        return _wording(text) == _wording(self.text)

    def is_like(self, text: str, stems: set[str]) -> bool:
        if len(NEGATION.findall(text)) != len(NEGATION.findall(self.text)):
            return False
        return len(stems.intersection(self.words)) >= ALIKE * len(stems.union(self.words))


def _wording(text: str) -> list[str]:
    words = (word.rstrip(".,;:!") for word in folded(text).split())
    return [word for word in words if word not in ARTICLES]


LESSONS = Table("lesson", Lesson)


def shelf(place: str) -> str:
    """In the board's index. A path can be longer than a key."""
    return f"lesson|{xxhash.xxh3_64_hexdigest(place.encode(errors='replace'))}|"


def in_scope(txn: Txn, place: str) -> Iterator[Lesson]:
    for where in dict.fromkeys((place, EVERYWHERE)):
        yield from filter(None, (LESSONS.get(txn, id) for id in INDEX.values(txn, shelf(where))))


class Match(msgspec.Struct, frozen=True):
    id: str
    text: str  # As an agent is told it.
    shared: list[str]


def matching(txn: Txn, place: str, text: str) -> list[Match]:
    """Two stems in common, and a fair share of either side's, so that length alone fits nothing."""
    asked, found = set(search.stems(text)), list[tuple[float, int, Match]]()
    for lesson in (lesson for lesson in in_scope(txn, place) if lesson.state == "active"):
        own = {*lesson.words, *lesson.topic}
        if len(shared := own & asked) >= 2:
            share = max(len(shared) / len(own), len(shared) / len(asked) / 2)
            said = f"{lesson.kind.replace('_', ' ').capitalize()}: {lesson.text}"
            mark = f"[{lesson.id}, from {lesson.origins[0]}, confidence {lesson.confidence:.2f}]"
            match = Match(lesson.id, f"{said} {mark}", sorted(shared))
            found += [(share * lesson.confidence, lesson.number, match)] * (share >= 0.15)
    return [match for *_, match in sorted(found, key=lambda f: f[:2], reverse=True)[:MAX_TOLD]]
