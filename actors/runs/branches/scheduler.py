"""Which branch works next: breadth first, and in parallel."""

from msgspec.structs import replace

from ...agents.messages import AssignmentFailed, RequestNextCall, Understood
from ...kernel.envelope import Envelope
from ...kernel.instructions import Send, Spawn
from ...verdicts.effects import CheckBranch
from .. import consults, hand_ins
from ..messages import Round
from ..records import Run, Steps
from . import actor, alike, assignments, suspension
from .records import Branch


def schedule(run: Run) -> Steps:
    """Start every round that is due, and let the coders that wait make their next model call."""
    while branch := _next_branch(run):
        if branch.round.kind == "test" and not run.testable:
            yield from _suspend_for_lack_of_tests(run, branch)
        elif branch.round.kind == "fork" and run.passing_branch:
            yield from suspension.suspend_out_of_rounds(run, branch)
        elif reason := alike.why_stopped(run, branch):
            yield from suspension.suspend(run, branch, "technical", reason, alike.SUGGESTION)
        else:
            yield from _start_round(run, branch)
    yield from _keep_pace(run)


def _next_branch(run: Run) -> Branch | None:
    """Return a branch that may start a round. None may while another is a round or level behind."""
    live = [branch for branch in run.branches.values() if branch.live]
    working = [branch for branch in live if branch.round.id]
    if not live or len(working) >= run.settings.limits.concurrency:
        return None
    rearmost = min(map(_position, live))
    for branch in live:
        is_due = branch.round.kind and not branch.round.id and _position(branch) == rearmost
        if is_due and not _awaits_the_tests(run, branch):
            return branch
    return None


def _position(branch: Branch) -> tuple[int, int]:
    return branch.depth, branch.round_counts.since_resume


def _awaits_the_tests(run: Run, branch: Branch) -> bool:
    """Whether the tests are being written or revised, or the branch's dispute is being heard."""
    if any(d.outcome == "open" and d.branch == branch.id for d in run.checks.disputes):
        return run.tester.busy or consults.under_way(run, "dispute")
    return branch.round.kind == "test" and run.tester.busy


def _suspend_for_lack_of_tests(run: Run, branch: Branch) -> Steps:
    """Suspend `branch` until the tester hands in tests. The supervisor cannot help with that."""
    failure = branch.blocking_failure or AssignmentFailed(
        reason="There are no blind tests to run it against.",
        suggestion="Resume the tester.",
        tree="",
        context="",
    )
    yield from suspension.suspend_for_failure(run, branch, failure)
    branch.round.kind = "test"
    branch.stoppage.needs_ruling = False


def _start_round(run: Run, branch: Branch) -> Steps:
    test_run = None
    if branch.round.kind != "fork" and run.testable and not run.tester.busy:
        # The author of a submitted change has been told nothing, unless it is resubmitted.
        is_resubmitted = run.verification and run.verification.resubmissions
        told = None if branch.submission and not is_resubmitted else branch.coder.last_result
        test_run = CheckBranch(
            inputs=run.test_inputs,
            parallel=run.settings.tests.parallel,
            tree=branch.tree,
            last=told.verdict if told else "",
            submitted=run.submitted_under(branch),
        )
    assignment = None
    if branch.round.kind != "test" and branch.round.assignment:
        ready = assignments.ready_to_send(run, branch, branch.round.assignment)
        branch.coder.last_assignment = ready
        ready = hand_ins.ask_of_coder(run, branch, ready)
        assignment = replace(ready, paced=run.settings.limits.round == "call")
    round = Round(
        coder=run.cards["coder"],
        tree=branch.tree,
        context=branch.context,
        assignment=assignment,
        test_run=test_run,
        test_inputs=run.test_inputs,
    )
    branch.move("active")
    branch.round.id = run.new_id()
    branch.round.calls = 0
    branch.round.next_call_request_id = ""
    address = run.address("branch", branch.id)
    yield Spawn(address, actor.BEHAVIOUR, run.cards["branch"], branch=branch.id)
    yield Send(address, round, id=branch.round.id)


def on_request_next_call(run: Run, request: RequestNextCall, envelope: Envelope) -> Steps:
    """Note the coder's request, which `_keep_pace` answers in its turn."""
    branch = run.branches.get(envelope.branch)
    if branch and branch.round.id:
        branch.round.calls = request.calls
        branch.round.next_call_request_id = envelope.id
    yield from ()


def _keep_pace(run: Run) -> Steps:
    """Where a round is one model call, no coder gets a call ahead of a sibling."""
    coding = [b for b in run.branches.values() if b.round.id and b.round.kind != "test"]
    fewest_calls = min((branch.round.calls for branch in coding), default=0)
    for branch in coding:
        if branch.round.next_call_request_id and branch.round.calls == fewest_calls:
            coder = run.address("coder", branch.id)
            yield Send(coder, Understood(), answers=branch.round.next_call_request_id)
            branch.round.next_call_request_id = ""
