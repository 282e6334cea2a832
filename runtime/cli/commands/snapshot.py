"""`folkmoot snapshot`."""

from collections.abc import Iterator

import click
from rich.text import Text

from ....storage.text import clip, headline
from ...operations.files.snapshots import (
    CheckOut,
    DiffSnapshots,
    SideChain,
    Step,
    TakeSnapshot,
    TraceSnapshot,
)
from ...operations.paging import Page
from .. import drawing
from ..terminal import Terminal, command, plain


@click.group()
def snapshot() -> None:
    """Take, compare and check out snapshots of any directory."""


@snapshot.command()
@click.argument("folder", metavar="DIR")
@command
def take(terminal: Terminal, folder: str) -> None:
    """Take a snapshot of a directory. What git ignores stays out, and so do secret files."""
    taken = terminal.call(TakeSnapshot(terminal.local_path(folder)))
    skipped = (plain(f"Skipped {skip.path}: {skip.why}", "yellow") for skip in taken.skipped)
    terminal.result(taken, plain(f"Snapshot {taken.snapshot}, {taken.files:,} files."), *skipped)


@snapshot.command()
@click.argument("id")
@click.argument("folder", metavar="DIR")
@command
def checkout(terminal: Terminal, id: str, folder: str) -> None:
    """Write a snapshot's files into a new or empty directory."""
    written = terminal.call(CheckOut(id, terminal.local_path(folder)))
    terminal.result(written, plain(f"Wrote {written.files:,} files to {written.folder}."))


@snapshot.command()
@click.argument("a")
@click.argument("b")
@click.option("--patch", is_flag=True, help="Show the changed lines too.")
@command
def diff(terminal: Terminal, a: str, b: str, patch: bool) -> None:
    """Compare two snapshots: their files, and each one's path from their common ancestor."""
    difference = terminal.call(DiffSnapshots(a, b, patch))
    terminal.result(
        difference,
        *drawing.changed_files(difference.added, difference.modified, difference.removed)
        or ["No changes."],
    )
    if difference.ancestor:
        for name, steps in ((a, difference.a), (b, difference.b)):
            terminal.show(
                plain(f"\nFrom {difference.ancestor} to {name}:", "bold"),
                *_draw_steps(steps, brief=True),
            )
    if difference.patch:
        terminal.show("", drawing.diff(difference.patch))


@snapshot.command()
@click.argument("id")
@command
def trace(terminal: Terminal, id: str) -> None:
    """Show the chain of thought from the root to a snapshot."""
    path = terminal.call(TraceSnapshot(id))
    terminal.result(path, *_draw_steps(path.steps, brief=False))


def _draw_steps(steps: list[Step], *, brief: bool) -> Iterator[Text]:
    """Draw what led to each snapshot. With `brief`, only the agent's own words and calls."""
    for step in steps:
        for message in step.messages:
            if message.text and (message.role == "assistant" or not brief):
                text = clip(message.text.strip(), 1200).replace("\n", "\n    ")
                yield plain(
                    f"  {message.role}: {text}", "" if message.role == "assistant" else "dim"
                )
            for call in message.calls:
                yield plain(
                    f"  {call.name} {headline(call.arguments, 100 if brief else 300)}", "cyan"
                )
        node = step.snapshot
        yield plain(f"{node.id} {node.kind} {node.branch}: {node.reason}", "bold")
        yield from drawing.changed_files(step.files.added, step.files.modified, step.files.removed)


@snapshot.command("side-chain")
@click.argument("id")
@command
def side_chain(terminal: Terminal, id: str) -> None:
    """List the saved steps on the way to a snapshot: backups, milestones and retries."""
    steps = Page(list(terminal.all_items(SideChain(snapshot=id))))
    rows = (
        (s.id, drawing.timestamp(s.time), " ".join(s.tags), headline(s.reason)) for s in steps.items
    )
    listed = drawing.table("Snapshot", "When", "Kind", "Why", rows=rows)
    terminal.result(steps, listed if steps.items else "No step was saved on the way.")
