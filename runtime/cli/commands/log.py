"""`folkmoot log`."""

import click

from ...operations.paging import Page
from ...operations.runs.status import ReadAudit, ReadLog
from .. import drawing
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run", required=False)
@command
def log(terminal: Terminal, run: str | None) -> None:
    """Show a run's audit trail, or all of it: who sent what to whom. It holds no content."""
    audits = list(
        terminal.all_items(ReadLog(run=run, limit=1000) if run else ReadAudit(limit=1000))
    )
    terminal.result(Page(audits))
    for audit in audits:
        route = f"{audit.sender} > {audit.recipient}"
        if run:
            route = route.replace(f"/{audit.run}", "")
        time = drawing.timestamp(audit.time, "%H:%M:%S")
        line = f"{time} {audit.outcome:9} {route:26} {audit.topic}"
        trouble = audit.outcome in ("refused", "restarted", "dead")
        terminal.show(plain(f"{line}  {audit.summary}".rstrip(), "red" if trouble else ""))
