"""A run as data, with the moves that it may make.

A branch is in `branches/records.py`, and the spec and its specifiers are in `spec/records.py`.
"""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import field

from ...storage.content.snapshots import snapshot_id
from ...storage.db.database import Table
from ..agents.control_tools.reports import Dispute
from ..agents.messages import AssignmentFailed, Steer
from ..cards import Card
from ..kernel.instructions import Instruction
from ..meetings.records import Exchange
from ..meetings.strategy import Strategy
from ..settings.run import RunSettings
from ..verdicts import findings
from ..verdicts.effects import SpecReady, VerdictInputRefs
from .branches.records import Branch, BranchVerdict, Disputed
from .spec.records import FolderState, SentBack, Specifier, Version
from .verifying.records import FailureCheck, VerificationState

Steps = Iterator[Instruction]  # What a rule yields, while it changes the run.

MAIN = "main"
SPECIFIERS = ("pm", "tester")  # The roles that write what a branch is judged by.
MAKERS = ("pm", "coder", "tester")  # The roles that every run needs.
ROLES = (*MAKERS, "supervisor")
MAX_REFUSED_DISPUTES = 3  # Of one branch or of the tester, until it loses the tool.

RunState = Literal[
    "created", "planning", "executing", "checkpoint", "meeting", "suspended", "aborted", "concluded"
]
Purpose = Literal["advice", "ruling", "question", "dispute", "review", "failures"]

ESCALATING_ACTIONS = ("escalate", "terminate")  # Of a guardrail. Only an owner decides after them.
WORKING: tuple[RunState, ...] = ("created", "planning", "executing")
# A run in "checkpoint" is paused, and one in "suspended" has had its work accepted.
# One that is "concluded" is a verification that has its verdict, and waits for nobody.
ENDED: tuple[RunState, ...] = ("suspended", "aborted", "concluded")
_STOPPED: tuple[RunState, ...] = ("checkpoint", "meeting", *ENDED)
RUN_MOVES: dict[RunState, tuple[RunState, ...]] = {
    "created": ("planning", "checkpoint", "aborted"),
    "planning": ("executing", *_STOPPED),
    "executing": ("planning", *_STOPPED),
    "checkpoint": (*WORKING, "suspended", "aborted"),
    "meeting": ("planning", "executing", "suspended", "aborted"),
    "suspended": ("meeting", "planning"),
    "aborted": ("meeting", "planning"),
    "concluded": ("meeting", "planning", "executing"),
}


class Consult(msgspec.Struct, frozen=True):
    """A copy of an agent at work on one question. See `consults`."""

    purpose: Purpose
    subject: str  # A role or a branch.
    asker: str = ""
    request_id: str = ""  # The asker's, which the answer names.
    text: str = ""  # The question, the snapshot that is ruled on, or the spec's disputed part.
    meeting: str = ""  # If a person asked there.
    address: str = ""  # The copy's.
    tests: list[str] = []  # The failing ones that it checks.


class Acceptance(msgspec.Struct, frozen=True):
    """An accepted branch whose merge is under way."""

    request_id: str  # Of the decision, which the chair awaits an answer to.
    source: str
    into: str
    test_changes: list[str] = []  # The coder's, by file, that the person accepts too.


class AcceptedWork(msgspec.Struct, frozen=True, kw_only=True):
    """What a meeting has accepted, which `apply` delivers."""

    snapshot: str
    tree: str = ""  # Its files with the blind tests, as they were tested.
    suite: str = ""
    version: int = 0  # Of the spec.
    verdict: BranchVerdict | None = None  # When it was accepted. Older records have none.
    # What it is built on, once the run has moved on to another starting snapshot or git commit.
    start: str | None = None
    head: str = ""
    without_work: str | None = None  # As in `FolderState`.


class RunMetadata(msgspec.Struct, kw_only=True):
    """Who started a run, for what, and from where."""

    title: str = ""
    by: str = ""
    created: float = 0
    requested_kind: str = ""
    head: str = ""  # The git commit that the directory was on.
    issue: str = ""  # The URL of the issue that the requirement was read from.
    root: str = ""  # The first node of its snapshot tree.


class Adjustments(msgspec.Struct, kw_only=True):
    """What people have changed in a run, with what its settings say of the same things."""

    strategy: Strategy = Strategy()  # What meetings have set, which overrides the settings.
    configured_strategy: Strategy = Strategy()  # The settings' own.
    replaced_cards: dict[str, Card] = {}  # By role, the settings' card that a person has replaced.


class Checks(msgspec.Struct, kw_only=True):
    """The course of a run's baseline, spec checks and blind tests."""

    baseline_running: bool = False
    sent_back: list[SentBack] = []
    last_suite: str = ""  # The last blind tests, of whatever version.
    suites: list[str] = []  # All that there have been.
    wants_new_cases: bool = False  # The tester is adding some to tests that stand without them.
    disputes: list[Disputed] = []
    test_in_dispute: str = ""  # The tester or the pm has it in hand.


class ControlState(msgspec.Struct, kw_only=True):
    """How a run has been paused, steered or told to abort."""

    state_before_pause: RunState = "created"
    error: str = ""  # Why it is paused, unless a person did that.
    awaits_confirmation: bool = False  # Of its spec, while it is paused.
    resumed_at: float = 0
    steers: list[Steer] = []
    steers_sent: dict[str, int] = {}  # How many, by the id of an assignment or a round under way.
    called_back_for: list[int] = []  # The steers for which an agent was put back to work.
    paused_agents: list[str] = []  # The addresses of those that have been told of the pause.
    abort_reason: str = ""  # It is aborted as soon as it can be.
    new_requirement: str = ""  # A document, which replaces the requirement as soon as it can.
    last_redefinition: str = ""  # The last such document that did.


class QuestionState(msgspec.Struct, kw_only=True):
    """The questions that people and agents have put to a run's agents."""

    count: int = 0  # From people.
    suite: str = field(default="", name="work")  # The blind tests that `for_coder` came with.
    for_coder: list[str] = []  # The tester's questions that show nothing of those tests.
    exchanges: list[Exchange] = []  # The coders' answers to them, and the supervisor's questions.


class RunMeetings(msgspec.Struct, kw_only=True):
    """A run's meetings, by id."""

    open: str = ""
    opened: list[str] = []  # All that there have been.
    called: str = ""  # The newest, perhaps not open yet.
    awaited: bool = False  # Nothing starts until that one opens.
    snapshots: dict[str, str] = {}  # Of each branch that had stopped when that one was called.
    escalated: bool = False  # Only an owner decides.


class Bookkeeping(msgspec.Struct, kw_only=True):
    """What the manager keeps track of from one envelope to the next."""

    now: float = 0  # The time of the envelope in hand.
    envelope_id: str = ""
    serial: int = 0  # The last number that was used in an id.
    newest_snapshot: str = ""
    announced_state: str = ""
    announced_verdicts: dict[str, str] = {}  # By branch. See `outcome/verdict_events.py`.
    work_resumed: float = 0  # When it was last set going after it had stopped, if it has been.


class Run(msgspec.Struct, kw_only=True):
    """The state of a `BranchManager`. A meeting's materials are a frozen copy of it."""

    id: str = ""
    state: RunState = "created"
    meta: RunMetadata = field(default_factory=RunMetadata)
    settings: RunSettings = RunSettings(repo="")
    cards: dict[str, Card] = {}  # By role.
    verification: VerificationState | None = None

    # The work.
    versions: list[Version] = []
    version: int = 0  # The number of the one that the code is built for.
    pm: Specifier = field(default_factory=Specifier)
    tester: Specifier = field(default_factory=Specifier)
    test_inputs: VerdictInputRefs = VerdictInputRefs()
    folder: FolderState = field(default_factory=FolderState)
    checks: Checks = field(default_factory=Checks)
    branches: dict[str, Branch] = {}
    consults: dict[str, Consult] = {}  # By the id of each one's assignment.

    # What people ask and decide.
    controls: ControlState = field(default_factory=ControlState)
    adjustments: Adjustments = field(default_factory=Adjustments)
    questions: QuestionState = field(default_factory=QuestionState)
    meetings: RunMeetings = field(default_factory=RunMeetings)
    pending_acceptance: Acceptance | None = None
    accepted: AcceptedWork | None = None

    bookkeeping: Bookkeeping = field(default_factory=Bookkeeping)

    @property
    def latest_version(self) -> Version:
        """The newest version, which may be a draft while `version` is still the one before."""
        return self.versions[-1]

    @property
    def last_meeting(self) -> str:
        return self.meetings.opened[-1] if self.meetings.opened else ""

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
        if self.verification and not self.tester.busy:  # It goes on with whatever tests there are.
            return True
        return self.kind == "docs" or bool(self.test_inputs.suite)

    @property
    def submitted(self) -> list[Branch]:
        """The branches of a verification's changes, in the order that they were given."""
        return [branch for branch in self.branches.values() if branch.submission]

    @property
    def obstacle(self) -> str:
        """Why a verification could not check all that it was asked to, or "" if it could."""
        if not self.verification:
            return ""
        reasons = [self.verification.obstacle, self.verification.no_spec]
        if self.tester.stage == "stuck" and not self.test_inputs.suite:
            reasons.append(f"The tester could not write the blind tests. {self.tester.reason}")
        return " ".join(filter(None, reasons))

    @property
    def coders_job(self) -> str:
        """What names the job, if it is a verification that gives feedback to a change's author."""
        return self.verification.coders_job if self.verification else ""

    @property
    def takes_another_attempt(self) -> bool:
        """Whether it has given a verdict on one change, in full, and nobody has gone on from it."""
        return self.state == "concluded" and len(self.branches) == 1 and not self.obstacle

    def submitted_under(self, branch: Branch) -> findings.Submission | None:
        """Return, for a verdict, the submitted change that `branch` is or grew from."""
        change = self.branches.get(branch.repairs, branch)
        return findings.Submission(change.tree) if change.submission else None

    def failure_checks(self, branch: str) -> dict[str, FailureCheck]:
        """Return the checks of a change's failures under today's spec and blind tests, by test."""
        inputs = self.test_inputs
        return {
            check.test: check
            for check in (self.verification.failure_checks if self.verification else ())
            if check.branch == branch and check.spec == inputs.spec and check.suite == inputs.suite
        }

    @property
    def between_steps(self) -> bool:
        """Whether a merge or the opening of a meeting must finish before anything else starts."""
        return bool(self.pending_acceptance) or self.meetings.awaited

    @property
    def stuck_specifiers(self) -> list[str]:
        return [role for role in SPECIFIERS if self.specifier(role).stage == "stuck"]

    @property
    def holding(self) -> list[str]:
        """The specifiers and branches whose next step a guardrail holds."""
        roles = [
            role for role in self.stuck_specifiers if self.specifier(role).suspension == "risk"
        ]
        branches = [
            b.id for b in self.branches.values() if b.stoppage.suspension == "risk" and not b.stale
        ]
        return roles + branches

    @property
    def tips(self) -> set[str]:
        """The newest node of each line of work, and the accepted one."""
        workers = (self.pm, self.tester, *self.branches.values())
        accepted = self.accepted.snapshot if self.accepted else ""
        return {accepted, *(worker.snapshot for worker in workers)}

    @property
    def accepted_verdict(self) -> BranchVerdict | None:
        """The verdict on the accepted work, if there is such work and its verdict is known."""
        if not self.accepted:
            return None
        main = self.branches[MAIN]
        is_unchanged = main.snapshot == self.accepted.snapshot and not (main.stale or main.live)
        return self.accepted.verdict or (main.verdict if is_unchanged else None)

    @property
    def passing_branch(self) -> Branch | None:
        """The first branch that passes, and is not abandoned."""
        return next((b for b in self.branches.values() if b.passes and not b.abandoned), None)

    @property
    def next_origin(self) -> str:
        """The branch that a new version goes on from: the named, the accepted or the furthest."""
        if self.latest_version.source_branch:
            return self.latest_version.source_branch
        if self.accepted and self.accepted.version == self.version:
            return MAIN
        furthest = self.furthest_branch(self.version)
        return furthest.id if furthest else MAIN

    @property
    def has_unapplied_code(self) -> bool:
        """Whether a new version would go on from code that the starting snapshot lacks."""
        if self.folder.without_work is None:
            return bool(self.version)
        return self.branches[self.next_origin].tree != self.test_inputs.start

    def start_of(self, version: int) -> str:
        """Return the starting snapshot that a version's work was built on."""
        start = self.versions[version - 1].start if version else None
        return self.test_inputs.start if start is None else start

    def furthest_branch(self, version: int) -> Branch | None:
        """Return the branch of that version that is closest to a pass, and is not abandoned."""

        def progress(branch: Branch) -> tuple[bool, bool, int]:
            passed = branch.tested.passed if branch.tested else -1
            return branch.passes, branch.tests_pass, passed

        candidates = (b for b in self.branches.values() if b.version == version and not b.abandoned)
        return max(candidates, key=progress, default=None)

    def examples_for(self, role: str) -> list[str]:
        """Return the examples that `role` has yet to answer, for the active version's alignment."""
        version = self.latest_version
        if version.number != self.version or version.step != "aligning" or role in version.heard:
            return []
        return [example.question for example in version.examples]

    def refused_disputes(self, branch: str) -> int:
        """Count those of a branch's coder or, with "" for the branch, those of the tester."""
        return sum(d.outcome == "refused" and d.branch == branch for d in self.checks.disputes)

    def may_dispute(self, branch: str) -> bool:
        card = self.cards["coder" if branch else "tester"]
        return Dispute.NAME in card.tools and self.refused_disputes(branch) < MAX_REFUSED_DISPUTES

    def can_work(self, role: str) -> bool:
        """Whether the role has a model, or needs none. A verification starts without one too."""
        return bool(self.settings.model) or not self.cards[role].needs_model

    def who_can_answer(self) -> dict[str, Specifier | Branch]:
        """Return the agents that have a context to answer from, by role or by branch."""
        everyone = {"pm": self.pm, "tester": self.tester, **self.branches}
        return {name: agent for name, agent in everyone.items() if agent.context}

    def specifier(self, role: str) -> Specifier:
        return {"pm": self.pm, "tester": self.tester}[role]

    def address(self, role: str, branch: str = "") -> str:
        """Return the address of one of the run's actors, as ROLE/RUN or ROLE/RUN/BRANCH."""
        return "/".join(filter(None, (role, self.id, branch)))

    def new_id(self) -> str:
        """Return an id for a request or a snapshot. A turn that is taken again gets the same."""
        self.bookkeeping.serial += 1
        return f"{self.id}:{self.bookkeeping.serial}"

    def move(self, state: RunState) -> None:
        if state != self.state and state not in RUN_MOVES[self.state]:
            raise ValueError(f"A run cannot go from {self.state} to {state}.")
        self.state = state

    def note_guardrail_action(self, failure: AssignmentFailed) -> None:
        if failure.action in ESCALATING_ACTIONS:
            self.meetings.escalated = True
        if failure.action == "terminate":
            self.controls.abort_reason = failure.reason

    def close_meeting(self) -> None:
        """Forget the open meeting. An escalation lasts while the guardrail's step is held."""
        waiting = (b for b in self.branches.values() if not (b.abandoned or b.stale))
        actions = {branch.stoppage.failure.action for branch in waiting if branch.stoppage.failure}
        actions |= {self.specifier(role).guardrail_action for role in self.stuck_specifiers}
        self.meetings.open = ""
        self.meetings.escalated = not actions.isdisjoint(ESCALATING_ACTIONS)


RUNS = Table("run", Run)


def run_id(by: str, key: str) -> str:
    """Derive a run's id from who starts it and their idempotency key."""
    return snapshot_id(by, key)[:10]
