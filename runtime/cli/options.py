"""The flags that several commands share, and what is made of their values."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

import click

from ...actors.meetings.strategy import Strategy
from ..config import toml, variables
from ..config.settings import Overrides
from ..operations.board.projects import ListProjects
from .terminal import Terminal

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
drop_edits_option: Decorator = click.option(
    "--drop-edits", is_flag=True, help="Go on even if a meeting's scratch edits are lost."
)
no_sandbox_option: Decorator = click.option(
    "--no-sandbox", is_flag=True, help="Let commands run with all your rights."
)
project_option: Decorator = click.option(
    "--project", "-p", default="", help="By default, the one that you are in."
)


def one_of(literal: object) -> "click.Choice[str]":
    """Return the type of a parameter that takes the values of a `Literal`, in either case."""
    return click.Choice(get_args(literal), case_sensitive=False)


def option_group(*options: Decorator) -> Decorator:
    """Return one decorator that adds all the options, in this order."""

    def add_options(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return add_options


setting_options = option_group(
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
    click.option(
        "--finish-siblings", is_flag=True, help="Let the other branches go on once one passes."
    ),
    no_sandbox_option,
)


def overrides_from(
    terminal: Terminal,
    model: str | None = None,
    agents: tuple[str, ...] = (),
    budget: int | None = None,
    dollars: float | None = None,
    finish_siblings: bool = False,
    no_sandbox: bool = False,
) -> Overrides:
    """Return the settings that the flags of `setting_options` and the environment override."""
    flags = {
        "model": model,
        "cards": list(agents),
        "limits": without_none(
            tokens=budget, dollars=dollars, finish_siblings=finish_siblings or None
        ),
        "sandbox": {"enabled": False} if no_sandbox else None,
    }
    overrides = variables.read_overrides(
        {name: value for name, value in flags.items() if value}, os.environ
    )
    if terminal.on_another_machine:  # This machine's keys and endpoints mean nothing there.
        return Overrides(overrides.flags, overrides.variables)
    return overrides


def parse_strategy(pairs: Iterable[str]) -> Strategy:
    """Read a strategy from pairs of KEY=VALUE. A list is written with commas."""
    values: toml.Values = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.lower().partition("="))
        values[key] = value.replace(",", " ").split() if key == "powers" else value
    return toml.convert(toml.normalise(values, Strategy, "The strategy"), Strategy, "The strategy")


def choose_project(terminal: Terminal, named: str) -> str:
    """Return the named project, or else the innermost one that holds the working directory."""
    if named or terminal.on_another_machine:
        return named
    here = Path(os.path.realpath("."))
    projects = terminal.all_items(ListProjects())
    enclosing = [p for p in projects if p.path and here.is_relative_to(p.path)]
    return max(enclosing, key=lambda project: len(project.path)).id if enclosing else ""


def without_none(**fields: object) -> dict[str, object]:
    """Leave out the flags that were not given, so that an operation's defaults hold."""
    return {name: value for name, value in fields.items() if value is not None}


def read_input(file: str) -> str:
    """Return the text of the file that `--file` names. A dash names standard input."""
    if file == "-":
        return toml.read_stream(sys.stdin.buffer, "Standard input")
    return toml.read_text(Path(file))
