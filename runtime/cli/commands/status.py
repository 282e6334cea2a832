"""`folkmoot status`, which must start quickly and so imports little."""

import click

from ...operations.runs.status import ListRuns, ShowRun
from ...operations.runs.waiting import ListWaiting
from .. import drawing
from ..terminal import Terminal, command


@click.command()
@click.argument("run", required=False)
@command
def status(terminal: Terminal, run: str | None) -> None:
    """List what needs you and the runs, or show one run."""
    if run is not None:
        view = terminal.call(ShowRun(run))
        terminal.result(view, drawing.run_panel(view), drawing.next_step(view))
        return
    runs = list(terminal.all_items(ListRuns()))
    rows = (
        (
            view.run,
            drawing.run_state(view),
            view.meeting or "",
            drawing.timestamp(view.created),
            f"{view.usage.tokens:,}",
            view.title,
        )
        for view in runs
    )
    listed = drawing.table("Run", "State", "Meeting", "Started", "Tokens", "Requirement", rows=rows)
    waiting = list(terminal.all_items(ListWaiting()))
    if waiting:
        terminal.show(*drawing.needs_you(waiting))
    result = {"items": runs, "next": None, "waiting": waiting}
    terminal.result(result, listed if runs else "No runs yet. Try: folkmoot demo")
