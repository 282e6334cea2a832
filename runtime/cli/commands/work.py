"""`folkmoot work`."""

import click

from ...operations.files.snapshots import ShowWork
from .. import drawing
from ..terminal import Terminal, command


@click.command()
@click.argument("run")
@click.argument("agent")
@command
def work(terminal: Terminal, run: str, agent: str) -> None:
    """Show what an agent has changed so far. AGENT is pm, tester or coder/BRANCH."""
    changes = terminal.call(ShowWork(run, agent))
    terminal.result(changes, drawing.diff(changes.patch))
