"""What testing produces, as it is stored."""

from typing import Literal

import msgspec
import xxhash

from ...storage.content.trees import Change
from ...storage.db.store import Store
from ..kernel.documents import load
from .findings import ChangeFacts, Finding
from .runners.cases import Case, Cases, Outcome

Status = Literal["met", "failed", "unverified"]
Method = Literal["test", "command", "review", "nothing"]


class Baseline(msgspec.Struct, frozen=True):
    """The repository's whole suite on one tree, which is usually the starting snapshot."""

    ran: bool = False
    passed: list[str] = []
    others: list[str] = []  # Failed or skipped, and so not expected of any branch.
    reasons: Cases = {}  # Of the others.
    status: int = 0  # The runner's exit status.
    other_status: int = 0  # What it would be if no test had failed, as far as that is known.
    seconds: float = 0
    mixed: list[str] = []  # The files whose tests are written among code or prose.
    uncollected: list[str] = []  # Files that are named like tests, and that gave none.
    problem: str = ""  # Why the suite cannot run, at the base of a submitted change.

    @property
    def cases(self) -> Cases:
        others = {test: self.reasons.get(test, Case("failed")) for test in self.others}
        return dict.fromkeys(self.passed, Case("passed")) | others


class Suite(msgspec.Struct, frozen=True):
    """The blind tests."""

    files: list[Change] = []  # From the starting snapshot.
    tests: dict[str, int] = {}  # Each with its criterion's number, or 0 if it has none.
    held_out: list[str] = []  # Those of them that give no feedback.
    questions: list[str] = []  # The tester's, for the meeting.
    # Whether all of them loaded at the start. If not, some are only the names that the tester gave.
    all_loaded: bool = msgspec.field(default=True, name="tried")
    also_for: dict[str, list[int]] = {}  # The further criteria of a test that checks several.
    skipped: list[str] = []  # Already at the start.
    assertless: list[str] = []  # They must pass, but are no evidence.
    changed: list[str] = []  # Existing tests that the tester's edits make fail at the start.
    renamed: list[str] = []  # Existing tests that a refactor gives other ids.
    met_before: list[int] = []  # The criteria whose tests all pass at the start.


def load_suite(store: Store, ref: str) -> Suite:
    """Load the blind tests or, with no `ref`, a suite that has none."""
    return load(store, ref, Suite) if ref else Suite()


class Failure(msgspec.Struct, frozen=True):
    """A failed test or command, with only what the coder may learn of it."""

    test: str
    outcome: Outcome
    criterion: int = 0
    message: str = ""
    frames: list[str] = []
    by_blind_tests: bool = False  # It is a command that fails only with those in place.


class CriterionResult(msgspec.Struct, frozen=True):
    number: int
    status: Status
    method: Method  # What checked it. A review is a model's opinion.
    note: str = ""
    passed: int = 0
    failed: int = 0


class Revealed(msgspec.Struct, frozen=True):
    """The values of a blind test that feedback has shown to the coder."""

    criterion: int
    values: list[str]
    test: str
    tree: str  # The code that failed it.


class Verdict(msgspec.Struct, frozen=True):
    """All that one judging of a branch found."""

    passed: int = 0
    failures: list[Failure] = []
    problem: str = ""  # Why there is no pass, whatever the tests said.
    flaky: list[str] = []
    touched: list[str] = []  # The branch's changes to tests and test settings that are left out.
    whole: bool = False  # Whether the repository's whole suite was run.
    criteria: list[CriterionResult] = []
    held_out_failed: list[str] = []
    notes: list[str] = []  # For people.
    revealed: list[Revealed] = []  # To this branch and those that it grew from.
    copied: list[int] = []  # The criteria whose revealed values are now in the code.
    tree: str = ""  # The branch's.
    suite: str = ""
    # The commands that fail by the tester's fault, each with its output on the starting code.
    faults_of_tests: dict[str, str] = {}
    # The next two are only for a submitted change. Each finding that refutes it is also among
    # `failures`, or is the `problem`. One that leaves it unverified does not affect `ok`.
    findings: list[Finding] = []  # The weightiest first.
    change: ChangeFacts | None = None

    @property
    def ok(self) -> bool:
        """Whether the tests and commands pass. A criterion may still be unverified."""
        return self.whole and not (self.failures or self.problem or self.held_out_failed)

    @property
    def failure_hash(self) -> str:
        """A hash of the tests that fail and their messages, or "" if none gives feedback."""
        if not self.failures:
            return ""
        failures = sorted((each.test, each.outcome, each.message) for each in self.failures)
        described = (failures, sorted(self.held_out_failed), self.problem)
        return xxhash.xxh3_64_hexdigest(msgspec.json.encode(described))
