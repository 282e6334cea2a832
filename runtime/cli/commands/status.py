"""`folkmoot status`, apart from the other commands that look because it must start quickly."""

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
    runs = list(terminal.pages(ListRuns()))
    rows = (
        (
            v.run,
            drawing.state(v),
            v.meeting or "",
            drawing.when(v.created),
            f"{v.usage.tokens:,}",
            v.title,
        )
        for v in runs
    )
    listed = drawing.table("Run", "State", "Meeting", "Started", "Tokens", "Requirement", rows=rows)
    terminal.result(Page(runs), listed if runs else "No runs yet. Try: folkmoot demo")
