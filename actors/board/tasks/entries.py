"""What hangs on a task, and what people are told."""

from typing import Literal, cast

import msgspec

from ....storage.content import trees
from ....storage.db.database import Table
from ...agents.control_tools.board_tools import Finding
from .states import Status

Manner = Literal[
    "general",
    "handoff",
    "observation",
    "briefing",
    "decision",
    "approach",
    "rebuttal",
    "rebuttal_response",
    "debate_argument",
    "debate_rebuttal",
    "debate_judgment",
]
Severity = Literal["info", "warning", "critical"]
Judgement = Literal["approved", "needs_revision", "rejected"]


class Entry(msgspec.Struct, kw_only=True, tag_field="entry"):
    """Each kind of entry gives the tag that it is stored under."""

    number: int = 0
    by: str = ""
    time: float = 0
    text: str = ""


class Comment(Entry, kw_only=True, tag="comment"):
    kind: Manner = "general"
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
    verdict: Judgement
    confidence: float
    round: int
    step: str = ""  # Of the gate, if that asked for it.


class Attempt(Entry, kw_only=True, tag="attempt"):
    """Its text gives the grounds for the choice of agent."""

    agent: str
    stage: str = ""
    run: str = ""
    ended: float = 0
    outcome: str = ""


class Checkpoint(Entry, kw_only=True, tag="checkpoint"):
    request: str  # In the one queue.


class Injection(Entry, kw_only=True, tag="injection"):
    """What an agent was told when it took the task up."""

    agent: str
    tokens: int
    lessons: list[str]
    context: str  # A document.


class Move(Entry, kw_only=True, tag="move"):
    """With no `status`, another change."""

    status: Status | None = None


AnyEntry = (
    Comment | Output | Decision | Observation | Review | Attempt | Checkpoint | Injection | Move
)
ENTRIES = Table("task-entry", cast(type[AnyEntry], AnyEntry))  # task|number


class Notice(msgspec.Struct, frozen=True):
    number: int
    time: float
    kind: str
    text: str
    task: str = ""
    mail: str = ""


EVERYONE = "*"
NOTICES = Table("notice", Notice)  # person|number
SEEN = Table("notices-seen", int)  # person
