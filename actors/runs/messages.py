"""What people, the manager and the branches of a run send each other."""

from msgspec import field

from ..agents.messages import Assign, AssignmentFailed
from ..cards import Card
from ..kernel.envelope import Body, Kind, SystemMessage
from ..settings.run import RunSettings
from ..verdicts.effects import BranchTested, CheckBranch, VerdictInputRefs
from .branches.records import Disputed
from .verifying.records import Submission, VerificationState

MAX_STEER = 5000

# To the manager, from a person or the board.


class Begin(Body, frozen=True, kw_only=True):
    """Start the run. The envelope refers to the requirement."""

    KIND = Kind.QUERY
    title: str
    tree: str
    head: str
    kind: str
    settings: RunSettings = field(name="setup")
    cards: dict[str, Card]
    issue: str = ""
    verification: VerificationState | None = None
    submissions: list[Submission] = []  # For a verification, whose base is `tree`.


class FollowUp(Body, frozen=True, kw_only=True):
    """Open a new version. The envelope refers to what is added to the requirement."""

    KIND = Kind.QUERY
    settings: RunSettings = field(name="setup")
    cards: dict[str, Card]


class Resubmit(Body, frozen=True):
    """Judge the next attempt of a change's author, by the spec and the tests that there are."""

    KIND = Kind.QUERY
    submission: Submission


class Pause(Body, frozen=True):
    KIND = Kind.QUERY


class Unpause(Body, frozen=True):
    """Carry on after a pause, under the same settings."""

    TOPIC = "go_on"
    KIND = Kind.QUERY


class ResumeWithSettings(Body, frozen=True, kw_only=True):
    """Carry on, under these settings. For a spec that waits, `objection` sends it back."""

    TOPIC = "proceed"
    KIND = Kind.QUERY
    settings: RunSettings = field(name="setup")
    cards: dict[str, Card]
    objection: str = ""
    confirmed: bool = False


class Abort(Body, frozen=True):
    why: str


class AddSteer(Body, frozen=True):
    """Correct the agents before their next model call."""

    TOPIC = "correct"
    KIND = Kind.QUERY
    text: str
    to: str = ""  # A role or a branch. With none, everyone.
    # Of a message that the board passes on, which waits if nobody is at work.
    by: str = ""
    receipt: str = ""


class Redefine(Body, frozen=True):
    """Open a new version, whose requirement the envelope refers to. `steer` says who changed it."""

    steer: AddSteer


class ReplaceCard(Body, frozen=True):
    """Give a role a new card, from its next step on."""

    TOPIC = "recast"
    KIND = Kind.QUERY
    card: Card

    def summary(self) -> str:
        return self.card.role


class CallMeeting(Body, frozen=True):
    KIND = Kind.MEETING_CALL
    spec: bool = False  # Suspend the spec too, and so pause the run.


# To the manager, from its own timer.


class SuspensionOverdue(SystemMessage, frozen=True):
    """A branch was suspended at `snapshot` a while ago."""

    TOPIC = "waited"
    snapshot: str


# Between the manager and a branch.


class Round(Body, frozen=True, kw_only=True):
    """Have the coder do `assignment`, if there is one, and then start `test_run`, likewise."""

    KIND = Kind.QUERY
    coder: Card
    tree: str
    context: str
    assignment: Assign | None = field(name="assign")
    test_run: CheckBranch | None = field(name="exam")
    test_inputs: VerdictInputRefs = field(name="grounds")

    @property
    def is_submitted(self) -> bool:
        """Whether it tests a submitted change, which no coder has touched."""
        submitted = self.test_run.submitted if self.test_run else None
        return submitted is not None and submitted.tree == self.tree and not self.assignment

    def summary(self) -> str:
        return self.assignment.task if self.assignment else "test"


class ResumeRound(Body, frozen=True):
    """Take up the round under way, in case it was halted. The coder's card may have changed."""

    TOPIC = "carry_on_with"
    coder: Card


class RoundOver(Body, frozen=True, kw_only=True):
    """The coder's files and context after a round, and how the round ended."""

    KIND = Kind.RESPONSE
    tree: str
    context: str
    coder_note: str = field(default="", name="said")  # Its summary, or its reason for a fork.
    handed_in: str = ""  # The document of its `Submit`.
    directions: list[str] = []  # For a fork.
    dispute: Disputed | None = None
    failure: AssignmentFailed | None = field(default=None, name="stuck")
    tested: BranchTested | None = None

    def summary(self) -> str:
        return self.tested.summary() if self.tested else ""
