"""The entries of a task's thread, and the notifications that people get."""

from typing import Literal, cast

import msgspec

from ....storage.content import trees
from ....storage.db.database import Table, numbered
from ...agents.control_tools.board_tools import Finding
from .states import Status

CommentKind = Literal[
    "general",
    "handoff",
    "observation",
    "briefing",
    "decision",
    "steer",
    "approach",
    "rebuttal",
    "rebuttal_response",
    "debate_argument",
    "debate_rebuttal",
    "debate_judgment",
]
Severity = Literal["info", "warning", "critical"]
ReviewOutcome = Literal["approved", "needs_revision", "rejected"]


class ReadMark(msgspec.Struct, kw_only=True):
    """Whether the agent that some words are for has read them."""

    to: str = ""  # An agent or a run's role. Empty for whoever does the work.
    state: Literal["unread", "read", "unheard"] = "unread"  # Nobody can read what is unheard.
    note: str = ""  # For people: who has read it, when it will be read, or why it will not.
    read_by: list[str] = []


class Entry(msgspec.Struct, kw_only=True, tag_field="entry"):
    """One item in a task's thread. Each subclass gives the tag that it is stored under."""

    number: int = 0
    by: str = ""
    time: float = 0
    text: str = ""
    read_marks: list[ReadMark] = []

    @property
    def notice(self) -> str:
        return " ".join(mark.note for mark in self.read_marks)


class Comment(Entry, kw_only=True, tag="comment"):
    kind: CommentKind = "general"
    mentions: list[str] = []


class Output(Entry, kw_only=True, tag="output"):
    title: str
    name: str
    file: trees.Entry


class Decision(Entry, kw_only=True, tag="decision"):
    grounds: str
    alternatives: list[str] = []


class Observation(Entry, kw_only=True, tag="observation"):
    severity: Severity
    resolved_by: str = ""
    lesson: Literal["", Finding] = ""


class Review(Entry, kw_only=True, tag="review"):
    outcome: ReviewOutcome = msgspec.field(name="verdict")
    confidence: float
    round: int
    step: str = ""  # Of the gate, if that asked for it.


class Attempt(Entry, kw_only=True, tag="attempt"):
    """One agent's try at the task. `text` says why that agent was chosen."""

    agent: str
    stage: str = ""
    run: str = ""
    ended: float = 0
    outcome: str = ""


class Checkpoint(Entry, kw_only=True, tag="checkpoint"):
    request: str  # Its id in the queue of requests for a person.


class Injection(Entry, kw_only=True, tag="injection"):
    """What an agent was told when it took the task up."""

    agent: str
    tokens: int
    lessons: list[str]
    context: str  # A document.


class Move(Entry, kw_only=True, tag="move"):
    """A change of status or, with no `status`, another change to the task."""

    status: Status | None = None


AnyEntry = (
    Comment | Output | Decision | Observation | Review | Attempt | Checkpoint | Injection | Move
)
ENTRIES = Table("task-entry", cast(type[AnyEntry], AnyEntry))  # task|number


def entry_key(task_id: str, number: int) -> str:
    return f"{task_id}|{numbered(number)}"


class Notice(msgspec.Struct, frozen=True):
    number: int
    time: float
    kind: str
    text: str
    task: str = ""
    mail: str = ""
    project: str = ""  # If it is about a main line.


EVERYONE = "*"
NOTICES = Table("notice", Notice)  # person|number
SEEN = Table("notices-seen", int)  # person
