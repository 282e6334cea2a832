"""When a lesson may become a skill, and the skill that it becomes."""

from ....storage.content import search
from ....storage.errors import Conflict, Error
from ....storage.text import headline
from ...agents import skills
from ...agents.skills import SkillKind
from .lessons import PROVEN, Lesson


def is_proven(lesson: Lesson) -> bool:
    return lesson.state == "active" and lesson.confidence >= PROVEN


def require_proven(lesson: Lesson) -> None:
    if not is_proven(lesson):
        raise Conflict(
            f"{lesson.id} is {lesson.state}, with a confidence of {lesson.confidence:.2f}.",
            f"An active one is proven at {PROVEN}. Or write the skill yourself.",
        )


def default_skill_name(lesson: Lesson) -> str:
    words = search.keywords(lesson.text)[:4]
    return "-".join(words)[:64].lower().removesuffix("-")


def draft_skill(lesson: Lesson, name: str, kind: SkillKind) -> str:
    """Return the text of the skill's SKILL.md."""
    if not skills.NAME.fullmatch(name):
        raise Error(f"{name!r} cannot be a skill's name.", "Use up to 64 letters, digits and -.")
    metadata = {"status": "draft", "kind": kind, "lesson": lesson.id}
    head = {"name": name, "description": headline(lesson.text, 200), "metadata": metadata}
    return skills.render(head, f"{lesson.text}\n\nLearned from {'; '.join(lesson.origins)}.")
