"""What an agent is sent, what it sends back, and what it shows of itself."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from ...storage.content.snapshots import SIDES, SNAPSHOTS, Snapshot
from ...storage.db.database import Table
from ...storage.text import clip
from ..cards import Card
from ..kernel.envelope import Body, Envelope, Kind, Notice, Priority, SystemMessage
from ..kernel.instructions import Instruction, Put, Send, Spawn
from ..kernel.routing import PEOPLE
from ..models.base import Usage
from ..safety.approvals import Need
from .control_tools.reports import Item

# The names of the two behaviours that can play a role.
LOOP = "agent"
PLUGIN = "plugin"
EXTERNAL_PREFIX = "program:"  # How the `model` of an external agent's message begins.
# Why an assignment failed: it went wrong, knowledge is lacking, or a guardrail holds a call.
Block = Literal["technical", "cognitive", "risk"]
RECALLED = "recalled"  # In the audit trail, the summary of an assignment that a `Recall` ended.


def notify_people(
    text: str, priority: Priority = Priority.NORMAL, kind: Kind | None = None
) -> Send:
    return Send(PEOPLE, Notice(clip(text, 4000)), priority=priority, kind=kind)


def put_on_side_chain(snapshot: Snapshot) -> Iterator[Instruction]:
    """Put a snapshot on the side chain of its author's next node."""
    yield Put(SNAPSHOTS, snapshot.id, snapshot)
    yield Put(SIDES, f"{snapshot.author}|{snapshot.parent}|{snapshot.id}", snapshot.id)


def spawn_agent(address: str, card: Card, branch: str = "") -> Spawn:
    """Start an agent on the built-in loop, or on the plugin that its card names."""
    return Spawn(address, PLUGIN if card.plugin else LOOP, card, branch=branch)


class Assign(Body, frozen=True, kw_only=True):
    """Work until one of the tools in `ends` is called. It replaces any earlier assignment."""

    KIND = Kind.QUERY
    task: str  # The name of a prompt file.
    documents: dict[str, str] = {}  # References, which fill the prompt as `values` do.
    values: dict[str, str] = {}
    postscript: str = ""  # Follows the prompt, and says what else to give with the hand-in.
    tree: str | None = None  # None carries on from where the agent is.
    context: str | None = None  # None keeps the conversation that the agent has.
    fork_point: str = ""  # The pm's context, to start from if the agent has none and it fits.
    ends: tuple[str, ...]  # The first is the usual one.
    also: tuple[str, ...] = ()  # Tools that may end it too, though nothing calls for them.
    area: str  # Where its report is published.
    read_only: bool = False
    untouched: str | None = None  # A tree that holds no work yet, and so cannot be handed in.
    bare: bool = False  # The prompt shows all of `untouched`, so there is nothing to read.
    width: int = 0  # The most directions of a fork.
    renew: bool = False  # A person sent it back to work, so its card's tokens count anew.
    permit: bool = False  # Carry on at the call that a guardrail held, and let that one through.
    subjects: list[str] = []  # The tests that may be disputed.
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
    action: str = ""  # The action of the guardrail that ended it, if one did.
    gave_up: bool = False  # The agent called `give_up`, so `reason` is its own account.
    recalled: bool = False  # A `Recall` ended it, and nothing went wrong.

    def summary(self) -> str:
        if self.recalled:
            return RECALLED
        return "gave_up" if self.gave_up else self.kind


class NeedsAdvice(Body, frozen=True):
    """The sender lacks knowledge, and waits for `Advised`."""

    TOPIC = "blocked"
    KIND = Kind.QUERY
    question: str
    attempt: int


class Advised(Body, frozen=True):
    """The supervisor's answer to `NeedsAdvice`."""

    KIND = Kind.RESPONSE
    text: str  # Empty if the supervisor found nothing.


class BoardCall(Body, frozen=True):
    """A call of a board tool, sent to whoever gave the assignment. `BoardAnswer` answers it."""

    TOPIC = "posted"
    KIND = Kind.QUERY
    tool: str
    arguments: str  # JSON.
    tree: str

    def summary(self) -> str:
        return self.tool


class BoardAnswer(Body, frozen=True):
    """The result of a `BoardCall`, as the model reads it."""

    TOPIC = "heard"
    KIND = Kind.RESPONSE
    text: str


class RequestNextCall(Body, frozen=True):
    """The sender has made `calls` model calls in this round. `Understood` lets it make another."""

    TOPIC = "turned"
    KIND = Kind.QUERY
    calls: int


class Understood(Body, frozen=True):
    """The answer to a request that has no other result."""

    KIND = Kind.RESPONSE


class NeedsPerson(Body, frozen=True):
    """The sender waits for a person to fix something, and then for `ResumeAgent`."""

    TOPIC = "halted"
    error: str
    since: float  # If a person has resumed the run since then, `ResumeAgent` is on its way.

    def summary(self) -> str:
        return self.error


class AskApproval(SystemMessage, frozen=True):
    """An external agent needs approval while it runs, and waits for the request `id` to close."""

    TOPIC = "asks"
    id: str
    line: str  # What it wants to do.
    detail: str = msgspec.field(name="said")
    need: Need = Need("approval")


class ResumeAgent(Body, frozen=True):
    """Go on after a pause, or after `NeedsPerson`."""

    TOPIC = "carry_on"


class Stop(Body, frozen=True):
    """Drop the current assignment."""


class SetPaused(Body, frozen=True):
    """Make no further model call, or be free to again. An agent that waits needs `ResumeAgent`."""

    paused: bool


class Steer(Body, frozen=True):
    """Words for an agent, which it passes to its model before the next call."""

    number: int  # It rises with each steer, so that a repeat can be told from a new one.
    to: str  # A role or a branch. Empty for everyone.
    text: str
    by: str = ""  # Whose words they are.
    receipt: str = ""  # What the agent announces once it has read them.


class Recall(Body, frozen=True):
    """End that assignment before its next model call, and report the work as it then is."""

    assignment_id: str
    reason: str


def send_ahead(address: str, body: SetPaused | Steer | Recall) -> Send:
    """Send `body` past the `Assign` or the result that would lead to a model call."""
    return Send(address, body, priority=Priority.HIGH)


def is_sent_ahead(envelope: Envelope) -> bool:
    return envelope.holds(SetPaused) or envelope.holds(Steer) or envelope.holds(Recall)


class Activity(msgspec.Struct, kw_only=True):
    """Where an agent is and what it is doing, for other actors and for people to read."""

    address: str = ""
    role: str = ""
    branch: str = ""
    working: bool = False
    aside: bool = False  # It is a copy that is being consulted.
    assignment_id: str = msgspec.field(default="", name="ticket")  # The latest one.
    phase: str = ""
    doing: str = ""
    todo: list[Item] = []
    usage: Usage = Usage()
    last_call: Usage = Usage()  # That of its latest model call.
    last_read_steer: int = 0  # The number of the last one that was in a prompt.
    tree: str = ""
    context: str = ""


ACTIVITY = Table("activity", Activity)  # run|address
