"""The registered actors, as one commit sees them. Runs in the router's thread."""

from ...storage.db.database import Txn
from .records import ACTORS, RUN_ACTORS, Registration


class Registry:
    """Keeps the two tables of actors in step, and decodes each registration only once."""

    def __init__(self, txn: Txn) -> None:
        self._txn = txn
        self._cache: dict[str, Registration | None] = {}

    def get(self, address: str) -> Registration | None:
        if address not in self._cache:
            self._cache[address] = ACTORS.get(self._txn, address)
        return self._cache[address]

    def add(self, actor: Registration) -> None:
        ACTORS.put(self._txn, actor.address, actor)
        RUN_ACTORS.put(self._txn, f"{actor.run}|{actor.address}", actor.address)
        self._cache[actor.address] = actor

    def remove(self, actor: Registration) -> None:
        ACTORS.delete(self._txn, actor.address)
        RUN_ACTORS.delete(self._txn, f"{actor.run}|{actor.address}")
        self._cache[actor.address] = None
