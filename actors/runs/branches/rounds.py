"""What follows a branch's round: a test run, a repair, a fork or a suspension."""

from msgspec.structs import replace

from ....storage.text import counted
from ...agents.messages import notify_people, put_on_side_chain
from ...kernel.envelope import Envelope, Facts
from ...kernel.instructions import Announce
from ...verdicts.effects import BranchTested
from ..messages import RoundOver
from ..records import Run, Steps
from ..snapshot_tree import snapshot_of
from . import assignments, disputes, faulty_tests, forks, suspension
from .records import Branch, RoundState


def branch_answering(run: Run, envelope: Envelope) -> Branch | None:
    """Return the branch whose round `envelope` answers, if that round is still under way."""
    for branch in run.branches.values():
        if branch.round.id and branch.round.id == envelope.answers:
            return branch
    return None


def on_round_over(run: Run, result: RoundOver, envelope: Envelope) -> Steps:
    branch = branch_answering(run, envelope)
    if not branch:
        return
    was_coding = branch.round.kind == "code"
    wrote_code = was_coding and result.tree != branch.tree
    failure_stands = branch.tested is not None  # The tests have not changed since.
    _record_work(run, branch, result)

    if result.directions and failure_stands:
        yield from forks.fork(run, branch, result.coder_note, result.directions)
        return
    if result.dispute:
        yield from disputes.open_or_refuse(run, branch.id, result.dispute)
        if not branch.coder.last_result:
            # It has handed nothing in yet, so there is nothing to test.
            assignments.queue_coding(run, branch, "build")
            return

    if result.tested and result.tested.is_under(run.test_inputs):
        tested = replace(result.tested, in_doubt=True) if run.obstacle else result.tested
        yield from _record_test_result(branch, tested, was_coding=was_coding)
        yield from _choose_next_step(run, branch, just_tested=True)
    elif result.failure and not result.tested and not wrote_code:
        yield from _choose_next_step(run, branch, just_tested=False)
    else:  # Its files were not tested, or only by tests that have changed since.
        yield from _queue_test(run, branch)


def _record_work(run: Run, branch: Branch, result: RoundOver) -> None:
    branch.round = RoundState()
    if result.tree != branch.tree:
        branch.tested = None
    branch.tree = result.tree
    branch.context = result.context
    if result.coder_note and not result.directions:
        branch.coder.summary = result.coder_note
    if failure := result.failure:
        branch.stoppage.failure = failure
        branch.stoppage.reason = failure.reason
        branch.stoppage.suggestion = failure.suggestion
        if failure.gave_up:
            branch.coder.failure_note = failure.reason
        run.note_guardrail_action(failure)


def _record_test_result(branch: Branch, tested: BranchTested, *, was_coding: bool) -> Steps:
    # Testing the same files again, after a dispute, costs no round.
    if was_coding or not branch.coder.last_result or branch.coder.last_result.tree != branch.tree:
        branch.round_counts.total += 1
        branch.round_counts.since_resume += 1
    branch.tested = tested
    branch.coder.last_result = tested
    facts: Facts = {
        "passed": tested.passed,
        "failed": tested.failed,
        "verdict": "pass" if tested.ok else "fail",
    }
    yield Announce("branch.tested", tested.summary(), facts, branch=branch.id)


def _queue_test(run: Run, branch: Branch) -> Steps:
    if branch.blocking_failure and (run.tester.busy or not run.testable):
        # People hear of it now, before any test.
        yield from suspension.suspend_for_failure(run, branch, branch.blocking_failure)
    branch.round.kind = "test"


def _choose_next_step(run: Run, branch: Branch, *, just_tested: bool) -> Steps:
    earlier_suspension = branch.stoppage.suspension_to_restore
    branch.stoppage.suspension_to_restore = None
    verdict_stands = (earlier_suspension == "review") == branch.tests_pass
    if branch.submission and not faulty_tests.waits_for_tester(run, branch):
        yield from suspension.suspend_submitted(run, branch)
    elif earlier_suspension and (branch.blocking_failure or verdict_stands):
        branch.move("suspended")
        branch.stoppage.suspension = earlier_suspension
    elif branch.blocking_failure:
        yield from suspension.suspend_for_failure(run, branch, branch.blocking_failure)
    elif just_tested and branch.tested and branch.tests_pass:
        yield from _suspend_for_review(run, branch, branch.tested)
    elif branch.stoppage.failure:
        yield from suspension.suspend_for_failure(run, branch, branch.stoppage.failure)
    elif not branch.tested:
        yield from suspension.suspend(run, branch, "technical", branch.stoppage.reason)
    elif faulty_tests.waits_for_tester(run, branch):
        branch.round.kind = "test"
    else:
        yield notify_people(f"{branch.id}: {branch.tested.summary()}.")
        yield from _repair_or_fork(run, branch, branch.tested.feedback)


def _suspend_for_review(run: Run, branch: Branch, tested: BranchTested) -> Steps:
    reason = f"{counted(tested.passed, 'test')} passed, and none failed."
    if unverified := sorted({*tested.unchecked, *tested.copied}):
        reason += f" They do not verify criterion {', '.join(map(str, unverified))}."
    yield from suspension.suspend(run, branch, "review", reason, "Review it in the meeting.")


def _repair_or_fork(run: Run, branch: Branch, feedback: str) -> Steps:
    if branch.round_counts.since_resume < branch.round_counts.limit:
        attempt = snapshot_of(run, branch, "side", "Before another repair.", "retry")
        yield from put_on_side_chain(attempt)
        assignments.queue_coding(run, branch, "repair")
    elif assignments.may_fork(run, branch):
        assignments.queue_fork_proposal(run, branch, feedback)
    else:
        yield from suspension.suspend_out_of_rounds(run, branch)
