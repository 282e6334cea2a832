"""`folkmoot doctor`."""

import click

from ...operations.admin.doctor import Doctor
from ..options import choices_from, no_sandbox_option
from ..terminal import Terminal, command, plain


@click.command()
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@click.option("--model", help="The model that a run would use.")
@click.option("--agent", "agents", multiple=True, metavar="CARD", help="A card that it would use.")
@no_sandbox_option
@command
def doctor(
    terminal: Terminal, repo: str, model: str | None, agents: tuple[str, ...], no_sandbox: bool
) -> int:
    """Check that this machine can carry out a run. No model is called."""
    found = terminal.call(
        Doctor(terminal.path(repo), choices_from(terminal, model, agents, no_sandbox=no_sandbox))
    )
    lines = (
        plain(
            f"{'ok' if c.ok else 'NO':3} {c.name:9} {c.detail}".replace("\n", "\n" + " " * 14),
            "" if c.ok else "red",
        )
        for c in found.checks
    )
    terminal.result(found, *lines)
    return 0 if found.ok else 1
