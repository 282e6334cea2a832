"""Which branch works next: breadth first, and in parallel."""

from msgspec.structs import replace

from ...agents.messages import AssignmentFailed, RequestNextCall, Understood, notify_people
from ...evidence.appraisal import Appraised, RateTests
from ...kernel.envelope import Envelope
from ...kernel.instructions import Announce, Send, Spawn, Start
from ...verdicts.effects import CheckBranch
from .. import consults
from ..messages import Round
from ..records import Branch, Run
from ..snapshot_tree import Steps
from . import actor, rounds


def schedule(run: Run) -> Steps:
    yield from _start_rounds(run)
    yield from _keep_pace(run)
    for branch in run.branches.values():
        due = branch.tests_pass and not (branch.live or branch.abandoned or branch.appraised)
        if due and run.test_inputs.suite and run.settings.appraise and not branch.appraising:
            branch.appraising, branch.appraisal_of = True, branch.tested
            request = RateTests(run.test_inputs, run.settings.tests.parallel, branch.tree)
            yield Start(f"appraise/{branch.id}", request)


def _start_rounds(run: Run) -> Steps:
    """No branch starts a round while another is a round or a level behind."""
    while live := [branch for branch in run.branches.values() if branch.live]:
        front = min((branch.depth, branch.rounds_since_resume) for branch in live)
        waiting = (
            b
            for b in live
            if b.next_round and not b.round_id and (b.depth, b.rounds_since_resume) == front
        )
        branch = next((b for b in waiting if not _awaits_the_tests(run, b)), None)
        if not branch or sum(bool(b.round_id) for b in live) >= run.settings.limits.concurrency:
            return
        if branch.next_round == "test" and not run.testable:
            reason = "There are no blind tests to run it against."
            stuck = branch.blocking_failure or AssignmentFailed(
                reason, "Resume the tester.", "", ""
            )
            yield from rounds.hold(run, branch, stuck)
            branch.next_round, branch.needs_ruling = "test", False
        elif branch.next_round == "fork" and any(
            b.passes and not b.abandoned for b in run.branches.values()
        ):
            yield from rounds.give_up(run, branch)
        else:
            yield from _start_round(run, branch)


def _awaits_the_tests(run: Run, branch: Branch) -> bool:
    """Whether they are being written or revised, or its own dispute of one is being heard."""
    if any(d.outcome == "open" and d.branch == branch.id for d in run.disputes):
        return run.tester.busy or consults.out(run, "dispute")
    return branch.next_round == "test" and run.tester.busy


def _start_round(run: Run, branch: Branch) -> Steps:
    exam = assign = None
    if branch.next_round != "fork" and run.testable and not run.tester.busy:
        last = branch.last_result.verdict if branch.last_result else ""
        exam = CheckBranch(run.test_inputs, run.settings.tests.parallel, branch.tree, last)
    if branch.next_round != "test" and branch.next_assignment:
        assign = branch.last_assignment = rounds.dressed(run, branch, branch.next_assignment)
        assign = replace(assign, paced=run.settings.limits.round == "call")
    work = Round(
        coder=run.cards["coder"],
        tree=branch.tree,
        context=branch.context,
        assign=assign,
        exam=exam,
        grounds=run.test_inputs,
    )
    branch.move("active")
    branch.round_id, branch.calls_this_round, branch.next_call_request_id = run.new_id(), 0, ""
    address = run.address("branch", branch.id)
    yield Spawn(address, actor.BEHAVIOUR, run.cards["branch"], branch=branch.id)
    yield Send(address, work, id=branch.round_id)


def turned(run: Run, turn: RequestNextCall, envelope: Envelope) -> Steps:
    if (branch := run.branches.get(envelope.branch)) and branch.round_id:
        branch.calls_this_round, branch.next_call_request_id = turn.calls, envelope.id
    yield from ()


def _keep_pace(run: Run) -> Steps:
    """Where a round is one model call, no coder gets a call ahead of a sibling."""
    coding = [b for b in run.branches.values() if b.round_id and b.next_round != "test"]
    for branch in coding:
        if branch.next_call_request_id and branch.calls_this_round <= min(
            sibling.calls_this_round for sibling in coding
        ):
            yield Send(
                run.address("coder", branch.id), Understood(), answers=branch.next_call_request_id
            )
            branch.next_call_request_id = ""


def appraised(run: Run, result: Appraised, envelope: Envelope) -> Steps:
    branch = run.branches[envelope.slot.partition("/")[2]]
    branch.appraising, branch.appraisal = False, result.appraisal
    facts = {"caught": result.caught, "missed": result.missed}
    yield Announce("branch.appraised", result.summary(), {**facts}, branch=branch.id)


def not_appraised(run: Run, slot: str, why: str) -> Steps:
    branch = run.branches[slot.partition("/")[2]]
    branch.appraising, branch.appraisal = False, ""
    yield notify_people(f"The strength of {branch.id}'s tests could not be measured: {why}")
