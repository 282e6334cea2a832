"""`folkmoot status`, which must start quickly and so imports little."""

import click

from ...operations.paging import Page
from ...operations.runs.status import ListRuns, ShowRun
from .. import drawing
from ..terminal import Terminal, command


@click.command()
@click.argument("run", required=False)
@command
def status(terminal: Terminal, run: str | None) -> None:
    """List the runs, or show one."""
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
    terminal.result(Page(runs), listed if runs else "No runs yet. Try: folkmoot demo")
