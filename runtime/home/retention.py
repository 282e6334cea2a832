"""What is let go once it is older than `store.keep_days`. Nothing of a run or a task is."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

from ...actors.kernel.records import AUDIT, REPLIES, REQUESTS
from ...storage.db.database import Table
from ...storage.db.store import Store
from ...storage.files.checkout import remove
from ...storage.files.user_folders import LAST_SCANS
from .identity import KEYS

BATCH = 2000
T = TypeVar("T")


def prune(store: Store, home: Path, before: float) -> int:
    """Delete the caches and records that are older than `before`. Return how many records went.

    The last scan of a folder goes when that folder is gone, whatever its age.
    """
    for cache in (home / "caches").glob("*"):
        if all(os.stat(folder).st_mtime < before for folder, _, _ in os.walk(cache)):
            remove(bytes(cache))

    def is_request_gone(key: str, _: str) -> bool:
        with store.read() as txn:
            return REQUESTS.get(txn, f"{key}:first") is None

    return (
        _prune(store, AUDIT, lambda _, audit: audit.time < before and not audit.run)
        + _prune(store, REQUESTS, lambda _, time: time < before)
        + _prune(store, KEYS, is_request_gone)
        + _prune(store, REPLIES, lambda _, reply: reply.time < before)
        + _prune(store, LAST_SCANS, lambda _, look: not os.path.isdir(look.folder))
    )


def _prune(store: Store, table: Table[T], is_expired: Callable[[str, T], bool]) -> int:
    start = ""
    pruned = 0
    while True:
        with store.read() as txn:
            batch = list(islice(table.items(txn, "", start), BATCH))
        if not batch:
            return pruned
        expired = [key for key, record in batch if is_expired(key, record)]
        if expired:
            with store.write() as txn:
                pruned += sum(table.delete(txn, key) for key in expired)
        start = batch[-1][0] + "\0"  # The first key after this batch.
