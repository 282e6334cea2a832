"""What a run records of a verification, and a branch of a submitted change.

The run's starting snapshot is the merge base, and `Run.meta.head` is that commit. Each submitted
change is a branch that keeps its files for good. There is no branch `main` until one is accepted.
"""

from typing import Literal

import msgspec

# What the requirement says of a failing test:
# "required": it asks for what the test expects, or leaves an old test standing.
# "invented": it does not. Unless the test is then corrected or dropped, nothing is shown.
# "superseded": it changes what an old test expects, so the change may rewrite that.
# "untestable": the test needs names that it leaves open, and that this change does not have.
# "unchecked": nobody could tell.
Conclusion = Literal["required", "invented", "superseded", "untestable", "unchecked"]


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    """A change that was submitted to be verified."""

    source: Literal["folder", "head", "patch"]
    name: str = ""  # The ref or the patch's file, as the person gave it.
    tree: str = ""
    commit: str = ""  # The head's, or the one that the folder was on. A patch has none.
    signatures: str = ""  # Its new public ones, as the pm and the tester read them.
    outside: list[str] = []  # The files that it changes outside the run's folder, unjudged.


class FailureCheck(msgspec.Struct, frozen=True, kw_only=True):
    """A test that fails on a submitted change, as it was checked against the requirement."""

    branch: str
    test: str  # Or a command of the spec.
    is_old: bool = False  # It is the base's own, and the change rewrites or removes it.
    criterion: int = 0
    spec: str  # This and `suite` are the documents that it failed under.
    suite: str
    conclusion: Conclusion
    quote: str = ""  # The requirement's own words, for "required" and "superseded".
    reason: str = ""
    in_spec: bool = False  # What is invented is the pm's, and not only the tester's.


class VerificationState(msgspec.Struct, kw_only=True):
    """What makes a run a verification."""

    base: str  # The ref, as the person gave it or as it was chosen.
    has_requirement: bool = False
    has_model: bool = False  # Whether the pm and the tester can work.
    fix: bool = False  # Whether a repair is forked from each change that fails.
    # See `Run.obstacle` for the next two.
    obstacle: str = ""  # What was known at the start to keep the changes from being verified.
    no_spec: str = ""  # Why the requirement has no spec.
    failure_checks: list[FailureCheck] = []  # Oldest first, with those of earlier tests.
    corrections: int = 0  # How often inventions have been sent back.
    last_corrected: str = ""  # The spec and the blind tests for which that was last done.
    coders_job: str = ""  # If its coder asked for it, a digest of all that the verdict rests on.
    resubmissions: int = 0  # How often that coder has sent other files, after feedback.
    asked: int = 0  # How many copies have checked failures.
