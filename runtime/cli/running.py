"""The commands that set a run going: `demo`, `run`, `resume`, and `pause` and `steer`."""

import shlex
import sys
from pathlib import Path
from typing import Any, Literal

import click

from ...storage.errors import Error
from .. import toml
from ..operations.runs import PauseRun, SteerRun
from ..operations.starting import ContinueRun, ResumeRun, StartDemo, Started, StartRun
from .drawing import REPLAYED
from .following import attend
from .options import choices_from, drop_edits_option, no_sandbox_option, setting_options
from .terminal import Terminal, command, plain


def _announce(terminal: Terminal, started: Started) -> None:
    terminal.say(f"Run {started.run}, with {started.model or 'the agents of its cards'}.", "bold")
    if started.served:
        terminal.on_interrupt = (
            f"The service carries on. To follow it: folkmoot resume {started.run}"
        )
    if started.model.startswith("replay:"):
        terminal.say(REPLAYED, "yellow")
    if not started.sandboxed:
        terminal.say("There is no sandbox: commands run with all your rights.", "yellow")
    for line in started.exposed:
        terminal.say(line, "yellow")
    for skipped in started.skipped[:20]:
        terminal.say(f"Left out: {skipped.path} ({skipped.why})")


@click.command()
@click.argument("text", required=False)
@click.option("--file", help="Read the requirement from a file, or with - from standard input.")
@click.option("--repo", default=".", metavar="DIR", help="A directory or a git URL.  [default: .]")
@click.option(
    "--kind",
    type=click.Choice(["change", "refactor", "docs"], case_sensitive=False),
    help="By default, the pm proposes one.",
)
@click.option("--record", metavar="FILE", help="Save the model's replies, for replay:FILE.")
@click.option("--continue", "earlier", metavar="RUN", help="Follow that run up, as a new version.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask to confirm the spec.")
@drop_edits_option
@setting_options
@command
def run(
    terminal: Terminal,
    text: str | None,
    file: str | None,
    repo: str,
    kind: Literal["change", "refactor", "docs"] | None,
    record: str | None,
    earlier: str | None,
    yes: bool,
    drop_edits: bool,
    **chosen: Any,
) -> int:
    """Take a requirement through blind tests to a meeting. Your files change only on `apply`."""
    if (text is None) == (file is None):
        raise click.UsageError("Give the requirement as TEXT or with --file, and not both.")
    if earlier and (kind or record or repo != "."):
        raise click.UsageError("A follow-up keeps its run's --repo, --kind and --record.")
    if file == "-":
        text = toml.read_stream(sys.stdin.buffer, "Standard input")
    elif file is not None:
        text = toml.read_text(Path(file))
    if record := record and terminal.path(record):
        with open(record, "ab") as replies:
            if replies.tell():
                raise Error(f"{record} already holds a recording.", "Name a new file.")
    confirm, choices = terminal.interactive and not yes, choices_from(terminal, **chosen)
    if earlier:
        follow_up = ContinueRun(
            earlier, text or "", confirm, choices, terminal.interactive, drop_edits
        )
        _announce(terminal, started := terminal.call(follow_up))
        return attend(terminal, started.run)
    place = terminal.repository(repo)
    start = StartRun(
        text or "", place, "", kind or "", confirm, record or "", choices, terminal.interactive
    )
    started = terminal.call(start)
    _announce(terminal, started)
    return attend(terminal, started.run, 0)


@click.command()
@click.argument("run")
@setting_options
@command
def resume(terminal: Terminal, run: str, **chosen: Any) -> int:
    """Carry on with a run that was paused or interrupted. The settings are read again."""
    choices, present = choices_from(terminal, **chosen), terminal.interactive
    started = terminal.call(ResumeRun(run, confirm=present, choices=choices, attended=present))
    _announce(terminal, started)
    return attend(terminal, started.run)


@click.command()
@click.argument("run")
@command
def pause(terminal: Terminal, run: str) -> None:
    """Stop a run's spending. Model calls in flight finish, and no other starts."""
    view = terminal.call(PauseRun(run))
    terminal.result(
        view, plain(f"Run {view.run} is paused. To carry on: folkmoot resume {view.run}")
    )


@click.command()
@click.argument("run")
@click.argument("text")
@click.option("--to", default="", help="Only pm, tester, coder or one branch.")
@command
def steer(terminal: Terminal, run: str, text: str, to: str) -> None:
    """Correct the working agents before their next model call."""
    terminal.result(
        terminal.call(SteerRun(run, text, to)),
        "Each hears it before its next model call, if it makes one.",
    )


@click.command()
@click.option("--dir", "folder", help="Where to put the example, or where an edited one is.")
@no_sandbox_option
@command
def demo(terminal: Terminal, folder: str | None, no_sandbox: bool) -> int:
    """Watch a whole run on a bundled example. Replies are replayed; all else is real."""
    if terminal.elsewhere:  # The example is on this machine, so it runs here.
        terminal.remote, terminal.elsewhere = None, False
    started = terminal.call(StartDemo(terminal.path(folder) if folder else "", no_sandbox))
    terminal.say(f"{started.requirement.strip()}\n")
    terminal.say(f"Run {started.run}, on the example in {started.dir}.", "bold")
    terminal.say(REPLAYED, "yellow")
    status = attend(terminal, started.run, 0)
    terminal.say(
        f"\nEdit the example's code or replies, and see what changes: "
        f"folkmoot demo --dir {shlex.quote(started.dir)}\n"
        "To use a real model, set ANTHROPIC_API_KEY or OPENAI_API_KEY (or pass --model), then: "
        'folkmoot run "what you want" --repo DIR'
    )
    return status
