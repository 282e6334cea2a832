"""The agent loop: think, make the calls, think again, until a report or a limit.

Every step is a turn of its own, so every finished step survives a crash.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import xxhash

from ...storage.content import contexts
from ...storage.content.contexts import Call, ChatMessage
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import headline
from ..kernel import documents
from ..kernel.actor import Machine, Rule, Turn
from ..kernel.envelope import Envelope, Failed, Priority, Refused
from ..kernel.instructions import Cancel, Put, Send, Start, answer
from ..kernel.records import Registration
from ..safety import guardrails
from ..safety.approvals import Answer
from ..tools.base import Arguments, Tool
from . import allowed_calls, assignments, guards, prompts, waits
from .control_tools.board_tools import BoardTool
from .control_tools.reports import AskForHelp, GiveUp, Todo
from .external.effect import Work
from .messages import (
    ACTIVITY,
    RUN_CONTROLS,
    Advised,
    AskApproval,
    Assign,
    BoardAnswer,
    BoardCall,
    NeedsPerson,
    Reported,
    RequestNextCall,
    ResumeAgent,
    RunControls,
    Stop,
    Understood,
)
from .model_call import CallModel, ModelCalled
from .state import STEP, AgentTurn, State, Steps, Tally, Trying
from .tool_call import Act, Acted, command_of, lacking
from .waits import Lapsed


class AgentLoop(Machine[State]):
    def __init__(self, store: Store, release: Callable[[str], None]) -> None:
        rules: dict[Any, Callable[[AgentTurn, Any], Steps]] = {
            Assign: _assigned,
            ModelCalled: _thought,
            Acted: _acted,
            AskApproval: waits.for_program,
            Failed: _failed,
            ResumeAgent: _carry_on,
            Stop: _stop,
            Answer: _answered,
            Lapsed: _lapsed,
            Advised: _heard_back,
            BoardAnswer: _heard_back,
            Understood: _heard_back,
            Refused: _heard_back,
        }

        def bound(rule: Callable[[AgentTurn, Any], Steps]) -> Rule[State]:
            return lambda state, body, e: rule(AgentTurn(store, self._me, state, e), body)

        bodies = {body: bound(rule) for body, rule in rules.items()}
        super().__init__(State, bodies, lambda s: not s.shown.working or bool(s.trying.request))
        self._release = release
        self._me: Registration

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        self._me = me
        return super().turn(me, state, envelope)

    def after(self, state: State, envelope: Envelope) -> Steps:
        me, shown = self._me, state.shown
        shown.address, shown.role, shown.branch = me.address, me.card.role, me.branch
        shown.working = bool(state.assignment) and not state.halted
        if not shown.working:
            shown.doing = ""
            self._release(me.address)
        yield Put(ACTIVITY, f"{me.run}|{me.address}", shown)


def _assigned(turn: AgentTurn, assign: Assign) -> Steps:
    state, shown = turn.state, turn.state.shown
    yield from _stop(turn, Stop())
    state.permitted, state.trouble = "", None
    if assign.permit:
        shown.tree, shown.context = assign.tree or "", assign.context or ""
        state.permitted = next((call.id for call in turn.calls()), "")
    else:
        yield from assignments.take_up(turn.store, turn.me, assign, shown).reads
    state.assignment, state.boss, state.asked = assign, turn.envelope.sender, turn.envelope.id
    shown.assignment_id = state.asked
    state.tally = Tally(tokens_from=shown.usage.tokens)
    state.compacting = state.compacted = state.slipped = False
    if assign.renew:
        state.allowance_from = shown.usage.tokens
    _phase(turn, assign.task, "start")
    yield from _next(turn)


def _stop(turn: AgentTurn, _: Stop) -> Steps:
    state = turn.state
    yield from waits.close(turn, "withdrawn", turn.me.address)
    state.assignment, state.halted, state.awaits, state.trying = None, False, "", Trying()
    state.delegated = False
    yield Cancel(STEP)


def _thought(turn: AgentTurn, thought: ModelCalled) -> Steps:
    state, shown = turn.state, turn.state.shown
    yield from waits.close(turn, "withdrawn", turn.me.address)
    shown.context, shown.usage = thought.context, shown.usage + thought.usage
    state.trouble, state.delegated = thought.trouble, False
    state.tally.steps += thought.usage.calls
    if thought.usage.calls:
        yield thought.announced(turn.me.card.role)
    if thought.no_reply:
        yield from turn.stuck(thought.no_reply)
        return
    if thought.overflow and (state.compacting or state.compacted):
        reason = "Its task does not fit the model's context, even after a summary."
        yield from turn.stuck(reason, "Use a larger model, or raise models.context.")
        return
    state.compacted, state.compacting = state.compacting, thought.overflow
    if not (state.compacted or state.compacting or thought.interrupted or thought.trouble):
        _weigh(turn, contexts.last(turn.store, shown.context), thought.cut)
    yield from _next(turn)


def _weigh(turn: AgentTurn, reply: ChatMessage, cut: bool) -> None:
    """Count a reply that does nothing new. Text alone never ends an assignment."""
    state, tally = turn.state, turn.state.tally
    marks = dict.fromkeys(
        xxhash.xxh3_64_hexdigest(f"{call.name}{call.arguments}{state.shown.tree}".encode())
        for call in reply.calls
    )
    tally.idle = 0 if marks.keys() - set(tally.recent) else tally.idle + 1
    tally.recent = [*tally.recent, *marks][-50:]
    state.slipped, state.last = False, reply.calls[-1].name if reply.calls else ""
    if not reply.calls:
        turn.say(prompts.prompt("cut" if cut else "no-call", {"ends": turn.assign.ends[0]}))


def _acted(turn: AgentTurn, acted: Acted) -> Steps:
    state = turn.state
    yield acted.announced()
    if acted.need and state.trying.asked < waits.MAX_REQUESTS:
        yield from waits.request(turn, acted)
        yield from _after_answer(turn)
        return
    state.trying = Trying()
    if acted.trip and turn.calls()[0].id != state.permitted:
        yield from guards.tripped(turn, acted.trip)
    else:
        state.shown.context, state.shown.tree = acted.context, acted.tree
        turn.count(ok=acted.ok)
    yield from _next(turn)


def _answered(turn: AgentTurn, given: Answer) -> Steps:
    yield from waits.answered(turn, given, turn.envelope.sender)
    yield answer(turn.envelope, Understood())
    yield from _after_answer(turn)


def _lapsed(turn: AgentTurn, _: Lapsed) -> Steps:
    if asked := turn.state.trying.request:
        yield from waits.answered(turn, Answer(request=asked.id, verdict="denied"), "time-out")
        yield from _after_answer(turn)


def _after_answer(turn: AgentTurn) -> Steps:
    """Go on, unless the call is being made again, or it was a program that asked."""
    if not (turn.state.trying.denied or turn.state.delegated):
        yield from _next(turn)


def _heard_back(turn: AgentTurn, body: Advised | BoardAnswer | Understood | Refused) -> Steps:
    state = turn.state
    if not state.awaits or turn.envelope.answers != state.awaits:
        return
    state.awaits = ""
    if (calls := turn.calls()) and calls[0].name != AskForHelp.NAME:
        refusal = f"{body.reason} {body.hint}".strip() if isinstance(body, Refused) else ""
        turn.result(
            calls[0], body.text if isinstance(body, BoardAnswer) else refusal, failed=bool(refusal)
        )
    elif calls:
        yield from waits.advised(turn, body if isinstance(body, Advised) else Advised(""))
    else:
        state.tally.cleared = state.tally.steps
    yield from _next(turn)


def _failed(turn: AgentTurn, failed: Failed) -> Steps:
    yield from waits.close(turn, "withdrawn", turn.me.address)
    turn.state.trying, turn.state.delegated = Trying(), False
    if failed.cause == "interrupted" and (calls := turn.calls()):
        lost = "Interrupted, outcome unknown. Your files are as they were before this call."
        turn.result(calls[0], lost, failed=True)
        yield from _next(turn)
    elif failed.cause == "error":
        turn.state.halted = True
        yield Send(
            turn.assign.overseer,
            NeedsPerson(failed.error, turn.envelope.time),
            priority=Priority.HIGH,
        )
    else:
        yield from turn.stuck(f"A step failed: {failed.error}")


def _carry_on(turn: AgentTurn, _: ResumeAgent) -> Steps:
    if turn.state.halted:
        turn.state.halted = False
        yield from _next(turn)
    elif turn.state.trying.request:
        yield from waits.by_policy(turn)
        yield from _after_answer(turn)


def _next(turn: AgentTurn) -> Steps:
    """Make the next call that waits, or else ask the model."""
    state = turn.state
    while state.assignment and not state.awaits:
        if not (calls := turn.calls()):
            yield from _think(turn)
            return
        try:
            arguments = allowed_calls.admit(turn, call := calls[0])
        except Error as error:
            turn.result(calls[0], str(error), failed=True)
            continue
        if call.id != state.permitted and (trip := _guard(turn, call, arguments)):
            yield from guards.tripped(turn, trip)
        elif isinstance(arguments, Tool):
            _phase(turn, call.name, arguments.RIGHT or "")
            detail = getattr(arguments, "command", "") or getattr(arguments, "path", "")
            state.shown.doing = headline(f"{call.name} {detail}", 80)
            lacks = lacking(turn.store, turn.me.run, turn.settings, arguments)
            yield Start(STEP, Act(call.name, state.shown.context, state.shown.tree, lacks=lacks))
            return
        elif isinstance(arguments, AskForHelp):
            yield from waits.for_help(turn, arguments)
        elif isinstance(arguments, BoardTool):
            state.awaits, said = turn.fresh_id(), msgspec.json.encode(arguments).decode()
            yield Send(state.boss, BoardCall(call.name, said, state.shown.tree), id=state.awaits)
        else:
            turn.result(call, "Noted.")
            yield from (
                _plan(turn, arguments) if isinstance(arguments, Todo) else _report(turn, arguments)
            )


def _guard(turn: AgentTurn, call: Call, arguments: Arguments) -> guardrails.Trip | None:
    rules = turn.settings.guardrails
    line = command_of(arguments, turn.settings)
    return (line and guardrails.on_command(rules, line)) or guardrails.on_output(
        rules, call.arguments
    )


def _think(turn: AgentTurn) -> Steps:
    state, shown, tally = turn.state, turn.state.shown, turn.state.tally
    if state.trouble:
        yield from turn.stuck(*state.trouble)
        return
    with turn.store.read() as txn:
        orders = RUN_CONTROLS.get(txn, turn.me.run) or RunControls()
    if orders.paused and not turn.assign.at_once:
        state.halted = True
        return
    yield from guards.before_thinking(turn)
    if not state.assignment:
        return
    if turn.assign.paced and tally.cleared < tally.steps:
        state.awaits, shown.doing = turn.fresh_id(), "waiting for its siblings"
        yield Send("@manager", RequestNextCall(tally.steps), id=state.awaits)
        return
    if tally.idle and contexts.last(turn.store, shown.context).role == "tool":
        turn.say(prompts.prompt("repeated"))
    if not turn.assign.aside:
        _heed(turn, orders)
    shown.doing = "thinking"
    state.delegated = bool(turn.me.card.program.command)
    if state.delegated:
        yield Start(STEP, _work(turn))
    else:
        offered = allowed_calls.offered(turn)
        yield Start(STEP, CallModel(shown.context, offered, shown.usage.calls, state.compacting))


def _work(turn: AgentTurn) -> Work:
    assign, state = turn.assign, turn.state
    on_the_board = (
        assign.task == assignments.BOARD_TASK
    )  # Which cuts a long turn off, and so loses it.
    return Work(
        context=state.shown.context,
        tree=state.shown.tree,
        allowed=allowed_calls.allowed(turn),
        usual=assign.ends[0],
        keeps=allowed_calls.keeps(turn),
        aside=assign.aside,
        idle=bool(state.tally.idle),
        pausable=not assign.at_once,
        lasts=0.9 * turn.settings.board.turn if on_the_board else 10**9,
    )


def _heed(turn: AgentTurn, orders: RunControls) -> None:
    """A fork hears of a steer afresh, unless its parent's context has it."""
    for steer in (steer for steer in orders.steers if steer.number > turn.state.heard):
        turn.state.heard, text = steer.number, prompts.prompt("steer", {"text": steer.text})
        history = contexts.window(turn.store, turn.state.shown.context)
        forked_with = not turn.state.shown.usage.calls and any(m.text == text for m in history)
        if steer.to in ("", turn.me.card.role, turn.me.branch) and not forked_with:
            turn.say(text)


def _plan(turn: AgentTurn, todo: Todo) -> Steps:
    shown = turn.state.shown
    before = {item.text for item in shown.todo if item.state == "DONE"}
    shown.todo = todo.items[:100]
    if done := [i.text for i in shown.todo if i.state == "DONE" and i.text not in before]:
        yield from turn.keep("milestone", headline(f"Done: {'; '.join(done)}", 300))


def _report(turn: AgentTurn, report: Arguments) -> Steps:
    turn.close_calls("Not run: you had already handed in.")
    if isinstance(report, GiveUp):
        yield from turn.stuck(f"It gave up: {report.tried}", report.suggestion, gave_up=True)
        return
    yield from waits.unblocked(turn)
    _phase(turn, "report")
    shown, ref = (
        turn.state.shown,
        documents.publish(turn.store, turn.me.run, turn.assign.area, report),
    )
    yield from turn.end(Reported(report.NAME, shown.tree, shown.context), ref)


def _phase(turn: AgentTurn, *moments: str) -> None:
    """The first of them that its card has a name for."""
    named = (turn.me.card.phases.get(moment) for moment in moments)
    turn.state.shown.phase = next(filter(None, named), turn.state.shown.phase)
