"""A branch as data, with the moves that it may make, and a dispute."""

from typing import Literal

import msgspec
from msgspec import field

from ...agents.control_tools.reports import Opinion
from ...agents.messages import Assign, AssignmentFailed
from ...verdicts.effects import BranchTested
from ..verifying.records import Submission

BranchState = Literal["forked", "active", "suspended", "merged"]
Suspension = Literal["review", "technical", "cognitive", "risk", "fork", "unneeded", "failed"]
BranchVerdict = Literal["pass", "unverified", "fail"]

SUSPENSION_WORDS: dict[Suspension, str] = {
    "review": "ready for review",
    "technical": "technical block",
    "cognitive": "lacks knowledge",
    "risk": "risky step held",
    "fork": "forked",
    "unneeded": "not needed",
    "failed": "fails its tests",  # Only a submitted change stops for that.
}
BRANCH_MOVES: dict[BranchState, tuple[BranchState, ...]] = {
    "forked": ("active", "suspended"),
    "active": ("suspended",),
    "suspended": ("active", "merged"),
    "merged": ("active", "suspended"),
}


class CoderNotes(msgspec.Struct, kw_only=True):
    """What has passed between the manager and a branch's coder."""

    summary: str = ""  # The coder's own word on its work, which is no evidence.
    failure_note: str = ""  # The coder's own word on why it failed, for those who come later.
    news: str = ""  # For the coder, with its next assignment.
    last_assignment: Assign | None = None
    questions: list[str] = []  # The tester's, that went with that assignment.
    # The test result that the coder was last told, perhaps on the parent branch.
    last_result: BranchTested | None = None


class RoundState(msgspec.Struct, kw_only=True):
    """The round that a branch has queued, or that is under way."""

    kind: Literal["", "code", "test", "fork"] = ""  # Empty if none is queued.
    assignment: Assign | None = None
    id: str = ""  # Set while it is under way.
    recalled: bool = False  # Its coder has been told to stop, because another branch passed.
    # For keeping pace with its siblings, where a round is one model call.
    calls: int = 0
    next_call_request_id: str = ""  # The coder waits for the answer.


class RoundCounts(msgspec.Struct, kw_only=True):
    """How many rounds a branch has had, and may have."""

    total: int = 0
    since_resume: int = 0  # Or since it was forked.
    limit: int = 0  # For `since_resume`.


class Stoppage(msgspec.Struct, kw_only=True):
    """Why a branch has stopped, or last stopped, and what the supervisor has made of that."""

    suspension: Suspension | None = None
    reason: str = ""
    suggestion: str = ""
    failure: AssignmentFailed | None = None
    suspension_to_restore: Suspension | None = None  # After it is tested again.
    needs_ruling: bool = False
    ruling_count: int = 0


class ExplanationState(msgspec.Struct, kw_only=True):
    """The coder's own word on each module."""

    tree: str | None = None  # The one that the coder last explained.
    ref: str = ""  # The document.


class AppraisalState(msgspec.Struct, kw_only=True):
    """How strong the blind tests are on a branch's code."""

    of: BranchTested | None = None  # The test result that it is about.
    running: bool = False
    ref: str = ""  # The document, once it is done.


class ReviewState(msgspec.Struct, kw_only=True):
    """A model's opinions on the criteria that nothing else checks."""

    of: BranchTested | None = None  # The test result that they are about.
    opinions: list[Opinion] = []
    count: int = 0  # How many reviews the branch has had.


class Branch(msgspec.Struct, kw_only=True):
    """One coder's line of work. It goes in rounds: an assignment, and then a test run."""

    # Where it comes from, and where it stands.
    id: str
    state: BranchState = "forked"
    parent: str = ""
    depth: int = 0
    direction: str = ""
    version: int = 0  # Of the spec that it is built for.
    stale: bool = False  # A newer version is active.
    abandoned: bool = False
    requested: bool = False  # A person forked or resumed it, so it goes on whatever others do.
    submission: Submission | None = None  # If it is a submitted change, which has no coder.
    repairs: str = ""  # The branch of the submitted change that it grew from, if any.

    # Its work.
    snapshot: str  # Its newest node, or the one that it grew from.
    tree: str
    context: str = ""
    coder: CoderNotes = field(default_factory=CoderNotes)
    round: RoundState = field(default_factory=RoundState)
    round_counts: RoundCounts = field(default_factory=RoundCounts)
    stoppage: Stoppage = field(default_factory=Stoppage)

    # Evidence for the meeting.
    tested: BranchTested | None = None  # Of `tree`, whenever the branch is suspended.
    explanation: ExplanationState = field(default_factory=ExplanationState)
    appraisal: AppraisalState = field(default_factory=AppraisalState)
    review: ReviewState = field(default_factory=ReviewState)
    challenged_tree: str = ""  # The one for which the tester was last asked for new cases.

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
        if self.review.of != self.tested:
            return {}
        return {opinion.criterion: opinion for opinion in self.review.opinions}

    @property
    def verdict(self) -> BranchVerdict:
        if not self.tested or not self.tests_pass:
            return "fail"
        statuses = {number: opinion.status for number, opinion in self.current_opinions.items()}
        if "failed" in statuses.values():
            return "fail"
        lacks_a_review = any(statuses.get(n) != "met" for n in self.tested.unchecked)
        if self.tested.copied or self.tested.in_doubt or lacks_a_review:
            return "unverified"
        return "pass"

    @property
    def passes(self) -> bool:
        """Whether its tests pass and every criterion is met."""
        return self.verdict == "pass"

    @property
    def blocking_failure(self) -> AssignmentFailed | None:
        """What stopped the coder, where that outweighs any verdict."""
        if self.stoppage.failure and (
            self.stoppage.failure.kind != "technical" or self.stoppage.failure.action
        ):
            return self.stoppage.failure
        return None

    @property
    def current_explanation(self) -> str:
        """The coder's explanation, unless the files have changed since."""
        return self.explanation.ref if self.explanation.tree == self.tree else ""

    @property
    def appraised(self) -> bool:
        return not self.appraisal.running and self.appraisal.of == self.tested

    def move(self, state: BranchState) -> None:
        if state != self.state and state not in BRANCH_MOVES[self.state]:
            raise ValueError(f"A branch cannot go from {self.state} to {state}.")
        self.state = state


class Disputed(msgspec.Struct, kw_only=True):
    """A dispute of a test, a command or the spec, and what came of it."""

    test: str  # Or the command, or the part of the spec. Disputes of the same get one answer.
    criterion: int
    argument: str
    relayed: str  # What whoever answers is told of the argument.
    of_spec: bool = False  # It says that the spec contradicts the requirement.
    correction: str = ""  # What the pm will change in the spec, as soon as the run is at work.
    branch: str = ""  # Empty for the tester's.
    version: int = 0
    outcome: Literal["open", "corrected", "upheld", "amended", "refused"] = "open"
    reply: str = ""
    ruled_by: str = "tester"  # Or the pm, or the runtime.

    @property
    def raised_by(self) -> str:
        return self.branch or "the tester"
