"""Trials on exercises: each is recorded, so an evaluation resumes."""

import tempfile
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from ....actors.evidence.grading import Exercise, grade
from ....actors.kernel.effects import Job
from ....actors.settings.run import settings_of
from ....actors.verdicts.runners.runner import Runner
from ....storage.files.checkout import remove
from ...config.settings import Overrides
from ..base import Caller, Operation, Wait
from ..launch.preparing import configure, ready
from ..runs.starting import StartRun
from .trials import TRIALS, Attempt, Strategy, Trial, key_of, model_of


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
        runtime, exercise = caller.runtime, self.exercise
        found = configure(caller, runtime.home, self.choices)
        settings = found.settings
        key = key_of(
            self.name, exercise, self.strategy, found.team, settings.model, settings.limits
        )
        with caller.store.read() as txn:
            trial = TRIALS.get(txn, key)
        if trial and trial.done:
            return trial
        if not trial:
            ready(caller, settings, found.team, ())
            trial = Trial(
                task=exercise.id,
                strategy=self.strategy,
                model=model_of(found),
                cases=len(exercise.cases),
                folder=tempfile.mkdtemp(prefix="folkmoot-trial-"),
            )
        Path(trial.folder).mkdir(mode=0o700, exist_ok=True)
        own = Caller(runtime, caller.me, key)
        start = StartRun(exercise.requirement, trial.folder, choices=self.choices)

        def graded(tree: str) -> int:
            used = settings_of(caller.store, attempt.trial.run)
            runner = Runner(caller.store, runtime.workspaces, runtime.home, used, Job(caller.me))
            return grade(runner, tree, exercise)

        attempt = Attempt(
            caller=own,
            trial=trial,
            found=found._replace(settings=replace(settings, repo=trial.folder)),
            choices=self.choices,
            requirement=exercise.requirement,
            start=lambda: start.perform(own).run,
            grade=graded,
        )
        attempt.save()
        if attempt.advance(self.wait).done:
            remove(bytes(Path(trial.folder)))
        return trial
