"""How an agent is told its role.

The pm, the coder and the tester have one system prompt and one list of tools, so that a provider's
cache serves the pm's context to the two that fork it. Each hears of its own role in a message.
Any other agent, and any small model, has its card's prompt as its system prompt.
"""

from collections.abc import Iterable

from ..cards import Card
from ..models import catalog
from ..settings.run import RunSettings
from ..tools import mcp_servers
from ..tools.install import InstallDependencies
from .control_tools.reports import HANDS_IN, ReviewCriteria, Supersede
from .prompts import prompt
from .skills import LoadSkill

# Those of the pm's copies that work while its context may still be in the cache.
_TOOLS_OF_COPIES = (ReviewCriteria.NAME, Supersede.NAME)


def model_of(card: Card, settings: RunSettings) -> str:
    return card.model or settings.model


def wants_short_prompts(card: Card, settings: RunSettings) -> bool:
    if settings.models.prompts == "auto":
        return catalog.is_small(model_of(card, settings), settings.models)
    return settings.models.prompts == "short"


def shares_prefix(card: Card, settings: RunSettings) -> bool:
    """Whether the agent has the team's system prompt, and so can fork a context or be forked."""
    return _is_builtin_maker(card) and not wants_short_prompts(card, settings)


def _is_builtin_maker(card: Card) -> bool:
    return card.role in HANDS_IN and not (card.plugin or card.program.command)


def system_prompt(card: Card, settings: RunSettings) -> str:
    if shares_prefix(card, settings):
        return f"{prompt('team')}\n\n{prompt('economy')}"
    if card.short_prompt and wants_short_prompts(card, settings):
        return card.short_prompt
    return card.prompt


def introduction(card: Card, settings: RunSettings) -> str:
    """Return the message that gives the agent its role, or "" if its system prompt does that."""
    if not shares_prefix(card, settings):
        return ""
    tools = ", ".join(tools_of(card, settings))
    return prompt("role", {"role": card.role, "tools": tools, "instructions": card.prompt})


def team_tools(cards: Iterable[Card]) -> tuple[str, ...]:
    """Return the list of tools that the pm, the coder and the tester have in common."""
    names = {name for card in cards if _is_builtin_maker(card) for name in card.tools}
    return tuple(sorted({*names, *_TOOLS_OF_COPIES}))


def tools_of(card: Card, settings: RunSettings) -> tuple[str, ...]:
    """Return the names of the card's tools, less those that this run has no use for."""
    return (*_useful(card.tools, settings), *mcp_servers.listed(card))


def tools_shown(card: Card, settings: RunSettings) -> tuple[str, ...]:
    """Return the names of the tools that are described to the agent's model."""
    usable = tools_of(card, settings)
    is_constrained = catalog.is_constrained(model_of(card, settings), settings.models)
    if is_constrained or not shares_prefix(card, settings):
        return usable
    return tuple(dict.fromkeys((*_useful(settings.team_tools, settings), *usable)))


def _useful(names: Iterable[str], settings: RunSettings) -> list[str]:
    is_useful = {LoadSkill.NAME: settings.skills, InstallDependencies.NAME: settings.tests.setup}
    return [name for name in names if is_useful.get(name, True)]
