"""What an agent is sent, what it sends back, and what it shows of itself."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from ...storage.content.snapshots import SIDES, SNAPSHOTS, Snapshot
from ...storage.db.database import Table
from ...storage.text import clip
from ..cards import Card
from ..kernel.envelope import Body, Kind, Notice, Priority, SystemMessage
from ..kernel.instructions import Instruction, Put, Send, Spawn
from ..kernel.routing import PEOPLE
from ..models.base import Usage
from ..safety.approvals import Need
from .control_tools.reports import Item

LOOP, PLUGIN = "agent", "plugin"
EXTERNAL_PREFIX = "program:"  # How the `model` of a coding agent's message begins.
Block = Literal["technical", "cognitive", "risk"]


def notify_people(
    text: str, priority: Priority = Priority.NORMAL, kind: Kind | None = None
) -> Send:
    return Send(PEOPLE, Notice(clip(text, 4000)), priority=priority, kind=kind)


def put_on_side_chain(snapshot: Snapshot) -> Iterator[Instruction]:
    """Put a snapshot on the side chain of its author's next node."""
    yield Put(SNAPSHOTS, snapshot.id, snapshot)
    yield Put(SIDES, f"{snapshot.author}|{snapshot.parent}|{snapshot.id}", snapshot.id)


def spawn_agent(address: str, card: Card, branch: str = "") -> Spawn:
    """The built-in loop plays a role, unless its card names a plugin."""
    return Spawn(address, PLUGIN if card.plugin else LOOP, card, branch=branch)


class Assign(Body, frozen=True, kw_only=True):
    """Work until one of the tools in `ends` is called. It replaces any earlier assignment."""

    KIND = Kind.QUERY
    task: str  # The name of a prompt file.
    documents: dict[str, str] = {}  # References, which fill the prompt as `values` do.
    values: dict[str, str] = {}
    tree: str | None = None  # None carries on from where the agent is.
    context: str | None = None
    ends: tuple[str, ...]
    also: tuple[str, ...] = ()  # Tools that may end it too, though nothing calls for them.
    area: str  # Where its report is published.
    read_only: bool = False
    untouched: str | None = None  # A tree that holds no work yet, and so cannot be handed in.
    bare: bool = False  # That tree holds nothing that the task does not show.
    width: int = 0  # The most directions of a fork, or the number of examples.
    renew: bool = False  # A person sent it back to work, with a fresh allowance of tokens.
    permit: bool = False  # Carry on at the call that a guardrail held, and let that one through.
    subjects: list[str] = []  # The tests that may be disputed, or the modules to explain.
    paced: bool = False  # It asks the manager before each further model call.
    aside: bool = False  # For a copy of an agent, whose context is thrown away afterwards.
    at_once: bool = False  # Even while the run is paused.
    private: bool = False  # Nothing that the agent writes may reach anyone but whoever asked.
    overseer: str = "@manager"  # Who hears that it has halted.
    node: str = ""  # The snapshot that the work goes on from.
    version: int = 0  # Of the requirement.

    def summary(self) -> str:
        return self.task


class Reported(Body, frozen=True):
    """The assignment ended with `tool`. The envelope refers to its arguments."""

    KIND = Kind.RESPONSE
    tool: str
    tree: str
    context: str

    def summary(self) -> str:
        return self.tool


class AssignmentFailed(Body, frozen=True):
    """The assignment ended without a result."""

    TOPIC = "stuck"
    KIND = Kind.RESPONSE
    reason: str
    suggestion: str
    tree: str
    context: str
    kind: Block = "technical"
    action: str = ""  # That of a guardrail.
    gave_up: bool = False  # The agent called `give_up`, so `reason` is its own account.


class NeedsAdvice(Body, frozen=True):
    """The sender lacks knowledge, and waits for `Advised`."""

    TOPIC = "blocked"
    KIND = Kind.QUERY
    question: str
    attempt: int


class Advised(Body, frozen=True):
    KIND = Kind.RESPONSE
    text: str  # Nothing, if the supervisor found nothing.


class BoardCall(Body, frozen=True):
    """A call for whoever gave the assignment. The sender waits for `BoardAnswer`."""

    TOPIC = "posted"
    KIND = Kind.QUERY
    tool: str
    arguments: str
    tree: str

    def summary(self) -> str:
        return self.tool


class BoardAnswer(Body, frozen=True):
    TOPIC = "heard"
    KIND = Kind.RESPONSE
    text: str


class RequestNextCall(Body, frozen=True):
    """The sender has made so many model calls in this round, and waits to make the next."""

    TOPIC = "turned"
    KIND = Kind.QUERY
    calls: int


class Understood(Body, frozen=True):
    KIND = Kind.RESPONSE


class NeedsPerson(Body, frozen=True):
    """The sender waits for a person to mend something, and then for `ResumeAgent`."""

    TOPIC = "halted"
    error: str
    since: float  # If a person has resumed the run since then, `ResumeAgent` is on its way.

    def summary(self) -> str:
        return self.error


class AskApproval(SystemMessage, frozen=True):
    """From an agent's own program, in mid-turn. It waits for the request of this `id` to close."""

    TOPIC = "asks"
    id: str
    line: str
    said: str
    need: Need = Need("approval")


class ResumeAgent(Body, frozen=True):
    TOPIC = "carry_on"


class Stop(Body, frozen=True):
    """Drop the work in hand."""


class Activity(msgspec.Struct, kw_only=True):
    address: str = ""
    role: str = ""
    branch: str = ""
    working: bool = False
    aside: bool = False
    assignment_id: str = msgspec.field(default="", name="ticket")  # The latest one.
    phase: str = ""
    doing: str = ""
    todo: list[Item] = []
    usage: Usage = Usage()
    tree: str = ""
    context: str = ""


ACTIVITY = Table("activity", Activity)  # run|address


class Steer(msgspec.Struct, frozen=True):
    number: int
    to: str  # A role or a branch. With none, everyone.
    text: str


class RunControls(msgspec.Struct, frozen=True):
    """What every agent of a run looks up before a model call."""

    paused: bool = False
    steers: list[Steer] = []


RUN_CONTROLS = Table("orders", RunControls)  # run
