"""`folkmoot meeting`."""

from typing import get_args

import click
import msgspec

from ...actors.meetings.records import Verb
from ..operations.evidence import MeetingView
from ..operations.meetings import (
    DecideMeeting,
    ListMeetings,
    NoteInMeeting,
    OpenMeeting,
    ShowDiff,
    ShowMeeting,
)
from ..operations.paging import Page
from . import drawing, room
from .following import attend
from .terminal import Terminal, command, plain


@click.group()
def meeting() -> None:
    """See the evidence, and decide. A run's id stands for its latest meeting."""


@meeting.command("list")
@click.option("--open", "only_open", is_flag=True, help="Only those that wait for a decision.")
@command
def list_meetings(terminal: Terminal, only_open: bool) -> None:
    """List the meetings, newest first."""
    found = list(terminal.pages(ListMeetings(open=only_open)))
    rows = (
        (m.id, m.run, "closed" if m.closed else "open", drawing.when(m.opened), m.reason)
        for m in found
    )
    listed = drawing.table("Meeting", "Run", "State", "Opened", "Why", rows=rows)
    terminal.result(Page(found), listed if found else "No meetings.")


def _present(terminal: Terminal, view: MeetingView) -> None:
    terminal.result(view, *room.draw(view), *([room.next_steps(view)] if view.open else []))


@meeting.command()
@click.argument("id")
@click.option("--diff", metavar="BRANCH", help="Show what a branch, or `tests`, changes.")
@command
def show(terminal: Terminal, id: str, diff: str | None) -> None:
    """Compare the branches against the criteria, or show a diff."""
    if diff:
        patch = terminal.call(ShowDiff(id, diff))
        terminal.result(patch, drawing.diff(patch.patch))
    else:
        _present(terminal, terminal.call(ShowMeeting(id)))


@meeting.command("open")
@click.argument("run")
@command
def open_meeting(terminal: Terminal, run: str) -> None:
    """Open a meeting on a suspended or aborted run, to decide again."""
    _present(terminal, terminal.call(OpenMeeting(run)))


@meeting.command()
@click.argument("id")
@click.argument("text")
@click.option("--branch", default="", help="The branch that it is about, or `tests`.")
@click.option("--path", default="", help="The file.")
@click.option("--line", type=click.IntRange(0, 10**9), default=0)
@command
def note(terminal: Terminal, id: str, text: str, branch: str, path: str, line: int) -> None:
    """Leave a note for the people in a meeting."""
    terminal.result(terminal.call(NoteInMeeting(id, text, branch, path, line)), "Noted.")


@meeting.command()
@click.argument("id")
@click.argument("decision", type=click.Choice(get_args(Verb), case_sensitive=False))
@click.option("--target", default="", help="A branch, pm or tester. A fork takes a snapshot too.")
@click.option("--prompt", default="", help="The new idea, for resume and fork.")
@click.option("--into", default="main", metavar="BRANCH", help="Where accept merges to.")
@click.option("--replace", is_flag=True, help="Accept the target's files as they are.")
@click.option("--budget", type=click.IntRange(0, 10**12), default=0, help="The run's new tokens.")
@command
def decide(
    terminal: Terminal,
    id: str,
    decision: Verb,
    target: str,
    prompt: str,
    into: str,
    replace: bool,
    budget: int,
) -> int:
    """Take a decision. If the run goes back to work, follow it to its next meeting."""
    done = terminal.call(DecideMeeting(id, decision, target, prompt, into, replace, budget))
    if decision in ("resume", "fork") or (decision == "accept" and into.lower() != "main"):
        terminal.say(done.outcome)
        kept = {k: v for k, v in msgspec.structs.asdict(done).items() if k != "meeting"}
        return attend(terminal, done.run, extra=kept)
    step = f" Next: folkmoot apply {done.run}" if decision == "accept" else ""
    terminal.result(done, plain(done.outcome + step))
    return 0
