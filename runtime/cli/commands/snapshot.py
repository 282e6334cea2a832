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
    """Use the snapshot store, on any directory."""


@snapshot.command()
@click.argument("folder", metavar="DIR")
@command
def take(terminal: Terminal, folder: str) -> None:
    """Take a snapshot of a directory. What git ignores stays out, and so do secret files."""
    taken = terminal.call(TakeSnapshot(terminal.path(folder)))
    skipped = (plain(f"Skipped {skip.path}: {skip.why}", "yellow") for skip in taken.skipped)
    terminal.result(taken, plain(f"Snapshot {taken.snapshot}, {taken.files:,} files."), *skipped)


@snapshot.command()
@click.argument("id")
@click.argument("folder", metavar="DIR")
@command
def checkout(terminal: Terminal, id: str, folder: str) -> None:
    """Write a snapshot's files into a new or empty directory."""
    done = terminal.call(CheckOut(id, terminal.path(folder)))
    terminal.result(done, plain(f"Wrote {done.files:,} files to {done.folder}."))


@snapshot.command()
@click.argument("a")
@click.argument("b")
@click.option("--patch", is_flag=True, help="Show the changed lines too.")
@command
def diff(terminal: Terminal, a: str, b: str, patch: bool) -> None:
    """Compare two snapshots: their files, and each one's path from their common ancestor."""
    found = terminal.call(DiffSnapshots(a, b, patch))
    terminal.result(
        found, *drawing.files(found.added, found.modified, found.removed) or ["No changes."]
    )
    if found.ancestor:
        for name, steps in ((a, found.a), (b, found.b)):
            terminal.show(
                plain(f"\nFrom {found.ancestor} to {name}:", "bold"), *_story(steps, brief=True)
            )
    if found.patch:
        terminal.show("", drawing.diff(found.patch))


@snapshot.command()
@click.argument("id")
@command
def trace(terminal: Terminal, id: str) -> None:
    """Show the chain of thought from the root to a snapshot."""
    found = terminal.call(TraceSnapshot(id))
    terminal.result(found, *_story(found.steps, brief=False))


def _story(steps: list[Step], *, brief: bool) -> Iterator[Text]:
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
        yield from drawing.files(step.files.added, step.files.modified, step.files.removed)


@snapshot.command("side-chain")
@click.argument("id")
@command
def side_chain(terminal: Terminal, id: str) -> None:
    """List the saved steps on the way to a snapshot: backups, milestones and retries."""
    found = Page(list(terminal.pages(SideChain(snapshot=id))))
    rows = ((s.id, drawing.when(s.time), " ".join(s.tags), headline(s.reason)) for s in found.items)
    listed = drawing.table("Snapshot", "When", "Kind", "Why", rows=rows)
    terminal.result(found, listed if found.items else "No step was saved on the way.")
