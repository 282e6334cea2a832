"""A report's table of criteria and measures, the same for the terminal and for Markdown."""

from typing import NamedTuple

from ....actors.verdicts.records import Status
from ....storage.text import headline
from .records import OUTCOME_WORDS, ChangeReport, CriterionReport, Outcome, Verification

_STATUS_WORDS: dict[Status, str] = {"met": "met", "failed": "FAILED", "unverified": "not verified"}


class Cell(NamedTuple):
    text: str
    outcome: Outcome | None = None  # For its colour.


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Cell]]


def comparison(report: Verification) -> Table:
    """Return a column for each change, with a row for each criterion and then each measure."""
    changes = report.changes
    rows: list[list[Cell]] = []
    if len(changes) > 1:
        verdicts = (Cell(OUTCOME_WORDS[change.verdict], change.verdict) for change in changes)
        rows.append([Cell("Verdict"), *verdicts])
    for criteria in zip(*(change.criteria for change in changes), strict=True):
        title = f"{criteria[0].number}. {headline(criteria[0].text, 300)}"
        rows.append([Cell(title), *map(criterion_cell, criteria)])
    titles = dict.fromkeys(measure.title for change in changes for measure in change.measures)
    for title in titles:
        rows.append([Cell(title), *(_measure_cell(change, title) for change in changes)])
    names = [change.name for change in changes] if len(changes) > 1 else ["Evidence"]
    return Table(["Check", *names], rows)


def criterion_cell(criterion: CriterionReport) -> Cell:
    text = f"{_STATUS_WORDS[criterion.status]}: {headline(criterion.evidence, 300)}"
    return Cell(text, criterion.verdict)


def _measure_cell(change: ChangeReport, title: str) -> Cell:
    return Cell(next((each.value for each in change.measures if each.title == title), "-"))
