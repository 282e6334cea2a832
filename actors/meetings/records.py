"""A meeting, its decisions, and the messages that make one."""

from collections.abc import Collection
from typing import Annotated, Literal, get_args

import msgspec

from ...storage.db.database import Table, Txn
from ...storage.errors import Error
from ..kernel.envelope import Body, Kind
from .strategy import Strategy

Verb = Literal[
    "accept",
    "resume",
    "abandon",
    "fork",
    "adjust-requirement",
    "adjust-strategy",
    "escalate",
    "terminate",
]
# What a person may be granted to decide on: a kind of suspension, the spec, the whole run, or
# writing into a coder's workspace.
Matter = Literal["review", "technical", "cognitive", "risk", "spec", "run", "edits"]


def matters_allowed_by(capabilities: Collection[str]) -> list[str]:
    """Return what someone may decide on, given the capabilities on their card."""
    if "manage" in capabilities:
        return [*get_args(Matter), "escalated"]
    return [matter for matter in get_args(Matter) if f"decide:{matter}" in capabilities]


class Decide(Body, frozen=True, kw_only=True):
    KIND = Kind.DECISION
    meeting: str
    verb: Verb
    target: str = ""  # A branch, `pm` or `tester`; for a fork, a snapshot will do too.
    prompt: str = ""
    into: str = "main"
    replace: bool = False  # Take the target's files as they are, and merge nothing.
    allow: bool = False  # Let a held step run.
    edits: bool = False  # Write the scratch edits into the coder's workspace.
    test_changes: list[str] = []  # With accept: files whose change by the coder is accepted too.
    overrule: bool = False  # Reverse another person's decision of this meeting.
    strategy: Strategy = Strategy()
    by: str = ""  # The chair fills in this and `may`.
    may: list[str] = []

    def summary(self) -> str:
        return f"{self.verb} {self.target}"


class Decided(Body, frozen=True):
    """A decision was carried out."""

    KIND = Kind.RESPONSE
    target: str
    outcome: str
    closes: bool

    def summary(self) -> str:
        return self.outcome


class MeetingDecision(msgspec.Struct, frozen=True):
    by: str
    time: float
    verb: Verb
    target: str
    prompt: str
    outcome: str


class Convene(Body, frozen=True):
    """Open a meeting. The envelope refers to the materials, which are frozen as they are."""

    KIND = Kind.MEETING_CALL
    meeting: str
    reason: str
    invited: list[str]
    remind_after: float
    snapshot: str  # The one that led to it.
    task: str = ""
    closed: bool = False  # It is only put on record, and calls nobody.

    def summary(self) -> str:
        return self.reason


class Adjourn(Body, frozen=True):
    """Close the open meeting without a decision."""

    KIND = Kind.MEETING_CALL
    why: str


class Opened(Body, frozen=True):
    KIND = Kind.RESPONSE
    meeting: str
    closed: bool = False  # As `Convene` asked.
    reason: str = ""  # As `Convene` gave it.

    def summary(self) -> str:
        return self.meeting


class Meeting(msgspec.Struct, kw_only=True):
    id: str
    run: str
    reason: str
    materials: str
    snapshot: str
    invited: list[str]
    opened: float
    task: str = ""  # If it is on a task's deadlock, and not on a run.
    earlier: list[str] = []  # The meetings of that run or task before this one.
    closed: float | None = None
    ending: str = ""
    decisions: list[MeetingDecision] = []

    def require_run(self) -> "Meeting":
        """Return this meeting, or raise if it is on a task and not on a run."""
        if self.task:
            message = f"Meeting {self.id} is on a task, and has no branches."
            raise Error(message, f"See `folkmoot task show {self.task}`.")
        return self


class AddNote(Body, frozen=True):
    """A remark for the people in a meeting. No coder or tester is shown it."""

    KIND = Kind.QUERY
    meeting: str
    text: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=10_000)]
    branch: Annotated[str, msgspec.Meta(max_length=100)] = ""
    path: Annotated[str, msgspec.Meta(max_length=4096)] = ""
    line: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0


class Remark(Body, frozen=True):
    KIND = Kind.RESPONSE
    by: str
    time: float
    text: str
    branch: str
    path: str
    line: int
    is_earlier: bool = False  # It is shown in a later meeting, where its line may have moved.


class Ask(Body, frozen=True):
    KIND = Kind.QUERY
    meeting: str
    agent: Annotated[str, msgspec.Meta(max_length=100)]
    text: Annotated[str, msgspec.Meta(pattern=r"\S", max_length=10_000)]


class Exchange(Body, frozen=True):
    KIND = Kind.RESPONSE
    by: str
    to: str
    time: float
    question: str
    answer: str


QUESTIONS = Table("question", Exchange)  # meeting|number
MEETINGS = Table("meeting", Meeting)
NOTES = Table("note", Remark)  # meeting|number


def notes_of(txn: Txn, meeting: Meeting) -> list[Remark]:
    """Return the meeting's notes, after those of the meetings before it."""
    earlier = [note for id in meeting.earlier for note in NOTES.values(txn, f"{id}|")]
    marked = [msgspec.structs.replace(note, is_earlier=True) for note in earlier]
    return marked + NOTES.values(txn, f"{meeting.id}|")
