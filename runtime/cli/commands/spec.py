"""`folkmoot spec`."""

import click

from ....storage.text import headline
from ...operations.runs.status import ShowSpec
from .. import drawing
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run")
@click.option("--version", type=click.IntRange(1), help="By default the newest.")
@command
def spec(terminal: Terminal, run: str, version: int | None) -> None:
    """Show a run's spec, and the chain of its versions."""
    view = terminal.call(ShowSpec(run, version or 0))
    rows = (
        (v.number, v.state, v.by, drawing.timestamp(v.time), headline(v.change))
        for v in view.versions
    )
    versions = drawing.table("Version", "State", "By", "When", "Asked for", rows=rows)
    examples = [plain(example) for example in view.versions[view.version - 1].examples]
    terminal.result(
        view, versions, plain(f"\nVersion {view.version}", "bold"), plain(view.spec), *examples
    )
