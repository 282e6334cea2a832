"""Trials of `verify` on a repository's own commits, with no model."""

import dataclasses
import time
from typing import Literal

import msgspec
from msgspec.structs import replace

from ....actors.commit_trials.study import Study
from ....actors.commit_trials.variants import Variant, Variants
from ....actors.kernel.envelope import new_id
from ....actors.kernel.instructions import Put
from ....actors.runs.records import WORKING
from ....storage.content import trees
from ....storage.db.database import Table
from ....storage.errors import Error
from ....storage.files import git
from ....storage.text import headline, path_text
from ...config.settings import Overrides
from ..base import Caller, Operation
from ..runs.status import Follow
from ..verify.report import GetVerification
from ..verify.starting import StartVerification
from .history import CommitId, Name, configure_for_history, study_of
from .trials import key_of


class VerifyTrial(msgspec.Struct, kw_only=True):
    """One variant of a commit, and its verdict."""

    commit: str
    variant: Variant
    verdict: Literal["", "verified", "refuted", "unverified"] = ""  # Empty if there is no variant.
    run: str = ""
    cause: str = ""
    only_adds: bool = False  # For the whole commit: its code passes its parent's suite.
    left_out: str = ""  # For the others: where the hunk is.
    breaks_old_test: bool = False  # A test that passed at the base fails without that hunk.
    skips_passing_test: bool = False  # A skipped test passes on the base's code, in either form.
    seconds: float = 0  # That the verification took.
    suite_seconds: float = 0  # That one run of the commit's suite took, just before.
    compiled_suite_seconds: float = 0  # In Go, that a run took with nothing left to compile.


VERIFY_TRIALS = Table("verify_trial", VerifyTrial)


class VerifyCommit(Operation[VerifyTrial], frozen=True):
    """Verify a commit, or a broken variant of it, with no model and no planted faults."""

    ROUTE = "POST /api/history/verifications"
    NEEDS = "manage"
    WAKES = True
    repo: str
    commit: CommitId
    variant: Variant = "whole"
    name: Name = ""
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> VerifyTrial:
        settings = configure_for_history(caller, self.repo, self.choices).settings
        judged_by = (settings.tests, settings.verify)
        key = key_of(self.name, settings.repo, self.commit, self.variant, *judged_by)
        with caller.store.read() as txn:
            trial = VERIFY_TRIALS.get(txn, key)
        if not trial:
            trial = self._try(caller, study_of(caller, settings, self.commit))
            caller.kernel.submit(caller.me, [Put(VERIFY_TRIALS, key, trial)])
        return trial

    def _try(self, caller: Caller, study: Study) -> VerifyTrial:
        variants = Variants(study)
        trial = VerifyTrial(commit=self.commit, variant=self.variant)
        tree = variants.tree_of(self.variant)
        if tree is None or tree == study.start:
            return trial
        if self.variant == "whole":
            trial.only_adds = variants.only_adds()
        elif broken := variants.broken:
            trial.left_out = broken.left_out
            trial.breaks_old_test = broken.breaks_old_test
            trial.skips_passing_test = self.variant == "skipped" and variants.skips_a_passing_test()
        start = self._operation(caller, study, tree)
        _time_suite(study, trial)
        began = time.monotonic()
        trial.run = start.perform(caller.for_step(new_id())).run
        while (view := Follow(trial.run).perform(caller).view).state in WORKING:
            pass
        if view.error:
            raise Error(view.error, "The same command tries it again.")
        report = GetVerification(trial.run).perform(caller)
        trial.seconds = round(time.monotonic() - began, 2)
        (change,) = caller.run(trial.run).submitted
        differences = trees.diff(caller.store, tree, change.tree)
        if path := next(
            (c.path for c in differences if trees.leaf(c.old) or trees.leaf(c.new)), None
        ):
            raise Error(f"Run {trial.run} did not verify the variant's {path_text(path)}.")
        trial.verdict = report.verdict
        if report.verdict != "verified" or self.variant != "whole":
            trial.cause = headline(report.summary, 600)
        return trial

    def _operation(self, caller: Caller, study: Study, tree: str) -> StartVerification:
        """A commit is chosen by its tests alone, so no command judges it."""
        chosen_by = study.runner.settings.tests
        tests: dict[str, object] = {
            "runner": chosen_by.runner,
            "invocation": chosen_by.invocation,  # To detect it would add the script's linters.
            "faults": 0,
            "baseline": True,
            "lint": [],
            "verify": [],
            "env": _cold_variables(study),
        }
        choices = Overrides({"tests": tests}).over(self.choices)
        base = study.commit.parent
        if tree == study.end:
            return StartVerification(self.repo, base=base, heads=[self.commit], choices=choices)
        changes = list(trees.diff(caller.store, study.start, tree))
        patch = git.patch(caller.store, changes, binary=True)
        name = f"{self.commit[:10]}, {self.variant}"
        return StartVerification(
            self.repo, base=base, patch=patch, patch_name=name, choices=choices
        )


def _cold_variables(study: Study) -> dict[str, str]:
    """Return new variables for the tests, under which nothing of an earlier run is reused.

    No baseline is remembered, and Go compiles the project's own packages anew. To its compiler, -D
    is the prefix of relative imports, which a module cannot have.
    """
    variables = {"VERIFICATION_TRIAL": new_id()}
    if study.runner.profile.format == "go":
        flags = study.runner.settings.tests.env.get("GOFLAGS", "")
        variables["GOFLAGS"] = f"{flags} -gcflags=-D=/{new_id()}".strip()
    return variables


def _time_suite(study: Study, trial: VerifyTrial) -> None:
    """Time the commit's suite as its author meets it, just after making the change."""
    settings = study.runner.settings
    tests = replace(settings.tests, env={**settings.tests.env, **_cold_variables(study)})
    runner = dataclasses.replace(study.runner, settings=replace(settings, tests=tests))
    trial.suite_seconds = round(runner.run(study.end).seconds, 2)
    if runner.profile.format == "go":
        trial.compiled_suite_seconds = round(runner.run(study.end).seconds, 2)
