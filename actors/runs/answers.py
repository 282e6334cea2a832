"""Reports and failures can come from a consult, a specifier, a branch or an effect.

These rules find out which, and hand each to the rule for its subject.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...storage.db.store import Store
from ..agents.control_tools import reports
from ..agents.messages import AssignmentFailed, NeedsPerson, Reported, Stop
from ..kernel import documents
from ..kernel.envelope import Envelope, Escalation, Failed, Refused
from ..kernel.instructions import Send
from . import consults, controls
from .branches import appraisals, disputes, rounds, supervisor, suspension, unverified
from .messages import RoundOver
from .outcome import accept, explanations, questions
from .records import SPECIFIERS, Consult, Purpose, Run, Steps
from .spec import alignment, amendments, baseline, folder, specifiers
from .verifying import failures

# The reports that can end a consult, by their tools' names.
CONSULT_REPORTS = {
    report.NAME: report
    for report in (
        reports.Advise,
        reports.CheckFailures,
        reports.Ruling,
        reports.Reply,
        reports.ReviewCriteria,
        reports.Supersede,
        reports.Uphold,
    )
}
# A provider's error ends these consults, and pauses the run for any other.
DISPENSABLE: tuple[Purpose, ...] = ("question", "review")


def _end_consult(store: Store, run: Run, request_id: str, report: reports.Report | str) -> Steps:
    """Hand `report` to the rule for the consult's purpose. Text in its place says why none came."""
    rules: dict[Purpose, Callable[[Run, Consult, Any], Steps]] = {
        "advice": supervisor.take_advice,
        "ruling": supervisor.take_ruling,
        "question": questions.take_reply,
        "dispute": partial(amendments.take_pms_answer, store),
        "review": unverified.take_review,
        "failures": partial(failures.take_readings, store),
    }
    consult = run.consults.pop(request_id)
    yield from rules[consult.purpose](run, consult, report)


def on_reported(store: Store, run: Run, reported: Reported, envelope: Envelope) -> Steps:
    if consult := run.consults.get(envelope.answers):
        report = documents.load(store, envelope.ref, CONSULT_REPORTS[reported.tool])
        if isinstance(report, reports.Advise | reports.Ruling):
            questions.take_supervisors_questions(run, consult.subject, report.questions)
        yield from _end_consult(store, run, envelope.answers, report)
    elif role := specifiers.role_answering(run, envelope):
        specifier = run.specifier(role)
        specifier.stage = "handed_in"
        specifier.handed_in = envelope.ref
        specifier.tree = reported.tree
        specifier.context = reported.context
        if reported.tool == reports.Uphold.NAME:
            uphold = documents.load(store, envelope.ref, reports.Uphold)
            yield from disputes.upheld_by_tester(run, store, uphold.reason)
        elif reported.tool == reports.Dispute.NAME:
            dispute = documents.load(store, envelope.ref, reports.Dispute)
            yield from disputes.raised_by_tester(run, store, dispute)
        elif reported.tool == reports.SubmitTests.NAME:
            tests = documents.load(store, envelope.ref, reports.SubmitTests)
            alignment.take_answers(run, "tester", tests.expected)


def on_round_over(store: Store, run: Run, result: RoundOver, envelope: Envelope) -> Steps:
    """Take what the coder gave with its work, before the round's result."""
    branch = rounds.branch_answering(run, envelope)
    if branch and result.handed_in:
        submit = documents.load(store, result.handed_in, reports.Submit)
        alignment.take_answers(run, "coder", submit.expected)
        yield from explanations.take(run, store, branch, result.tree, submit.modules)
        yield from questions.take_coders_answers(run, branch, submit.answers)
    if alignment.has_unsettled_difference(run):
        result = replace(result, tested=None)
    yield from rounds.on_round_over(run, result, envelope)


def on_assignment_failed(
    store: Store, run: Run, failure: AssignmentFailed, envelope: Envelope
) -> Steps:
    if envelope.answers in run.consults:
        yield from _end_consult(store, run, envelope.answers, failure.reason)
    elif role := specifiers.role_answering(run, envelope):
        specifier = run.specifier(role)
        specifier.tree = failure.tree
        specifier.context = failure.context
        specifier.guardrail_action = failure.action
        run.note_guardrail_action(failure)
        reason = f"{failure.reason} {failure.suggestion}".strip()
        yield from specifiers.suspend(run, role, reason, failure.kind)


def on_needs_person(store: Store, run: Run, message: NeedsPerson, envelope: Envelope) -> Steps:
    request_id = consults.request_id_of(run, envelope.sender)
    if request_id and run.consults[request_id].purpose in DISPENSABLE:
        yield Send(envelope.sender, Stop())
        yield from _end_consult(store, run, request_id, message.error)
    else:
        controls.pause(run, message.error, since=message.since)


def on_effect_failed(run: Run, failed: Failed, envelope: Envelope) -> Steps:
    slot = envelope.slot
    if slot == accept.MERGE_SLOT:
        yield from accept.refuse_acceptance(run, failed.error)
    elif slot.startswith(appraisals.SLOT_PREFIX):
        yield from appraisals.give_up(run, slot, failed.error)
    elif slot in (folder.SLOT, baseline.SLOT):
        run.checks.baseline_running = False
        if len(run.versions) > 1:  # The person may mend the cause in the folder.
            folder.require_reading(run)
        controls.pause(run, failed.error, since=envelope.time)
    # Any other slot is named after the specifier whose work was being checked.
    elif failed.cause == "error":
        run.specifier(slot).stage = "handed_in"
        controls.pause(run, failed.error, since=envelope.time)
    else:
        yield from specifiers.suspend(run, slot, f"Its work could not be checked: {failed.error}")


def on_refused(store: Store, run: Run, refused: Refused, envelope: Envelope) -> Steps:
    if envelope.answers in run.consults:
        yield from _end_consult(store, run, envelope.answers, refused.reason)
    elif role := specifiers.role_answering(run, envelope):
        yield from specifiers.suspend(run, role, refused.reason)
    elif branch := rounds.branch_answering(run, envelope):
        yield from suspension.suspend_crashed(run, branch, refused.reason)


def on_escalation(store: Store, run: Run, escalation: Escalation, envelope: Envelope) -> Steps:
    child = escalation.child
    reason = f"It keeps crashing: {escalation.error}"
    if request_id := consults.request_id_of(run, child):
        yield Send(child, Stop())
        yield from _end_consult(store, run, request_id, reason)
    for role in SPECIFIERS:
        if child == run.address(role) and run.specifier(role).stage == "working":
            yield Send(child, Stop())
            yield from specifiers.suspend(run, role, reason)
    for branch in run.branches.values():
        if child == run.address("branch", branch.id) and branch.round.id:
            yield from suspension.suspend_crashed(run, branch, reason)
