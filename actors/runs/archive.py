"""A run's entries in the archive, which people and the supervisor search."""

from ...storage.content.archive import ARCHIVE, ArchiveEntry, EntryKind
from ..kernel.instructions import Append
from .records import Run


def add_to_archive(
    run: Run,
    kind: EntryKind,
    text: str,
    *,
    by: str,
    area: str = "evidence",
    branch: str = "",
    snapshot: str = "",
    meeting: str = "",
) -> Append[ArchiveEntry]:
    """Return the instruction that files `text`, for those whose cards let them read `area`."""
    entry = ArchiveEntry(
        run=run.id,
        branch=branch,
        time=run.now,
        kind=kind,
        area=area,
        by=by,
        text=text,
        snapshot=snapshot,
        meeting=meeting,
        message=run.envelope_id,
    )
    return Append(ARCHIVE, entry)
