"""Settling a change that waits or is in conflict, on a person's word."""

from msgspec.structs import replace

from ....storage.db.store import Store
from ....storage.errors import Conflict
from ..records import MainLine
from . import syncing
from .records import IN_CONFLICT, AcceptedChange, open_changes, with_changes


def undelivered_change(store: Store, line: MainLine, name: str) -> AcceptedChange:
    """Return the change of that name which waits or is in conflict."""
    candidates = [c for c in open_changes(store, line) if c.state in ("waiting", *IN_CONFLICT)]
    for change in candidates:
        if change.name == name:
            return change
    names = ", ".join(change.name for change in candidates[:20]) or "none"
    raise Conflict(f"No change of {name[:100]!r} waits or is in conflict.", f"These do: {names}.")


def closing(store: Store, line: MainLine, closed: AcceptedChange) -> MainLine:
    """Return `line` with one of its open changes closed, on a person's word."""
    others = [change for change in open_changes(store, line) if change.number != closed.number]
    line = with_changes(store, replace(line, epoch=line.epoch + 1), [], [closed])
    return syncing.derive(store, line, others)
