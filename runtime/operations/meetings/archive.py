"""Searching the archive, and a meeting's record as Markdown."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.kernel.instructions import Note
from ....storage.content import search
from ....storage.content.archive import ARCHIVE, ArchiveEntry, EntryKind
from .. import labels, wording
from ..base import Caller, Operation
from ..paging import Page, Paged
from .evidence import MeetingView
from .taking_part import ShowMeeting

Time = Annotated[float, Meta(ge=0, description="Seconds since 1970.")]


class SearchArchive(Paged[ArchiveEntry], frozen=True, kw_only=True):
    """Find the entries with all the words of `text`, best first. With no text, oldest first."""

    ROUTE = "GET /api/archive"
    NEEDS = "view"
    text: Annotated[str, Meta(max_length=2000)] = ""
    run: str = ""
    branch: str = ""
    kind: EntryKind | Literal[""] = ""
    since: Time = 0
    until: Time = 0
    newest: bool = False  # With no text, newest first.

    def perform(self, caller: Caller) -> Page[ArchiveEntry]:
        run, start = self.run and caller.run(self.run).id, max(int(self.start or 0), 0)
        wanted, end = (
            {"run": run, "branch": self.branch.lower(), "kind": self.kind},
            start + self.limit,
        )

        def fits(entry: ArchiveEntry) -> bool:
            return (
                all(value in ("", getattr(entry, name)) for name, value in wanted.items())
                and self.since <= entry.time <= (self.until or entry.time)
                and caller.me.card.may_read(entry.area)
            )

        if self.text.strip():
            caller.kernel.submit(caller.me, [Note("read", "archive", "", run=run)])
            home = caller.runtime.home
            found = search.in_archive(caller.store, home, self.text, fits, end + 1, every=True)
        else:
            with caller.store.read() as txn:
                entries = (
                    ARCHIVE.backwards(txn) if self.newest else (e for _, e in ARCHIVE.items(txn))
                )
                found = list(islice(filter(fits, entries), end + 1))
        return Page(found[start:end], str(end) if len(found) > end else None)


class Minutes(msgspec.Struct, frozen=True):
    markdown: str


class ExportMeeting(Operation[Minutes], frozen=True):
    """Give a meeting's whole record as Markdown."""

    ROUTE = "GET /api/meetings/{meeting}/record"
    NEEDS = "view"
    meeting: str

    def perform(self, caller: Caller) -> Minutes:
        # Masked first, since a secret is not recognised once it is escaped.
        view = caller.shown(ShowMeeting(self.meeting).perform(caller))
        return Minutes("\n\n".join(_markdown(view)) + "\n")


def _text(said: object) -> str:
    """On one line, with nothing that Markdown, HTML or a terminal would act on."""
    line = " ".join(re.sub("[\x00-\x1f\x7f-\x9f]", " ", str(said)).split())
    return re.sub(r"[\\`*_\[\]<>|&~]|^[#+=-]|(?<=^\d)\.", r"\\\g<0>", line)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _markdown(view: MeetingView) -> Iterator[str]:
    opened = datetime.fromtimestamp(view.opened, UTC).strftime("%Y-%m-%d %H:%M UTC")
    yield f"# Meeting {view.meeting}: {_text(view.title)}"
    yield _bullets(
        [
            f"Task {view.task}" if view.task else f"Run {view.run}, snapshot {view.snapshot}",
            f"Opened {opened}: {view.reason}",
            *[f"Invited: {', '.join(view.invited)}"] * bool(view.invited),
        ]
    )
    yield _text(view.description)
    if view.branches:
        head = ["Criterion", *(_text(branch.id) for branch in view.branches)]
        rows = [
            [_text(row.title), *(_text(cell.text) for cell in row.cells)]
            for row in wording.evidence_rows(view, view.branches)
        ]
        yield "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
    for branch in view.branches:
        yield f"## Branch {branch.id}: {labels.describe_branch(branch)}"
        details = [detail.text for detail in wording.branch_details(branch)]
        yield _bullets([f"Snapshot {branch.snapshot}", *details])
    for title, lines in wording.meeting_sections(view).items():
        yield from (f"## {title}", _bullets(lines))
