"""Running the repository's own tests on the starting snapshot, before anything else."""

from msgspec.structs import replace

from ...agents.messages import notify_people
from ...kernel.envelope import Envelope
from ...kernel.instructions import Cancel, Start
from ...verdicts.effects import BaselineRan, RunBaseline
from ..records import Run, Steps

SLOT = "baseline"


def start(run: Run) -> Steps:
    if not run.checks.baseline_running:
        run.checks.baseline_running = True
        parallel = run.settings.tests.parallel
        yield Start(SLOT, RunBaseline(run.test_inputs, parallel, bool(run.verification)))


def cancel(run: Run) -> Steps:
    run.checks.baseline_running = False
    yield Cancel(SLOT)


def on_baseline_ran(run: Run, result: BaselineRan, envelope: Envelope) -> Steps:
    run.test_inputs = replace(run.test_inputs, baseline=result.baseline)
    run.checks.baseline_running = False
    if (result.passed or result.others) and not run.verification:  # That would fill inboxes.
        yield notify_people(f"The repository's own tests: {result.summary()}.")
