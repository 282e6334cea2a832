"""A run and its branches as data, with the moves that each may make.

Where a field has a `name=`, that is its name in the store.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import field

from ...storage.content.snapshots import snapshot_id
from ...storage.db.database import Table
from ..agents.control_tools.reports import Opinion
from ..agents.messages import Assign, AssignmentFailed, Block, Steer
from ..cards import Card
from ..kernel.instructions import Instruction
from ..meetings.records import Exchange
from ..meetings.strategy import Strategy
from ..settings.run import RunSettings
from ..verdicts.effects import BranchTested, SpecReady, VerdictInputRefs

Steps = Iterator[Instruction]  # What a rule yields, while it changes the run.

MAIN = "main"
AUTHORS = ("pm", "tester")  # The roles that write what a branch is judged by.
MAKERS = ("pm", "coder", "tester")  # The roles that every run needs.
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
ESCALATING_ACTIONS = ("escalate", "terminate")  # Of a guardrail. Only an owner decides after them.
WORKING: tuple[RunState, ...] = ("created", "planning", "executing")
# A run in "checkpoint" is paused, and one in "suspended" has had its work accepted.
_STOPPED: tuple[RunState, ...] = ("checkpoint", "meeting", "suspended", "aborted")
RUN_MOVES: dict[RunState, tuple[RunState, ...]] = {
    "created": ("planning", "checkpoint", "aborted"),
    "planning": ("executing", *_STOPPED),
    "executing": ("planning", *_STOPPED),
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
    """One coder's line of work. It goes in rounds: an assignment, and then a test run."""

    # Where it comes from.
    id: str
    state: BranchState = "forked"
    parent: str = ""
    depth: int = 0
    direction: str = ""
    version: int = 0  # Of the spec that it is built for.
    stale: bool = False  # A newer version is active.

    # Its work.
    snapshot: str  # Its newest node, or the one that it grew from.
    tree: str
    context: str = ""
    summary: str = ""  # The coder's own word on its work, which is no evidence.
    tested: BranchTested | None = None  # Of `tree`, whenever the branch is suspended.
    # The test result that the coder was last told, perhaps on the parent branch.
    last_result: BranchTested | None = field(default=None, name="inherited")

    # Its rounds.
    next_round: Literal["", "code", "test", "fork"] = field(default="", name="wants")
    next_assignment: Assign | None = field(default=None, name="assign")
    news: str = ""  # For the coder, with its next assignment.
    round_id: str = field(default="", name="ticket")  # Of the round under way, if there is one.
    last_assignment: Assign | None = field(default=None, name="last")
    rounds: int = 0
    rounds_since_resume: int = field(default=0, name="lap")  # Or since it was forked.
    round_limit: int = field(default=0, name="allowance")  # For `rounds_since_resume`.

    # Keeping pace with its siblings, where a round is one model call.
    calls_this_round: int = field(default=0, name="calls")
    next_call_request_id: str = field(default="", name="gate")  # The coder waits for the answer.

    # Why it has stopped.
    suspension: Suspension | None = None
    reason: str = ""
    suggestion: str = ""
    abandoned: bool = False
    failure: AssignmentFailed | None = field(default=None, name="stuck")
    # The coder's own word on why it failed, for those who come later.
    failure_note: str = field(default="", name="finding")
    # What it goes back to, after it is tested again.
    suspension_to_restore: Suspension | None = field(default=None, name="rest")
    needs_ruling: bool = field(default=False, name="unruled")  # From the supervisor.
    ruling_count: int = field(default=0, name="rulings")

    # Evidence for the meeting. Each piece says which files or test result it is about.
    explanation: str = ""  # The coder's own word on each module.
    explained_tree: str | None = field(default=None, name="explained")
    appraising: bool = False
    appraisal: str = ""  # How strong the blind tests are on this code.
    appraisal_of: BranchTested | None = None
    opinions: list[Opinion] = []  # A model's, on the criteria that nothing else checks.
    review_of: BranchTested | None = None
    review_count: int = field(default=0, name="reviews")
    # The tree for which the tester was last asked for new cases.
    challenged_tree: str = field(default="", name="challenged")

    @property
    def live(self) -> bool:
        return self.state in ("forked", "active")

    @property
    def tests_pass(self) -> bool:
        tested = self.tested
        return bool(tested and tested.ok and tested.tree == self.tree and not self.stale)

    @property
    def current_opinions(self) -> dict[int, Opinion]:
        """The review's opinions by criterion, unless the files or the tests have changed since."""
        if self.review_of != self.tested:
            return {}
        return {opinion.criterion: opinion for opinion in self.opinions}

    @property
    def verdict(self) -> BranchVerdict:
        if not self.tested or not self.tests_pass:
            return "fail"
        statuses = {number: opinion.status for number, opinion in self.current_opinions.items()}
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
    def blocking_failure(self) -> AssignmentFailed | None:
        """What stopped the coder, where that outweighs any verdict."""
        if self.failure and (self.failure.kind != "technical" or self.failure.action):
            return self.failure
        return None

    @property
    def current_explanation(self) -> str:
        """The coder's explanation, unless the files have changed since."""
        return self.explanation if self.explained_tree == self.tree else ""

    @property
    def appraised(self) -> bool:
        return not self.appraising and self.appraisal_of == self.tested

    def move(self, state: BranchState) -> None:
        if state != self.state and state not in BRANCH_MOVES[self.state]:
            raise ValueError(f"A branch cannot go from {self.state} to {state}.")
        self.state = state


class Author(msgspec.Struct, kw_only=True):
    """The pm or the tester. What it hands in is checked, and may go back to it."""

    # Its assignment.
    stage: Literal["idle", "working", "handed_in", "checking", "done", "stuck"] = "idle"
    request_id: str = field(default="", name="ticket")
    last_assignment: Assign | None = field(default=None, name="last")
    tries: int = 0  # How often the check has sent this work back.

    # Its work.
    handed_in: str = ""  # The document of its report.
    tree: str = ""
    context: str = ""
    snapshot: str = ""
    checked_tree: str = field(default="", name="settled")  # The last that passed the check.

    # Why it is stuck.
    reason: str = ""
    suspension: Block = "technical"
    guardrail_action: str = field(default="", name="action")

    @property
    def busy(self) -> bool:
        return self.stage in ("working", "handed_in", "checking")


class Expectation(msgspec.Struct):
    """What the coder and the tester each expect, before any code."""

    question: str
    answers: dict[str, str] = {}  # By role.
    agreed: bool = False

    def __str__(self) -> str:
        answers = (f"the {role} expects {text}" for role, text in sorted(self.answers.items()))
        return f"{self.question}: {', '.join(answers)}"


class Version(msgspec.Struct, kw_only=True):
    """One version of the requirement, with the spec that the pm wrote for it."""

    number: int
    state: Literal["draft", "active", "superseded", "suspended"] = "draft"
    step: Literal["new", "writing", "written", "aligning", "aligned", "confirmed"] = "new"
    by: str
    time: float
    requirement: str  # A document of the whole of it, with all that was added.
    change: str  # A document of what this version adds.
    source_branch: str = field(default="", name="source")  # To go on from, if a person named one.
    spec: SpecReady | None = None
    snapshot: str = ""
    examples: list[Expectation] = []
    clarified: bool = False  # The pm has had its one try at making the readers agree.
    reason: str = ""  # Why it is suspended.


class Disputed(msgspec.Struct, kw_only=True):
    """A coder's dispute of a test or a command, and what came of it."""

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
    """A copy of an agent at work on one question. See `consults`."""

    purpose: Purpose
    subject: str = field(name="about")  # A role or a branch.
    asker: str = ""
    request_id: str = field(default="", name="asked")  # The asker's, which the answer names.
    text: str = ""  # The question or, for a ruling, the snapshot that is ruled on.
    meeting: str = ""  # If a person asked there.
    address: str = ""  # The copy's.


class Acceptance(msgspec.Struct, frozen=True):
    """An accepted branch whose merge is under way."""

    request_id: str = field(name="asked")  # Of the decision, which the chair awaits an answer to.
    source: str
    into: str
    test_changes: list[str] = []  # The coder's, by file, that the person accepts too.


class Run(msgspec.Struct, kw_only=True):
    """The state of a `BranchManager`. A meeting's materials are a frozen copy of it."""

    # What was asked for.
    id: str = ""
    state: RunState = "created"
    title: str = ""
    by: str = ""
    created: float = 0
    requested_kind: str = field(default="", name="asked_kind")
    head: str = ""  # The git commit that the directory was on.

    # Settings and cards.
    settings: RunSettings = field(default=RunSettings(repo=""), name="setup")
    strategy: Strategy = Strategy()  # What meetings have set, which overrides the settings.
    configured_strategy: Strategy = field(default=Strategy(), name="given")  # The settings' own.
    cards: dict[str, Card] = {}  # By role.
    # By role, the settings' card that a person has replaced.
    replaced_cards: dict[str, Card] = field(default={}, name="swapped")

    # The spec and the blind tests.
    versions: list[Version] = []
    version: int = 0  # The number of the one that the code is built for.
    pm: Author = field(default_factory=Author)
    tester: Author = field(default_factory=Author)
    sent_back: list[SentBack] = []
    test_inputs: VerdictInputRefs = field(default=VerdictInputRefs(), name="grounds")
    baseline_running: bool = field(default=False, name="measuring")
    last_suite: str = field(default="", name="tests")  # The last blind tests, of whatever version.
    suites: list[str] = []  # All that there have been.
    wants_new_cases: bool = False  # The tester is adding some to tests that stand without them.

    # The branches and the snapshot tree.
    branches: dict[str, Branch] = {}
    root: str = ""
    newest_snapshot: str = field(default="", name="newest")
    disputes: list[Disputed] = []
    test_in_dispute: str = field(default="", name="hearing")  # The tester or the pm has it in hand.

    # Pausing, steering and aborting.
    state_before_pause: RunState = field(default="created", name="paused_in")
    error: str = ""  # Why it is paused, unless a person did that.
    awaits_confirmation: bool = field(default=False, name="confirming")  # Of its spec, paused.
    resumed_at: float = field(default=0, name="resumed")
    steers: list[Steer] = []
    abort_reason: str = field(default="", name="doomed")  # It is aborted as soon as it can be.

    # Consults, and the questions that they answer.
    consults: dict[str, Consult] = {}  # By the id of each one's assignment.
    question_count: int = field(default=0, name="questions")
    # The tree and the suite that the agents last asked about.
    questioned_work: str = field(default="", name="inquired")
    exchanges: list[Exchange] = []  # What they asked, for the meeting.

    # Meetings.
    meeting: str = ""  # The open one.
    meetings: list[str] = []
    called_meeting: str = field(default="", name="called")  # The newest, perhaps not open yet.
    awaits_meeting: bool = field(default=False, name="convening")  # Nothing starts till it opens.
    # The snapshot of each branch that had stopped when that meeting was called.
    meeting_snapshots: dict[str, str] = field(default={}, name="frozen")
    escalated: bool = False  # Only an owner decides.

    # Accepted work.
    pending_acceptance: Acceptance | None = field(default=None, name="accepting")
    accepted: str = ""  # The snapshot that `apply` delivers.
    accepted_tree: str = ""  # Its files with the blind tests, as they were tested.
    accepted_suite: str = ""
    accepted_version: int = 0

    # The manager's bookkeeping.
    now: float = 0  # The time of the envelope in hand.
    envelope_id: str = field(default="", name="cause")
    serial: int = 0  # The last number that was used in an id.
    announced_state: str = field(default="", name="announced")

    @property
    def latest_version(self) -> Version:
        """The newest version, which may be a draft while `version` is still the one before."""
        return self.versions[-1]

    @property
    def last_meeting(self) -> str:
        return self.meetings[-1] if self.meetings else ""

    @property
    def spec_is_suspended(self) -> bool:
        return self.latest_version.state == "suspended"

    @property
    def spec(self) -> SpecReady | None:
        """The spec that the code is built for."""
        return self.versions[self.version - 1].spec if self.version else None

    @property
    def kind(self) -> str:
        return self.spec.kind if self.spec else ""

    @property
    def spec_text(self) -> str:
        """The document that holds the spec as agents read it."""
        return self.spec.text if self.spec else ""

    @property
    def testable(self) -> bool:
        """Whether the blind tests are there, or none are needed."""
        return self.kind == "docs" or bool(self.test_inputs.suite)

    @property
    def between_steps(self) -> bool:
        """Whether a merge or the opening of a meeting must finish before anything else starts."""
        return bool(self.pending_acceptance) or self.awaits_meeting

    @property
    def stuck_authors(self) -> list[str]:
        return [role for role in AUTHORS if self.author(role).stage == "stuck"]

    @property
    def holding(self) -> list[str]:
        """The authors and branches whose next step a guardrail holds."""
        roles = [role for role in self.stuck_authors if self.author(role).suspension == "risk"]
        branches = [b.id for b in self.branches.values() if b.suspension == "risk" and not b.stale]
        return roles + branches

    @property
    def tips(self) -> set[str]:
        """The newest node of each line of work, and the accepted one."""
        workers = (self.pm, self.tester, *self.branches.values())
        return {self.accepted, *(worker.snapshot for worker in workers)}

    def furthest_branch(self, version: int) -> Branch | None:
        """Return the branch of that version that is closest to a pass, and is not abandoned."""

        def progress(branch: Branch) -> tuple[bool, bool, int]:
            passed = branch.tested.passed if branch.tested else -1
            return branch.passes, branch.tests_pass, passed

        candidates = (b for b in self.branches.values() if b.version == version and not b.abandoned)
        return max(candidates, key=progress, default=None)

    def author(self, role: str) -> Author:
        return {"pm": self.pm, "tester": self.tester}[role]

    def address(self, role: str, branch: str = "") -> str:
        """Return the address of one of the run's actors, as ROLE/RUN or ROLE/RUN/BRANCH."""
        return "/".join(filter(None, (role, self.id, branch)))

    def new_id(self) -> str:
        """Return an id for a request or a snapshot. A turn that is taken again gets the same."""
        self.serial += 1
        return f"{self.id}:{self.serial}"

    def move(self, state: RunState) -> None:
        if state != self.state and state not in RUN_MOVES[self.state]:
            raise ValueError(f"A run cannot go from {self.state} to {state}.")
        self.state = state

    def note_guardrail_action(self, failure: AssignmentFailed) -> None:
        if failure.action in ESCALATING_ACTIONS:
            self.escalated = True
        if failure.action == "terminate":
            self.abort_reason = failure.reason

    def close_meeting(self) -> None:
        """Forget the open meeting. An escalation lasts while the guardrail's step is held."""
        waiting = (b for b in self.branches.values() if not (b.abandoned or b.stale))
        actions = {branch.failure.action for branch in waiting if branch.failure}
        actions |= {self.author(role).guardrail_action for role in self.stuck_authors}
        self.meeting = ""
        self.escalated = not actions.isdisjoint(ESCALATING_ACTIONS)


RUNS = Table("run", Run)


def run_id(by: str, key: str) -> str:
    """Derive a run's id from who starts it and their idempotency key."""
    return snapshot_id(by, key)[:10]
