"""Measuring how strong the blind tests are on a branch that passes them."""

from ...agents.messages import notify_people
from ...evidence.appraisal import Appraised, RateTests
from ...kernel.envelope import Envelope, Facts
from ...kernel.instructions import Announce, Cancel, Start
from ..records import Run, Steps
from .records import Branch

SLOT_PREFIX = "appraise/"  # Before the branch's name.


def start(run: Run, branch: Branch) -> Steps:
    """Start an appraisal, unless one is under way or this test result has had one."""
    if branch.appraisal.running or branch.appraised:
        return
    submitted = run.submitted_under(branch)
    has_use = run.settings.tests.faults if submitted else run.test_inputs.suite
    if run.settings.appraise and has_use and branch.tested:
        branch.appraisal.running = True
        branch.appraisal.of = branch.tested
        request = RateTests(
            run.test_inputs,
            run.settings.tests.parallel,
            branch.tree,
            submitted=submitted,
            verdict=branch.tested.verdict if submitted else "",
        )
        yield Start(SLOT_PREFIX + branch.id, request)


def cancel(branch: Branch) -> Steps:
    if branch.appraisal.running:
        branch.appraisal.running = False
        branch.appraisal.of = None
        yield Cancel(SLOT_PREFIX + branch.id)


def on_appraised(run: Run, result: Appraised, envelope: Envelope) -> Steps:
    branch = run.branches[envelope.slot.removeprefix(SLOT_PREFIX)]
    branch.appraisal.running = False
    branch.appraisal.ref = result.appraisal
    facts: Facts = {"caught": result.caught, "missed": result.missed}
    yield Announce("branch.appraised", result.summary(), facts, branch=branch.id)


def give_up(run: Run, slot: str, error: str) -> Steps:
    """Go on without the appraisal in `slot`, which has failed."""
    branch = run.branches[slot.removeprefix(SLOT_PREFIX)]
    branch.appraisal.running = False
    branch.appraisal.ref = ""
    yield notify_people(f"The strength of {branch.id}'s tests could not be measured: {error}")
