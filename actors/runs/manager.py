"""The manager of a run. A rule records what happened, and `advance` starts what is then due."""

from functools import partial

from msgspec.structs import replace

from ...storage.db.store import Store
from ..agents.messages import (
    AssignmentFailed,
    NeedsAdvice,
    NeedsPerson,
    Reported,
    RequestNextCall,
)
from ..evidence.appraisal import Appraised
from ..kernel.envelope import Envelope, Escalation, Failed, Refused
from ..kernel.instructions import Announce, Put
from ..kernel.machine import Machine
from ..meetings.records import Ask, Decide, Opened
from ..settings.run import RUN_SETTINGS
from ..verdicts.effects import BaselineRan, Rejected, SpecReady, SuiteReady
from . import agent_controls, answers, call_backs, consults, controls, lifecycle
from .branches import (
    appraisals,
    disputes,
    faulty_tests,
    scheduler,
    siblings,
    supervisor,
    suspension,
    unverified,
)
from .messages import (
    Abort,
    AddSteer,
    Begin,
    CallMeeting,
    FollowUp,
    Pause,
    Redefine,
    ReplaceCard,
    Resubmit,
    ResumeWithSettings,
    RoundOver,
    SuspensionOverdue,
    Unpause,
)
from .outcome import accept, call_meeting, decisions, questions, verdict_events
from .outcome.decision_turn import WorkGuard
from .outcome.merging import Merged
from .records import RUNS, WORKING, Run, Steps
from .spec import (
    alignment,
    amendments,
    baseline,
    blind_tests,
    folder,
    redefining,
    specifiers,
    versions,
)
from .verifying import course, failures, repairs

BEHAVIOUR = "manager"


class BranchManager(Machine[Run]):
    """The actor that takes one run from its requirement to a decision. It calls no model.

    It receives the messages in its table of rules, which says who sends each. It sends:

    - `Assign`, `ResumeAgent` and `Stop` to the pm, the tester and the copies that it consults
    - `SetPaused` and `Steer` to those agents and to the coders, and `Recall` to the coders
    - `Round`, `ResumeRound` and `Stop` to each `BranchActor`
    - `Convene` and `Adjourn` to the meeting chair
    - notices to people, and an answer to each request

    Its effects are reading the folder for a new version, the baseline, the checks of a spec and of
    blind tests, appraisals and merges.
    Rules that need the store only read it, or add documents to it.
    """

    def __init__(self, store: Store, guard_work: WorkGuard) -> None:
        rules = {
            # From a person or the board.
            Begin: partial(lifecycle.on_begin, store),
            FollowUp: partial(lifecycle.on_follow_up, store),
            ResumeWithSettings: lifecycle.on_resume_with_settings,
            Resubmit: course.on_resubmit,
            Abort: lifecycle.on_abort,
            Pause: controls.on_pause,
            Unpause: controls.on_unpause,
            AddSteer: controls.on_add_steer,
            Redefine: redefining.on_redefine,
            ReplaceCard: controls.on_replace_card,
            CallMeeting: partial(call_meeting.on_call_meeting, store),
            Ask: partial(questions.on_ask, store),
            # From agents.
            Reported: partial(answers.on_reported, store),
            AssignmentFailed: partial(answers.on_assignment_failed, store),
            NeedsPerson: partial(answers.on_needs_person, store),
            NeedsAdvice: supervisor.on_needs_advice,
            RequestNextCall: scheduler.on_request_next_call,
            # From a branch.
            RoundOver: partial(answers.on_round_over, store),
            # From the chair.
            Opened: call_meeting.on_opened,
            Decide: partial(decisions.on_decide, store, guard_work),
            # From its own effects and timers.
            folder.FolderRead: partial(lifecycle.on_folder_read, store),
            BaselineRan: baseline.on_baseline_ran,
            Rejected: specifiers.on_rejected,
            SpecReady: partial(versions.on_spec_ready, store),
            SuiteReady: blind_tests.on_suite_ready,
            Appraised: appraisals.on_appraised,
            Merged: partial(accept.on_merged, store),
            SuspensionOverdue: suspension.on_overdue,
            Failed: answers.on_effect_failed,
            # When a message was not taken, or an actor keeps crashing.
            Refused: partial(answers.on_refused, store),
            Escalation: partial(answers.on_escalation, store),
        }
        super().__init__(Run, rules, resting=lambda run: run.state not in WORKING)
        self._store = store

    def before(self, state: Run, envelope: Envelope) -> None:
        state.bookkeeping.now = envelope.time
        state.bookkeeping.envelope_id = envelope.id

    def after(self, state: Run, envelope: Envelope) -> Steps:
        yield from advance(state, self._store)
        yield from agent_controls.tell_agents(state)
        yield from _publish(state)


def advance(run: Run, store: Store) -> Steps:
    """Start whatever is due, in the order of a run's stages. It follows every rule."""
    if run.controls.abort_reason and not run.between_steps:
        yield from lifecycle.abort(run, store)
    if run.controls.new_requirement and not run.between_steps:
        yield from redefining.redefine(run, store)
    if run.state not in WORKING or run.between_steps:
        return

    # 1. The repository's own tests run on the starting snapshot, which a new version takes anew.
    if run.folder.reading:
        yield from folder.start(run, store)
        return
    if not run.test_inputs.baseline:
        yield from baseline.start(run)
        return

    yield from call_backs.call_back(run, store)

    # 2. The pm writes the spec. Once that is active, the tester writes the blind tests.
    if run.state == "created":
        run.move("planning")
    if run.state == "planning":
        yield from course.do_without_spec_if_need_be(run, store)
        yield from versions.advance_draft(run)
    yield from specifiers.check_handed_in_work(run)

    if run.state == "executing" and not run.spec_is_suspended:
        yield from amendments.correct_spec_when_due(run, store)
    if run.state == "executing" and not run.spec_is_suspended:
        yield from failures.check_when_due(run, store)
    if run.state == "executing":
        yield from alignment.conclude_when_due(run, store)

    if run.state == "executing" and not run.spec_is_suspended:
        # 3. The branches are built, tested, repaired and forked.
        questions.take_testers_questions(run, store)
        yield from disputes.hear_next(run, store)
        yield from faulty_tests.send_back(run, store)
        yield from _start_reviews(run, store)
        yield from repairs.start_when_due(run, store)
        yield from siblings.stop_or_wake(run)
        yield from scheduler.schedule(run)
        yield from supervisor.ask_for_rulings(run)
        # 4. Evidence is gathered on the branches that have stopped.
        yield from _gather_evidence(run, store)

    # 5. When nothing else can move, people decide.
    if run.state in WORKING and not _is_busy(run):
        yield from call_meeting.when_nothing_moves(run, store)


def _start_reviews(run: Run, store: Store) -> Steps:
    """Have the criteria that no test checks reviewed, which settles whether a branch passes."""
    for branch in run.branches.values():
        has_stopped = not (branch.live or branch.abandoned)
        if branch.tests_pass and has_stopped and not siblings.is_unneeded(run, branch):
            yield from unverified.start_review(run, store, branch)


def _gather_evidence(run: Run, store: Store) -> Steps:
    for branch in run.branches.values():
        if branch.tests_pass and not (branch.live or branch.abandoned):
            yield from appraisals.start(run, branch)
    if not _is_busy(run):
        yield from unverified.ask_for_new_cases(run)


def _is_busy(run: Run) -> bool:
    """Whether any work is under way that a meeting waits for."""
    if run.pm.busy or run.tester.busy:
        return True
    branches = run.branches.values()
    if run.state == "executing" and any(b.live or b.appraisal.running for b in branches):
        return True
    return consults.under_way(run, "ruling", "dispute", "review", "failures")


def _publish(run: Run) -> Steps:
    """Announce a change of state, and write the records that agents and operations read."""
    if run.bookkeeping.announced_state != run.state:
        verdict_events.start_clock(run)
        run.bookkeeping.announced_state = run.state
        yield Announce(f"run.{run.state}", run.controls.error or run.meta.title)
    run.settings = replace(run.settings, start=run.test_inputs.start)  # A follow-up moves it.
    yield Put(RUN_SETTINGS, run.id, run.settings)
    yield Put(RUNS, run.id, run)
