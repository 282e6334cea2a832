"""The flags that choose settings."""

import os
from collections.abc import Callable

import click

from .. import settings
from ..settings import Choices
from .terminal import Terminal

Decorator = Callable[[Callable[..., None]], Callable[..., None]]
no_sandbox_option: Decorator = click.option(
    "--no-sandbox", is_flag=True, help="Let commands run with all your rights."
)


def setting_options(function: Callable[..., None]) -> Callable[..., None]:
    options: list[Decorator] = [
        click.option("--model", help="anthropic:NAME, openai:NAME, local or replay:FILE."),
        click.option(
            "--agent", "agents", multiple=True, metavar="CARD", help="A card for its role."
        ),
        click.option("--budget", type=click.IntRange(1, 10**12), help="Tokens for the whole run."),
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
    no_sandbox: bool = False,
) -> Choices:
    flags = {
        "model": model,
        "cards": list(agents),
        "limits": budget and {"tokens": budget},
        "sandbox": no_sandbox and {"enabled": False},
    }
    chosen = settings.choose({name: value for name, value in flags.items() if value}, os.environ)
    # This machine's keys and endpoints mean nothing on another.
    return Choices(chosen.flags, chosen.variables) if terminal.elsewhere else chosen
