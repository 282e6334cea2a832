"""Limits, budgets and guardrails, as the loop meets them."""

from collections import Counter

from ...storage.content.contexts import Call
from ...storage.text import headline
from ..kernel.instructions import Send
from ..safety import guardrails
from ..safety.guardrails import Trip
from ..tools.base import Arguments
from . import prompts
from .budgets import over_budget
from .messages import notify_people
from .state import AgentTurn, Steps
from .tool_call import command_of

RESUME = "Resume it with a hint, or fork."


def enforce_limits(turn: AgentTurn) -> Steps:
    """Before a model call, fail the assignment if it has reached a limit or used a budget."""
    tally = turn.state.tally
    limits = turn.me.card.temperament
    usage = turn.activity.usage
    if tally.steps >= limits.steps:
        yield from turn.fail(f"It reached its limit of {limits.steps} steps.", RESUME)
    elif tally.idle_replies >= limits.give_up_after:
        reason = f"{tally.idle_replies} replies in a row did nothing new."
        last = turn.last_message()
        if last.failed:
            reason += f" The last was told: {headline(last.text, 300)}"
        yield from turn.fail(reason, RESUME)
    elif usage.tokens - turn.state.tokens_at_renewal >= limits.tokens:
        yield from turn.fail(f"It used its budget of {limits.tokens:,} tokens.", RESUME)
    elif overrun := over_budget(turn.store, turn.me, usage):
        yield from turn.fail(overrun.reason, overrun.suggestion)
    else:
        yield from _enforce_counting_guardrails(turn)


def _enforce_counting_guardrails(turn: AgentTurn) -> Steps:
    tally = turn.state.tally
    counts = {
        "tokens": turn.activity.usage.tokens - tally.tokens_at_start,
        "steps": tally.steps,
        "failures": tally.failed_calls,
        "repeats": max(Counter(tally.recent_calls).values(), default=0),
    }
    rules = (rule for rule in turn.settings.guardrails if rule.name not in tally.warned_by)
    trip = guardrails.on_counts(rules, counts)
    if not trip:
        return
    yield trip.announced()
    if trip.action == "block":  # There is no call to refuse, so the agent is warned.
        tally.warned_by.append(trip.rule)
        turn.tell_model(prompts.prompt("warned", {"warning": str(trip)}))
        yield _notice(turn, trip, "was told to finish")
    else:
        yield from turn.fail(str(trip), RESUME, action=trip.action)


def tripped_by(turn: AgentTurn, call: Call, arguments: Arguments) -> Trip | None:
    """Return the guardrail that `call` trips before it runs, unless a person has let it through."""
    if call.id == turn.state.permitted_call_id:
        return None
    rules = turn.settings.guardrails
    line = command_of(arguments, turn.settings)
    trip = guardrails.on_command(rules, line) if line else None
    return trip or guardrails.on_output(rules, call.arguments)


def refuse_or_hold(turn: AgentTurn, trip: Trip) -> Steps:
    """Refuse the current call, or back the work up and end the assignment with the call held."""
    yield trip.announced()
    if trip.action == "block":
        turn.add_result(turn.open_calls()[0], f"Refused. {trip} Find another way.", failed=True)
        yield _notice(turn, trip, "was refused")
    else:
        yield from turn.save_step("backup", f"Before a held step. {trip}")
        reason = f"{trip} The step is held."
        suggestion = "Resume with --allow to let the step run, or without to refuse it."
        yield from turn.fail(reason, suggestion, kind="risk", action=trip.action)


def _notice(turn: AgentTurn, trip: Trip, outcome: str) -> Send:
    text = f"{trip} The {turn.me.card.role} {turn.me.branch} {outcome}."
    return notify_people(text.replace("  ", " "))  # The branch may be blank.
