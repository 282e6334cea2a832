"""The manager of a run. Rules record what happened, and `advance` starts what is then due."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...storage.content.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.db.store import Store
from ..agents.control_tools.reports import (
    Advise,
    Examples,
    Expect,
    Explain,
    RaiseQuestions,
    Reply,
    Report,
    ReviewCriteria,
    Ruling,
    Supersede,
    Uphold,
)
from ..agents.messages import (
    RUN_CONTROLS,
    AssignmentFailed,
    NeedsAdvice,
    NeedsPerson,
    Reported,
    RequestNextCall,
    RunControls,
    Stop,
    Understood,
    notify_people,
)
from ..evidence.appraisal import Appraised
from ..kernel import documents
from ..kernel.actor import Machine
from ..kernel.envelope import Envelope, Escalation, Failed, Refusal, Refused
from ..kernel.instructions import Announce, Put, Send, Start, answer
from ..meetings.records import Ask, Decide, Opened
from ..meetings.strategy import Strategy
from ..settings.run import RUN_SETTINGS
from ..verdicts.effects import (
    BaselineRan,
    Rejected,
    RunBaseline,
    SpecReady,
    SuiteReady,
    VerdictInputRefs,
)
from . import consults, controls
from .branches import disputes, rounds, scheduler, supervisor, unverified
from .controls import BASELINE
from .messages import (
    Abort,
    AddSteer,
    Begin,
    CallMeeting,
    FollowUp,
    Pause,
    ReplaceCard,
    ResumeWithSettings,
    RoundOver,
    Unpause,
    Waited,
)
from .outcome import accept, call_meeting, decisions, questions
from .outcome.merging import Merged
from .records import AUTHORS, MAIN, RUNS, WORKING, Branch, Purpose, Run
from .snapshot_tree import Steps, archive
from .spec import authors, versions

BEHAVIOUR = "manager"
# The reports that can end a consult, by their tools' names.
REPORTS = {
    report.NAME: report
    for report in (
        *(Examples, Expect, Advise, Ruling, Explain, RaiseQuestions, Reply),
        *(ReviewCriteria, Supersede, Uphold),
    )
}
# A provider's error ends these, and pauses the run for any other.
DISPENSABLE: tuple[Purpose, ...] = ("examples", "explain", "inquiry", "question", "review")


class BranchManager(Machine[Run]):
    """Rules that need the store only read it, or add documents to it."""

    def __init__(self, store: Store) -> None:
        rules = {
            Begin: partial(_begin, store),
            FollowUp: partial(_follow_up, store),
            ResumeWithSettings: _proceed,
            Pause: controls.asked_to_pause,
            Unpause: _go_on,
            Abort: _abort,
            AddSteer: controls.steer,
            ReplaceCard: controls.recast,
            CallMeeting: partial(call_meeting.called, store),
            Ask: partial(questions.ask, store),
            BaselineRan: _measured,
            Reported: partial(_reported, store),
            Rejected: authors.rejected,
            SpecReady: versions.settled,
            SuiteReady: disputes.suite_settled,
            AssignmentFailed: partial(_stuck, store),
            NeedsAdvice: supervisor.blocked,
            RequestNextCall: scheduler.turned,
            RoundOver: rounds.round_over,
            Appraised: scheduler.appraised,
            Waited: rounds.overdue,
            NeedsPerson: partial(_halted, store),
            Failed: _failed,
            Refused: partial(_refused, store),
            Escalation: partial(_escalated, store),
            Opened: call_meeting.opened,
            Decide: partial(decisions.decide, store),
            Merged: partial(accept.merged, store),
        }
        super().__init__(Run, rules, lambda run: run.state not in WORKING)
        self._store = store

    def before(self, state: Run, envelope: Envelope) -> None:
        state.now, state.envelope_id = envelope.time, envelope.id

    def after(self, state: Run, envelope: Envelope) -> Steps:
        yield from advance(state, self._store)
        if state.announced_state != state.state:
            state.announced_state = state.state
            yield Announce(f"run.{state.state}", state.error or state.title)
        yield Put(RUN_CONTROLS, state.id, RunControls(state.state == "checkpoint", state.steers))
        yield Put(RUN_SETTINGS, state.id, state.settings)
        yield Put(RUNS, state.id, state)


def advance(run: Run, store: Store) -> Steps:
    if run.abort_reason and not (run.pending_acceptance or run.awaits_meeting):
        yield from _terminate(run, store)
    if run.state not in WORKING or run.awaits_meeting or run.pending_acceptance:
        return
    if not run.test_inputs.baseline:
        if not run.baseline_running:
            run.baseline_running = True
            yield Start(BASELINE, RunBaseline(run.test_inputs, run.settings.tests.parallel))
        return
    if run.state == "created":
        run.move("planning")
    if run.state == "planning":
        yield from versions.advance(run)
    for role in AUTHORS:
        if run.author(role).stage == "handed_in":
            yield from authors.check(run, role)
    if run.state == "executing":
        yield from disputes.advance(run, store)
        yield from scheduler.schedule(run)
        yield from supervisor.advance(run)
        for branch in run.branches.values():
            if branch.tests_pass and not (branch.live or branch.abandoned):
                yield from unverified.review(run, store, branch)
                yield from questions.explain(run, store, branch)
        if not _busy(run):
            yield from unverified.ask_for_new_cases(run)
        if not _busy(run):
            yield from questions.prepare(run, store)
    if run.state in WORKING and not _busy(run):
        yield from call_meeting.convene(run, store, call_meeting.why(run))


def _busy(run: Run) -> bool:
    coding = run.state == "executing" and any(b.live or b.appraising for b in run.branches.values())
    awaited: tuple[Purpose, ...] = ("examples", "align", "ruling", "dispute", "review")
    asking = consults.out(run, *awaited) or questions.preparing(run)
    return coding or asking or run.pm.busy or run.tester.busy


def _terminate(run: Run, store: Store) -> Steps:
    """For a guardrail, or for the board."""
    reason, run.abort_reason = run.abort_reason, ""
    if run.state == "suspended":
        return
    yield from controls.halt(run, store, reason)
    run.move("aborted")
    yield archive(run, "decision", "evidence", run.address("manager"), f"Aborted. {reason}")
    yield notify_people(f"The run is aborted. {reason}")
    yield from decisions.adjourn(run, reason)


def _begin(store: Store, run: Run, begin: Begin, envelope: Envelope) -> Steps:
    if run.id:
        raise Refusal(f"Run {run.id} has begun already.")
    run.id, run.by, run.created = envelope.run, envelope.sender, envelope.time
    run.title, run.requested_kind = begin.title, begin.kind
    run.settings, run.cards, run.head = begin.settings, begin.cards, begin.head
    run.test_inputs, run.root = VerdictInputRefs(begin.tree), snapshot_id(run.new_id())
    run.configured_strategy = Strategy.of(run.settings)
    run.branches[MAIN] = Branch(id=MAIN, snapshot=run.root, tree=begin.tree)
    root = Snapshot(
        id=run.root,
        kind="root",
        tree=begin.tree,
        run=run.id,
        author=run.by,
        time=run.now,
        reason="The starting point",
    )
    yield Put(SNAPSHOTS, root.id, root)
    yield from versions.open_version(run, store, run.by, documents.load(store, envelope.ref, str))
    yield answer(envelope, Understood())


def _take_settings(run: Run, proceed: ResumeWithSettings | FollowUp) -> None:
    """What a meeting set outlasts the settings, until the setting itself changes."""
    given = Strategy.of(proceed.settings)
    run.strategy, run.configured_strategy = (
        run.strategy.where_same(run.configured_strategy, given),
        given,
    )
    run.settings = run.strategy.applied(proceed.settings)
    for role, card in proceed.cards.items():
        if run.replaced_cards.get(role) != card:
            run.replaced_cards.pop(role, None)
            controls.take_card(run, card)


def _follow_up(store: Store, run: Run, follow_up: FollowUp, envelope: Envelope) -> Steps:
    if run.pending_acceptance or run.awaits_meeting:
        raise Refusal(f"Run {run.id} is between two steps.", "Try again in a moment.")
    change = documents.load(store, envelope.ref, str)
    yield from controls.halt(run, store, versions.CHANGED)
    _take_settings(run, follow_up)
    yield from versions.open_version(run, store, envelope.sender, change)
    yield from decisions.adjourn(run, f"{envelope.sender} followed the run up.")
    yield answer(envelope, Understood())


def _measured(run: Run, measured: BaselineRan, envelope: Envelope) -> Steps:
    run.test_inputs, run.baseline_running = (
        replace(run.test_inputs, baseline=measured.baseline),
        False,
    )
    if measured.passed or measured.others:
        yield notify_people(f"The repository's own tests: {measured.summary()}.")


def _proceed(run: Run, proceed: ResumeWithSettings, envelope: Envelope) -> Steps:
    _take_settings(run, proceed)
    if (proceed.objection or proceed.confirmed) and not run.awaits_confirmation:
        raise Refusal("No spec is waiting to be confirmed.")
    if run.latest_version.state != "suspended":  # That waits for its meeting.
        yield from controls.unpause(run)
    if proceed.objection:
        yield from versions.rewrite(run, "resume", {"feedback": "", "prompt": proceed.objection})
    elif proceed.confirmed:
        run.latest_version.step = "confirmed"
    yield answer(envelope, Understood())


def _go_on(run: Run, _: Unpause, envelope: Envelope) -> Steps:
    if (
        run.state == "checkpoint"
        and not run.awaits_confirmation
        and run.latest_version.state != "suspended"
    ):
        yield from controls.unpause(run)
    yield answer(envelope, Understood())


def _abort(run: Run, abort: Abort, envelope: Envelope) -> Steps:
    run.abort_reason = "" if run.state in ("suspended", "aborted") else abort.why
    yield from ()


def _consulted(store: Store, run: Run, ticket: str, said: Report | str) -> Steps:
    """`said` is text where there is no report, and says why."""
    rules: dict[Purpose, Callable[[Run, Any, Any], Steps]] = {
        "examples": versions.exemplified,
        "align": versions.expected,
        "advice": supervisor.advised,
        "ruling": supervisor.ruled,
        "explain": questions.explained,
        "inquiry": questions.raised,
        "question": questions.replied,
        "dispute": partial(disputes.pm_answered, store),
        "review": unverified.reviewed,
    }
    about = run.consults.pop(ticket)
    yield from rules[about.purpose](run, about, said)


def _reported(store: Store, run: Run, report: Reported, envelope: Envelope) -> Steps:
    if about := run.consults.get(envelope.answers):
        said = documents.load(store, envelope.ref, REPORTS[report.tool])
        if isinstance(said, Explain):
            run.branches[about.subject].explanation = envelope.ref
        yield from _consulted(store, run, envelope.answers, said)
    elif role := authors.role_of(run, envelope):
        author = run.author(role)
        author.stage, author.handed_in = "handed_in", envelope.ref
        author.tree, author.context = report.tree, report.context
        if report.tool == Uphold.NAME:
            yield from disputes.upheld(
                run, store, documents.load(store, envelope.ref, Uphold).reason
            )


def _stuck(store: Store, run: Run, stuck: AssignmentFailed, envelope: Envelope) -> Steps:
    if envelope.answers in run.consults:
        yield from _consulted(store, run, envelope.answers, stuck.reason)
    elif role := authors.role_of(run, envelope):
        author = run.author(role)
        author.tree, author.context, author.guardrail_action = (
            stuck.tree,
            stuck.context,
            stuck.action,
        )
        run.note_guardrail_action(stuck)
        yield from authors.suspend(
            run, role, f"{stuck.reason} {stuck.suggestion}".strip(), stuck.kind
        )


def _ticket_of(run: Run, address: str) -> str:
    return next((ticket for ticket, about in run.consults.items() if about.address == address), "")


def _halted(store: Store, run: Run, halted: NeedsPerson, envelope: Envelope) -> Steps:
    ticket = _ticket_of(run, envelope.sender)
    if ticket and run.consults[ticket].purpose in DISPENSABLE:
        yield Send(envelope.sender, Stop())
        yield from _consulted(store, run, ticket, halted.error)
    else:
        controls.pause(run, halted.error, halted.since)


def _failed(run: Run, failed: Failed, envelope: Envelope) -> Steps:
    """One of the manager's own effects."""
    slot = envelope.slot
    if slot == accept.MERGE:
        yield from accept.not_merged(run, failed.error)
    elif slot.startswith("appraise/"):
        yield from scheduler.not_appraised(run, slot, failed.error)
    elif slot == BASELINE:
        run.baseline_running = False
        controls.pause(run, failed.error, envelope.time)
    elif failed.cause == "error":
        run.author(slot).stage = "handed_in"
        controls.pause(run, failed.error, envelope.time)
    else:
        yield from authors.suspend(run, slot, f"Its work could not be checked: {failed.error}")


def _refused(store: Store, run: Run, refused: Refused, envelope: Envelope) -> Steps:
    if envelope.answers in run.consults:
        yield from _consulted(store, run, envelope.answers, refused.reason)
    elif role := authors.role_of(run, envelope):
        yield from authors.suspend(run, role, refused.reason)
    elif branch := rounds.answered(run, envelope):
        yield from rounds.crashed(run, branch, refused.reason)


def _escalated(store: Store, run: Run, escalation: Escalation, envelope: Envelope) -> Steps:
    reason = f"It keeps crashing: {escalation.error}"
    if ticket := _ticket_of(run, escalation.child):
        yield Send(escalation.child, Stop())
        yield from _consulted(store, run, ticket, reason)
    for role in AUTHORS:
        if escalation.child == run.address(role) and run.author(role).stage == "working":
            yield Send(escalation.child, Stop())
            yield from authors.suspend(run, role, reason)
    for branch in run.branches.values():
        if escalation.child == run.address("branch", branch.id) and branch.round_id:
            yield from rounds.crashed(run, branch, reason)
