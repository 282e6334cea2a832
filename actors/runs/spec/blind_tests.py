"""Taking the tester's blind tests, once they have passed the runtime's check."""

from msgspec.structs import replace

from ....storage.text import counted
from ...agents.messages import notify_people
from ...kernel.envelope import Envelope
from ...verdicts.effects import SuiteReady
from ..branches import disputes, suspension
from ..records import Run, Steps
from ..snapshot_tree import add_node


def on_suite_ready(run: Run, ready: SuiteReady, envelope: Envelope) -> Steps:
    """Judge the branches by these tests from now on. They also answer any dispute being heard."""
    previous_suite = run.test_inputs.suite
    run.test_inputs = replace(run.test_inputs, suite=ready.suite)
    run.checks.suites.append(ready.suite)
    run.checks.last_suite = ready.suite
    run.checks.wants_new_cases = False
    run.tester.stage = "done"
    run.tester.checked_tree = run.tester.tree
    if previous_suite == ready.suite:
        yield from disputes.close(run, "tester", "upheld", "It handed in the same tests.")
    else:
        reason = "The blind tests, revised" if previous_suite else "The blind tests"
        yield from add_node(run, "tester", reason, "tests")
        yield notify_people(f"The blind tests are ready: {counted(ready.tests, 'case')}.")
        yield from disputes.close(run, "tester", "corrected", "")
    suspension.retest_outdated_branches(run)
