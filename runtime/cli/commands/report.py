"""`folkmoot report`."""

import click

from ...operations.verify.report import GetVerification
from ..reporting import ReportFiles, report_options, show_report
from ..terminal import Terminal, command


@click.command()
@click.argument("run")
@command
@report_options
def report(terminal: Terminal, run: str, files: ReportFiles) -> int:
    """Show a run's verdict again. Exit status: 0 verified, 3 refuted, 4 not verified."""
    return show_report(terminal, terminal.call(GetVerification(run)), files)
