"""The flags that choose settings."""

import os
from collections.abc import Callable, Iterable

import click

from ...actors.meetings.strategy import Strategy
from .. import settings, toml
from ..settings import Choices
from .terminal import Terminal

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
drop_edits_option: Decorator = click.option(
    "--drop-edits", is_flag=True, help="Go on though that drops a meeting's scratch edits."
)
no_sandbox_option: Decorator = click.option(
    "--no-sandbox", is_flag=True, help="Let commands run with all your rights."
)


def setting_options(function: Callable[..., None]) -> Callable[..., None]:
    options: list[Decorator] = [
        click.option("--model", help="anthropic:NAME, openai:NAME, local or replay:FILE."),
        click.option(
            "--agent",
            "agents",
            multiple=True,
            metavar="CARD",
            help="claude, codex, gemini, opencode or another card.",
        ),
        click.option("--budget", type=click.IntRange(1, 10**12), help="Tokens for the whole run."),
        click.option("--dollars", type=click.FloatRange(0, 10**9), help="Money for the whole run."),
        no_sandbox_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def choices_from(
    terminal: Terminal,
    model: str | None = None,
    agents: tuple[str, ...] = (),
    budget: int | None = None,
    dollars: float | None = None,
    no_sandbox: bool = False,
) -> Choices:
    flags = {
        "model": model,
        "cards": list(agents),
        "limits": {k: v for k, v in (("tokens", budget), ("dollars", dollars)) if v is not None},
        "sandbox": no_sandbox and {"enabled": False},
    }
    chosen = settings.choose({name: value for name, value in flags.items() if value}, os.environ)
    # This machine's keys and endpoints mean nothing on another.
    return Choices(chosen.flags, chosen.variables) if terminal.elsewhere else chosen


def strategy(pairs: Iterable[str]) -> Strategy:
    """From KEY=VALUE. A list is written with commas."""
    values: toml.Values = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.lower().partition("="))
        values[key] = value.replace(",", " ").split() if key == "powers" else value
    return toml.convert(toml.known(values, Strategy, "The strategy"), Strategy, "The strategy")
