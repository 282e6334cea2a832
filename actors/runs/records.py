"""A run and its branches as data, with the moves that each may make."""

from typing import Literal

import msgspec

from ...storage.database import Table
from ..agents.messages import Assign
from ..kernel.cards import Card
from ..settings import Setup
from ..testing.effects import Grounds, Tested

MAIN = "main"

RunState = Literal[
    "created", "planning", "executing", "checkpoint", "meeting", "suspended", "aborted"
]
BranchState = Literal["forked", "active", "suspended", "merged"]
Suspension = Literal["review", "technical", "fork"]

WORKING: tuple[RunState, ...] = ("created", "planning", "executing")
RUN_MOVES: dict[RunState, tuple[RunState, ...]] = {
    "created": ("planning", "checkpoint"),
    "planning": ("executing", "checkpoint", "meeting"),
    "executing": ("checkpoint", "meeting"),
    "checkpoint": WORKING,
    "meeting": ("planning", "executing", "suspended", "aborted"),
    "suspended": ("meeting",),
    "aborted": ("meeting",),
}
BRANCH_MOVES: dict[BranchState, tuple[BranchState, ...]] = {
    "forked": ("active", "suspended"),
    "active": ("suspended",),
    "suspended": ("active", "merged"),
    "merged": ("active", "suspended"),
}


class Branch(msgspec.Struct, kw_only=True):
    id: str
    state: BranchState = "forked"
    parent: str = ""
    depth: int = 0
    direction: str = ""
    snapshot: str  # Its newest node, or the one that it grew from.
    tree: str
    context: str = ""
    summary: str = ""  # The coder's own word on its work, which is no evidence.
    tested: Tested | None = None  # Of `tree`, whenever the branch is suspended.
    inherited: Tested | None = None  # What the coder was last told, perhaps on its parent.

    suspension: Suspension | None = None
    reason: str = ""
    suggestion: str = ""
    abandoned: bool = False

    wants: Literal["", "code", "test", "fork"] = ""  # Its next round.
    assign: Assign | None = None
    ticket: str = ""  # The id of the round that is out.
    stuck: bool = False
    rounds: int = 0
    lap: int = 0  # Rounds since it was forked or resumed.
    allowance: int = 0

    @property
    def live(self) -> bool:
        return self.state in ("forked", "active")

    @property
    def passes(self) -> bool:
        return bool(self.tested and self.tested.ok and self.tested.tree == self.tree)

    def move(self, state: BranchState) -> None:
        if state != self.state and state not in BRANCH_MOVES[self.state]:
            raise ValueError(f"A branch cannot go from {self.state} to {state}.")
        self.state = state


class Author(msgspec.Struct, kw_only=True):
    """The pm or the tester. What it hands in is checked, and may go back to it."""

    stage: Literal["idle", "working", "handed_in", "checking", "done", "stuck"] = "idle"
    ticket: str = ""
    tries: int = 0
    handed_in: str = ""
    tree: str = ""
    context: str = ""
    snapshot: str = ""
    reason: str = ""

    @property
    def busy(self) -> bool:
        return self.stage in ("working", "handed_in", "checking")


class Acceptance(msgspec.Struct, frozen=True):
    """An accepted branch whose merge is under way."""

    asked: str
    source: str
    into: str


class Run(msgspec.Struct, kw_only=True):
    id: str = ""
    state: RunState = "created"
    title: str = ""
    by: str = ""
    created: float = 0
    setup: Setup = Setup(repo="")
    cards: dict[str, Card] = {}
    head: str = ""  # The git commit that the directory was on.
    root: str = ""
    requirement: str = ""
    asked_kind: str = ""
    kind: str = ""
    spec_text: str = ""
    tester_tree: str = ""
    grounds: Grounds = Grounds()
    measuring: bool = False
    pm: Author = msgspec.field(default_factory=Author)
    tester: Author = msgspec.field(default_factory=Author)
    branches: dict[str, Branch] = {}

    paused_in: RunState = "created"
    error: str = ""  # Why it is paused. With none, it waits for its spec to be confirmed.
    granted: int = 0  # A budget that a meeting set, which outlasts the settings.
    resumed: float = 0
    convening: bool = False
    meeting: str = ""  # The open one.
    last_meeting: str = ""
    announced: str = ""  # The state that was last made known.
    swapped: dict[str, Card] = {}  # By role, the settings' card that a person has replaced.
    accepting: Acceptance | None = None
    accepted: str = ""  # The snapshot that `apply` delivers.
    now: float = 0  # The time of the envelope in hand.
    serial: int = 0

    @property
    def testable(self) -> bool:
        return self.kind == "docs" or bool(self.grounds.suite)

    def move(self, state: RunState) -> None:
        if state != self.state and state not in RUN_MOVES[self.state]:
            raise ValueError(f"A run cannot go from {self.state} to {state}.")
        self.state = state

    def address(self, role: str, branch: str = "") -> str:
        return "/".join(filter(None, (role, self.id, branch)))

    def author(self, role: str) -> Author:
        return {"pm": self.pm, "tester": self.tester}[role]

    def ticket(self) -> str:
        self.serial += 1
        return f"{self.id}:{self.serial}"


RUNS = Table("run", Run)
