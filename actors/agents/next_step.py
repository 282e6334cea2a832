"""Choosing an agent's next step: a tool call that its model has asked for, or else a model call."""

from functools import partial
from itertools import takewhile

import msgspec

from ...storage.content import contexts
from ...storage.content.contexts import Call
from ...storage.errors import Error
from ...storage.text import headline
from ..kernel import documents
from ..kernel.instructions import Send, Start
from ..tools.base import Arguments, Tool
from . import advice, allowed_calls, assignments, guards, prompts, steers
from .control_tools.board_tools import BoardTool
from .control_tools.reports import AskForHelp, GiveUp, Todo
from .external.effect import InvokeProgram
from .messages import BoardCall, Reported, RequestNextCall
from .model_call import CallModel
from .state import STEP, AgentTurn, Steps
from .tool_call import CallTool, missing_grant

MAX_TODO_ITEMS = 100
MAX_READS_TOGETHER = 32
NO_TIME_LIMIT = 10**9  # Seconds.


def advance(turn: AgentTurn) -> Steps:
    """Work through the open calls, until an effect starts, a wait begins or the assignment ends."""
    state = turn.state
    while state.assignment and not state.awaited_id:
        calls = turn.open_calls()
        if not calls:
            yield from _call_model(turn)
            return
        call = calls[0]
        try:
            arguments = allowed_calls.admit(turn, call)
        except Error as error:
            turn.add_result(call, str(error), failed=True)
            continue
        if trip := guards.tripped_by(turn, call, arguments):
            yield from guards.refuse_or_hold(turn, trip)
        elif isinstance(arguments, Tool):
            yield from _call_tool(turn, arguments, calls)
            return
        elif isinstance(arguments, AskForHelp):
            yield from advice.request(turn, arguments)
        elif isinstance(arguments, BoardTool):
            yield from _call_board(turn, call, arguments)
        elif isinstance(arguments, Todo):
            turn.add_result(call, contexts.ACKNOWLEDGED)
            yield from _replace_todo(turn, arguments)
        else:
            turn.add_result(call, contexts.ACKNOWLEDGED)
            yield from _hand_in(turn, arguments)


def _call_tool(turn: AgentTurn, tool: Tool, calls: list[Call]) -> Steps:
    """Start the first of `calls`, which is for `tool`. A read takes the next reads with it."""
    activity = turn.activity
    call = calls[0]
    turn.enter_phase(call.name, tool.RIGHT or "")
    detail = getattr(tool, "command", "") or getattr(tool, "path", "")
    activity.doing = headline(f"{call.name} {detail}", 80)
    lacks = missing_grant(turn.store, turn.me.run, turn.settings, tool)
    reads = takewhile(partial(_is_permitted_read, turn), calls[:MAX_READS_TOGETHER])
    request = CallTool(
        tool=call.name,
        context=activity.context,
        tree=activity.tree,
        lacks=lacks,
        read_only=not turn.may_write,
        count=len(list(reads)) if tool.RIGHT == "read" else 1,
    )
    yield Start(STEP, request)


def _is_permitted_read(turn: AgentTurn, call: Call) -> bool:
    try:
        tool = allowed_calls.admit(turn, call)
    except Error:
        return False
    is_read = isinstance(tool, Tool) and tool.RIGHT == "read"
    return is_read and not guards.tripped_by(turn, call, tool)


def _call_board(turn: AgentTurn, call: Call, arguments: BoardTool) -> Steps:
    state = turn.state
    state.awaited_id = turn.fresh_id()
    board_call = BoardCall(call.name, msgspec.json.encode(arguments).decode(), turn.activity.tree)
    yield Send(state.assigner, board_call, id=state.awaited_id)


def _replace_todo(turn: AgentTurn, todo: Todo) -> Steps:
    """Replace the todo list, and save a milestone if an item has just been finished."""
    activity = turn.activity
    finished_before = {item.text for item in activity.todo if item.state == "DONE"}
    activity.todo = todo.items[:MAX_TODO_ITEMS]
    finished = [item.text for item in activity.todo if item.state == "DONE"]
    just_finished = [text for text in finished if text not in finished_before]
    if just_finished:
        yield from turn.save_step("milestone", headline(f"Done: {'; '.join(just_finished)}", 300))


def _hand_in(turn: AgentTurn, report: Arguments) -> Steps:
    turn.fail_open_calls("Not run: you had already handed in.")
    if isinstance(report, GiveUp):
        yield from turn.fail(f"It gave up: {report.tried}", report.suggestion, gave_up=True)
        return
    yield from advice.count_as_solved(turn)
    turn.enter_phase("report")
    ref = documents.publish(turn.store, turn.me.run, turn.assignment.area, report)
    reported = Reported(report.NAME, turn.activity.tree, turn.activity.context)
    yield from turn.end_assignment(reported, ref)


def _call_model(turn: AgentTurn) -> Steps:
    """Call the model, or the external agent in its place, unless the agent must stop or wait."""
    state = turn.state
    activity = turn.activity
    tally = state.tally
    if state.external_trouble:
        reason, suggestion = state.external_trouble
        yield from turn.fail(reason, suggestion)
        return
    if state.recall and state.is_recalled:
        yield from turn.fail(state.recall.reason, recalled=True)
        return
    if state.is_held_by_pause:
        state.halted = True
        return
    yield from guards.enforce_limits(turn)
    if not state.assignment:
        return
    if turn.assignment.paced and tally.cleared_steps < tally.steps:
        state.awaited_id = turn.fresh_id()
        activity.doing = "waiting for its siblings"
        yield Send("@manager", RequestNextCall(tally.steps), id=state.awaited_id)
        return

    if tally.idle_replies and turn.last_message().role == "tool":
        turn.tell_model(prompts.prompt("repeated"))
    activity.context = steers.add_to_context(turn.store, activity.context, state.unheard_steers)
    state.last_prompted_steer = state.last_steer
    activity.doing = "thinking"
    state.external_running = bool(turn.me.card.program.command)
    if state.external_running:
        yield Start(STEP, _external_request(turn))
    else:
        request = CallModel(
            context=activity.context,
            allowed=allowed_calls.worth_offering(turn),
            turn=activity.usage.calls,
            compact=state.compacting,
        )
        yield Start(STEP, request)


def _external_request(turn: AgentTurn) -> InvokeProgram:
    assignment = turn.assignment
    seconds = NO_TIME_LIMIT
    if assignment.task == assignments.BOARD_TASK:
        seconds = 0.9 * turn.settings.board.turn  # The board cuts a long turn off, which loses it.
    return InvokeProgram(
        context=turn.activity.context,
        tree=turn.activity.tree,
        allowed=allowed_calls.allowed(turn),
        default_tool=assignment.ends[0],
        keeps_changes=turn.may_write,
        aside=assignment.aside,
        was_idle=bool(turn.state.tally.idle_replies),
        max_seconds=seconds,
    )
