"""What testing produces, as it is stored."""

import msgspec

from ...storage.store import Store
from ...storage.trees import Change
from ..kernel.documents import load
from .cases import Outcome


class Baseline(msgspec.Struct, frozen=True):
    """The repository's own suite on the starting snapshot."""

    ran: bool = False
    passed: list[str] = []
    others: list[str] = []  # Failed or skipped, and so not expected of any branch.


class Suite(msgspec.Struct, frozen=True):
    """The blind tests."""

    files: list[Change] = []  # From the starting snapshot.
    tests: dict[str, int] = {}  # Each with its criterion's number.
    held_out: list[str] = []  # Those of them that give no feedback, and count only in the meeting.
    questions: list[str] = []  # The tester's, for the meeting.
    tried: bool = True  # Against the stubs. Those of a changed signature may not build.


def load_suite(store: Store, ref: str) -> Suite:
    """With no `ref`, one that has no tests."""
    return load(store, ref, Suite) if ref else Suite()


class Failure(msgspec.Struct, frozen=True):
    """Only what the coder may learn."""

    test: str
    outcome: Outcome
    criterion: int = 0
    message: str = ""
    frames: list[str] = []


class Verdict(msgspec.Struct, frozen=True):
    passed: int = 0
    failures: list[Failure] = []
    problem: str = ""  # Why there is no pass, whatever the tests said.
    flaky: list[str] = []
    touched: list[str] = []  # The branch's changes to tests and test settings.
    whole: bool = False  # Whether the repository's whole suite was run.

    @property
    def ok(self) -> bool:
        return self.whole and not self.failures and not self.problem
