"""Storing many objects, with the compression and the commits on a second core."""

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from .store import Store

# A batch is staged at once, and so may ride along with a commit that somebody waits for.
BATCH_OBJECTS = 100
BATCH_BYTES = 512 << 10
WAITING_BATCHES = 8  # With more than this, `put` waits. So memory stays flat.
# In seconds.
BRIEF = 0.02  # Work that ends within this time never pauses.
BUSY = 0.01  # For so long after a write, more is likely to follow from it.
PAUSE = 0.0004


class Bulk:
    """Takes objects as a store does, in one thread's `with` block.

    They can be read at once, but no record may name them until the block has ended.
    Less than a batch starts no thread.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._batch: list[str] = []
        self._batch_bytes = 0
        self._thread = ThreadPoolExecutor(1, "bulk")
        self._waiting: deque[Future[None]] = deque()
        self._next_pause = time.monotonic() + BRIEF

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown()
        self._store.stage(self._batch)
        for staging in self._waiting:
            staging.result()  # Raises if it failed.

    def put(self, data: bytes) -> str:
        self.give_way()
        address = self._store.reserve(data)
        self._batch.append(address)
        self._batch_bytes += len(data)
        if len(self._batch) >= BATCH_OBJECTS or self._batch_bytes >= BATCH_BYTES:
            self._hand_over()
        return address

    def give_way(self) -> None:
        """While others write to the store, leave them the interpreter for half of the time.

        A thread that waits for the interpreter seldom gets it from one that keeps making short
        system calls: each call has ended by the time that the waiting thread is awake.
        """
        now = time.monotonic()
        if now > self._next_pause and now < self._store.written_at + BUSY:
            time.sleep(PAUSE)
            self._next_pause = time.monotonic() + PAUSE

    def _hand_over(self) -> None:
        self._waiting.append(self._thread.submit(self._store.stage, self._batch))
        self._batch = []
        self._batch_bytes = 0
        if len(self._waiting) > WAITING_BATCHES:
            self._waiting.popleft().result()
