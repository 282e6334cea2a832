"""The effects through which a run has its spec, its tests and its branches checked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.workspaces import Workspaces
from ...storage.text import clip, headline, path_text
from ..agents.control_tools.reports import Spec, SubmitTests
from ..kernel.documents import load, publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, SystemMessage
from ..settings.run import settings_of
from . import commands, feedback, layout, specs, vetting
from .baseline import baseline
from .findings import Submission
from .inputs import NO_SPEC, VerdictInputs
from .judging import Judge
from .records import Baseline, Suite, Verdict, load_suite
from .runners.runner import Runner
from .submitted.work import Marker
from .tryout import tester_tree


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


class Checks:
    """Carries out each `Check`, in the effects' threads."""

    def __init__(self, store: Store, workspaces: Workspaces, home: Path, marker: Marker) -> None:
        self._store = store
        self._workspaces = workspaces
        self._home = home
        self._marker = marker

    def effects(self) -> list[Effect[Any]]:
        return [
            Effect(RunBaseline, self.run_baseline, pool),
            Effect(CheckSpec, self.check_spec, lambda _: ("spec", 4)),
            Effect(CheckTests, self.check_tests, pool),
            Effect(CheckBranch, self.check_branch, pool),
        ]

    def run_baseline(self, check: RunBaseline, job: Job) -> BaselineRan:
        job.progress = "running the repository's own tests"
        try:
            results = baseline(self._runner(job), check.inputs.start)
        except Error as error:
            if not check.for_submission:
                raise
            results = Baseline(problem=error.message)
        ref = publish(self._store, job.owner.run, "start", results)
        return BaselineRan(ref, len(results.passed), len(results.others))

    def check_spec(self, check: CheckSpec, job: Job) -> SpecReady | Rejected:
        store = self._store
        run = job.owner.run
        start = check.inputs.start
        profile = self._runner(job).profile
        has_code = any(
            path_text(path).endswith(profile.sources) for path in trees.files(store, start)
        )
        at_start = load(store, check.inputs.baseline, Baseline)
        handed_in = load(store, check.handed_in, Spec)
        spec, problems = specs.check(handed_in, check.kind, profile, at_start, has_code)
        for line in dict.fromkeys(listed.command for listed in spec.commands):
            if program := commands.lacking_program(self._runner(job), start, line):
                problems.append(f"`{line}` cannot run here, since there is no {program}.")
        if check.tests and spec.kind == "docs" and not check.is_applied:
            problems.append("An earlier version changed code, so the kind is not docs.")
        if problems:
            return _rejected(problems)
        tree = tester_tree(store, start, spec, check.tester_sees_start)
        if check.tests:
            tree = layout.overlay(store, tree, load(store, check.tests, Suite).files)
        ref = publish(store, run, "spec", spec)
        text = publish(store, run, "spec", specs.render(spec))
        gist = clip("\n".join([spec.description, *spec.criteria]), 4000)
        return SpecReady(
            spec=ref,
            text=text,
            kind=spec.kind,
            criteria=len(spec.criteria),
            tester_tree=tree,
            examples=spec.examples,
            gist=gist,
            for_forks=specs.for_forks(handed_in, spec),
            had_logic=specs.had_logic(handed_in, spec),
        )

    def check_tests(self, check: CheckTests, job: Job) -> SuiteReady | Rejected:
        store = self._store
        refs = check.inputs
        job.progress = "checking the blind tests on the starting code"
        handed_in = load(store, check.handed_in, SubmitTests)
        inputs = self._inputs(refs, job)
        suite, problems = vetting.vet(
            inputs, check.tree, handed_in, check.tester_sees_start, check.was_sent_back
        )
        if problems:
            return _rejected(problems)
        return SuiteReady(publish(store, job.owner.run, "tests", suite), len(suite.tests))

    def judge(
        self,
        refs: VerdictInputRefs,
        tree: str,
        job: Job,
        accepted: Sequence[str] = (),
        submitted: Submission | None = None,
    ) -> Judge:
        suite = load_suite(self._store, refs.suite)
        return Judge(self._inputs(refs, job), suite, tree, accepted, submitted)

    def check_branch(
        self, check: CheckBranch, job: Job, accepted: Sequence[str] = ()
    ) -> BranchTested:
        store = self._store
        run = job.owner.run
        refs = check.inputs
        last = load(store, check.last, Verdict) if check.last else Verdict()
        judge = self.judge(refs, check.tree, job, accepted, check.submitted)
        verdict = judge.verdict(last, refs.suite, self._marker)
        feedback_text = feedback.render(verdict, judge.inputs.spec.criteria)
        shown_failures = verdict.failures[: feedback.MAX_FAILURES]
        sources = [entry.test for entry in verdict.revealed if entry.criterion in verdict.copied]
        return BranchTested(
            tree=check.tree,
            ok=verdict.ok,
            passed=verdict.passed,
            failed=len(verdict.failures) + len(verdict.held_out_failed),
            verdict=publish(store, run, "evidence", verdict),
            feedback=publish(store, run, "feedback", feedback_text),
            suite=refs.suite,
            failing=[failure.test for failure in shown_failures],
            delivered=judge.work.layout.delivered,
            unchecked=[result.number for result in verdict.criteria if result.method == "nothing"],
            copied=verdict.copied,
            copied_from=list(dict.fromkeys(sources))[: feedback.MAX_FAILURES],
            problem=headline(verdict.problem, 300),
            failure_hash=verdict.failure_hash,
            spec=refs.spec,
            tests_at_fault=bool(verdict.faults_of_tests),
            in_doubt=any(finding.effect == "unverified" for finding in verdict.findings),
        )

    def _inputs(self, refs: VerdictInputRefs, job: Job) -> VerdictInputs:
        spec = load(self._store, refs.spec, Spec) if refs.spec else NO_SPEC
        at_start = load(self._store, refs.baseline, Baseline)
        return VerdictInputs(self._runner(job), refs.start, spec, at_start)

    def _runner(self, job: Job) -> Runner:
        settings = settings_of(self._store, job.owner.run)
        return Runner(self._store, self._workspaces, self._home, settings, job)


def _rejected(problems: list[str]) -> Rejected:
    return Rejected("\n".join(f"- {clip(problem, 1000)}" for problem in problems[:20]))
