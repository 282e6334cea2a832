"""What is let go once it is older than `store.keep_days`. Nothing of a run or a task is."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ..actors.kernel.records import AUDIT, REPLIES, REQUESTS
from ..storage.checkout import remove
from ..storage.database import Table
from ..storage.looking import LOOKS
from ..storage.store import Store

BATCH = 2000
T = TypeVar("T")


def prune(store: Store, home: Path, before: float) -> int:
    """Returns how many records went."""
    for cache in (home / "caches").glob("*"):
        if all(os.stat(folder).st_mtime < before for folder, _, _ in os.walk(cache)):
            remove(bytes(cache))
    return (
        _prune(store, AUDIT, lambda audit: audit.time < before and not audit.run)
        + _prune(store, REQUESTS, lambda time: time < before)
        + _prune(store, REPLIES, lambda reply: reply.time < before)
        + _prune(store, LOOKS, lambda look: not os.path.isdir(look.folder))
    )


def _prune(store: Store, table: Table[T], goes: Callable[[T], bool]) -> int:
    start, pruned = "", 0
    while True:
        with store.read() as txn:
            batch = list(islice(table.items(txn, "", start), BATCH))
        if not batch:
            return pruned
        if going := [key for key, record in batch if goes(record)]:
            with store.write() as txn:
                pruned += sum(table.delete(txn, key) for key in going)
        start = batch[-1][0] + "\0"
