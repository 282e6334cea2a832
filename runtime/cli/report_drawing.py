"""A report as a terminal shows it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from ...storage.text import clip, headline
from ..operations.verify.records import (
    NO_REQUIREMENT,
    OUTCOME_WORDS,
    ChangeReport,
    CriterionReport,
    FindingReport,
    Outcome,
    Verification,
)
from ..operations.verify.tables import Cell, comparison, criterion_cell
from . import drawing
from .terminal import plain

MAX_TEXT = 2000
STYLES: dict[Outcome, str] = {"verified": "green", "refuted": "red", "unverified": "yellow"}


def page(report: Verification) -> Iterator[RenderableType]:
    """Draw the verdict, then the criteria with their evidence, and then the findings."""
    yield Text.assemble(_verdict(report.verdict), " ", plain(report.summary))
    table = comparison(report)
    if table.rows:
        yield ""
        yield drawing.table(*table.header, rows=(map(_cell, row) for row in table.rows))
    for change in report.changes:
        if len(report.changes) > 1:
            name = plain(f"\n{change.name}: ", "bold")
            yield Text.assemble(name, _verdict(change.verdict), " ", plain(change.summary))
        yield from _findings(change)
    yield ""
    yield from (plain(note, "yellow") for note in report.notes)
    yield plain(report.footer, "dim")


def account(
    report: Verification, change: ChangeReport, caveats: list[str]
) -> Iterator[RenderableType]:
    """Draw the verdict on one change, what was asked, what is proved, and what is not."""
    yield Text.assemble(_verdict(change.verdict), " ", plain(f"{change.name}: {change.summary}"))
    yield plain("\nAsked", "bold")
    yield _indented(report.requirement or NO_REQUIREMENT, 2)
    yield plain("\nProved", "bold")
    yield from map(_criterion, change.met)
    yield from (_indented(f"{each.title}: {each.value}", 2) for each in change.measures)
    yield plain("\nNot proved", "bold")
    yield from map(_criterion, change.not_met)
    yield from (_indented(caveat, 2) for caveat in caveats)
    yield from _findings(change)
    if not (change.not_met or caveats or change.findings):
        yield _indented("The checks found no gap.", 2)


def _criterion(criterion: CriterionReport) -> Text:
    text = f"  {criterion.number}. {headline(criterion.text, 300)} "
    return Text.assemble(plain(text), _cell(criterion_cell(criterion)))


def _verdict(outcome: Outcome) -> Text:
    return plain(f"{OUTCOME_WORDS[outcome]}.", f"bold {STYLES[outcome]}")


def _cell(cell: Cell) -> Text:
    return plain(cell.text, STYLES[cell.outcome] if cell.outcome else "")


def _findings(change: ChangeReport) -> Iterator[RenderableType]:
    for group in change.findings_by_title():
        first = group.first
        style = f"bold {STYLES[first.verdict]}" if first.blocks else "bold"
        yield plain(f"\n{first.heading}", style)
        for finding in group.shown:
            yield from _finding(finding)
        if group.others:
            yield f"  And {len(group.others):,} more, which --json lists."


def _finding(finding: FindingReport) -> Iterator[RenderableType]:
    if finding.is_brief:
        parts = (finding.subject, headline(finding.message, 400))
        yield _indented(": ".join(filter(None, parts)), 2)
        return
    criterion = f" (criterion {finding.criterion})" if finding.criterion else ""
    if finding.subject:
        yield _indented(finding.subject + criterion, 2)
    for text in filter(None, (finding.message, finding.source, finding.output)):
        yield _indented(text, 4 if finding.subject else 2)
    if finding.old or finding.new:
        sides = [clip(side, MAX_TEXT).strip("\n") for side in (finding.old, finding.new)]
        table = drawing.table("Old", "New", rows=[[side or "Nothing." for side in sides]])
        yield Padding(table, (0, 0, 0, 4), expand=False)
    if command := finding.command or finding.by_hand:
        yield plain(f"    $ {command}", "cyan")
    if finding.command and finding.by_hand:
        yield plain("    Or, in a checkout of the change:")
        yield plain(f"    $ {finding.by_hand}", "cyan")


def _indented(text: str, width: int) -> Text:
    lines = clip(text, MAX_TEXT).strip("\n").split("\n")
    return plain("\n".join(" " * width + line for line in lines))
