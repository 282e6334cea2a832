"""Following a run to its meeting and, in a terminal, holding the meeting there."""

import shlex
from contextlib import nullcontext
from typing import cast, get_args

import click
from rich.live import Live

from ...actors.meetings.records import Verb
from ...actors.runs.records import WORKING
from ...storage.errors import Error
from ..operations.evidence import MeetingView
from ..operations.meetings import DecideMeeting, ShowDiff, ShowMeeting
from ..operations.runs import Follow, ShowRun, ShowSpec
from ..operations.starting import ResumeRun
from ..operations.views import RunView
from . import drawing, room
from .folders import deliver
from .terminal import Terminal, plain

NO_PASS = 3
ACTIONS = "diff [BRANCH|tests], accept, resume, fork or abandon [BRANCH], terminate, later"


def attend(
    terminal: Terminal, run: str, cursor: int | None = None, extra: dict[str, object] | None = None
) -> int:
    """The exit status, once the run needs a person who is not there or has been decided on."""
    terminal.on_interrupt = (
        terminal.on_interrupt or f"Interrupted. Nothing is lost: folkmoot resume {run}"
    )
    while True:
        view, cursor = _follow(terminal, run, cursor), None
        if view.awaits_confirmation and terminal.interactive:
            _confirm(terminal, run)
        elif not (view.meeting and terminal.interactive and _hold(terminal, view.meeting)):
            break
    if terminal.interactive and view.meeting:
        view = terminal.call(ShowRun(run))
    else:
        terminal.result(
            _document(view, extra), *([] if view.meeting else [drawing.run_panel(view)])
        )
        if view.meeting and not terminal.as_json:
            meeting = terminal.call(ShowMeeting(view.meeting))
            terminal.show(
                *room.draw(meeting), plain(drawing.spend(view.usage)), room.next_steps(meeting)
            )
    if view.error:
        raise Error(view.error, f"The run is paused. When that is mended: folkmoot resume {run}")
    if view.state in WORKING:
        raise Error(f"Run {run} cannot move.", f"See `folkmoot log {run}`, then resume it.")
    return (
        0
        if view.accepted or view.awaits_confirmation or any(b.passes for b in view.branches)
        else NO_PASS
    )


def _document(view: RunView, extra: dict[str, object] | None) -> dict[str, object]:
    return {name: getattr(view, name) for name in view.__struct_fields__} | (extra or {})


def _follow(terminal: Terminal, run: str, cursor: int | None) -> RunView:
    live = Live(console=terminal.err, transient=True, auto_refresh=False)
    drawn = terminal.err.is_terminal
    with live if drawn else nullcontext():
        while True:
            progress = terminal.call(
                Follow(run, cursor, 0 if cursor is None else 0.25 if drawn else 5)
            )
            cursor = progress.cursor
            for notice in progress.notices:
                terminal.say(notice)
            if progress.settled:
                return progress.view
            if drawn:
                live.update(drawing.run_panel(progress.view), refresh=True)


def _confirm(terminal: Terminal, run: str) -> None:
    terminal.show("", plain(terminal.call(ShowSpec(run)).spec), "")
    objection = ""
    if not click.confirm("Build this?", default=True):
        objection = click.prompt("What should the pm change?")
    terminal.call(ResumeRun(run, objection, confirm=True))


def _hold(terminal: Terminal, meeting: str) -> bool:
    """Whether the run went back to work."""
    view = terminal.call(ShowMeeting(meeting))
    terminal.show(*room.draw(view))
    while True:
        terminal.show(plain(f"\n{ACTIONS}", "dim"))
        verb, *rest = str(click.prompt("Your decision", default="later")).lower().split() or [""]
        if verb == "later":
            terminal.show(room.next_steps(view))
            return False
        try:
            if (moved := _act(terminal, view, verb, rest[0] if rest else "")) is not None:
                return moved
        except Error as error:
            terminal.fail(error.message, error.hint)
        if not (view := terminal.call(ShowMeeting(meeting))).open:
            return terminal.call(ShowRun(view.run)).state != "suspended"


def _act(terminal: Terminal, view: MeetingView, verb: str, target: str) -> bool | None:
    """None while the meeting goes on."""
    if verb == "diff":
        patch = terminal.call(ShowDiff(view.meeting, target or view.recommended or "main")).patch
        terminal.show(drawing.diff(patch))
        return None
    if verb not in get_args(Verb):
        raise Error(f"{shlex.quote(verb)} is not one of these.")
    target = target or (view.recommended or "" if verb == "accept" else "")
    prompt = click.prompt("What should it try?") if verb in ("resume", "fork") else ""
    done = terminal.call(DecideMeeting(view.meeting, cast(Verb, verb), target, prompt))
    terminal.show(plain(done.outcome, "bold"))
    if verb == "accept":
        if click.confirm("Apply it to your directory now?", default=True):
            deliver(terminal, view.run)
        else:
            terminal.show(plain(f"When you are ready: folkmoot apply {view.run}"))
    return verb in ("resume", "fork") if done.closed else None
