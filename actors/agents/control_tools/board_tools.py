"""A built-in worker's tools for the board, and those that end its assignment."""

from typing import Annotated, Literal

from msgspec import Meta

from ...tools.base import Arguments
from .reports import Paragraph, Part, Report

LongText = Annotated[str, Meta(min_length=1, max_length=15_000)]
Label = Annotated[str, Meta(min_length=1, max_length=100)]
Finding = Literal["pitfall", "best_practice", "environment", "pattern", "decision"]
Confidence = Annotated[float, Meta(ge=0, le=1)]


class BoardTool(Arguments, frozen=True):
    """A tool whose call goes to whoever gave the assignment. The answer is its result."""


class ReadBoard(BoardTool, frozen=True):
    """List your project's tasks or, given a task's id, read it with its outputs."""

    NAME = "read_board"
    task: Annotated[str, Meta(max_length=100)] = ""


class Comment(BoardTool, frozen=True):
    """Comment on your task. @name notifies a person or an agent."""

    NAME = "comment"
    text: LongText


class AddOutput(BoardTool, frozen=True):
    """Hand a file of your workspace in as an output of your task."""

    NAME = "add_output"
    title: Label
    path: Paragraph


class RecordDecision(BoardTool, frozen=True):
    """Record a choice that others will build on."""

    NAME = "record_decision"
    text: Paragraph
    grounds: Paragraph
    alternatives: Annotated[list[Paragraph], Meta(max_length=10)] = []


class Observe(BoardTool, frozen=True):
    """Share a finding, a constraint that you met, or a gap in your skill. With `lesson`, it is
    kept for those who get a similar task later."""

    NAME = "observe"
    text: Paragraph
    severity: Literal["info", "warning", "critical"] = "info"
    lesson: Literal["", Finding] = ""


class ReportProgress(BoardTool, frozen=True):
    """Say how far you are."""

    NAME = "progress"
    percent: Annotated[int, Meta(ge=0, le=100)]
    note: Annotated[str, Meta(max_length=2000)] = ""
    stage: Annotated[str, Meta(max_length=100)] = ""


class Mail(BoardTool, frozen=True):
    """Send one person or agent a mail."""

    NAME = "send_mail"
    to: Label
    title: Label
    text: LongText
    in_reply_to: Annotated[str, Meta(max_length=100)] = ""


class Proof(Part, frozen=True):  # A line of the work that meets a must-have.
    must_have: Annotated[int, Meta(ge=1, le=1000)]
    quote: Paragraph


Evidence = Annotated[list[Proof], Meta(max_length=100)]


class Finish(Report, frozen=True):
    """Hand the task in for review. `summary` is what you found or made, and `outputs` are the
    paths of files that you hand in. `evidence` gives, for each must-have's number, a line copied
    from your work that meets it. `confidence` is from 0 to 1."""

    NAME = "finish"
    summary: LongText
    confidence: Confidence
    outputs: Annotated[list[Paragraph], Meta(max_length=20)] = []
    evidence: Evidence = []


class Rebut(Report, frozen=True):
    """Only if a reviewer is mistaken: say why your work is right as it is."""

    NAME = "rebut"
    text: LongText


class SubmitReview(Report, frozen=True):
    """End your review. Unless you approve, `text` says what must change."""

    NAME = "verdict"
    verdict: Literal["approved", "needs_revision", "rejected"]
    text: LongText
    confidence: Confidence


class HandOver(Report, frozen=True):
    """Pass the task to another agent. `needs` is what it must handle, such as research or docs."""

    NAME = "hand_off"
    done: Paragraph
    decisions: Paragraph
    next_steps: Paragraph
    risks: Paragraph
    needs: Label


class Subtask(Part, frozen=True):
    title: Label
    description: LongText
    type: Label


class Delegate(Report, frozen=True):
    """File subtasks for others, out of your own budget, and wait for their results. `type` is
    research, data, docs or review."""

    NAME = "delegate"
    subtasks: Annotated[list[Subtask], Meta(min_length=1, max_length=10)]


class AskPerson(Report, frozen=True):
    """Wait for a person's answer or approval, only if you cannot go on without."""

    NAME = "ask_person"
    text: Paragraph
    kind: Literal["question", "approval"] = "question"
