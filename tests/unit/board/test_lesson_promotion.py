"""When a lesson may become a skill, and the skill that it becomes."""

import pytest
from folkmoot.actors.agents import skills
from folkmoot.actors.board.briefing import promotion
from folkmoot.actors.board.briefing.lessons import Lesson
from folkmoot.storage.errors import Conflict, Error

TEXT = "Close the ledger before migrating accounts between banks."


def lesson(confidence=0.8, state="active"):
    return Lesson(
        id="l1",
        number=1,
        scope="",
        kind="pitfall",
        text=TEXT,
        origins=["task a", "task b"],
        confidence=confidence,
        state=state,
        updated=0,
        words=[],
        topic=[],
    )


def test_an_active_lesson_is_proven_from_the_threshold_on():
    assert promotion.is_proven(lesson(0.8))
    assert not promotion.is_proven(lesson(0.79))


@pytest.mark.parametrize("state", ["deprecated", "retired"])
def test_a_lesson_that_is_not_active_is_refused_however_certain(state):
    with pytest.raises(Conflict, match=f"l1 is {state}"):
        promotion.require_proven(lesson(1, state))


def test_the_draft_is_a_valid_skill_that_says_where_it_came_from():
    name = promotion.default_skill_name(lesson())
    assert name.startswith("close-ledger-") and name.count("-") == 3
    text = promotion.draft_skill(lesson(), name, "principle")
    skill = skills.parse(text, name)
    assert (skill.status, skill.kind, skill.description) == ("draft", "principle", TEXT)
    assert "Learned from task a; task b." in text


@pytest.mark.parametrize("name", ["", "two words", "../up", "x" * 65])
def test_a_draft_needs_a_valid_name(name):
    with pytest.raises(Error, match="cannot be a skill's name"):
        promotion.draft_skill(lesson(), name, "principle")
