"""A command that fails for a fault in the tester's files, as a formatter does on a new test.

The coder can do nothing about that, so the tests go back to the tester while the branch waits. If
the tester upholds them or has used its attempts, the coder hears of the failure as of any other.
"""

from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import SubmitTests, Uphold
from ...agents.prompts import prompt
from ...kernel import documents
from ...verdicts.records import Verdict
from .. import consults
from ..records import Run, Steps
from ..spec import specifiers
from .records import Branch

MAX_PROBLEMS = 6000  # Characters.


def waits_for_tester(run: Run, branch: Branch) -> bool:
    """Whether the branch's failure is for the tester to mend, before the coder hears of it."""
    if not (branch.tested and branch.tested.tests_at_fault):
        return False
    return run.tester.busy or _may_send_back(run)


def _may_send_back(run: Run) -> bool:
    if run.tester.stage != "done" or consults.under_way(run, "dispute"):
        return False
    sent = run.versions[run.version - 1].faulty_suites
    has_attempts = len(sent) < run.cards["tester"].temperament.attempts
    return has_attempts and run.test_inputs.suite not in sent


def send_back(run: Run, store: Store) -> Steps:
    """Send the tests back, if a branch waits for that. The tester learns nothing of its code."""
    for branch in run.branches.values():
        tested = branch.tested
        is_waiting = branch.live and branch.round.kind == "test" and not branch.round.id
        if not (is_waiting and tested and tested.tests_at_fault and _may_send_back(run)):
            continue
        run.versions[run.version - 1].faulty_suites.append(run.test_inputs.suite)
        faults = documents.load(store, tested.verdict, Verdict).faults_of_tests
        sees_start = run.cards["tester"].may_read("start")  # The output may quote that code.
        problems = "\n".join(
            f"- `{command}` fails.\n{output if sees_start else ''}".strip()
            for command, output in faults.items()
        )
        problems = clip(problems, MAX_PROBLEMS)
        yield from specifiers.note_sent_back(run, "tester", problems)
        yield from specifiers.assign(
            run,
            "tester",
            "mend-tests",
            values={"problems": prompt("findings", {"findings": problems})},
            renew=True,
            ends=(SubmitTests.NAME, Uphold.NAME),
        )
