"""What an agent is sent, what it sends back, and what it shows of itself."""

import msgspec

from ...storage.database import Table, Txn
from ..kernel.cards import Card
from ..kernel.envelope import Body, Kind
from ..kernel.instructions import Spawn
from ..models.base import Usage
from .reports import Item

LOOP, PLUGIN = "agent", "plugin"


def hire(address: str, card: Card, branch: str = "") -> Spawn:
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
    area: str  # Where its report is published.
    read_only: bool = False
    untouched: str | None = None  # A tree that holds no work yet, and so cannot be handed in.
    width: int = 0  # The most directions that a fork may have.
    renew: bool = False  # A person sent it back to work, with a fresh allowance of tokens.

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


class Stuck(Body, frozen=True):
    """The assignment ended without a result."""

    KIND = Kind.RESPONSE
    reason: str
    suggestion: str
    tree: str
    context: str


class Halted(Body, frozen=True):
    """The sender waits for a person to mend something, and then for `CarryOn`."""

    error: str
    since: float  # If a person has resumed the run since then, `CarryOn` is on its way.

    def summary(self) -> str:
        return self.error


class CarryOn(Body, frozen=True):
    pass


class Stop(Body, frozen=True):
    """Drop the work in hand."""


class Activity(msgspec.Struct, kw_only=True):
    address: str = ""
    role: str = ""
    branch: str = ""
    working: bool = False
    phase: str = ""
    doing: str = ""
    todo: list[Item] = []
    usage: Usage = Usage()
    tree: str = ""
    context: str = ""


ACTIVITY = Table("activity", Activity)  # run|address


def spent(txn: Txn, run: str) -> Usage:
    return sum((activity.usage for activity in ACTIVITY.values(txn, f"{run}|")), Usage())
