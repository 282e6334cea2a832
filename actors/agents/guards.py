"""Limits, budgets and guardrails, as the loop meets them."""

from collections import Counter

from ...storage.content import contexts
from ...storage.text import headline
from ..kernel.instructions import Send
from ..safety import guardrails
from ..safety.guardrails import Trip
from . import prompts
from .budgets import over_budget
from .messages import notify_people
from .state import AgentTurn, Steps

RESUME = "Resume it with a hint, or fork."


def before_thinking(turn: AgentTurn) -> Steps:
    """It may end the assignment."""
    state, tally, card = turn.state, turn.state.tally, turn.me.card.temperament
    used = state.shown.usage.tokens
    if tally.steps >= card.steps:
        yield from turn.stuck(f"It reached its limit of {card.steps} steps.", RESUME)
    elif tally.idle >= card.give_up_after:
        last = contexts.last(turn.store, state.shown.context)
        told = f" The last was told: {headline(last.text, 300)}" * last.failed
        yield from turn.stuck(f"{tally.idle} replies in a row did nothing new.{told}", RESUME)
    elif used - state.allowance_from >= card.tokens:
        yield from turn.stuck(f"It used its budget of {card.tokens:,} tokens.", RESUME)
    elif over := over_budget(turn.store, turn.me, state.shown.usage):
        yield from turn.stuck(*over)
    else:
        counts = {"tokens": used - tally.tokens_from, "steps": tally.steps}
        counts["failures"] = tally.failures
        counts["repeats"] = max(Counter(tally.recent).values(), default=0)
        rules = (rule for rule in turn.settings.guardrails if rule.name not in tally.warned)
        if trip := guardrails.on_counts(rules, counts):
            yield trip.announced()
            if trip.action == "block":  # There is no call to refuse, so the agent is warned.
                tally.warned.append(trip.rule)
                turn.say(prompts.prompt("warned", {"warning": str(trip)}))
                yield _notice(turn, trip, "was told to finish")
            else:
                yield from turn.stuck(str(trip), RESUME, action=trip.action)


def tripped(turn: AgentTurn, trip: Trip) -> Steps:
    """Refuse the call in hand, or back the work up and end the assignment with the call held."""
    yield trip.announced()
    if trip.action == "block":
        turn.result(turn.calls()[0], f"Refused. {trip} Find another way.", failed=True)
        yield _notice(turn, trip, "was refused")
    else:
        yield from turn.keep("backup", f"Before a held step. {trip}")
        suggestion = "Resume with --allow to let the step run, or without to refuse it."
        yield from turn.stuck(f"{trip} The step is held.", suggestion, "risk", trip.action)


def _notice(turn: AgentTurn, trip: Trip, outcome: str) -> Send:
    return notify_people(
        f"{trip} The {turn.me.card.role} {turn.me.branch} {outcome}.".replace("  ", " ")
    )
