"""Forking a repair from each submitted change that fails, where `--fix` asks for that."""

from ....storage.db.store import Store
from ...agents.messages import notify_people
from ...kernel import documents
from ...verdicts.records import Verdict
from .. import consults
from ..branches import assignments, forks
from ..branches.records import Branch
from ..records import Run, Steps

DIRECTION = "Repair what the verification found."


def start_when_due(run: Run, store: Store) -> Steps:
    """Fork the repairs once every verdict stands, unless there is a change that passes."""
    if not (run.verification and run.verification.fix) or run.passing_branch:
        return
    is_waiting = run.tester.busy or consults.under_way(run, "failures", "review")
    if is_waiting or any(branch.live for branch in run.submitted):
        return
    repaired = {branch.repairs for branch in run.branches.values() if not branch.stale}
    for change in run.submitted:
        if change.id in repaired or change.abandoned or not _is_at_fault(run, store, change):
            continue
        repair = forks.add_branch(run, forks.free_name(run, f"{change.id}."), change, DIRECTION)
        repair.depth = 0  # It may fork as the first branch of any run does.
        assignments.start_first_branch(run, repair)
        yield notify_people(f"{repair.id} forks from {change.id}, to repair it.")


def _is_at_fault(run: Run, store: Store, change: Branch) -> bool:
    """Whether a change fails by more than tests that the requirement does not bear out."""
    if not change.tested or change.verdict != "fail":
        return False
    if change.tests_pass:  # A review has found a criterion not met.
        return True
    checks = run.failure_checks(change.id).values()
    excused = {check.test for check in checks if check.conclusion != "required"}
    findings = documents.load(store, change.tested.verdict, Verdict).findings
    return any(
        (finding.effect == "refutes" or finding.kind == "blind_failure")
        and finding.test not in excused
        for finding in findings
    )
