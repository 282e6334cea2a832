"""Limits, budgets and guardrails, as the loop meets them."""

from collections import Counter

from ...storage.content import contexts
from ...storage.text import headline
from ..kernel.instructions import Send
from ..safety import guardrails
from ..safety.guardrails import Trip
from . import prompts
from .budgets import over_budget
from .messages import tell
from .state import AgentTurn, Steps

RESUME = "Resume it with a hint, or fork."


def before_thinking(now: AgentTurn) -> Steps:
    """It may end the assignment."""
    state, tally, card = now.state, now.state.tally, now.me.card.temperament
    used = state.shown.usage.tokens
    if tally.steps >= card.steps:
        yield from now.stuck(f"It reached its limit of {card.steps} steps.", RESUME)
    elif tally.idle >= card.give_up_after:
        last = contexts.last(now.store, state.shown.context)
        told = f" The last was told: {headline(last.text, 300)}" * last.failed
        yield from now.stuck(f"{tally.idle} replies in a row did nothing new.{told}", RESUME)
    elif used - state.allowance_from >= card.tokens:
        yield from now.stuck(f"It used its budget of {card.tokens:,} tokens.", RESUME)
    elif over := over_budget(now.store, now.me, state.shown.usage):
        yield from now.stuck(*over)
    else:
        counts = {"tokens": used - tally.tokens_from, "steps": tally.steps}
        counts["failures"] = tally.failures
        counts["repeats"] = max(Counter(tally.recent).values(), default=0)
        rules = (rule for rule in now.setup.guardrails if rule.name not in tally.warned)
        if trip := guardrails.on_counts(rules, counts):
            yield trip.announced()
            if trip.action == "block":  # There is no call to refuse, so the agent is warned.
                tally.warned.append(trip.rule)
                now.say(prompts.prompt("warned", {"warning": str(trip)}))
                yield _notice(now, trip, "was told to finish")
            else:
                yield from now.stuck(str(trip), RESUME, action=trip.action)


def tripped(now: AgentTurn, trip: Trip) -> Steps:
    """Refuse the call in hand, or back the work up and end the assignment with the call held."""
    yield trip.announced()
    if trip.action == "block":
        now.result(now.calls()[0], f"Refused. {trip} Find another way.", failed=True)
        yield _notice(now, trip, "was refused")
    else:
        yield from now.keep("backup", f"Before a held step. {trip}")
        suggestion = "Resume with --allow to let the step run, or without to refuse it."
        yield from now.stuck(f"{trip} The step is held.", suggestion, "risk", trip.action)


def _notice(now: AgentTurn, trip: Trip, outcome: str) -> Send:
    return tell(f"{trip} The {now.me.card.role} {now.me.branch} {outcome}.".replace("  ", " "))
