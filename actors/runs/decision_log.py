"""A run's entries in the decision log, which people and the supervisor search."""

from ...storage.content.decision_log import DECISION_LOG, DecisionLogEntry, EntryKind
from ..kernel.instructions import Append
from .records import Run


def add_to_decision_log(
    run: Run,
    kind: EntryKind,
    text: str,
    *,
    by: str,
    area: str = "evidence",
    branch: str = "",
    snapshot: str = "",
    meeting: str = "",
) -> Append[DecisionLogEntry]:
    """Return the instruction that files `text`, for those whose cards let them read `area`."""
    entry = DecisionLogEntry(
        run=run.id,
        branch=branch,
        time=run.bookkeeping.now,
        kind=kind,
        area=area,
        by=by,
        text=text,
        snapshot=snapshot,
        meeting=meeting,
        message=run.bookkeeping.envelope_id,
    )
    return Append(DECISION_LOG, entry)
