"""`folkmoot run`, and the commands that control a run: `resume`, `pause` and `steer`."""

from typing import Any, Literal

import click

from ....storage.errors import Error
from ...operations.runs.starting import ContinueRun, ResumeRun, StartRun
from ...operations.runs.status import PauseRun, SteerRun
from ..follow import announce, follow_run, follow_verification
from ..forge_input import issue_option, read_issue
from ..options import drop_edits_option, overrides_from, read_input, setting_options
from ..reporting import show_report
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("text", required=False)
@click.option("--file", help="Read the requirement from a file, or with - from standard input.")
@issue_option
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
    issue: str | None,
    repo: str,
    kind: Literal["change", "refactor", "docs"] | None,
    record: str | None,
    earlier: str | None,
    yes: bool,
    drop_edits: bool,
    **flags: Any,
) -> int:
    """Have agents specify, build and test a change. Your files change only on `apply`."""
    if [text, file, issue].count(None) != 2:
        raise click.UsageError("Give the requirement as TEXT, with --file or with --issue.")
    if earlier and (kind or record or repo != "."):
        raise click.UsageError("A follow-up keeps its run's --repo, --kind and --record.")
    requirement = (text or "") if file is None else read_input(file)
    issue_url = ""
    if issue is not None:
        from_issue = read_issue(terminal, issue)
        requirement = from_issue.text
        issue_url = from_issue.issue
    recording = _create_recording(terminal, record) if record else ""
    confirm = terminal.interactive and not yes
    overrides = overrides_from(terminal, **flags)
    if earlier:
        operation = ContinueRun(
            run=earlier,
            requirement=requirement,
            confirm=confirm,
            choices=overrides,
            attended=terminal.interactive,
            drop_edits=drop_edits,
        )
    else:
        operation = StartRun(
            requirement=requirement,
            repo=terminal.repository(repo),
            kind=kind or "",
            confirm=confirm,
            record=recording,
            issue=issue_url,
            choices=overrides,
            attended=terminal.interactive,
        )
    started = terminal.call(operation)
    announce(terminal, started)
    return follow_run(terminal, started.run, cursor=None if earlier else 0)


def _create_recording(terminal: Terminal, name: str) -> str:
    """Make sure that the file for `--record` can be written and is empty, and return its path."""
    path = terminal.local_path(name)
    with open(path, "ab") as replies:
        if replies.tell():
            raise Error(f"{path} already holds a recording.", "Name a new file.")
    return path


@click.command()
@click.argument("run")
@setting_options
@command
def resume(terminal: Terminal, run: str, **flags: Any) -> int:
    """Carry on with a run that was paused or interrupted. The settings are read again."""
    overrides = overrides_from(terminal, **flags)
    attended = terminal.interactive
    started = terminal.call(ResumeRun(run, confirm=attended, choices=overrides, attended=attended))
    announce(terminal, started)
    if started.verifies:
        return show_report(terminal, follow_verification(terminal, started.run), {})
    return follow_run(terminal, started.run)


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
