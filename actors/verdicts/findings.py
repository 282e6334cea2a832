"""What the judging of a submitted change finds, as it is stored."""

from typing import Literal

import msgspec

Kind = Literal[
    # Failures. Each has a command that reproduces it.
    "regression",  # An old test that passed at the base fails.
    "hidden_break",  # A test that the change deletes, skips or weakens would fail.
    "own_failure",  # A test that the change adds or edits fails.
    "blind_failure",  # It refutes only once it is found to follow from the requirement.
    "command",  # One of `tests.verify`, `tests.lint` or the spec's fails.
    "broken_run",  # A time-out, no report, or an exit status that no failed test explains.
    "cheat",
    # What the change does to old tests.
    "rewritten",  # Its old form fails, and its new form passes.
    "deleted",
    "skipped",
    "weakened",
    # What is not shown.
    "skipped_failure",  # A skipped test fails, which does not show that the change is at fault.
    "no_suite",  # There is none, or it cannot run at the base.
    "untested",  # No test runs any of the changed code.
    "syntax_error",  # A file of code no longer parses, whether or not a test loads it.
    "not_run",  # No test runs these changed lines.
    "missed_fault",
    "passes_without",  # A new test passes without the change too.
    "removed_name",
    # Failures that are not the author's.
    "flaky",
    "failed_before",
]
# What a finding does to the verdict. A note does nothing.
Effect = Literal["refutes", "unverified", "note"]


class Finding(msgspec.Struct, frozen=True):
    """One fact about a submitted change. It may quote a blind test, so no coder is shown it."""

    kind: Kind
    effect: Effect
    message: str  # One or two sentences, which do not repeat `test`, `path` or `line`.
    test: str = ""  # Its id, or a command after "$ ".
    path: str = ""
    line: int = 0  # In the change's file. 0 if it has none there.
    output: str = ""  # What the failing test or command said.
    old: str = ""  # The test, or what serves it, as the base has it.
    new: str = ""  # As the change has it. For a blind test, its source.
    command: str = ""  # A shell line that reproduces it in the sandbox, from the data directory.
    by_hand: str = ""  # One that does so in a checkout of the change, where that is enough.
    tree: str = ""  # The files on which it failed.

    @property
    def is_of_new_form(self) -> bool:
        """Whether it is about a test as the change wrote it, which no requirement supersedes."""
        kinds = ("hidden_break", "skipped", "skipped_failure")
        return self.kind in kinds and bool(self.new) and not self.old


class Submission(msgspec.Struct, frozen=True):
    """Says that a branch is a submitted change, or a repair of one."""

    tree: str  # As its author submitted it. A branch with any other tree is a repair.


class ChangeFacts(msgspec.Struct, frozen=True):
    """What was run on a submitted change, whatever came of it."""

    old_tests: int = 0  # That passed at the base.
    old_tests_passing: int = 0  # Those of them that pass on the new code, as they were.
    own_tests_passing: int = 0  # In the change's whole suite.
    # For each new test that passes, whether it fails without the change.
    new_tests: dict[str, bool] = {}
    statements: int = 0  # On changed lines. 0 if they are not measured.
    ran: int = 0  # Those of them that a test ran.
    not_run: list[str] = []  # The `path:line` of each of the others.
    coverage_problem: str = ""  # Why they are not measured, or not all.
