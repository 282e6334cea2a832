"""`folkmoot search`."""

from datetime import datetime
from typing import Any

import click

from ....storage.content.decision_log import EntryKind
from ....storage.text import headline
from ...operations.meetings.decision_log import SearchDecisionLog
from ...operations.names import without_addresses
from .. import drawing
from ..options import one_of
from ..terminal import Terminal, command


@click.command()
@click.argument("text", default="")
@click.option("--run", default="", help="Only in this run.")
@click.option("--branch", default="", help="Only on this branch.")
@click.option("--kind", type=one_of(EntryKind), help="Only entries of this kind.")
@click.option("--since", type=click.DateTime(), help="Only from this time on.")
@click.option("--until", type=click.DateTime(), help="A date alone means its first moment.")
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="At most so many."
)
@command
def search(
    terminal: Terminal,
    kind: EntryKind | None,
    since: datetime | None,
    until: datetime | None,
    **filters: Any,
) -> None:
    """Search the decision log: requirements, specs, snapshots, meetings and decisions."""
    page = terminal.call(
        SearchDecisionLog(kind=kind or "", since=_bound(since), until=_bound(until), **filters)
    )
    rows = (
        (
            drawing.timestamp(entry.time),
            f"{headline(entry.title, 40)}\n{entry.run} {entry.branch}",
            entry.kind,
            entry.meeting or entry.snapshot,
            headline(without_addresses(entry.text), 300),
        )
        for entry in page.items
    )
    listed = drawing.table("When", "Run", "Kind", "Id", "Text", rows=rows)
    more = ["There are more. Raise --limit."] if page.next else []
    terminal.result(
        {"results": page.items, "more": bool(more)},
        listed if page.items else "Nothing fits.",
        *more,
    )


def _bound(time: datetime | None) -> float:
    """Return a time as the search takes it, where 0 means no bound."""
    return max(time.timestamp(), 1) if time else 0
