"""Carrying out the checks that `effects.py` defines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.workspaces import Workspaces
from ...storage.text import clip, headline, path_text
from ..agents.control_tools.reports import Spec, SubmitTests
from ..kernel.documents import load, publish
from ..kernel.effects import Effect, Job
from ..settings.run import settings_of
from . import commands, feedback, layout, specs, vetting
from .baseline import baseline
from .effects import (
    BaselineRan,
    BranchTested,
    CheckBranch,
    CheckSpec,
    CheckTests,
    Rejected,
    RunBaseline,
    SpecReady,
    SuiteReady,
    VerdictInputRefs,
    pool,
)
from .findings import Submission
from .inputs import NO_SPEC, VerdictInputs
from .judging import Judge
from .records import Baseline, Suite, Verdict, load_suite
from .runners.runner import Runner
from .submitted.work import Marker
from .tryout import tester_tree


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
