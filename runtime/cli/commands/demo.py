"""`folkmoot demo`."""

import shlex

import click

from ...operations.runs.starting import StartDemo
from ..drawing import REPLAYED
from ..follow import follow_run
from ..options import no_sandbox_option
from ..terminal import Terminal, command


@click.command()
@click.option("--dir", "folder", help="Where to put the example, or where an edited one is.")
@no_sandbox_option
@command
def demo(terminal: Terminal, folder: str | None, no_sandbox: bool) -> int:
    """Watch a whole run on a bundled example. Replies are replayed; all else is real."""
    if terminal.on_another_machine:  # The example is on this machine, so it runs here.
        terminal.remote = None
        terminal.on_another_machine = False
    started = terminal.call(StartDemo(terminal.local_path(folder) if folder else "", no_sandbox))
    terminal.say(f"{started.requirement.strip()}\n")
    terminal.say(f"Run {started.run}, on the example in {started.dir}.", "bold")
    terminal.say(REPLAYED, "yellow")
    status = follow_run(terminal, started.run, cursor=0)
    terminal.say(
        f"\nEdit the example's code or replies, and see what changes: "
        f"folkmoot demo --dir {shlex.quote(started.dir)}\n"
        "To use a real model, set ANTHROPIC_API_KEY or OPENAI_API_KEY (or pass --model), then: "
        'folkmoot run "what you want" --repo DIR'
    )
    return status
