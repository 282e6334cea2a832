"""Trials on exercises: each is recorded, so an evaluation resumes."""

import tempfile
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from ....actors.evidence.grading import Exercise, grade
from ....actors.kernel.effects import Job
from ....actors.settings.run import settings_of
from ....storage.files.checkout import remove
from ...config.settings import Overrides
from ...launch.configuring import configure
from ...launch.preparing import make_runner
from ..base import Caller, Operation, Wait
from ..runs.starting import StartRun
from .trials import TRIALS, Strategy, Trial, TrialDriver, key_of, new_trial


class TryExercise(Operation[Trial], frozen=True):
    """Begin or go on with one trial of an evaluation, and wait for it. Repeat until it is done."""

    ROUTE = "POST /api/trials"
    NEEDS = "manage"
    WAKES = True
    exercise: Exercise
    strategy: Strategy
    name: Annotated[str, msgspec.Meta(description="Another name starts afresh.")] = ""
    choices: Overrides = Overrides()
    wait: Wait = 10

    def perform(self, caller: Caller) -> Trial:
        runtime = caller.runtime
        exercise = self.exercise
        configured = configure(runtime, runtime.home, self.choices)
        settings, team, _ = configured
        key = key_of(self.name, exercise, self.strategy, team, settings.model, settings.limits)
        trial_caller = Caller(runtime, caller.me, key)
        with caller.store.read() as txn:
            trial = TRIALS.get(txn, key)
        if trial and trial.done:
            return trial
        if not trial:
            trial = new_trial(caller, configured, exercise.id, self.strategy)
            trial.cases = len(exercise.cases)
            trial.folder = tempfile.mkdtemp(prefix="folkmoot-trial-")
        Path(trial.folder).mkdir(mode=0o700, exist_ok=True)
        start = StartRun(exercise.requirement, trial.folder, choices=self.choices)

        def grade_tree(tree: str) -> int:
            run_settings = settings_of(caller.store, driver.trial.run)
            return grade(make_runner(runtime, run_settings, Job(caller.me)), tree, exercise)

        driver = TrialDriver(
            caller=trial_caller,
            trial=trial,
            configured=configured._replace(settings=replace(settings, repo=trial.folder)),
            overrides=self.choices,
            requirement=exercise.requirement,
            start_run=lambda: start.perform(trial_caller).run,
            grade=grade_tree,
        )
        driver.save()
        if driver.advance(self.wait).done:
            remove(bytes(Path(trial.folder)))
        return trial
