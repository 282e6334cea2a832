"""The flags that choose settings."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import click

from ...actors.meetings.strategy import Strategy
from ..config import settings, toml
from ..config.settings import Overrides
from ..operations.board.projects import ListProjects
from .terminal import Terminal

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
no_sandbox_option: Decorator = click.option(
    "--no-sandbox", is_flag=True, help="Let commands run with all your rights."
)
project_option: Decorator = click.option(
    "--project", "-p", default="", help="By default, the one that you are in."
)


def one_of(literal: object) -> "click.Choice[str]":
    """Return the type of a parameter that takes the values of a `Literal`, in either case."""
    return click.Choice(get_args(literal), case_sensitive=False)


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
) -> Overrides:
    flags = {
        "model": model,
        "cards": list(agents),
        "limits": {k: v for k, v in (("tokens", budget), ("dollars", dollars)) if v is not None},
        "sandbox": no_sandbox and {"enabled": False},
    }
    chosen = settings.choose({name: value for name, value in flags.items() if value}, os.environ)
    # This machine's keys and endpoints mean nothing on another.
    return Overrides(chosen.flags, chosen.variables) if terminal.elsewhere else chosen


def strategy(pairs: Iterable[str]) -> Strategy:
    """From KEY=VALUE. A list is written with commas."""
    values: toml.Values = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.lower().partition("="))
        values[key] = value.replace(",", " ").split() if key == "powers" else value
    return toml.convert(toml.known(values, Strategy, "The strategy"), Strategy, "The strategy")


def project_here(terminal: Terminal, named: str) -> str:
    """The innermost one that holds the working directory."""
    if named or terminal.elsewhere:
        return named
    here = Path(os.path.realpath("."))
    around = [p for p in terminal.pages(ListProjects()) if p.path and here.is_relative_to(p.path)]
    return max(around, key=lambda p: len(p.path)).id if around else ""


def without_none(**fields: object) -> dict[str, object]:
    """Leave out the flags that were not given, so that an operation's defaults hold."""
    return {name: value for name, value in fields.items() if value is not None}
