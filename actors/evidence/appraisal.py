"""How much a pass is worth: the changed lines that the blind tests ran, and the faults caught."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from ...storage.db.store import Store
from ..kernel.documents import load, publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import SystemMessage
from ..verdicts.checks import Checks
from ..verdicts.effects import Check, pool
from ..verdicts.findings import ChangeFacts, Finding, Submission
from ..verdicts.judging import Judge
from ..verdicts.records import Verdict
from . import coverage, spare_cores
from .blind_runs import BlindRuns, Fate
from .changed_files import UNKNOWN_LANGUAGE, changed_files, is_in_another_language, is_python
from .coverage import Candidate, Coverage
from .faults import ChangedFile
from .languages import language_of

MAX_LISTED = 50
WORTH_A_SANDBOX = 2  # Seconds of test runs that repay starting another beside the first.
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
        judge = checks.judge(request.inputs, request.tree, job, submitted=request.submitted)
        if request.submitted:
            verdict = load(store, request.verdict, Verdict) if request.verdict else Verdict()
            appraisal = _appraise_change(judge, verdict.change or ChangeFacts())
        else:
            appraisal = _appraise(judge)
        ref = publish(store, job.owner.run, "evidence", appraisal)
        return Appraised(ref, caught=appraisal.caught, missed=appraisal.tried - appraisal.caught)

    return Effect(RateTests, run, pool)


def _appraise(judge: Judge) -> Appraisal:
    """Measure what the blind tests run, then run them on each fault of a sample."""
    runner = judge.inputs.runner
    runner.job.progress = "measuring the blind tests"
    appraisal = Appraisal(held_out=len(judge.suite.held_out))
    work = judge.work
    changed = list(changed_files(work, work.layout.guarded))
    if not changed:
        if is_in_another_language(work, work.layout.guarded):
            appraisal.problem = UNKNOWN_LANGUAGE
        return appraisal
    measure = coverage.of_python if is_python(work) else coverage.of_other_languages
    with closing(BlindRuns(judge)) as runs:
        measured = measure(runs, changed)
        appraisal.statements = measured.ran + len(measured.not_run)
        appraisal.ran = measured.ran
        appraisal.not_run = list(dict.fromkeys(measured.not_run))[:MAX_LISTED]
        appraisal.problem = measured.problem
        _plant_faults(appraisal, [runs], measured)
    return appraisal


def _appraise_change(judge: Judge, facts: ChangeFacts) -> Appraisal:
    """Plant faults under a submitted change's whole suite. Its verdict has measured coverage."""
    work = judge.work
    appraisal = Appraisal(
        statements=facts.statements,
        ran=facts.ran,
        not_run=facts.not_run[:MAX_LISTED],
        held_out=len(judge.suite.held_out),
        problem=facts.coverage_problem,
    )
    not_run = set(facts.not_run)
    measured = Coverage()
    changed = list(changed_files(work, work.layout.delivered))
    for file in changed:
        measured.candidates += coverage.candidates(file, not_run)
    if not measured.candidates or not judge.inputs.runner.settings.tests.faults:
        return appraisal
    suites = [BlindRuns(judge, whole_suite=True)]
    if work.layout.displaced:  # Some blind tests cannot run in one tree with the change's.
        suites.append(BlindRuns(judge))
    with ExitStack() as stack:
        for runs in suites:
            stack.callback(runs.close)
            measured.seconds = max(measured.seconds, _run_without_faults(runs, changed))
        suites = [runs for runs in suites if runs.passing]
        missed = _plant_faults(appraisal, suites, measured) if suites else []
    for candidate in missed:
        message = f"No test fails with {candidate.fault.description}."
        finding = Finding(
            "missed_fault", "note", message, path=candidate.file.path, line=candidate.fault.line
        )
        appraisal.findings.append(finding)
    return appraisal


def _run_without_faults(runs: BlindRuns, changed: list[ChangedFile]) -> float:
    """Have `runs` learn what to expect, and return the seconds that a run takes."""
    if is_python(runs.judge.work):
        return coverage.run_marked_python(runs, changed).seconds
    report = runs.run({})
    runs.expect(report)
    return report.seconds


def _plant_faults(
    appraisal: Appraisal, suites: list[BlindRuns], measured: Coverage
) -> list[Candidate]:
    """Try a seeded sample of the faults, and fill in what became of them. Return those missed."""
    missed: list[Candidate] = []
    for candidate, fate in _fates(suites, measured):
        if fate == "discarded":
            appraisal.discarded += 1
            continue
        appraisal.tried += 1
        if fate != "missed":
            appraisal.caught += 1
        elif len(appraisal.missed) < MAX_LISTED:
            missed.append(candidate)
            fault = candidate.fault
            appraisal.missed.append(f"{candidate.file.path}:{fault.line}: {fault.description}")
        if fate == "caught" and candidate.is_reached is False:
            appraisal.statements = 0
            appraisal.ran = 0
            appraisal.not_run = []
            appraisal.problem = LOST_MARKS
    appraisal.possible = len(measured.candidates) - appraisal.discarded
    return missed


def _fates(suites: list[BlindRuns], measured: Coverage) -> list[tuple[Candidate, Fate]]:
    """Try the faults in a seeded order, until enough of them count or time is up."""
    judge = suites[0].judge
    runner = judge.inputs.runner
    settings = runner.settings.tests
    deadline = time.monotonic() + settings.fault_seconds
    waiting = list(measured.candidates)
    random.Random(0).shuffle(waiting)
    fates: list[tuple[Candidate, Fate]] = []

    def try_in_time(time_limit: int, candidate: Candidate) -> Fate | None:
        if time.monotonic() > deadline:
            return None
        runner.job.progress = f"planting fault {len(fates) + 1}"
        for runs in suites:
            fate = _try(runs, candidate, time_limit)
            if fate != "missed":
                return fate
        return "missed"

    lacking = settings.faults
    # Other languages' builds use all the cores already.
    seconds = min(lacking, len(waiting)) * measured.seconds if is_python(judge.work) else 0
    with (
        spare_cores.at_once(runner.settings, int(seconds / WORTH_A_SANDBOX)) as count,
        ThreadPoolExecutor(count, "folkmoot-faults") as threads,
    ):
        # The runs may have to share one core, as in a container, and a late one counts as caught.
        try_one = partial(try_in_time, int((count + 2) * measured.seconds) + 5)
        while lacking and waiting and time.monotonic() <= deadline:
            batch = waiting[:lacking]
            del waiting[:lacking]
            for candidate, fate in zip(batch, threads.map(try_one, batch), strict=True):
                if fate:
                    fates.append((candidate, fate))
            lacking = settings.faults - sum(fate != "discarded" for _, fate in fates)
    return fates


def _try(runs: BlindRuns, candidate: Candidate, time_limit: int) -> Fate:
    """Return a fault's fate. One that no test reaches is run only to see whether it compiles."""
    file = candidate.file
    language = language_of(file.path)
    is_unreached = candidate.is_reached is False
    if is_unreached and not language:
        return "missed"
    fate = runs.try_fault(file, candidate.fault, time_limit, language.unbuilt if language else "")
    return "missed" if is_unreached and fate == "hung" else fate
