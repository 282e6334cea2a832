"""A run and its branches as data, with the moves that each may make."""

from typing import Literal

import msgspec

from ...storage.content.snapshots import snapshot_id
from ...storage.db.database import Table
from ..agents.control_tools.reports import Opinion
from ..agents.messages import Assign, AssignmentFailed, Block, Steer
from ..cards import Card
from ..meetings.records import Exchange
from ..meetings.strategy import Strategy
from ..settings.run import RunSettings
from ..verdicts.effects import BranchTested, SpecReady, VerdictInputRefs

MAIN = "main"
AUTHORS = ("pm", "tester")
MAKERS = ("pm", "coder", "tester")
ROLES = (*MAKERS, "supervisor")

RunState = Literal[
    "created", "planning", "executing", "checkpoint", "meeting", "suspended", "aborted"
]
BranchState = Literal["forked", "active", "suspended", "merged"]
Suspension = Literal["review", "technical", "cognitive", "risk", "fork"]
Purpose = Literal[
    "examples", "align", "advice", "ruling", "explain", "inquiry", "question", "dispute", "review"
]
BranchVerdict = Literal["pass", "unverified", "fail"]

SUSPENSION_WORDS: dict[Suspension, str] = {
    "review": "ready for review",
    "technical": "technical block",
    "cognitive": "lacks knowledge",
    "risk": "risky step held",
    "fork": "forked",
}
ESCALATING = ("escalate", "terminate")
WORKING: tuple[RunState, ...] = ("created", "planning", "executing")
_STOPS: tuple[RunState, ...] = ("checkpoint", "meeting", "suspended", "aborted")
RUN_MOVES: dict[RunState, tuple[RunState, ...]] = {
    "created": ("planning", "checkpoint", "aborted"),
    "planning": ("executing", *_STOPS),
    "executing": ("planning", *_STOPS),
    "checkpoint": (*WORKING, "suspended", "aborted"),
    "meeting": ("planning", "executing", "suspended", "aborted"),
    "suspended": ("meeting", "planning"),
    "aborted": ("meeting", "planning"),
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
    explanation: str = ""  # Likewise, on each module.
    explained: str | None = None  # The tree that it was last asked to explain.
    version: int = 0  # Of the spec that it is built for.
    stale: bool = False
    tested: BranchTested | None = None  # Of `tree`, whenever the branch is suspended.
    inherited: BranchTested | None = None  # What the coder was last told, perhaps on its parent.

    suspension: Suspension | None = None
    reason: str = ""
    suggestion: str = ""
    abandoned: bool = False
    finding: str = ""  # Its coder's word on why it failed, for those who come later.

    wants: Literal["", "code", "test", "fork"] = ""  # Its next round.
    assign: Assign | None = None
    ticket: str = ""  # The id of the round that is out.
    last: Assign | None = None  # The one that went out last.
    news: str = ""  # For its next assignment.
    stuck: AssignmentFailed | None = None
    rest: Suspension | None = None  # What it goes back to, after it is tested again.
    calls: int = 0  # In this round, where siblings keep pace.
    gate: str = ""  # The id of its coder's request for the next.
    unruled: bool = False  # The supervisor has not seen its suspension.
    rulings: int = 0
    appraising: bool = False
    appraisal: str = ""
    appraisal_of: BranchTested | None = None
    opinions: list[Opinion] = []  # A model's, on the criteria that nothing else checks.
    review_of: BranchTested | None = None
    reviews: int = 0
    challenged: str = ""  # The tree for which the tester was last asked for new cases.
    rounds: int = 0
    lap: int = 0  # Rounds since it was forked or resumed.
    allowance: int = 0

    @property
    def live(self) -> bool:
        return self.state in ("forked", "active")

    @property
    def tests_pass(self) -> bool:
        tested = self.tested
        return bool(tested and tested.ok and tested.tree == self.tree and not self.stale)

    @property
    def review(self) -> dict[int, Opinion]:
        """By criterion, unless the branch or its tests have changed since."""
        if self.review_of != self.tested:
            return {}
        return {opinion.criterion: opinion for opinion in self.opinions}

    @property
    def verdict(self) -> BranchVerdict:
        if not self.tested or not self.tests_pass:
            return "fail"
        statuses = {number: opinion.status for number, opinion in self.review.items()}
        if "failed" in statuses.values():
            return "fail"
        if self.tested.copied or any(statuses.get(n) != "met" for n in self.tested.unchecked):
            return "unverified"
        return "pass"

    @property
    def passes(self) -> bool:
        """Whether its tests pass and every criterion is met."""
        return self.verdict == "pass"

    @property
    def held(self) -> AssignmentFailed | None:
        """What stopped its coder, where that outweighs any verdict."""
        stuck = self.stuck
        return stuck if stuck and (stuck.kind != "technical" or stuck.action) else None

    @property
    def explains(self) -> str:
        """Its explanation, unless its files have changed since."""
        return self.explanation if self.explained == self.tree else ""

    @property
    def appraised(self) -> bool:
        return not self.appraising and self.appraisal_of == self.tested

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
    suspension: Block = "technical"
    action: str = ""  # That of the guardrail that stopped it.
    last: Assign | None = None
    settled: str = ""  # The tree of what was last taken.

    @property
    def busy(self) -> bool:
        return self.stage in ("working", "handed_in", "checking")


class Expectation(msgspec.Struct):
    """What the coder and the tester each expect, before any code."""

    question: str
    answers: dict[str, str] = {}
    agreed: bool = False

    def __str__(self) -> str:
        said = ", ".join(
            f"the {role} expects {text}" for role, text in sorted(self.answers.items())
        )
        return f"{self.question}: {said}"


class Version(msgspec.Struct, kw_only=True):
    number: int
    state: Literal["draft", "active", "superseded", "suspended"] = "draft"
    step: Literal["new", "writing", "written", "aligning", "aligned", "confirmed"] = "new"
    by: str
    time: float
    requirement: str  # The whole of it, with all that was added.
    change: str
    source: str = ""  # The branch to go on from, if a person named one.
    spec: SpecReady | None = None
    snapshot: str = ""
    examples: list[Expectation] = []
    clarified: bool = False
    reason: str = ""


class Disputed(msgspec.Struct, kw_only=True):
    test: str
    criterion: int
    argument: str
    relayed: str  # What the tester is told of the argument.
    branch: str = ""
    version: int = 0
    outcome: Literal["open", "corrected", "upheld", "amended", "refused"] = "open"
    reply: str = ""
    ruled_by: str = "tester"  # Or the pm, or the runtime.


class SentBack(msgspec.Struct, frozen=True):
    """A spec or tests that the runtime's check did not accept."""

    role: str
    version: int
    problems: str


class Consult(msgspec.Struct, frozen=True):
    purpose: Purpose
    about: str  # A role or a branch.
    asker: str = ""
    asked: str = ""
    text: str = ""
    meeting: str = ""
    address: str = ""


class Acceptance(msgspec.Struct, frozen=True):
    """An accepted branch whose merge is under way."""

    asked: str
    source: str
    into: str
    test_changes: list[str] = []  # The coder's, by file, that the person accepts too.


class Run(msgspec.Struct, kw_only=True):
    id: str = ""
    state: RunState = "created"
    title: str = ""
    by: str = ""
    created: float = 0
    settings: RunSettings = msgspec.field(default=RunSettings(repo=""), name="setup")
    cards: dict[str, Card] = {}
    head: str = ""  # The git commit that the directory was on.
    root: str = ""
    asked_kind: str = ""
    versions: list[Version] = []
    version: int = 0  # The number of the one that the code is built for.
    tests: str = ""  # The last blind tests, of whatever version.
    suites: list[str] = []  # All that there have been.
    grounds: VerdictInputRefs = VerdictInputRefs()
    measuring: bool = False
    pm: Author = msgspec.field(default_factory=Author)
    tester: Author = msgspec.field(default_factory=Author)
    branches: dict[str, Branch] = {}

    paused_in: RunState = "created"
    error: str = ""  # Why it is paused, unless a person did that.
    confirming: bool = False  # It is paused until its spec is confirmed.
    steers: list[Steer] = []
    disputes: list[Disputed] = []
    hearing: str = ""  # The disputed test that the tester or the pm has in hand.
    sent_back: list[SentBack] = []
    wants_new_cases: bool = False  # The tester is adding some to tests that stand without them.
    consults: dict[str, Consult] = {}  # By ticket.
    questions: int = 0
    inquired: str = ""  # The work that the agents last asked about.
    exchanges: list[Exchange] = []  # What they asked, for the meeting.
    strategy: Strategy = Strategy()  # What meetings have set.
    given: Strategy = Strategy()  # What the settings say of the same.
    escalated: bool = False  # Only an owner decides.
    doomed: str = ""  # Why a guardrail ends it.
    resumed: float = 0
    convening: bool = False
    called: str = ""  # The newest meeting, which may not be open yet.
    frozen: dict[str, str] = {}  # The snapshot of each branch that had stopped by then.
    newest: str = ""  # The last node that was made.
    meeting: str = ""  # The open one.
    meetings: list[str] = []
    announced: str = ""  # The state that was last made known.
    swapped: dict[str, Card] = {}  # By role, the settings' card that a person has replaced.
    accepting: Acceptance | None = None
    accepted: str = ""  # The snapshot that `apply` delivers.
    accepted_tree: str = ""  # Its files with the blind tests, as they were tested.
    accepted_suite: str = ""
    accepted_version: int = 0
    now: float = 0  # The time of the envelope in hand.
    cause: str = ""  # Its id.
    serial: int = 0

    @property
    def latest(self) -> Version:
        return self.versions[-1]

    @property
    def last_meeting(self) -> str:
        return self.meetings[-1] if self.meetings else ""

    @property
    def spec(self) -> SpecReady | None:
        return self.versions[self.version - 1].spec if self.version else None

    @property
    def kind(self) -> str:
        return self.spec.kind if self.spec else ""

    @property
    def spec_text(self) -> str:
        return self.spec.text if self.spec else ""

    @property
    def holding(self) -> list[str]:
        """The authors and branches whose next step a guardrail holds."""
        authors = {role: self.author(role) for role in ("pm", "tester")}
        names = [
            role for role, a in authors.items() if (a.stage, a.suspension) == ("stuck", "risk")
        ]
        return names + [
            b.id for b in self.branches.values() if b.suspension == "risk" and not b.stale
        ]

    def heed(self, stuck: AssignmentFailed) -> None:
        """Take note of a guardrail's action."""
        self.escalated |= stuck.action in ESCALATING
        self.doomed = stuck.reason if stuck.action == "terminate" else self.doomed

    def close_meeting(self) -> None:
        """The next is for an owner too, if what a guardrail escalated is still held."""
        waiting = (b for b in self.branches.values() if not (b.abandoned or b.stale))
        actions = {branch.stuck.action for branch in waiting if branch.stuck}
        actions |= {author.action for author in (self.pm, self.tester) if author.stage == "stuck"}
        self.meeting, self.escalated = "", not actions.isdisjoint(ESCALATING)

    @property
    def tips(self) -> set[str]:
        """The newest node of each line of work, and the accepted one."""
        holders = (self.pm, self.tester, *self.branches.values())
        return {self.accepted, *(holder.snapshot for holder in holders)}

    def furthest(self, version: int) -> Branch | None:
        own = (b for b in self.branches.values() if b.version == version and not b.abandoned)

        def progress(branch: Branch) -> tuple[bool, bool, int]:
            return branch.passes, branch.tests_pass, branch.tested.passed if branch.tested else -1

        return max(own, key=progress, default=None)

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


def run_id(by: str, key: str) -> str:
    """From who starts it, and their idempotency key."""
    return snapshot_id(by, key)[:10]
