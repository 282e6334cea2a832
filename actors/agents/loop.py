"""The agent loop: call the model, make the tool calls of its reply, and call the model again.

Here is the actor, with one rule for each message. Most rules record what happened and then hand
over to `next_step.advance`. Every step is a turn of its own, so every finished step survives a
crash.
"""

from collections.abc import Callable
from typing import Any

import xxhash

from ...storage.content.contexts import Call
from ...storage.db.store import Store
from ..kernel.actor import Turn
from ..kernel.envelope import Envelope, Failed, Priority, Refused
from ..kernel.instructions import Cancel, Put, Send, answer
from ..kernel.machine import Machine, Rule
from ..kernel.records import Registration
from ..safety.approvals import Answer
from . import advice, approval_requests, assignments, guards, prompts, steers
from .approval_requests import ApprovalTimedOut
from .control_tools.reports import AskForHelp
from .messages import (
    ACTIVITY,
    Advised,
    AskApproval,
    Assign,
    BoardAnswer,
    NeedsPerson,
    Recall,
    ResumeAgent,
    SetPaused,
    Steer,
    Stop,
    Understood,
    is_sent_ahead,
)
from .model_call import ModelCalled
from .next_step import advance
from .state import STEP, AgentTurn, PendingCall, State, Steps, Tally
from .tool_call import ToolCalled, ToolsCalled

MAX_RECENT_CALLS = 50


class AgentLoop(Machine[State]):
    """The actor that plays a role: the pm, the tester, a coder, a worker of the board, and so on.

    It receives `Assign`, `Stop` and `ResumeAgent` from whoever gives it work, `SetPaused`, `Steer`
    and `Recall` from the manager or the board, and the results of its own effects: `ModelCalled`,
    `ToolCalled`, `ToolsCalled` or `Failed`. It ends each assignment by sending `Reported` or
    `AssignmentFailed`. On the way it may wait for one of these:

    | It sends | To | And receives |
    |---|---|---|
    | `BoardCall` | The board | `BoardAnswer` or `Refused` |
    | `NeedsAdvice` | The manager | `Advised` |
    | `RequestNextCall` | The manager | `Understood` |
    | `NeedsPerson` | The assignment's overseer | `ResumeAgent` |
    | A notice of an approval request | People | `Answer` or `ApprovalTimedOut` |

    An external agent's effect sends `AskApproval` to have such a request made for it.
    """

    def __init__(self, store: Store, release_workspace: Callable[[str], None]) -> None:
        rules: dict[Any, Callable[[AgentTurn, Any], Steps]] = {
            Assign: _on_assign,
            Stop: _on_stop,
            ResumeAgent: _on_resume,
            SetPaused: _on_set_paused,
            Steer: _on_steer,
            Recall: _on_recall,
            ModelCalled: _on_model_called,
            ToolCalled: _on_tool_called,
            ToolsCalled: _on_tools_called,
            Failed: _on_effect_failed,
            AskApproval: approval_requests.request_for_external_agent,
            Answer: _on_approval_answer,
            ApprovalTimedOut: _on_approval_timeout,
            Advised: _on_awaited_answer,
            BoardAnswer: _on_awaited_answer,
            Understood: _on_awaited_answer,
            Refused: _on_awaited_answer,
        }

        def with_turn(rule: Callable[[AgentTurn, Any], Steps]) -> Rule[State]:
            def apply(state: State, body: Any, envelope: Envelope) -> Steps:
                return rule(AgentTurn(store, self._me, state, envelope), body)

            return apply

        super().__init__(
            State, {body: with_turn(rule) for body, rule in rules.items()}, _is_resting
        )
        self._release_workspace = release_workspace
        self._me: Registration

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        self._me = me
        return super().turn(me, state, envelope)

    def after(self, state: State, envelope: Envelope) -> Steps:
        """Publish the agent's activity, and free its workspace if it is not working."""
        if is_sent_ahead(envelope) and not state.assignment_id:
            return  # It has no activity yet.
        me = self._me
        activity = state.activity
        activity.address = me.address
        activity.role = me.card.role
        activity.branch = me.branch
        activity.working = bool(state.assignment) and not state.halted
        if not activity.working:
            activity.doing = ""
            self._release_workspace(me.address)
        yield Put(ACTIVITY, f"{me.run}|{me.address}", activity)


def _is_resting(state: State) -> bool:
    return not state.activity.working or bool(state.pending.request)


def _on_assign(turn: AgentTurn, assignment: Assign) -> Steps:
    state = turn.state
    activity = turn.activity
    yield from _on_stop(turn, Stop())
    state.permitted_call_id = ""
    state.external_trouble = None
    if assignment.permit:
        activity.tree = assignment.tree or ""
        activity.context = assignment.context or ""
        state.permitted_call_id = next((call.id for call in turn.open_calls()), "")
    else:
        yield from assignments.take_up(turn.store, turn.me, assignment, activity).reads
    state.assignment = assignment
    state.assigner = turn.envelope.sender
    state.assignment_id = turn.envelope.id
    activity.assignment_id = turn.envelope.id
    state.tally = Tally(tokens_at_start=activity.usage.tokens)
    state.compacting = False
    state.just_compacted = False
    state.call_failed = False
    if assignment.renew:
        state.tokens_at_renewal = activity.usage.tokens
    turn.enter_phase(assignment.task, "start")
    yield from advance(turn)


def _on_stop(turn: AgentTurn, _: Stop) -> Steps:
    state = turn.state
    yield from approval_requests.withdraw(turn)
    state.assignment = None
    state.halted = False
    state.awaited_id = ""
    state.pending = PendingCall()
    state.external_running = False
    yield Cancel(STEP)


def _on_resume(turn: AgentTurn, _: ResumeAgent) -> Steps:
    if turn.state.halted:
        turn.state.halted = False
        yield from advance(turn)
    elif turn.state.pending.request:
        yield from approval_requests.answer_if_unattended(turn)
        yield from _advance_after_approval(turn)


def _on_set_paused(turn: AgentTurn, message: SetPaused) -> Steps:
    turn.state.paused = message.paused
    yield from ()


def _on_steer(turn: AgentTurn, steer: Steer) -> Steps:
    """Keep a new steer for the next model call. Each assignment brings the earlier ones again."""
    state = turn.state
    if steer.number > state.last_steer:
        state.last_steer = steer.number
        state.unheard_steers = [*state.unheard_steers, steer][-steers.MAX_UNHEARD :]
    yield from ()


def _on_recall(turn: AgentTurn, recall: Recall) -> Steps:
    """Keep the recall for the next model call, but wait for nobody's approval on the way there."""
    state = turn.state
    state.recall = recall
    if state.is_recalled and state.pending.request and not state.external_running:
        yield from approval_requests.withdraw(turn)
        state.pending = PendingCall()
        yield from turn.fail(recall.reason, recalled=True)


def _on_model_called(turn: AgentTurn, result: ModelCalled) -> Steps:
    state = turn.state
    yield from approval_requests.withdraw(turn)
    turn.activity.context = result.context
    turn.activity.usage += result.usage
    turn.activity.last_call = result.usage
    state.external_trouble = result.trouble
    state.external_running = False
    state.tally.steps += result.usage.calls
    if result.usage.calls:
        yield result.announced(turn.me.card.role)
    if result.usage.calls and not (state.compacting or result.trouble):
        yield from _mark_steers_read(turn)
    if result.no_reply:
        yield from turn.fail(result.no_reply)
        return
    if result.overflow and (state.compacting or state.just_compacted):
        reason = "Its task does not fit the model's context, even after a summary."
        yield from turn.fail(reason, "Use a larger model, or raise models.context.")
        return
    state.just_compacted = state.compacting
    state.compacting = result.overflow
    if not (state.just_compacted or state.compacting or result.interrupted or result.trouble):
        _count_reply(turn, was_cut=result.cut)
    yield from advance(turn)


def _mark_steers_read(turn: AgentTurn) -> Steps:
    """Announce the steers that were in the prompt which the model has just answered."""
    state = turn.state
    read = [steer for steer in state.unheard_steers if steer.number <= state.last_prompted_steer]
    state.unheard_steers = state.unheard_steers[len(read) :]
    if read:
        state.tally.recent_calls = []  # After new words, an earlier call may be right again.
    yield from steers.mark_read(turn.activity, read)


def _count_reply(turn: AgentTurn, *, was_cut: bool) -> None:
    """Count the model's reply as idle if it does nothing new, and remind it if it made no call.

    Text alone never ends an assignment.
    """
    state = turn.state
    tally = state.tally
    calls = turn.last_message().calls
    fingerprints = dict.fromkeys(_fingerprint(call, turn.activity.tree) for call in calls)
    if fingerprints.keys() - set(tally.recent_calls):
        tally.idle_replies = 0
    else:
        tally.idle_replies += 1
    tally.recent_calls = [*tally.recent_calls, *fingerprints][-MAX_RECENT_CALLS:]
    state.call_failed = False
    state.last_tool = calls[-1].name if calls else ""
    if not calls:
        reminder = "cut" if was_cut else "no-call"
        turn.tell_model(prompts.prompt(reminder, {"ends": turn.assignment.ends[0]}))


def _fingerprint(call: Call, tree: str) -> str:
    return xxhash.xxh3_64_hexdigest(f"{call.name}{call.arguments}{tree}".encode())


def _on_tool_called(turn: AgentTurn, result: ToolCalled) -> Steps:
    state = turn.state
    yield result.announced()
    if result.need and state.pending.request_count < approval_requests.MAX_REQUESTS:
        yield from approval_requests.request_for_call(turn, result)
        yield from _advance_after_approval(turn)
        return
    yield from _take_result(turn, result)
    yield from advance(turn)


def _on_tools_called(turn: AgentTurn, reads: ToolsCalled) -> Steps:
    for result in reads.results:
        yield result.announced()
        yield from _take_result(turn, result)
    yield from advance(turn)


def _take_result(turn: AgentTurn, result: ToolCalled) -> Steps:
    """Take over the result of the first open call, unless a guardrail stops it."""
    state = turn.state
    state.pending = PendingCall()
    if result.trip and turn.open_calls()[0].id != state.permitted_call_id:
        yield from guards.refuse_or_hold(turn, result.trip)
    else:
        turn.activity.context = result.context
        turn.activity.tree = result.tree
        turn.count_call(ok=result.ok)


def _on_effect_failed(turn: AgentTurn, failure: Failed) -> Steps:
    state = turn.state
    yield from approval_requests.withdraw(turn)
    state.pending = PendingCall()
    state.external_running = False
    if failure.cause == "interrupted" and (calls := turn.open_calls()):
        text = "Interrupted, outcome unknown. Your files are as they were before this call."
        turn.add_result(calls[0], text, failed=True)
        yield from advance(turn)
    elif failure.cause == "error":
        state.halted = True
        needs_person = NeedsPerson(failure.error, turn.envelope.time)
        yield Send(turn.assignment.overseer, needs_person, priority=Priority.HIGH)
    else:
        yield from turn.fail(f"A step failed: {failure.error}")


def _on_approval_answer(turn: AgentTurn, decision: Answer) -> Steps:
    yield from approval_requests.apply_answer(turn, decision, by=turn.envelope.sender)
    yield answer(turn.envelope, Understood())
    yield from _advance_after_approval(turn)


def _on_approval_timeout(turn: AgentTurn, _: ApprovalTimedOut) -> Steps:
    if request := turn.state.pending.request:
        denial = Answer(request=request.id, outcome="denied")
        yield from approval_requests.apply_answer(turn, denial, by="time-out")
        yield from _advance_after_approval(turn)


def _advance_after_approval(turn: AgentTurn) -> Steps:
    """Go on, unless the call still waits or is being made again, or an external agent asked."""
    if not (turn.state.pending.failed_try or turn.state.external_running):
        yield from advance(turn)


def _on_awaited_answer(
    turn: AgentTurn, body: Advised | BoardAnswer | Understood | Refused
) -> Steps:
    """Take the answer to a `RequestNextCall`, a `NeedsAdvice` or a `BoardCall`."""
    state = turn.state
    if not state.awaited_id or turn.envelope.answers != state.awaited_id:
        return
    state.awaited_id = ""
    calls = turn.open_calls()
    if not calls:
        state.tally.cleared_steps = state.tally.steps
    elif calls[0].name == AskForHelp.NAME:
        yield from advice.receive(turn, body.text if isinstance(body, Advised) else "")
    elif isinstance(body, BoardAnswer):
        turn.add_result(calls[0], body.text)
    else:
        refusal = f"{body.reason} {body.hint}".strip() if isinstance(body, Refused) else ""
        turn.add_result(calls[0], refusal, failed=bool(refusal))
    yield from advance(turn)
