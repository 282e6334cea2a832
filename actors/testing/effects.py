"""The effects through which a run has its spec, its tests and its branches checked."""

from pathlib import Path
from typing import Any

import msgspec

from ...storage import trees
from ...storage.store import Store
from ...storage.text import clip, shown
from ...storage.workspaces import Workspaces
from ..agents.reports import Spec, SubmitTests
from ..kernel.documents import load, publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import Body, Inner
from ..settings import setup_of
from . import feedback, layout, specs, vetting
from .baseline import baseline
from .judging import Judge
from .records import Baseline, Suite, Verdict, load_suite
from .runner import Runner
from .vetting_python import PythonVetting
from .vetting_reports import ReportVetting


class Grounds(msgspec.Struct, frozen=True):
    """What a run's branches are judged by. Each but `start`, a tree, refers to a document."""

    start: str = ""
    baseline: str = ""
    spec: str = ""
    suite: str = ""


class Check(Body, frozen=True):
    grounds: Grounds
    parallel: int


class Measure(Check, frozen=True):
    """Run the baseline."""


class Measured(Inner, frozen=True):
    baseline: str
    passed: int
    others: int

    def summary(self) -> str:
        return f"{self.passed} passed, {self.others} did not"


class CheckSpec(Check, frozen=True):
    handed_in: str
    kind: str
    tester_sees_start: bool
    tests: str  # Those of an earlier version, which the tester goes on from.


class CheckTests(Check, frozen=True):
    handed_in: str
    tree: str
    tester_sees_start: bool


class Rejected(Inner, frozen=True):
    problems: str


class SpecSettled(Inner, frozen=True):
    spec: str
    text: str
    kind: str
    criteria: int
    tester_tree: str
    examples: list[str]
    gist: str  # For the archive.


class SuiteSettled(Inner, frozen=True):
    suite: str
    tests: int


class Examine(Check, frozen=True):
    tree: str
    last: str = ""  # The verdict before.


class Tested(Inner, frozen=True):
    tree: str
    ok: bool
    passed: int
    failed: int
    verdict: str
    feedback: str
    suite: str
    failing: list[str]  # The first of the blind ones.

    def summary(self) -> str:
        return f"{self.passed} passed, {self.failed} failed"


def pool(check: Check) -> tuple[str, int]:
    """One pool for all runs, so that no two test runs share a FOLKMOOT_SLOT."""
    return "tests", check.parallel


class Checks:
    """Runs in effects' threads."""

    def __init__(self, store: Store, workspaces: Workspaces, home: Path) -> None:
        self._store = store
        self._workspaces = workspaces
        self._home = home

    def effects(self) -> list[Effect[Any]]:
        return [
            Effect(Measure, self.measure, pool),
            Effect(CheckSpec, self.check_spec, lambda _: ("spec", 4)),
            Effect(CheckTests, self.check_tests, pool),
            Effect(Examine, self.examine, pool),
        ]

    def measure(self, check: Measure, job: Job) -> Measured:
        job.progress = "running the repository's own tests"
        found = baseline(self._runner(job), check.grounds.start)
        ref = publish(self._store, job.owner.run, "start", found)
        return Measured(ref, len(found.passed), len(found.others))

    def check_spec(self, check: CheckSpec, job: Job) -> SpecSettled | Rejected:
        store, run, start = self._store, job.owner.run, check.grounds.start
        stack = self._runner(job).stack
        has_code = any(shown(path).endswith(stack.sources) for path in trees.files(store, start))
        found = load(store, check.grounds.baseline, Baseline)
        spec, problems = specs.check(
            load(store, check.handed_in, Spec), check.kind, stack, found, has_code
        )
        if check.tests and spec.kind == "docs":
            problems.append("An earlier version changed code, so the kind is not docs.")
        if problems:
            return _rejected(problems)
        tree = vetting.desk(self._runner(job), start, spec, check.tester_sees_start)
        if check.tests:
            tree = layout.overlay(store, tree, load(store, check.tests, Suite).files)
        ref, text = (publish(store, run, "spec", value) for value in (spec, specs.render(spec)))
        gist = clip("\n".join([spec.description, *spec.criteria]), 4000)
        return SpecSettled(ref, text, spec.kind, len(spec.criteria), tree, spec.examples, gist)

    def check_tests(self, check: CheckTests, job: Job) -> SuiteSettled | Rejected:
        store, grounds = self._store, check.grounds
        job.progress = "checking the blind tests against the stubs"
        spec, found = load(store, grounds.spec, Spec), load(store, grounds.baseline, Baseline)
        runner = self._runner(job)
        kind = PythonVetting if runner.stack.name == "pytest" else ReportVetting
        vetter = kind(runner, grounds.start, spec, found, check.tester_sees_start)
        suite, problems = vetter.vet(check.tree, load(store, check.handed_in, SubmitTests))
        if problems:
            return _rejected(problems)
        return SuiteSettled(publish(store, job.owner.run, "tests", suite), len(suite.tests))

    def judge(self, grounds: Grounds, tree: str, job: Job) -> Judge:
        store = self._store
        spec, found = load(store, grounds.spec, Spec), load(store, grounds.baseline, Baseline)
        suite = load_suite(store, grounds.suite)
        return Judge(self._runner(job), grounds.start, spec, found, suite, tree)

    def examine(self, check: Examine, job: Job) -> Tested:
        store, run, grounds = self._store, job.owner.run, check.grounds
        last = load(store, check.last, Verdict) if check.last else Verdict()
        judge = self.judge(grounds, check.tree, job)
        verdict = judge.verdict(last)
        criteria, failures = judge.spec.criteria, verdict.failures
        told = publish(store, run, "feedback", feedback.render(verdict, criteria))
        ref = publish(store, run, "evidence", verdict)
        blind = [failure.test for failure in failures[: feedback.MAX_FAILURES] if failure.criterion]
        return Tested(
            check.tree, verdict.ok, verdict.passed, len(failures), ref, told, grounds.suite, blind
        )

    def _runner(self, job: Job) -> Runner:
        setup = setup_of(self._store, job.owner.run)
        return Runner(self._store, self._workspaces, self._home, setup, job)


def _rejected(problems: list[str]) -> Rejected:
    return Rejected("\n".join(f"- {clip(problem, 1000)}" for problem in problems[:20]))
