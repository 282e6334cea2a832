"""Running again what failed in a verification."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ....actors.kernel.effects import Job
from ....actors.settings.run import settings_of
from ....actors.verdicts import commands
from ....actors.verdicts.runners.cases import load_failure
from ....actors.verdicts.runners.runner import Runner
from ....actors.verdicts.submitted import reruns
from ....storage.content import trees
from ....storage.errors import Error
from ....storage.text import clip
from ...launch.preparing import make_runner
from ..base import Caller, Operation

MAX_OUTPUT = 20_000
COPY_IT = "Copy the whole command from the verification's report."


class Reproduction(msgspec.Struct, frozen=True):
    fails: bool
    output: str


class ReproduceFailure(Operation[Reproduction], frozen=True):
    """Run a test or a command on the files on which it failed, in a throw-away sandbox."""

    ROUTE = "POST /api/runs/{run}/reproductions"
    NEEDS = "manage"
    run: str
    tree: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}(-\d+)?$", description="A finding's.")]
    test: Annotated[str, Meta(description="With none, the whole suite counts.")] = ""
    whole: Annotated[bool, Meta(description="Run the test with all the others.")] = False

    def perform(self, caller: Caller) -> Reproduction:
        run = caller.run(self.run)
        try:
            trees.files(caller.store, self.tree)
        except (Error, msgspec.DecodeError) as error:
            raise Error(f"There are no stored files called {self.tree}.", COPY_IT) from error
        runner = make_runner(caller.runtime, settings_of(caller.store, run.id), Job(caller.me))
        if self.test.startswith(commands.PROMPT):
            outcome = runner.command(self.tree, self.test.removeprefix(commands.PROMPT))
            return Reproduction(bool(outcome.exit_code), clip(outcome.output, MAX_OUTPUT))
        if self.test:
            return self._run_test(runner)
        report = runner.run(self.tree)
        fails = bool(report.status) or report.cases is None or report.timed_out
        return Reproduction(fails or report.canary_passed, clip(report.output, MAX_OUTPUT))

    def _run_test(self, runner: Runner) -> Reproduction:
        if self.whole:
            report = runner.run(self.tree)
        else:
            report = reruns.run_alone(runner, self.tree, [self.test])
        cases = reruns.cases_of(report)
        case = reruns.failures_among([self.test], cases).get(self.test) or cases.get(self.test)
        case = case or load_failure(self.test, cases)
        if not case:
            return Reproduction(True, f"{self.test}: the runner does not find it.")
        text = f"{self.test}: {case.outcome}\n{case.detail or case.message}"
        return Reproduction(case.outcome != "passed", clip(text.strip(), MAX_OUTPUT))
