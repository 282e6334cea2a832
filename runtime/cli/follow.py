"""Following a run to its meeting and, in a terminal, holding the meeting there."""

from contextlib import nullcontext

from rich.live import Live

from ...actors.runs.records import WORKING
from ...storage.errors import Error
from ..operations.meetings.taking_part import ShowMeeting
from ..operations.runs.status import Follow, ShowRun
from ..operations.runs.views import RunView
from . import drawing, meeting_drawing, prompts
from .terminal import Terminal, plain

NO_PASS = 3


def attend(
    terminal: Terminal, run: str, cursor: int | None = None, extra: dict[str, object] | None = None
) -> int:
    """The exit status, once the run needs a person who is not there or has been decided on."""
    terminal.on_interrupt = (
        terminal.on_interrupt or f"Interrupted. Nothing is lost: folkmoot resume {run}"
    )
    while True:
        view, cursor = _follow(terminal, run, cursor)
        if not terminal.interactive:
            break
        if view.state in WORKING and view.approvals:
            prompts.approve(terminal, view.approvals[0])
        elif view.awaits_confirmation and not view.meeting:
            prompts.confirm(terminal, run, view.spec_digest)
        elif view.meeting and prompts.hold(terminal, view.meeting):
            cursor = None
        else:
            break
    if terminal.interactive and view.meeting:
        view = terminal.call(ShowRun(run))
    else:
        terminal.result(_document(view, extra))
        if not view.meeting:
            terminal.show(drawing.run_panel(view), *[drawing.next_step(view)] * (not view.error))
        if view.meeting and not terminal.as_json:
            meeting = terminal.call(ShowMeeting(view.meeting))
            terminal.show(
                *meeting_drawing.draw(meeting),
                plain(drawing.spend(view.usage)),
                meeting_drawing.next_steps(meeting),
            )
    if view.error:
        raise Error(view.error, f"The run is paused. When that is fixed: folkmoot resume {run}")
    if view.interrupted:
        raise Error(f"Run {run} was interrupted.", f"Nothing is lost: folkmoot resume {run}")
    if view.state in WORKING:
        raise Error(f"Run {run} cannot move.", f"See `folkmoot log {run}`, then resume it.")
    if view.state == "checkpoint":
        return 0
    settled = view.accepted and view.state == "suspended"
    return 0 if settled or any(branch.passes for branch in view.branches) else NO_PASS


def _document(view: RunView, extra: dict[str, object] | None) -> dict[str, object]:
    return {name: getattr(view, name) for name in view.__struct_fields__} | (extra or {})


def _follow(terminal: Terminal, run: str, cursor: int | None) -> tuple[RunView, int]:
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
            if progress.settled or (terminal.interactive and progress.view.approvals):
                return progress.view, cursor
            if drawn:
                live.update(drawing.run_panel(progress.view), refresh=True)
