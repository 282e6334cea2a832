"""Asking first, where a request would close a meeting whose scratch copies have edits."""

from typing import Annotated

import msgspec

from ...actors.runs.outcome import scratch
from ...storage.errors import Unconfirmed

DropEdits = Annotated[
    bool, msgspec.Meta(description="Go on though that closes a meeting that has scratch edits.")
]


def require_none(edited: scratch.Edited) -> None:
    if edited:
        raise Unconfirmed(
            f"That would drop the edits in the scratch copy of {scratch.listed(edited)}.",
            "To keep them, resume or fork that branch with --edits. To go on, add --drop-edits.",
            confirm_with="drop_edits",
        )
