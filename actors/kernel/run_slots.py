"""How many runs may have effects going at once. Runs in the router's thread."""

from ...storage.db.database import Txn
from . import records as r
from .effects import Effects
from .records import Pending, Registration


def has_work(txn: Txn, run: str) -> bool:
    """Whether any mail or effect of the run is outstanding."""
    return any(r.EFFECTS.items(txn, f"{run}|")) or any(
        any(r.MAIL.items(txn, f"{address}|")) for address in r.RUN_ACTORS.values(txn, f"{run}|")
    )


class RunSlots:
    """A run keeps its seat while it has work, so runs finish in the order that they came."""

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._seated: set[str] = set()
        self.waiting: dict[str, list[tuple[Pending, Registration, bool]]] = {}

    def add(self, pending: Pending, owner: Registration, *, recovered: bool = False) -> None:
        if pending.run in self._seated or not self._effects.queues(pending):
            self._effects.start(pending, owner, recovered=recovered)
        else:
            self.waiting.setdefault(pending.run, []).append((pending, owner, recovered))

    def fill(self, txn: Txn, limit: int) -> None:
        if self.waiting:
            self._seated = {run for run in self._seated if has_work(txn, run)}
        while self.waiting and len(self._seated) < limit:
            self._seated.add(run := next(iter(self.waiting)))
            for pending, owner, recovered in self.waiting.pop(run):
                if r.EFFECTS.get(txn, pending.key) == pending:
                    self._effects.start(pending, owner, recovered=recovered)
