"""The decision log: why each snapshot was made, and what each meeting said and decided."""

from typing import Literal

import msgspec

from ..db.database import Table

EntryKind = Literal[
    "requirement",
    "spec",
    "snapshot",
    "meeting",
    "decision",
    "note",
    "question",
    "dispute",
    "advice",
    "approval",
    "explanation",
]


class DecisionLogEntry(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    branch: str = ""
    time: float
    kind: EntryKind
    area: str  # Whose cards may read it, as for a document.
    by: str
    text: str
    snapshot: str = ""
    meeting: str = ""
    message: str = ""  # The id of the envelope that led to it, in the audit trail.


DECISION_LOG = Table("archive", DecisionLogEntry)  # Appended to, so its keys are rising numbers.
