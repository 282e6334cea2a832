"""How much a pass is worth: the changed lines that the blind tests ran, and the faults caught."""

import codecs
import random
import time
from collections.abc import Iterator

import msgspec

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.store import Store
from ...storage.files import git
from ...storage.files.patterns import matches
from ...storage.text import path_text
from ..kernel.documents import publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import SystemMessage
from ..verdicts.effects import Check, Checks, pool
from ..verdicts.findings import Finding, Submission
from ..verdicts.judging import Judge
from ..verdicts.sides import included_in
from . import coverage
from .blind_runs import BlindRuns, Fate
from .coverage import Candidate, Coverage
from .faults import ChangedFile
from .languages import language_of

MAX_FILES = 200
MAX_SOURCE = 1 << 20
MAX_LISTED = 50
UNKNOWN_LANGUAGE = (
    "Coverage and planted faults are measured only for JavaScript, TypeScript, Go and Rust, "
    "and for Python under pytest, unittest or Django."
)
LOST_MARKS = "Coverage is not measured: a fault was caught in a statement whose mark was not seen."


class Appraisal(msgspec.Struct, kw_only=True):
    statements: int = 0  # Statements on changed lines.
    ran: int = 0  # Those of them that the blind tests ran.
    not_run: list[str] = []
    possible: int = 0  # Faults that could be planted. Those tried are a seeded sample.
    tried: int = 0
    caught: int = 0
    missed: list[str] = []
    discarded: int = 0  # Further faults, which did not compile or broke only a type check.
    held_out: int = 0  # Cases that gave no feedback.
    held_out_failed: list[str] = []  # Only in format 1, where a branch could pass with some.
    problem: str = ""
    findings: list[Finding] = []  # For a submitted change, one for each missed fault.

    @property
    def score(self) -> float:
        return self.caught / self.tried if self.tried else 0

    @property
    def coverage(self) -> float:
        return self.ran / self.statements if self.statements else 0


class RateTests(Check, frozen=True):
    """Appraise the blind tests on a passing branch's `tree`."""

    TOPIC = "appraise"
    tree: str
    # With it, the faults are planted under the change's whole suite too. Coverage is then taken
    # from `verdict`, which refers to the branch's, so this is not needed if `tests.faults` is 0.
    submitted: Submission | None = None
    verdict: str = ""


class Appraised(SystemMessage, frozen=True):
    appraisal: str  # Refers to an `Appraisal`.
    caught: int
    missed: int

    def summary(self) -> str:
        return f"{self.caught} faults caught, {self.missed} missed"


def effect(store: Store, checks: Checks) -> Effect[RateTests]:
    def run(request: RateTests, job: Job) -> Appraised:
        appraisal = _appraise(checks.judge(request.inputs, request.tree, job), request.inputs.start)
        ref = publish(store, job.owner.run, "evidence", appraisal)
        return Appraised(ref, caught=appraisal.caught, missed=appraisal.tried - appraisal.caught)

    return Effect(RateTests, run, pool)


def _appraise(judge: Judge, start: str) -> Appraisal:
    """Measure what the blind tests run, then run them on each fault of a sample."""
    runner = judge.inputs.runner
    runner.job.progress = "tracing the blind tests"
    appraisal = Appraisal(held_out=len(judge.suite.held_out))
    changed = list(_changed_files(judge, start))
    if not changed:
        if _is_in_another_language(judge, start):
            appraisal.problem = UNKNOWN_LANGUAGE
        return appraisal
    runs = BlindRuns(judge)
    measured = (coverage.traced if _is_traced(judge) else coverage.marked)(runs, changed)
    appraisal.statements = measured.ran + len(measured.not_run)
    appraisal.ran = measured.ran
    appraisal.not_run = list(dict.fromkeys(measured.not_run))[:MAX_LISTED]
    appraisal.problem = measured.problem
    _plant_faults(appraisal, runs, measured)
    return appraisal


def _plant_faults(appraisal: Appraisal, runs: BlindRuns, measured: Coverage) -> None:
    """Try a seeded sample of the faults, and fill in what became of them."""
    runner = runs.judge.inputs.runner
    settings = runner.settings.tests
    time_limit = int(3 * measured.seconds) + 5
    deadline = time.monotonic() + settings.fault_seconds
    random.Random(0).shuffle(measured.candidates)
    for candidate in measured.candidates:
        if appraisal.tried == settings.faults or time.monotonic() > deadline:
            break
        runner.job.progress = f"planting fault {appraisal.tried + 1}"
        fate = _try(runs, candidate, time_limit)
        if fate == "discarded":
            appraisal.discarded += 1
            continue
        appraisal.tried += 1
        if fate != "missed":
            appraisal.caught += 1
        elif len(appraisal.missed) < MAX_LISTED:
            fault = candidate.fault
            appraisal.missed.append(f"{candidate.file.path}:{fault.line}: {fault.description}")
        if fate == "caught" and candidate.is_reached is False:
            appraisal.statements = 0
            appraisal.ran = 0
            appraisal.not_run = []
            appraisal.problem = LOST_MARKS
    appraisal.possible = len(measured.candidates) - appraisal.discarded


def _try(runs: BlindRuns, candidate: Candidate, time_limit: int) -> Fate:
    """Return a fault's fate. One that no test reaches is run only to see whether it compiles."""
    file = candidate.file
    language = language_of(file.path)
    is_unreached = candidate.is_reached is False
    if is_unreached and not language:
        return "missed"
    report = runs.run({file.path: candidate.fault.planted(file.data)}, time_limit)
    fate = runs.fate(report, language.unbuilt if language else "")
    return "missed" if is_unreached and fate == "hung" else fate


def _is_traced(judge: Judge) -> bool:
    return judge.inputs.runner.profile.format == "python"


def _is_in_another_language(judge: Judge, start: str) -> bool:
    paths = (path_text(change.path) for change in _changes(judge, start))
    sources = (path for path in paths if path.endswith(judge.inputs.runner.profile.sources))
    return not _is_traced(judge) and not all(map(language_of, sources))


def _changes(judge: Judge, start: str) -> Iterator[Change]:
    """Yield the files that the branch added or edited, outside the tests."""
    for change in trees.diff(judge.inputs.store, start, judge.work.layout.guarded):
        if trees.leaf(change.new) and not judge.work.sides.belongs_to_tests(change.path):
            yield change


def _changed_files(judge: Judge, start: str) -> Iterator[ChangedFile]:
    """Yield the changed files that can be appraised."""
    store = judge.inputs.store
    included = included_in(store, judge.work.layout.guarded)
    count = 0
    for change in _changes(judge, start):
        path = path_text(change.path)
        file = trees.leaf(change.new)
        if not file or path.encode() != change.path or not _can_appraise(judge, path):
            continue
        if path.endswith(".rs") and included.is_test_module(path):
            continue
        if file.kind != "link" and file.size <= MAX_SOURCE and count < MAX_FILES:
            count += 1
            data = trees.content(store, file).removeprefix(codecs.BOM_UTF8)
            yield ChangedFile(path, data, git.added_lines(store, change))


def _can_appraise(judge: Judge, path: str) -> bool:
    if _is_traced(judge):
        return path.endswith(".py")
    language = language_of(path)
    if not language or matches(language.ignored_files, path.encode()):
        return False
    return path.endswith(judge.inputs.runner.profile.sources)
