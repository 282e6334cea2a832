"""Asking the supervisor for knowledge, when the model calls `ask_for_help`."""

from ..kernel.instructions import Announce, Send
from ..tools.base import parse
from .control_tools.reports import AskForHelp
from .messages import NeedsAdvice
from .state import AgentTurn, Steps


def request(turn: AgentTurn, ask: AskForHelp) -> Steps:
    """Pass the question to the supervisor, unless the run's policy gives no help."""
    if not turn.settings.suspension.cognitive:
        refusal = "Refused: this run's policy gives no help. Press on with your best judgement."
        turn.add_result(turn.open_calls()[0], refusal, failed=True)
        yield Announce("block.ended", "", {"outcome": "refused"})
        return
    if not ask.still_stuck:
        yield from count_as_solved(turn)
    yield from _ask_supervisor(turn, ask)


def receive(turn: AgentTurn, text: str) -> Steps:
    """Give the model the supervisor's answer or, if it found nothing, ask again."""
    call = turn.open_calls()[0]
    if text:
        turn.add_result(call, text)
    else:
        yield from _ask_supervisor(turn, parse(AskForHelp, call.arguments))


def count_as_solved(turn: AgentTurn) -> Steps:
    """Count the last question as solved: the agent has handed in, or moved on to another."""
    if turn.state.tally.advice_tries:
        turn.state.tally.advice_tries = 0
        yield Announce("block.ended", "", {"outcome": "solved"})


def _ask_supervisor(turn: AgentTurn, ask: AskForHelp) -> Steps:
    """Send the question, or fail the assignment if the supervisor has had all its tries."""
    state = turn.state
    tries = state.tally.advice_tries
    if tries >= turn.settings.suspension.tries:
        yield Announce("block.ended", "", {"outcome": "unsolved"})
        reason = f"The supervisor could not answer in {tries} tries: “{ask.question}”"
        yield from turn.fail(reason, "Resume it with the answer.", kind="cognitive")
        return
    state.tally.advice_tries += 1
    state.awaited_id = turn.fresh_id()
    turn.activity.doing = "waiting for the supervisor"
    yield Send("@manager", NeedsAdvice(ask.question, state.tally.advice_tries), id=state.awaited_id)
