"""A verification's report, as data. Each format, and the meeting room, is drawn from it."""

import posixpath
from typing import Literal

import msgspec

from ....actors.models.base import Usage
from ....actors.verdicts.records import Method, Status
from ....actors.verdicts.runners.cases import function_of
from ....storage.text import counted
from ..runs.views import Tally

Outcome = Literal["verified", "refuted", "unverified"]
BEST_FIRST: tuple[Outcome, ...] = ("verified", "unverified", "refuted")
OUTCOME_WORDS: dict[Outcome, str] = {
    "verified": "Verified",
    "refuted": "Refuted",
    "unverified": "Not verified",
}
MAX_SHOWN = 10  # Findings of a kind.
NO_REQUIREMENT = "No requirement was given. The change must only break nothing that is tested."
_EFFECT_WORDS: dict[Outcome, str] = {
    "verified": "does not block",
    "refuted": "refutes the change",
    "unverified": "leaves it not verified",
}
_STATUS_OUTCOMES: dict[Status, Outcome] = {
    "met": "verified",
    "failed": "refuted",
    "unverified": "unverified",
}


class CriterionReport(msgspec.Struct, frozen=True, kw_only=True):
    """One criterion, and how one change fared on it."""

    number: int
    text: str
    status: Status
    method: Method
    evidence: str  # What the status rests on, in words.
    tests: list[str] = []  # The blind tests that are tied to it.

    @property
    def verdict(self) -> Outcome:
        return _STATUS_OUTCOMES[self.status]


class FindingReport(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that was found in a change."""

    kind: str
    title: str  # The kind in words. It holds nothing from the change.
    verdict: Outcome  # The best that a change with this finding can get.
    test: str = ""
    criterion: int = 0
    path: str = ""  # From the folder of the run.
    line: int = 0
    message: str = ""
    output: str = ""  # What the failing test or command said.
    source: str = ""  # Of a blind test, or of one that the change adds and skips.
    old: str = ""  # A test as it was at the base.
    new: str = ""  # That test in the change.
    command: str = ""  # Reproduces it in the sandbox, from the data directory.
    by_hand: str = ""  # Reproduces it in a checkout of the change, with no data directory.

    @property
    def blocks(self) -> bool:
        return self.verdict != "verified"

    @property
    def heading(self) -> str:
        """Its title, with what it does to the verdict."""
        return f"{self.title} ({_EFFECT_WORDS[self.verdict]})"

    @property
    def is_brief(self) -> bool:
        """Whether one line says enough of it: it blocks nothing, and has no new form to show."""
        return not (self.blocks or self.new)

    @property
    def subject(self) -> str:
        """The test that it is about, or else its place."""
        place = f"{self.path}:{self.line}" if self.line else self.path
        return self.test or place

    def as_text(self) -> str:
        """Return all that is known of it besides its title and its subject."""
        parts = {
            "": "\n".join(filter(None, (self.message, self.output))),
            "The test:\n": self.source,
            "Old:\n": self.old,
            "New:\n": self.new,
            "To reproduce it: ": self.by_hand or self.command,
        }
        return "\n".join(label + text for label, text in parts.items() if text)


class FindingGroup(msgspec.Struct, frozen=True):
    """Findings under one heading. Of a test's many cases only the first is shown."""

    shown: list[FindingReport]
    others: list[FindingReport]

    @classmethod
    def of(cls, findings: list[FindingReport]) -> "FindingGroup":
        group = cls(shown=[], others=[])
        functions: set[str] = set()
        for finding in findings:
            function = function_of(finding.test)
            if len(group.shown) == MAX_SHOWN or function in functions:
                group.others.append(finding)
                continue
            group.shown.append(finding)
            if "::" in function:
                functions.add(function)
        return group

    @property
    def first(self) -> FindingReport:
        return self.shown[0]


class Measure(msgspec.Struct, frozen=True):
    """A count, such as of the planted faults that were caught."""

    title: str
    value: str


class ChangeReport(msgspec.Struct, frozen=True, kw_only=True):
    """The verdict on one submitted change, or on a branch that a coder wrote."""

    branch: str
    name: str  # What a person calls it, such as the ref after --head.
    repairs: str = ""  # The branch of the submitted change that it grew from, if any.
    verdict: Outcome
    summary: str  # Why, or what a verified change is shown to do.
    files: list[str] = []  # Those that it adds, edits or removes.
    tests: Tally | None = None
    criteria: list[CriterionReport] = []
    findings: list[FindingReport] = []  # Those that refute come first.
    measures: list[Measure] = []

    @property
    def met(self) -> list[CriterionReport]:
        return [criterion for criterion in self.criteria if criterion.status == "met"]

    @property
    def not_met(self) -> list[CriterionReport]:
        return [criterion for criterion in self.criteria if criterion.status != "met"]

    def findings_by_title(self) -> list[FindingGroup]:
        """Group the findings that have the same title and the same effect on the verdict."""
        groups: dict[tuple[str, Outcome], list[FindingReport]] = {}
        for finding in self.findings:
            groups.setdefault((finding.title, finding.verdict), []).append(finding)
        return [FindingGroup.of(findings) for findings in groups.values()]


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    """What was asked, what is proved, and what is not. Its secrets are masked."""

    verdict: Outcome  # That of the best submitted change.
    run: str
    summary: str
    requirement: str = ""
    base: str = ""  # The git commit that the changes are compared with.
    folder: str = ""  # The run's folder, from the root of its git repository.
    meeting: str = ""
    changes: list[ChangeReport] = []
    recommended: str = ""  # A branch.
    notes: list[str] = []  # What else a reader should know, such as that there was no sandbox.
    usage: Usage = Usage()

    @property
    def footer(self) -> str:
        base = f" against {self.base[:10]}" if self.base else ""
        return f"Folkmoot run {self.run}{base}, with {counted(self.usage.calls, 'model call')}."

    def path_from_root(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path.lstrip("/")))
