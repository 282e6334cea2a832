"""A running branch: carries out one round at a time, and supervises its coder."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip
from ...agents.control_tools.reports import Dispute, Fork, Spec, Submit
from ...agents.messages import (
    ACTIVITY,
    AssignmentFailed,
    NeedsPerson,
    Reported,
    ResumeAgent,
    Stop,
    spawn_agent,
)
from ...cards import Card
from ...kernel import documents
from ...kernel.actor import Machine
from ...kernel.envelope import Envelope, Escalation, Failed, Priority, Refused
from ...kernel.instructions import Cancel, Instruction, Send, Spawn, Start
from ...verdicts import specs
from ...verdicts.commands import PROMPT
from ...verdicts.effects import BranchTested
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import Baseline
from ...verdicts.runners.cases import Names
from ..messages import CarryOnWith, Round, RoundOver
from ..records import Disputed

BEHAVIOUR = "branch"
TEST = "test"
MAX_SAID = 2000
Steps = Iterator[Instruction]


class State(msgspec.Struct):
    round: Round | None = None
    ticket: str = ""
    coder: str = ""
    done: RoundOver | None = None  # The coder's part, while the tests run.
    halted: bool = False


class BranchActor(Machine[State]):
    def __init__(self, store: Store) -> None:
        rules = {
            Round: self._round,
            Reported: self._reported,
            AssignmentFailed: self._stuck,
            Refused: self._refused,
            Escalation: self._escalated,
            BranchTested: self._tested,
            Failed: self._failed,
            CarryOnWith: self._carry_on,
            Stop: self._stop,
        }
        super().__init__(State, rules, lambda state: state.halted or not state.round)
        self._store = store

    def _round(self, state: State, round: Round, envelope: Envelope) -> Steps:
        name = envelope.recipient.rpartition("/")[2]
        state.round, state.ticket, state.done, state.halted = round, envelope.id, None, False
        state.coder = f"coder/{envelope.run}/{name}"
        yield Cancel(TEST)
        yield _hire(state, round.coder)
        if round.assign:
            assign = replace(round.assign, tree=round.tree, context=round.context)
            yield Send(state.coder, assign, id=f"{envelope.id}:assign")
        else:
            yield from self._test(state, RoundOver(tree=round.tree, context=round.context))

    def _reported(self, state: State, reported: Reported, envelope: Envelope) -> Steps:
        if not self._awaited(state, envelope):
            return
        done = RoundOver(tree=reported.tree, context=reported.context)
        if reported.tool == Fork.NAME:
            fork = documents.load(self._store, envelope.ref, Fork)
            parts = {"Observed": fork.observed, "Tried": fork.tried, "Suspected cause": fork.cause}
            reason = "\n".join(f"{name}: {clip(text, MAX_SAID)}" for name, text in parts.items())
            directions = [clip(direction, MAX_SAID) for direction in fork.directions]
            yield from self._end(state, replace(done, said=reason, directions=directions))
        elif reported.tool == Dispute.NAME:
            dispute = self._dispute(state, documents.load(self._store, envelope.ref, Dispute), done)
            yield from self._end(state, replace(done, dispute=dispute))
        else:
            said = clip(documents.load(self._store, envelope.ref, Submit).summary, MAX_SAID)
            yield from self._test(state, replace(done, said=said))

    def _dispute(self, state: State, dispute: Dispute, done: RoundOver) -> Disputed:
        """Whoever hears it gets the argument with what it quotes of the code taken out."""
        assert state.round and state.round.assign
        store, grounds = self._store, state.round.grounds
        failing = state.round.assign.subjects
        existing = documents.load(store, grounds.baseline, Baseline).passed
        named = [command for command in failing if command == PROMPT + dispute.test]
        named += Names(failing).groups(dispute.test) or Names(existing).groups(dispute.test)
        test = named[0] if named else dispute.test
        public = f"{test} {specs.render(documents.load(store, grounds.spec, Spec))}"
        screen = LeakFilter.over(store, trees.diff(store, grounds.start, done.tree), public, ())
        return Disputed(
            test=test,
            criterion=dispute.criterion,
            argument=dispute.argument,
            relayed=screen.prose(dispute.argument),
            reply="" if named else "No failing or existing test has that name.",
        )

    def _stuck(self, state: State, stuck: AssignmentFailed, envelope: Envelope) -> Steps:
        if self._awaited(state, envelope):
            yield from self._cut_short(state, stuck)

    def _refused(self, state: State, refused: Refused, envelope: Envelope) -> Steps:
        if self._awaited(state, envelope):
            yield from self._lost(state, envelope.run, f"Its coder cannot work: {refused.reason}")

    def _escalated(self, state: State, escalation: Escalation, envelope: Envelope) -> Steps:
        if state.round and not state.done:
            yield from self._lost(
                state, envelope.run, f"Its coder keeps crashing: {escalation.error}"
            )

    def _lost(self, state: State, run: str, reason: str) -> Steps:
        """The coder cannot report, so its last finished step is read from the store."""
        assert state.round is not None
        with self._store.read() as txn:
            last = ACTIVITY.get(txn, f"{run}|{state.coder}")
        place = last if last and last.assignment_id == f"{state.ticket}:assign" else state.round
        yield Send(state.coder, Stop())
        stuck = AssignmentFailed(reason, "See the log, then resume it.", place.tree, place.context)
        yield from self._cut_short(state, stuck)

    def _cut_short(self, state: State, stuck: AssignmentFailed) -> Steps:
        """Work that was never handed in is tested too, so the meeting has evidence on it."""
        assert state.round is not None
        done = RoundOver(tree=stuck.tree, context=stuck.context, stuck=stuck)
        yield from (self._end if stuck.tree == state.round.tree else self._test)(state, done)

    def _test(self, state: State, done: RoundOver) -> Steps:
        if state.round and state.round.exam:
            state.done = done
            yield Start(TEST, replace(state.round.exam, tree=done.tree))
        else:
            yield from self._end(state, done)

    def _tested(self, state: State, tested: BranchTested, envelope: Envelope) -> Steps:
        if state.done:
            yield from self._end(state, replace(state.done, tested=tested))

    def _failed(self, state: State, failed: Failed, envelope: Envelope) -> Steps:
        if failed.cause == "error":
            state.halted = True
            yield Send("@manager", NeedsPerson(failed.error, envelope.time), priority=Priority.HIGH)
        elif state.done:
            stuck = AssignmentFailed(f"Testing failed: {failed.error}", "", "", "")
            yield from self._end(state, replace(state.done, stuck=state.done.stuck or stuck))

    def _carry_on(self, state: State, carry_on: CarryOnWith, envelope: Envelope) -> Steps:
        if state.halted and state.done:
            state.halted = False
            yield from self._test(state, state.done)
        elif state.round and not state.done:
            yield _hire(state, carry_on.coder)
            yield Send(state.coder, ResumeAgent())

    def _stop(self, state: State, _: Stop, envelope: Envelope) -> Steps:
        if state.round:
            yield Send(state.coder, Stop())
        state.round, state.done, state.halted = None, None, False
        yield Cancel(TEST)

    def _awaited(self, state: State, envelope: Envelope) -> bool:
        return bool(state.round) and not state.done and envelope.answers == f"{state.ticket}:assign"

    def _end(self, state: State, done: RoundOver) -> Steps:
        state.round, state.done = None, None
        yield Send("@manager", done, answers=state.ticket)


def _hire(state: State, card: Card) -> Spawn:
    return spawn_agent(state.coder, card, state.coder.rpartition("/")[2])
