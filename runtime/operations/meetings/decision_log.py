"""Searching the decision log, and a meeting's record as Markdown."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.kernel.instructions import Note
from ....actors.runs.records import RUNS
from ....storage.content import search
from ....storage.content.decision_log import DECISION_LOG, DecisionLogEntry, EntryKind
from .. import labels, wording
from ..base import Caller, Operation
from ..names import Names
from ..paging import Page, Paged, page_by_position
from .evidence import MeetingView
from .taking_part import ShowMeeting

Time = Annotated[float, Meta(ge=0, description="Seconds since 1970.")]


class Hit(DecisionLogEntry, frozen=True, kw_only=True):
    title: str  # Of its run or task.


class SearchDecisionLog(Paged[Hit], frozen=True, kw_only=True):
    """Find the entries with all the words of `text`, best first. With no text, oldest first."""

    NAME = "SearchArchive"
    ROUTE = "GET /api/archive"
    NEEDS = "view"
    text: Annotated[str, Meta(max_length=2000)] = ""
    run: str = ""
    branch: str = ""
    kind: EntryKind | Literal[""] = ""
    since: Time = 0
    until: Time = 0
    newest: bool = False  # With no text, newest first.

    def perform(self, caller: Caller) -> Page[Hit]:
        page = self._entries(caller)
        names = Names(caller.store)
        hits = [
            Hit(**msgspec.structs.asdict(entry), title=names.title(entry.run))
            for entry in page.items
        ]
        return Page(hits, page.next)

    def _entries(self, caller: Caller) -> Page[DecisionLogEntry]:
        run = caller.run(self.run).id if self.run else ""

        hidden: set[str] = set()
        if caller.may_be_a_coder:
            with caller.store.read() as txn:
                hidden = {each.id for _, each in RUNS.items(txn) if each.coders_job}

        def fits(entry: DecisionLogEntry) -> bool:
            return (
                run in ("", entry.run)
                and self.branch.lower() in ("", entry.branch)
                and self.kind in ("", entry.kind)
                and self.since <= entry.time <= (self.until or entry.time)
                and caller.me.card.may_read(entry.area)
                and entry.run not in hidden
            )

        if self.text.strip():
            caller.kernel.submit(caller.me, [Note("read", "archive", "", run=run)])
            home = caller.runtime.home
            needed = self.after_number + self.limit + 1
            best = search.in_archive(caller.store, home, self.text, fits, needed, every=True)
            return page_by_position(self, best)
        with caller.store.read() as txn:
            if self.newest:
                entries = DECISION_LOG.backwards(txn)
            else:
                entries = (entry for _, entry in DECISION_LOG.items(txn))
            return page_by_position(self, filter(fits, entries))


class Minutes(msgspec.Struct, frozen=True):
    markdown: str


class ExportMeeting(Operation[Minutes], frozen=True):
    """Give a meeting's whole record as Markdown."""

    ROUTE = "GET /api/meetings/{meeting}/record"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> Minutes:
        # Masked first, since a secret is not recognised once it is escaped.
        view = caller.masked(ShowMeeting(self.meeting).perform(caller))
        return Minutes("\n\n".join(_markdown(view)) + "\n")


def _escape(text: object) -> str:
    """Return `text` on one line, with nothing that Markdown, HTML or a terminal would act on."""
    line = " ".join(re.sub("[\x00-\x1f\x7f-\x9f]", " ", str(text)).split())
    return re.sub(r"[\\`*_\[\]<>|&~]|^[#+=-]|(?<=^\d)\.", r"\\\g<0>", line)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(line)}" for line in lines)


def _markdown(view: MeetingView) -> Iterator[str]:
    """Yield the record's paragraphs."""
    yield f"# Meeting {view.meeting}: {_escape(view.title)}"
    opened = datetime.fromtimestamp(view.opened, UTC).strftime("%Y-%m-%d %H:%M UTC")
    facts = [
        f"Task {view.task}" if view.task else f"Run {view.run}, snapshot {view.snapshot}",
        f"Opened {opened}: {view.reason}",
    ]
    if view.invited:
        facts.append(f"Invited: {', '.join(view.invited)}")
    yield _bullets(facts)
    yield _escape(view.description)
    if view.branches:
        yield _evidence_table(view)
    for branch in view.branches:
        yield f"## Branch {branch.id}: {labels.describe_branch(branch)}"
        details = [detail.text for detail in wording.branch_details(branch)]
        yield _bullets([f"Snapshot {branch.snapshot}", *details])
    for title, lines in wording.meeting_sections(view).items():
        yield f"## {title}"
        yield _bullets(lines)


def _evidence_table(view: MeetingView) -> str:
    head = ["Criterion", *(_escape(branch.id) for branch in view.branches)]
    rows = [head, ["---" for _ in head]]
    for row in wording.evidence_rows(view, view.branches):
        rows.append([_escape(row.title), *(_escape(cell.text) for cell in row.cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
