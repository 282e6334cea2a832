"""What the board is asked, and what it sends."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ..agents.budgets import Budget
from ..agents.postings import Confidence, Evidence, Finding
from ..kernel.cards import Card
from ..kernel.envelope import Body, Inner, Kind
from ..settings import Setup
from .entries import Judgement, Manner, Severity
from .lessons import Match
from .records import Line, Lines, MainLine, Pipeline, Prose, Terms, Word
from .states import Status


class Proposal(Body, frozen=True, kw_only=True):
    """It is validated and committed in one turn, or refused with the reason."""

    KIND = Kind.QUERY


class Committed(Body, frozen=True):
    KIND = Kind.RESPONSE
    id: str
    number: int = 0  # Of the entry, or how many there were.


class OnTask(Proposal, frozen=True, kw_only=True):
    task: Word
    version: Annotated[int, Meta(ge=0, description="Refuse it if the task has changed.")] = 0

    def summary(self) -> str:
        return self.task


class FileTask(Proposal, frozen=True, kw_only=True):
    terms: Terms
    id: Word = ""
    project: Word = ""
    parent: Word = ""
    pipeline: Pipeline | None = None
    budget: Budget | None = None  # For a goal.


class ChangeTask(OnTask, frozen=True, kw_only=True):
    changes: dict[str, Any]


class Claim(OnTask, frozen=True, kw_only=True):
    pass


class Decline(OnTask, frozen=True, kw_only=True):
    pass


class SetStatus(OnTask, frozen=True, kw_only=True):
    status: Status
    reason: Prose = ""
    confidence: Confidence = 1
    evidence: Evidence = []
    without_work: bool = False


class Progress(OnTask, frozen=True, kw_only=True):
    """With nothing in it, a heartbeat."""

    percent: Annotated[int, Meta(ge=0, le=100)] | None = None
    stage: Word = ""
    note: Line = ""


class AddComment(OnTask, frozen=True, kw_only=True):
    text: Prose
    kind: Manner = "general"


class HandOff(OnTask, frozen=True, kw_only=True):
    done: Prose = ""
    decisions: Prose = ""
    next_steps: Prose = ""
    risks: Prose = ""
    needs: Word = ""  # What the next agent must handle.


class AddOutput(OnTask, frozen=True, kw_only=True):
    """Content that is too large for a message is a document that the envelope refers to."""

    title: Annotated[str, Meta(max_length=300)]
    content: str | None = None
    path: Annotated[str, Meta(max_length=4096)] = ""


class AddDecision(OnTask, frozen=True, kw_only=True):
    text: Prose
    grounds: Prose = ""
    alternatives: Lines = []


class AddObservation(OnTask, frozen=True, kw_only=True):
    text: Prose
    severity: Severity = "info"
    lesson: Literal["", Finding] = ""


class Resolve(OnTask, frozen=True, kw_only=True):
    number: Annotated[int, Meta(ge=1, le=10**9)]


class AddReview(OnTask, frozen=True, kw_only=True):
    verdict: Judgement
    text: Prose = ""
    confidence: Confidence = 1
    without_work: bool = False


class AddCheckpoint(OnTask, frozen=True, kw_only=True):
    text: Line
    kind: Literal["question", "approval"] = "question"


class Tell(OnTask, frozen=True, kw_only=True):
    """A person's word to the commander of a goal."""

    text: Annotated[str, Meta(max_length=10_000)]


class PutLesson(Proposal, frozen=True, kw_only=True):
    """With no `id`, a new one."""

    id: Word = ""
    place: Annotated[str, Meta(max_length=4096)] = ""
    text: Line | None = None
    kind: Finding | None = None
    state: Literal["active", "retired"] | None = None
    skill: Word = ""


class ArchiveTask(OnTask, frozen=True, kw_only=True):
    archived: bool = True


class ArchiveDone(Proposal, frozen=True, kw_only=True):
    project: Word


class MoveTask(OnTask, frozen=True, kw_only=True):
    to: Word


class PutProject(Proposal, frozen=True, kw_only=True):
    id: Word
    changes: dict[str, Any]
    new: bool = False


class PutSchedule(Proposal, frozen=True, kw_only=True):
    """With no `cron`, it is removed."""

    id: Word
    project: Word = ""
    cron: Word = ""
    zone: Word = "UTC"
    terms: Terms = Terms()
    pipeline: Pipeline | None = None


class SendMail(Proposal, frozen=True, kw_only=True):
    to: Word = ""
    title: Annotated[str, Meta(max_length=300)] = ""
    text: Prose = ""
    kind: Literal["request", "notice"] | None = None
    in_reply_to: Word = ""


class ReadMail(Proposal, frozen=True, kw_only=True):
    """Mark a thread as read."""

    id: Word


class ForgetPerson(Proposal, frozen=True, kw_only=True):
    """Take the mail, notifications and tasks of someone who is removed away from their name."""

    address: Word


class Alert(Proposal, frozen=True, kw_only=True):
    """From the runtime, for the people."""

    text: Line


class Serve(Proposal, frozen=True, kw_only=True):
    """A service has started. Those at work get their time afresh."""


class Offer(Body, frozen=True):
    """Claim it, or decline it."""

    task: str
    project: str
    round: int
    text: str


class Assigned(Body, frozen=True):
    """The task is claimed for you, or is back with you."""

    task: str
    project: str
    text: str


class Withdrawn(Body, frozen=True):
    """Stop working on it."""

    task: str
    project: str
    text: str


class Mentioned(Body, frozen=True):
    task: str
    project: str
    by: str
    text: str


class Letter(Body, frozen=True):
    id: str
    by: str
    kind: str
    title: str
    text: str


class Due(Inner, frozen=True):
    """A timer. Its slot says what for."""


class Launch(Body, frozen=True, kw_only=True):
    """Read the project's settings, and work out the tree that a run or a worker starts from."""

    task: str
    project: str
    line: MainLine | None
    tree: str | None  # To go on from. With none, the line.
    over: list[tuple[str, str, str]]  # Provisional work: each one's task, base and tree.
    run: bool
    own_model: bool
    requirement: str  # A document.


class Background(msgspec.Struct, frozen=True, kw_only=True):
    """What an agent may be told that is not on the board."""

    guardrails: dict[str, str]  # Their actions.
    lessons: list[Match]
    skills: dict[str, str]  # Their descriptions.
    skipped: list[str] = []  # What could not be read, and why.
    protocol: tuple[str, str] = ("", "")  # Its name and its text.
    workspace: str = ""
    knowledge: list[tuple[str, str]] = []
    pipelines: dict[str, Pipeline] = {}  # By type of task.


class Prepared(msgspec.Struct, frozen=True):
    setup: Setup
    cards: dict[str, Card]
    background: str  # A document, for a worker.


class Launched(Inner, frozen=True):
    start: str
    was: MainLine | None
    line: MainLine | None
    prepared: str  # A document.
    conflicts: str = ""  # Within the provisional work.


class Survey(Body, frozen=True):
    """Find the branch that a run's meeting recommends."""

    run: str


class Surveyed(Inner, frozen=True):
    tree: str | None


class Check(Body, frozen=True):
    """Put a task's work, as it is stored, to the gate's checks."""

    task: str
    version: int


class Checked(Inner, frozen=True):
    problems: list[str]
