"""`folkmoot search`."""

from datetime import datetime
from typing import Any, get_args

import click

from ....storage.content.archive import EntryKind
from ....storage.text import headline
from ...operations.meetings.archive import SearchArchive
from .. import drawing
from ..terminal import Terminal, command


@click.command()
@click.argument("text", default="")
@click.option("--run", default="", help="Only in this run.")
@click.option("--branch", default="", help="Only on this branch.")
@click.option(
    "--kind",
    type=click.Choice(get_args(EntryKind), case_sensitive=False),
    help="Only entries of this kind.",
)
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
    **given: Any,
) -> None:
    """Search the archive: specs, why each snapshot was made, meetings and decisions."""
    first, last = (max(time.timestamp(), 1) if time else 0 for time in (since, until))
    page = terminal.call(SearchArchive(kind=kind or "", since=first, until=last, **given))
    rows = (
        (
            drawing.when(e.time),
            f"{e.run} {e.branch}",
            e.kind,
            e.meeting or e.snapshot,
            headline(e.text, 300),
        )
        for e in page.items
    )
    listed = drawing.table("When", "Run", "Kind", "Id", "Text", rows=rows)
    more = ["There are more. Raise --limit."] if page.next else []
    terminal.result(
        {"results": page.items, "more": bool(more)},
        listed if page.items else "Nothing fits.",
        *more,
    )
