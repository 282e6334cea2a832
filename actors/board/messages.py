"""What the board is asked, and what it sends."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from ..agents.budgets import Budget
from ..agents.control_tools.board_tools import Confidence, Evidence, Finding
from ..cards import Card
from ..kernel.envelope import Body, Envelope, Kind, SystemMessage
from ..settings.run import Count, Dollars, RunSettings
from .briefing.lessons import Match
from .records import ADDRESS, MainLine
from .tasks.definition import Line, Lines, Pipeline, Prose, TaskDefinition, Word
from .tasks.entries import CommentKind, ReviewOutcome, Severity
from .tasks.states import Status


class Proposal(Body, frozen=True, kw_only=True):
    """A change that the board validates and commits in one turn, or refuses with the reason."""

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
    definition: TaskDefinition = field(name="terms")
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
    keep_merged: bool = False


class Progress(OnTask, frozen=True, kw_only=True):
    """A report of progress. With nothing in it, it is a heartbeat."""

    percent: Annotated[int, Meta(ge=0, le=100)] | None = None
    stage: Word = ""
    note: Line = ""


class AddComment(OnTask, frozen=True, kw_only=True):
    text: Prose
    kind: CommentKind = "general"


class HandOff(OnTask, frozen=True, kw_only=True):
    done: Prose = ""
    decisions: Prose = ""
    next_steps: Prose = ""
    risks: Prose = ""
    needs: Word = ""  # What the next agent must handle.


class AddOutput(OnTask, frozen=True, kw_only=True):
    """Add an output. Content too large for a message is a document that the envelope refers to."""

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
    """Mark an observation as resolved."""

    number: Annotated[int, Meta(ge=1, le=10**9)]


class AddReview(OnTask, frozen=True, kw_only=True):
    outcome: ReviewOutcome = field(name="verdict")
    text: Prose = ""
    confidence: Confidence = 1
    without_work: bool = False


class AddCheckpoint(OnTask, frozen=True, kw_only=True):
    text: Line
    kind: Literal["question", "approval"] = "question"


class Tell(OnTask, frozen=True, kw_only=True):
    """A person's word to the commander of a goal."""

    text: Annotated[str, Meta(max_length=10_000)]


class SetBudget(OnTask, frozen=True, kw_only=True):
    """Change what a goal may spend. 0 tokens, and None for dollars, change nothing."""

    tokens: Count = 0
    dollars: Dollars | None = None


class PutLesson(Proposal, frozen=True, kw_only=True):
    """Change a lesson or, with no `id`, add one."""

    id: Word = ""
    scope: Annotated[str, Meta(max_length=4096)] = field(default="", name="place")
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


class PutLine(Proposal, frozen=True, kw_only=True):
    """Replace a project's main line with one that was made from `before`."""

    project: Word
    before: MainLine | None
    line: MainLine
    reverted: list[str] = []  # The tasks whose work it takes out.
    redo: Word = ""  # A task whose work it takes out, and that is to be done again.
    patch: str = ""  # That work, for the coder.


class PutSchedule(Proposal, frozen=True, kw_only=True):
    """Add a schedule or, with no `cron`, remove it."""

    id: Word
    project: Word = ""
    cron: Word = ""
    zone: Word = "UTC"
    terms: TaskDefinition = TaskDefinition()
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
    """A notification from the runtime, for all people."""

    text: Line


class Serve(Proposal, frozen=True, kw_only=True):
    """A service has started. Those at work get their time afresh."""


class Offer(Body, frozen=True):
    """An invitation to an attached agent, which claims the task or declines it."""

    task: str
    project: str
    round: int
    text: str


class Assigned(Body, frozen=True):
    """The task is claimed for you, or is back with you."""

    task: str
    project: str
    text: str
    receipts: list[str] = []


class Withdrawn(Body, frozen=True):
    """The task is no longer yours: stop working on it."""

    task: str
    project: str
    text: str


class Mentioned(Body, frozen=True):
    task: str
    project: str
    by: str
    text: str
    receipts: list[str] = []


class Letter(Body, frozen=True):
    id: str
    by: str
    kind: str
    title: str
    text: str
    receipts: list[str] = []


def receipts_in(envelope: Envelope) -> list[str]:
    """Return the receipts of the messages that an attached agent reads with this envelope."""
    return envelope.data.get("receipts", []) if envelope.sender == ADDRESS else []


class Due(SystemMessage, frozen=True):
    """A timer. Its slot says what for."""


class Launch(Body, frozen=True, kw_only=True):
    """Sync the project's main line, and work out the tree that a run or a worker starts from."""

    task: str
    project: str
    line: MainLine | None
    tree: str | None  # To go on from. With none, the line.
    # The unaccepted work that it starts early from: each one's task, base and tree.
    early_work: list[tuple[str, str, str]] = field(name="over")
    for_run: bool = field(name="run")  # Otherwise it is for a built-in worker.
    has_own_model: bool = field(name="own_model")  # That worker needs none from the settings.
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
    """The part of a launch's result that is too large for a message."""

    settings: RunSettings = field(name="setup")
    cards: dict[str, Card]
    background: str  # A document, for a worker.


class Launched(SystemMessage, frozen=True):
    """The result of `Launch`."""

    start: str  # A tree.
    line_before: MainLine | None = field(name="was")
    line: MainLine | None
    prepared: str  # A document with a `Prepared`.
    conflicts: str = ""  # The paths at which the early work does not merge.


class FindRecommendedBranch(Body, frozen=True):
    """Find the branch that a run's meeting recommends."""

    TOPIC = "survey"
    run: str


class RecommendedBranch(SystemMessage, frozen=True):
    TOPIC = "surveyed"
    tree: str | None


class Check(Body, frozen=True):
    """Run the review gate's checks on a task's work, as it is stored."""

    task: str
    version: int


class Checked(SystemMessage, frozen=True):
    problems: list[str]


class Merge(Body, frozen=True, kw_only=True):
    """Merge a task's accepted work into its project's main line, and test the result."""

    TOPIC = "land"
    task: str
    settings: str = field(name="setup")  # The run or the scope whose settings the tests run under.
    parallel: int
    line: MainLine
    base: str
    tree: str
    tested: bool  # `tree` is as its meeting saw it.
    verify: list[str]


class MergeResult(SystemMessage, frozen=True):
    """The merged tree, or else the problem that keeps the work off the main line."""

    TOPIC = "landed"
    onto: MainLine
    work: str
    tree: str = ""  # Empty with no problem too, if the main line has a conflict of its own.
    problem: str = ""
    # With a problem, the work's change to the code, for the coder who makes it again.
    patch: str = field(default="", name="earlier")
    # The main line as the merge found it or, with a `tree`, as it is with the work.
    line: MainLine | None = None
