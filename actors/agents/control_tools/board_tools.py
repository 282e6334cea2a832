"""A general worker's tools for the board, and those that end its turn on a task."""

from typing import Annotated, Literal

from msgspec import Meta

from ...tools.base import Arguments
from .reports import Brief, Part, Report

Said = Annotated[str, Meta(min_length=1, max_length=15_000)]
Short = Annotated[str, Meta(min_length=1, max_length=100)]
Finding = Literal["pitfall", "best_practice", "environment", "pattern", "decision"]
Confidence = Annotated[float, Meta(ge=0, le=1)]


class Posting(Arguments, frozen=True):
    """Arguments that go to whoever gave the assignment, whose answer is their result."""


class ReadBoard(Posting, frozen=True):
    """List your project's tasks or, given a task's id, read it with its outputs."""

    NAME = "read_board"
    task: Annotated[str, Meta(max_length=100)] = ""


class Comment(Posting, frozen=True):
    """Comment on your task. @name notifies a person or an agent."""

    NAME = "comment"
    text: Said


class AddOutput(Posting, frozen=True):
    """Hand a file of your workspace in as an output of your task."""

    NAME = "add_output"
    title: Short
    path: Brief


class RecordDecision(Posting, frozen=True):
    """Record a choice that others will build on."""

    NAME = "record_decision"
    text: Brief
    grounds: Brief
    alternatives: Annotated[list[Brief], Meta(max_length=10)] = []


class Observe(Posting, frozen=True):
    """Share a finding, a constraint that you met, or a gap in your skill. With `lesson`, it is
    kept for those who get a similar task later."""

    NAME = "observe"
    text: Brief
    severity: Literal["info", "warning", "critical"] = "info"
    lesson: Literal["", Finding] = ""


class ReportProgress(Posting, frozen=True):
    """Say how far you are."""

    NAME = "progress"
    percent: Annotated[int, Meta(ge=0, le=100)]
    note: Annotated[str, Meta(max_length=2000)] = ""
    stage: Annotated[str, Meta(max_length=100)] = ""


class Mail(Posting, frozen=True):
    """Send one person or agent a mail."""

    NAME = "send_mail"
    to: Short
    title: Short
    text: Said


class Proof(Part, frozen=True):
    must_have: Annotated[int, Meta(ge=1, le=1000)]
    quote: Brief


Evidence = Annotated[list[Proof], Meta(max_length=100)]


class Finish(Report, frozen=True):
    """Hand the task in for review. `summary` is what you found or made, and `outputs` are the
    paths of files that you hand in. `evidence` gives, for each must-have's number, a line copied
    from your work that meets it. `confidence` is from 0 to 1."""

    NAME = "finish"
    summary: Said
    confidence: Confidence
    outputs: Annotated[list[Brief], Meta(max_length=20)] = []
    evidence: Evidence = []


class Rebut(Report, frozen=True):
    """Only if a reviewer is mistaken: say why your work is right as it is."""

    NAME = "rebut"
    text: Said


class Verdict(Report, frozen=True):
    """End your review. Unless you approve, `text` says what must change."""

    NAME = "verdict"
    verdict: Literal["approved", "needs_revision", "rejected"]
    text: Said
    confidence: Confidence


class HandOver(Report, frozen=True):
    """Pass the task to another agent. `needs` is what it must handle, such as research or docs."""

    NAME = "hand_off"
    done: Brief
    decisions: Brief
    next_steps: Brief
    risks: Brief
    needs: Short


class Subtask(Part, frozen=True):
    title: Short
    description: Said
    type: Short


class Delegate(Report, frozen=True):
    """File subtasks for others, out of your own budget, and wait for their results. `type` is
    research, data, docs or review."""

    NAME = "delegate"
    subtasks: Annotated[list[Subtask], Meta(min_length=1, max_length=10)]


class AskPerson(Report, frozen=True):
    """Wait for a person's answer or approval, only if you cannot go on without."""

    NAME = "ask_person"
    text: Brief
    kind: Literal["question", "approval"] = "question"
