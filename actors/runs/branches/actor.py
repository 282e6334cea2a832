"""A running branch: carries out one round at a time, and supervises its coder."""

import msgspec
from msgspec import field
from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import Dispute, Fork, Spec, Submit
from ...agents.messages import (
    AssignmentFailed,
    NeedsPerson,
    Reported,
    ResumeAgent,
    Stop,
    spawn_agent,
)
from ...cards import Card
from ...kernel import documents
from ...kernel.envelope import Envelope, Escalation, Failed, Priority, Refused
from ...kernel.instructions import Cancel, Send, Spawn, Start
from ...kernel.machine import Machine
from ...verdicts import specs
from ...verdicts.commands import PROMPT
from ...verdicts.effects import BranchTested
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import Baseline
from ...verdicts.runners.cases import Names
from ..activity import coder_assignment_id, last_finished_step
from ..messages import ResumeRound, Round, RoundOver
from ..records import Steps
from . import disputes
from .records import Disputed

BEHAVIOUR = "branch"
TEST_SLOT = "test"
MAX_CODER_TEXT = 2000


class RoundState(msgspec.Struct):
    """The round under way. All else about a branch is in the manager's `Branch`."""

    round: Round | None = None
    round_id: str = field(default="", name="ticket")
    coder: str = ""  # Its address.
    # The coder's part of the result, while the tests run.
    untested_result: RoundOver | None = field(default=None, name="done")
    halted: bool = False  # The tests could not run, and a person must fix the cause.

    @property
    def coder_is_working(self) -> bool:
        return self.round is not None and self.untested_result is None

    def awaits(self, envelope: Envelope) -> bool:
        """Whether `envelope` answers the assignment that the coder is working on."""
        return self.coder_is_working and envelope.answers == coder_assignment_id(self.round_id)


class BranchActor(Machine[RoundState]):
    """The actor that has one branch's coder do an assignment, and then runs the tests on it.

    It receives the messages in its table of rules, which says who sends each. It sends:

    - `Assign`, `ResumeAgent` and `Stop` to its coder
    - `RoundOver` to the manager, or `NeedsPerson` if the tests cannot run

    Its one effect is the test run. The manager decides what follows a round.
    """

    def __init__(self, store: Store) -> None:
        rules = {
            # From the manager.
            Round: self._on_round,
            ResumeRound: self._on_resume_round,
            Stop: self._on_stop,
            # From its coder.
            Reported: self._on_reported,
            AssignmentFailed: self._on_assignment_failed,
            # When its coder did not take the assignment, or keeps crashing.
            Refused: self._on_refused,
            Escalation: self._on_escalation,
            # From the test run.
            BranchTested: self._on_tested,
            Failed: self._on_test_run_failed,
        }
        super().__init__(RoundState, rules, resting=lambda state: state.halted or not state.round)
        self._store = store

    def _on_round(self, state: RoundState, round: Round, envelope: Envelope) -> Steps:
        branch = envelope.recipient.rpartition("/")[2]
        state.round = round
        state.round_id = envelope.id
        state.coder = f"coder/{envelope.run}/{branch}"
        state.untested_result = None
        state.halted = False
        yield Cancel(TEST_SLOT)
        yield _spawn_coder(state, round.coder)
        if round.assignment:
            assignment = replace(round.assignment, tree=round.tree, context=round.context)
            yield Send(state.coder, assignment, id=coder_assignment_id(state.round_id))
        else:
            yield from _test(state, RoundOver(tree=round.tree, context=round.context))

    def _on_resume_round(self, state: RoundState, resume: ResumeRound, envelope: Envelope) -> Steps:
        if state.halted and state.untested_result:
            state.halted = False
            yield from _test(state, state.untested_result)
        elif state.coder_is_working:
            yield _spawn_coder(state, resume.coder)
            yield Send(state.coder, ResumeAgent())

    def _on_stop(self, state: RoundState, _: Stop, envelope: Envelope) -> Steps:
        if state.round:
            yield Send(state.coder, Stop())
        state.round = None
        state.untested_result = None
        state.halted = False
        yield Cancel(TEST_SLOT)

    def _on_reported(self, state: RoundState, reported: Reported, envelope: Envelope) -> Steps:
        if not state.awaits(envelope):
            return
        result = RoundOver(tree=reported.tree, context=reported.context)
        if reported.tool == Fork.NAME:
            fork = documents.load(self._store, envelope.ref, Fork)
            directions = [clip(direction, MAX_CODER_TEXT) for direction in fork.directions]
            result = replace(result, coder_note=_reason_for(fork), directions=directions)
            yield from _end_round(state, result)
        elif reported.tool == Dispute.NAME:
            assert state.round is not None
            dispute = documents.load(self._store, envelope.ref, Dispute)
            disputed = _record_of(self._store, dispute, state.round, reported.tree)
            yield from _end_round(state, replace(result, dispute=disputed))
        else:
            summary = documents.load(self._store, envelope.ref, Submit).summary
            note = clip(summary, MAX_CODER_TEXT)
            yield from _test(state, replace(result, coder_note=note, handed_in=envelope.ref))

    def _on_assignment_failed(
        self, state: RoundState, failure: AssignmentFailed, envelope: Envelope
    ) -> Steps:
        if state.awaits(envelope):
            yield from _end_with_failure(state, failure)

    def _on_refused(self, state: RoundState, refused: Refused, envelope: Envelope) -> Steps:
        if state.awaits(envelope):
            reason = f"Its coder cannot work: {refused.reason}"
            yield from self._end_without_coder(state, envelope.run, reason)

    def _on_escalation(
        self, state: RoundState, escalation: Escalation, envelope: Envelope
    ) -> Steps:
        if state.coder_is_working:
            reason = f"Its coder keeps crashing: {escalation.error}"
            yield from self._end_without_coder(state, envelope.run, reason)

    def _end_without_coder(self, state: RoundState, run: str, reason: str) -> Steps:
        """The coder cannot report, so its last finished step is read from the store."""
        assert state.round is not None
        assignment_id = coder_assignment_id(state.round_id)
        work = last_finished_step(self._store, run, state.coder, assignment_id) or state.round
        failure = AssignmentFailed(
            reason, suggestion="See the log, then resume it.", tree=work.tree, context=work.context
        )
        yield Send(state.coder, Stop())
        yield from _end_with_failure(state, failure)

    def _on_tested(self, state: RoundState, tested: BranchTested, envelope: Envelope) -> Steps:
        if state.untested_result:
            yield from _end_round(state, replace(state.untested_result, tested=tested))

    def _on_test_run_failed(self, state: RoundState, failed: Failed, envelope: Envelope) -> Steps:
        result = state.untested_result
        is_submitted = state.round is not None and state.round.is_submitted
        if failed.cause == "error" and not is_submitted:  # That gets its verdict in any case.
            state.halted = True
            yield Send("@manager", NeedsPerson(failed.error, envelope.time), priority=Priority.HIGH)
        elif result:
            reason = f"Testing failed: {failed.error}"
            failure = result.failure or AssignmentFailed(reason, suggestion="", tree="", context="")
            yield from _end_round(state, replace(result, failure=failure))


def _spawn_coder(state: RoundState, card: Card) -> Spawn:
    return spawn_agent(state.coder, card, branch=state.coder.rpartition("/")[2])


def _test(state: RoundState, result: RoundOver) -> Steps:
    """Start the round's test run on the files of `result`, or end a round that has none."""
    if state.round and state.round.test_run:
        state.untested_result = result
        yield Start(TEST_SLOT, replace(state.round.test_run, tree=result.tree))
    else:
        yield from _end_round(state, result)


def _end_with_failure(state: RoundState, failure: AssignmentFailed) -> Steps:
    """Work that was never handed in is tested too, so the meeting has evidence on it."""
    assert state.round is not None
    result = RoundOver(tree=failure.tree, context=failure.context, failure=failure)
    if failure.tree == state.round.tree:
        yield from _end_round(state, result)
    else:
        yield from _test(state, result)


def _end_round(state: RoundState, result: RoundOver) -> Steps:
    state.round = None
    state.untested_result = None
    yield Send("@manager", result, answers=state.round_id)


def _reason_for(fork: Fork) -> str:
    parts = {"Observed": fork.observed, "Tried": fork.tried, "Suspected cause": fork.cause}
    return "\n".join(f"{name}: {clip(text, MAX_CODER_TEXT)}" for name, text in parts.items())


def _record_of(store: Store, dispute: Dispute, round: Round, tree: str) -> Disputed:
    """Find the test that `dispute` names, and take what it quotes of the code out of its argument.

    If no test has that name, the record's `reply` says so, and the manager refuses it.
    """
    assert round.assignment is not None
    inputs = round.test_inputs
    changes = trees.diff(store, inputs.start, tree)
    public = specs.render(documents.load(store, inputs.spec, Spec))
    if requirement := round.assignment.documents.get("requirement"):
        public += f" {documents.load(store, requirement, str)}"
    if not dispute.test.strip():
        relayed = LeakFilter.over(store, changes, public, ()).prose(dispute.argument)
        return disputes.of_spec(dispute, relayed)
    failing = round.assignment.subjects
    existing = documents.load(store, inputs.baseline, Baseline).passed
    matches = [command for command in failing if command == PROMPT + dispute.test]
    matches += Names(failing).groups(dispute.test) or Names(existing).groups(dispute.test)
    test = matches[0] if matches else dispute.test
    leak_filter = LeakFilter.over(store, changes, f"{test} {public}", ())
    return Disputed(
        test=test,
        criterion=dispute.criterion,
        argument=dispute.argument,
        relayed=leak_filter.prose(dispute.argument),
        reply="" if matches else "No failing or existing test has that name.",
    )
