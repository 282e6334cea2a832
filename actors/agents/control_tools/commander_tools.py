"""The tools of the commander and the scribe."""

from typing import Annotated, Literal

from msgspec import Meta

from .board_tools import BoardTool, Confidence, Finding, Label, LongText
from .reports import Paragraph, Part, Report

Paragraphs = Annotated[list[Paragraph], Meta(max_length=20)]
Numbers = Annotated[list[int], Meta(max_length=50)]
Names = Annotated[list[Label], Meta(max_length=100)]


class Frame(Report, frozen=True):
    """Say what the person wants, as far as you can tell. Each must-have is one result that can
    be checked. `ambiguity` is how open their words are, and `confidence` how sure you are of
    your reading, both from 0 to 1. At 0.8 or less, give `questions` for them."""

    NAME = "frame"
    goal: Paragraph
    intent: Paragraph
    end_state: Paragraph
    must_haves: Annotated[list[Paragraph], Meta(min_length=1, max_length=20)]
    constraints: Paragraphs
    ambiguity: Confidence
    confidence: Confidence
    questions: Annotated[list[Paragraph], Meta(max_length=5)]


class Planned(Part, frozen=True):
    """One task of a plan."""

    id: Label
    title: Label
    description: LongText
    type: Label
    covers: Numbers
    after: Names = []
    risk: Literal["low", "standard", "high", "extreme"] = "standard"
    verify: Paragraphs = []
    assignee: Annotated[str, Meta(max_length=100)] = ""


class Propose(Report, frozen=True):
    """Propose a plan, or a change to it. Each of `tasks` is added, or replaces the one with its
    `id`, and all others stay. `covers` are the numbers of the must-haves that its result will
    show, `after` the ids that it waits for, and `verify` shell commands that must succeed on it.
    `drop` cancels tasks. `new_must_haves` is only for what a person has asked for since the goal
    was framed, and `waive` asks to give some up."""

    NAME = "plan"
    reason: Paragraph
    tasks: Annotated[list[Planned], Meta(max_length=200)]
    drop: Names = []
    new_must_haves: Paragraphs = []
    waive: Numbers = []


class KeepPlan(Report, frozen=True):
    """Keep your draft as it is, and say where it is weakest."""

    NAME = "keep_plan"
    weaknesses: Paragraph


class Briefing(Report, frozen=True):
    """Tell the people how things stand, or answer them, in a few plain words. Then wait."""

    NAME = "brief"
    text: Paragraph


class Conclude(Report, frozen=True):
    """Report on the goal, for acceptance. `review` is your own: what is weak or left out."""

    NAME = "report"
    text: LongText
    review: Paragraph
    confidence: Confidence


class Reassign(BoardTool, frozen=True):
    """Have a task that nobody took, or that has no retry left, tried again by `assignee`."""

    NAME = "reassign"
    task: Label
    hint: Paragraph
    assignee: Annotated[str, Meta(max_length=100)] = ""


class Distilled(Part, frozen=True):
    """A lesson that is drawn from several others."""

    kind: Finding
    text: Paragraph
    sources: Annotated[list[Label], Meta(min_length=2, max_length=20)]


class Distil(Report, frozen=True):
    """Give what several lessons teach together, each with their ids as `sources`, or nothing."""

    NAME = "distil"
    lessons: Annotated[list[Distilled], Meta(max_length=5)]
