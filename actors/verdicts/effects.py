"""The effects through which a run has its spec, its tests and its branches checked."""

import msgspec

from ..kernel.envelope import Body, SystemMessage
from .findings import Submission


class VerdictInputRefs(msgspec.Struct, frozen=True):
    """The stored form of `VerdictInputs`, with the blind tests.

    `start` is a tree, and each other field refers to a document.
    """

    start: str = ""
    baseline: str = ""
    spec: str = ""
    suite: str = ""


class Check(Body, frozen=True):
    """A request for an effect that may run tests."""

    inputs: VerdictInputRefs = msgspec.field(name="grounds")
    parallel: int  # How many test runs may go at once.


class RunBaseline(Check, frozen=True):
    """Run the repository's own tests on the starting snapshot. `BaselineRan` answers."""

    TOPIC = "measure"
    # For a submitted change, a suite that cannot run is no error. It is the baseline's `problem`.
    for_submission: bool = False


class BaselineRan(SystemMessage, frozen=True):
    TOPIC = "measured"
    baseline: str
    passed: int
    others: int

    def summary(self) -> str:
        return f"{self.passed} passed, {self.others} did not"


class CheckSpec(Check, frozen=True):
    """Check the spec that the pm handed in. `SpecReady` or `Rejected` answers."""

    handed_in: str
    kind: str
    tester_sees_start: bool
    tests: str  # Those of an earlier version, which the tester goes on from.
    is_applied: bool = False  # The starting snapshot has all the code of the earlier versions.


class CheckTests(Check, frozen=True):
    """Check the tests that the tester handed in. `SuiteReady` or `Rejected` answers."""

    handed_in: str
    tree: str
    tester_sees_start: bool
    was_sent_back: bool = False


class Rejected(SystemMessage, frozen=True):
    """The work goes back to its author."""

    problems: str


class SpecReady(SystemMessage, frozen=True):
    TOPIC = "spec_settled"
    spec: str
    text: str
    kind: str
    criteria: int
    tester_tree: str
    examples: list[str]
    gist: str  # The description and the criteria, for the decision log.
    for_forks: str = ""  # What the check made of it, for one who has read the pm's call.
    had_logic: bool = False  # That call's contract holds code, which the check took out.


class SuiteReady(SystemMessage, frozen=True):
    TOPIC = "suite_settled"
    suite: str
    tests: int


class CheckBranch(Check, frozen=True):
    """Give the verdict on a branch's `tree`. `BranchTested` answers."""

    TOPIC = "examine"
    tree: str
    last: str = ""  # The verdict before.
    submitted: Submission | None = None  # With it, `inputs` needs no spec and no suite.


class BranchTested(SystemMessage, frozen=True):
    """A verdict in brief. `verdict` and `feedback` refer to the whole of it."""

    TOPIC = "tested"
    tree: str
    ok: bool
    passed: int
    failed: int
    verdict: str
    feedback: str
    suite: str
    failing: list[str]  # The first of the tests that fail.
    delivered: str = ""  # The tree that was tested as the one to deliver.
    unchecked: list[int] = []  # The criteria that only a review could check.
    copied: list[int] = []  # The criteria whose values from feedback are in the code.
    copied_from: list[str] = []  # Some of the tests that those values are of.
    problem: str = ""
    failure_hash: str = ""  # The same for two results that fail the same tests in the same way.
    spec: str = ""
    tests_at_fault: bool = False  # A command fails for a fault in the tester's files.
    in_doubt: bool = False  # Something leaves a submitted change unverified, whatever passes.

    def is_under(self, refs: VerdictInputRefs) -> bool:
        """Whether the branch was tested by the spec and the tests in `refs`."""
        return self.suite == refs.suite and self.spec in ("", refs.spec)

    def summary(self) -> str:
        counts = f"{self.passed} passed, {self.failed} failed"
        return f"{counts}. {self.problem.rstrip('.')}" if self.problem else counts


def pool(check: Check) -> tuple[str, int]:
    """Return one pool for all runs, so that no two test runs share a FOLKMOOT_SLOT."""
    return "tests", check.parallel
