"""Choosing the lessons' scope, the protocol's subject and the knowledge for a worker's task."""

from typing import NamedTuple

from ....storage.content import search
from ...agents.knowledge import Passage
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import briefs, context

MAX_PASSAGES = 3
MIN_SHARED_STEMS = 2
# A worker is told the guide for agents anyway, and a skill only on demand.
TOLD_ELSEWHERE = ("agents.md:", ".agents/")


class Topic(NamedTuple):
    task_type: str  # Which names the review protocol.
    lesson_scope: str
    query: str  # What lessons and knowledge must fit. If it is empty, none are looked up.


def topic_of(board: BoardTransaction, task: Task) -> Topic:
    """Return a task's topic, which for an internal task is that of the task that it is about."""
    subject = board.task(task.definition.about) if task.meta.internal_kind else task
    query = briefs.gist(subject) if context.uses_lessons(task) else ""
    return Topic(subject.definition.type, board.lesson_scope_of(task), query)


def best_passages(passages: list[Passage], query: str) -> list[Passage]:
    candidates = [each for each in passages if not each.source.lower().startswith(TOLD_ELSEWHERE)]
    keywords = " ".join(search.keywords(query))
    ranked = search.rank([each.text for each in candidates], keywords, MAX_PASSAGES)
    stems = set(search.stems(query))
    return [
        candidates[index]
        for index in ranked
        if len(stems.intersection(search.stems(candidates[index].text))) >= MIN_SHARED_STEMS
    ]
