"""The commands that only look: `spec`, `tree`, `log` and `search`."""

from datetime import datetime
from typing import Any, get_args

import click
from rich.text import Text
from rich.tree import Tree

from ....storage.content.archive import EntryKind
from ....storage.text import headline
from ...operations.files.snapshots import ShowTree, ShowWork
from ...operations.meetings.archive import SearchArchive
from ...operations.paging import Page
from ...operations.runs.status import ReadAudit, ReadLog, ShowSpec
from .. import drawing
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("run")
@command
def tree(terminal: Terminal, run: str) -> None:
    """Draw a run's snapshot tree."""
    found = terminal.call(ShowTree(run))
    branches = {branch.id: branch for branch in found.branches}
    drawn: dict[str, Tree] = {}
    for node in found.nodes:
        name = node.branch or (node.author.partition("/")[0] if node.parent else "root")
        label = Text.assemble(plain(node.id[:10], "dim"), " ", plain(name, "bold"), "  ")
        if (branch := branches.get(node.branch)) and branch.snapshot == node.id:
            label += Text.assemble(drawing.standing(branch), ", ", drawing.tally(branch), "  ")
            label += plain(headline(branch.direction or node.reason, 60))
        else:
            label += plain(headline(node.reason, 90))
        drawn[node.id] = drawn[node.parent].add(label) if node.parent else Tree(label)
    for branch in (branch for branch in found.branches if branch.state in ("forked", "active")):
        label = Text.assemble(plain(branch.id, "bold"), "  ", drawing.standing(branch), "  ")
        drawn[branch.snapshot].add(label + plain(headline(branch.direction, 60)))
    terminal.result(found, drawn[found.nodes[0].id])


@click.command()
@click.argument("run", required=False)
@command
def log(terminal: Terminal, run: str | None) -> None:
    """Show a run's audit trail, or all of it: who sent what to whom. It holds no content."""
    audits = list(terminal.pages(ReadLog(run=run, limit=1000) if run else ReadAudit(limit=1000)))
    terminal.result(Page(audits))
    for audit in audits:
        route = f"{audit.sender} > {audit.recipient}".replace(f"/{audit.run}" if run else "", "")
        line = f"{drawing.when(audit.time, '%H:%M:%S')} {audit.outcome:9} {route:26} {audit.topic}"
        trouble = audit.outcome in ("refused", "restarted", "dead")
        terminal.show(plain(f"{line}  {audit.summary}".rstrip(), "red" if trouble else ""))


@click.command()
@click.argument("run")
@click.option("--version", type=click.IntRange(1), help="By default the newest.")
@command
def spec(terminal: Terminal, run: str, version: int | None) -> None:
    """Show a run's spec, and the chain of its versions."""
    found = terminal.call(ShowSpec(run, version or 0))
    rows = (
        (v.number, v.state, v.by, drawing.when(v.time), headline(v.change)) for v in found.versions
    )
    chain = drawing.table("Version", "State", "By", "When", "Asked for", rows=rows)
    examples = [plain(example) for example in found.versions[found.version - 1].examples]
    terminal.result(
        found, chain, plain(f"\nVersion {found.version}", "bold"), plain(found.spec), *examples
    )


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


@click.command()
@click.argument("run")
@click.argument("agent")
@command
def work(terminal: Terminal, run: str, agent: str) -> None:
    """Show what an agent has changed so far. AGENT is pm, tester or coder/BRANCH."""
    found = terminal.call(ShowWork(run, agent))
    terminal.result(found, drawing.diff(found.patch))
