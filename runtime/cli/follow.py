"""Following a run to its meeting and, in a terminal, holding the meeting there."""

from contextlib import nullcontext

from msgspec.structs import asdict
from rich.live import Live

from ...actors.runs.records import WORKING
from ...storage.errors import Error
from ..operations.meetings.taking_part import ShowMeeting
from ..operations.runs.starting import Started
from ..operations.runs.status import Follow, ShowRun
from ..operations.runs.views import RunView
from ..operations.verify.records import Verification
from ..operations.verify.report import GetVerification
from . import drawing, meeting_drawing, prompts
from .reporting import show_report
from .terminal import Terminal, plain

NO_PASS = 3  # The exit status.


def announce(terminal: Terminal, started: Started) -> None:
    """Say which run has started, and all that the person should be warned of."""
    agents = started.model or ("the agents of its cards" if started.has_agents else "no model")
    terminal.say(f"Run {started.run}, with {agents}.", "bold")
    for warning in started.warnings:
        terminal.say(warning, "yellow")
    if started.served:
        terminal.interrupt_message = (
            f"The service carries on. To follow it: folkmoot resume {started.run}"
        )
    if started.model.startswith("replay:"):
        terminal.say(drawing.REPLAYED, "yellow")
    if not started.sandboxed:
        terminal.say("There is no sandbox: commands run with all your rights.", "yellow")
    for line in started.exposed:
        terminal.say(line, "yellow")
    for skipped in started.skipped[:20]:
        terminal.say(f"Left out: {skipped.path} ({skipped.why})")


def follow_verification(terminal: Terminal, run: str, cursor: int | None = None) -> Verification:
    """Follow a verification to its end, asking nothing. Return its report, or raise without one."""
    terminal.interactive = False
    _expect_interruption(terminal, run)
    view, _ = _show_progress(terminal, run, cursor)
    _require_a_stop(run, view)
    if view.state == "checkpoint":
        raise Error(f"Run {run} is paused, with no verdict.", f"To go on: folkmoot resume {run}")
    if view.state == "aborted":
        raise Error(f"Run {run} was aborted, with no verdict.", f"See `folkmoot log {run}`.")
    if view.meeting:
        terminal.say(f"To decide: folkmoot meeting show {view.meeting}")
    return terminal.call(GetVerification(run))


def _expect_interruption(terminal: Terminal, run: str) -> None:
    if not terminal.interrupt_message:
        terminal.interrupt_message = f"Interrupted. Nothing is lost: folkmoot resume {run}"


def follow_run(
    terminal: Terminal, run: str, cursor: int | None = None, extra: dict[str, object] | None = None
) -> int:
    """Follow a run until it is decided or needs a person who is not there. Return the exit status.

    Notices are printed from `cursor` on, or with None from now on. `extra` is added to the JSON.
    """
    _expect_interruption(terminal, run)
    while True:
        view, cursor = _show_progress(terminal, run, cursor)
        if not terminal.interactive:
            break
        if view.state in WORKING and view.approvals:
            prompts.answer_request(terminal, view.approvals[0])
        elif view.awaits_confirmation and not view.meeting:
            prompts.confirm_spec(terminal, run, view.spec_digest)
        elif view.meeting and prompts.hold_meeting(terminal, view.meeting):
            cursor = None
        else:
            break
    if view.state == "concluded":
        return show_report(terminal, terminal.call(GetVerification(run)), {})
    if terminal.interactive and view.meeting:  # It was held here, and may have changed the run.
        view = terminal.call(ShowRun(run))
    else:
        _show_result(terminal, view, extra or {})
    return _exit_status(run, view)


def _show_result(terminal: Terminal, view: RunView, extra: dict[str, object]) -> None:
    terminal.result(asdict(view) | extra)
    if not view.meeting:
        terminal.show(drawing.run_panel(view))
        if not view.error:
            terminal.show(drawing.next_step(view))
    elif not terminal.as_json:
        meeting = terminal.call(ShowMeeting(view.meeting))
        terminal.show(
            *meeting_drawing.overview(meeting),
            plain(drawing.usage_summary(view.usage)),
            meeting_drawing.next_steps(meeting),
        )


def _require_a_stop(run: str, view: RunView) -> None:
    """Raise unless the run has stopped where it should."""
    if view.error:
        raise Error(view.error, f"The run is paused. When that is fixed: folkmoot resume {run}")
    if view.interrupted:
        raise Error(f"Run {run} was interrupted.", f"Nothing is lost: folkmoot resume {run}")
    if view.state in WORKING:
        raise Error(f"Run {run} cannot move.", f"See `folkmoot log {run}`, then resume it.")


def _exit_status(run: str, view: RunView) -> int:
    """Return the exit status for a run that has stopped, or raise if it should not have."""
    _require_a_stop(run, view)
    if view.state == "checkpoint":
        return 0
    is_accepted = view.accepted and view.state == "suspended"
    return 0 if is_accepted or any(branch.passes for branch in view.branches) else NO_PASS


def _show_progress(terminal: Terminal, run: str, cursor: int | None) -> tuple[RunView, int]:
    """Print the run's notices until it stops or asks permission. Return it and the new cursor."""
    live = Live(console=terminal.err, transient=True, auto_refresh=False)
    is_live = terminal.err.is_terminal
    interval = 0.25 if is_live else 2
    printed_until: dict[str, float] = {}  # By agent, the time of its last update.
    with live if is_live else nullcontext():
        while True:
            progress = terminal.call(Follow(run, cursor, wait=0 if cursor is None else interval))
            cursor = progress.cursor
            for notice in progress.notices:
                terminal.say(notice)
            if not is_live:
                _print_updates(terminal, progress.view, printed_until)
            if progress.settled or (terminal.interactive and progress.view.approvals):
                return progress.view, cursor
            if is_live:
                live.update(drawing.run_panel(progress.view), refresh=True)


def _print_updates(terminal: Terminal, view: RunView, printed_until: dict[str, float]) -> None:
    """Print the external agents' new lines, where there is no live panel to show them."""
    for agent in view.agents:
        last_printed = printed_until.get(agent.address, 0)
        for update in agent.updates:
            if update.time > last_printed:
                terminal.say(f"{drawing.agent_name(agent)}: {update.text}", "dim")
                printed_until[agent.address] = update.time
