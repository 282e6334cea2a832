"""Limits, budgets and guardrails, as the loop meets them."""

from collections import Counter

from ...storage.content.contexts import Call
from ...storage.text import headline
from ..kernel.instructions import Send
from ..safety import guardrails
from ..safety.guardrails import Trip
from ..tools.base import Arguments
from . import budgets, prompts
from .messages import notify_people
from .state import AgentTurn, Steps
from .tool_call import command_of

RESUME = "Resume it with a hint, or fork."


def enforce_limits(turn: AgentTurn) -> Steps:
    """Before a model call, fail the assignment at a limit, or tell the agent that one is near."""
    tally = turn.state.tally
    card = turn.me.card.temperament
    accounts = budgets.accounts(turn.store, turn.me, turn.activity)
    spent = next((account for account in accounts if account.why_spent()), None)
    most_steps = card.steps or budgets.steps_for(accounts[-1].budget)
    if tally.steps >= most_steps:
        suggestion = RESUME if card.steps else f"{RESUME} A larger --budget allows more steps."
        yield from turn.fail(f"It reached its limit of {most_steps} steps.", suggestion)
    elif tally.idle_replies >= card.give_up_after:
        reason = f"{tally.idle_replies} replies in a row did nothing new."
        last = turn.last_message()
        if last.failed:
            reason += f" The last was told: {headline(last.text, 300)}"
        yield from turn.fail(reason, RESUME)
    elif card.tokens and _tokens_on_card(turn) >= card.tokens:
        yield from turn.fail(f"It used its card's budget of {card.tokens:,} tokens.", RESUME)
    elif spent:
        yield from turn.fail(f"{spent.why_spent()} {spent.remedy}", "Then resume it.")
    else:
        yield from _enforce_counting_guardrails(turn)
        # A summary of the context would swallow the warning.
        may_warn = turn.state.assignment and not (tally.told_to_finish or turn.state.compacting)
        if may_warn and (warning := _near_limit(turn, accounts, most_steps)):
            tally.told_to_finish = True
            yield _tell_to_finish(turn, warning)


def _tokens_on_card(turn: AgentTurn) -> int:
    return turn.activity.usage.tokens - turn.state.tokens_at_renewal


def _near_limit(turn: AgentTurn, accounts: list[budgets.Account], most_steps: int) -> str:
    """Return a sentence on the limit that the agent is about to reach, or "" if there is none."""
    for account in accounts:
        if account.is_nearly_spent():
            return f"{account.owner} has nearly used its budget."
    tokens = turn.me.card.temperament.tokens
    if tokens and budgets.is_near(tokens, _tokens_on_card(turn), turn.activity.last_call.tokens):
        return f"The card's budget of {tokens:,} tokens is nearly used."
    steps = turn.state.tally.steps
    if steps and budgets.is_near(most_steps, steps, per_call=1):
        return f"The limit of {most_steps} steps is near."
    return ""


def _tell_to_finish(turn: AgentTurn, warning: str) -> Send:
    turn.tell_model(prompts.prompt("warned", {"warning": warning}))
    return _notice(turn, warning, "was told to finish")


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
        yield _tell_to_finish(turn, str(trip))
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
        yield _notice(turn, str(trip), "was refused")
    else:
        yield from turn.save_step("backup", f"Before a held step. {trip}")
        reason = f"{trip} The step is held."
        suggestion = "Resume with --allow to let the step run, or without to refuse it."
        yield from turn.fail(reason, suggestion, kind="risk", action=trip.action)


def _notice(turn: AgentTurn, cause: str, outcome: str) -> Send:
    text = f"{cause} The {turn.me.card.role} {turn.me.branch} {outcome}."
    return notify_people(text.replace("  ", " "))  # The branch may be blank.
