"""How many runs may have effects going at once. Runs in the router's thread."""

from typing import NamedTuple

from ...storage.db.database import Txn
from . import records as r
from .effects import EffectRunner
from .records import PendingEffect, Registration


def has_work(txn: Txn, run: str) -> bool:
    """Whether any mail or effect of the run is outstanding."""
    if any(r.EFFECTS.items(txn, f"{run}|")):
        return True
    addresses = r.RUN_ACTORS.values(txn, f"{run}|")
    return any(any(r.MAIL.items(txn, f"{address}|")) for address in addresses)


class _Queued(NamedTuple):
    pending: PendingEffect
    owner: Registration
    recovered: bool


class RunSlots:
    """Queues the effects of the runs that are over the limit.

    A run stays active while it has work, so runs finish in the order that they came.
    """

    def __init__(self, effects: EffectRunner) -> None:
        self._effects = effects
        self._active: set[str] = set()
        self._queued: dict[str, list[_Queued]] = {}  # By run, oldest first.

    def is_queued(self, run: str) -> bool:
        return run in self._queued

    def start_or_queue(
        self, pending: PendingEffect, owner: Registration, *, recovered: bool = False
    ) -> None:
        if pending.run in self._active or not self._effects.needs_run_slot(pending):
            self._effects.start(pending, owner, recovered=recovered)
        else:
            self._queued.setdefault(pending.run, []).append(_Queued(pending, owner, recovered))

    def start_queued(self, txn: Txn, limit: int) -> None:
        """Make queued runs active, up to `limit`, and start the effects that they still want."""
        if self._queued:
            self._active = {run for run in self._active if has_work(txn, run)}
        while self._queued and len(self._active) < limit:
            run = next(iter(self._queued))
            self._active.add(run)
            for pending, owner, recovered in self._queued.pop(run):
                if r.EFFECTS.get(txn, pending.key) == pending:
                    self._effects.start(pending, owner, recovered=recovered)
