"""The versions of a spec, and the specifiers of the spec and the blind tests, as data."""

from typing import Literal

import msgspec

from ...agents.messages import Assign, Block
from ...verdicts.effects import SpecReady

READERS = ("coder", "tester")  # The roles that answer a spec's examples.
MAX_VERSIONS = 200
Stage = Literal["idle", "working", "disputing", "handed_in", "checking", "done", "stuck"]


class Specifier(msgspec.Struct, kw_only=True):
    """The pm or the tester. What it hands in is checked, and may go back to it."""

    # Its assignment.
    stage: Stage = "idle"
    request_id: str = ""
    last_assignment: Assign | None = None
    tries: int = 0  # How often the check has sent this work back.
    news: str = ""  # For its next assignment.

    # Its work.
    handed_in: str = ""  # The document of its report.
    tree: str = ""
    context: str = ""
    snapshot: str = ""
    checked_tree: str = ""  # The last that passed the check.

    # Why it is stuck.
    reason: str = ""
    suspension: Block = "technical"
    guardrail_action: str = ""

    @property
    def busy(self) -> bool:
        return self.stage in ("working", "disputing", "handed_in", "checking")


class Expectation(msgspec.Struct):
    """What the coder and the tester each expect of one example."""

    question: str
    answers: dict[str, str] = {}  # By role.
    agreed: bool = False
    comparable: bool = True  # False if nothing tells whether the answers mean the same.

    @property
    def is_answered(self) -> bool:
        return all(role in self.answers for role in READERS)

    @property
    def differs(self) -> bool:
        return self.is_answered and self.comparable and not self.agreed

    def __str__(self) -> str:
        answers = (f"the {role} expects {text}" for role, text in sorted(self.answers.items()))
        text = f"{self.question}: {', '.join(answers)}" if self.answers else self.question
        return text if self.comparable else f"{text} (these cannot be compared)"


class Version(msgspec.Struct, kw_only=True):
    """One version of the requirement, with the spec that the pm wrote for it."""

    number: int
    state: Literal["draft", "active", "superseded", "suspended"] = "draft"
    step: Literal["new", "writing", "written", "confirmed", "aligning", "aligned"] = "new"
    by: str
    time: float
    requirement: str  # A document of the whole of it, with all that was added.
    change: str  # A document of what this version adds.
    source_branch: str = ""  # To go on from, if a person named one.
    start: str | None = None  # Its starting snapshot, once the run has moved on to another.
    spec: SpecReady | None = None
    snapshot: str = ""
    fork_point: str = ""  # The pm's context, if the coder and the tester may start from it.
    examples: list[Expectation] = []
    heard: list[str] = []  # The readers that are asked for their answers no more.
    clarified: bool = False  # It is the pm's one try at making the readers agree.
    reason: str = ""  # Why it is suspended.
    faulty_suites: list[str] = []  # The blind tests that went back for a command's findings.


class Deliverable(msgspec.Struct, frozen=True):
    """Work that a meeting has accepted, as trees that are built on today's starting snapshot."""

    accepted_as: str  # The tree that `apply` writes, which is built on that of its own day.
    tree: str  # The branch's.
    tests: str  # The starting snapshot with the blind tests.
    delivered: str  # Both together.


class FolderState(msgspec.Struct, kw_only=True):
    """What a run knows of the person's folder, which is read again for each new version."""

    reading: Literal["", "due", "running"] = ""
    known_conflicts: list[str] = []  # With unapplied work. The run has paused for them once.
    # The starting snapshot, less the applied work in it. None while the run has its first.
    without_work: str | None = None
    deliverables: list[Deliverable] = []  # Those that the starting snapshot lacks, oldest first.


class SentBack(msgspec.Struct, frozen=True):
    """A spec or tests that the runtime's check did not accept."""

    role: str
    version: int
    problems: str
