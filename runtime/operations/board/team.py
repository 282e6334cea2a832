"""The agents that take tasks."""

import msgspec

from ....actors.board import index
from ....actors.board.records import BUILTIN_WORKERS, INDEX, TRACK_RECORDS, TrackRecord, attached
from ..base import Caller
from ..paging import Page, Paged, page_by_position


class Teammate(msgspec.Struct, frozen=True):
    id: str
    own: bool  # The runtime plays it.
    handles: tuple[str, ...]
    holds: list[str]
    limit: int
    record: TrackRecord


class ListTeam(Paged[Teammate], frozen=True):
    """List the agents that take tasks, with what they hold and their track record."""

    ROUTE = "GET /api/team"
    NEEDS = "board"

    def perform(self, caller: Caller) -> Page[Teammate]:
        caller.runtime.apply_settings()
        with caller.store.read() as txn:
            builtin = BUILTIN_WORKERS.get(txn, "") or {}
            page = page_by_position(self, (builtin | attached(txn)).items())
            teammates = [
                Teammate(
                    id=name,
                    own=name in builtin,
                    handles=card.handles,
                    holds=INDEX.values(txn, index.held_by(name)),
                    limit=card.temperament.tasks,
                    record=TRACK_RECORDS.get(txn, name) or TrackRecord(),
                )
                for name, card in page.items
            ]
        return Page(teammates, page.next)
