"""Server-sent events. Each reader has its own cursor, so a slow one holds up nobody."""

import asyncio
import fnmatch
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import msgspec

from ...actors.kernel.kernel import Kernel, trail
from ...actors.kernel.records import COUNTERS, Audit
from ..operations.admin.messages import mail, message_of
from ..operations.base import Caller

BATCH = 200
HEARTBEAT = b": heartbeat\n\n"


class Streams:
    """Made in the event loop."""

    def __init__(self, kernel: Kernel, heartbeat: float) -> None:
        self._kernel = kernel
        self._heartbeat = heartbeat
        self._loop = asyncio.get_running_loop()
        self._changed: asyncio.Event | None = None
        kernel.observe(self._committed)

    def _committed(self, _: list[Audit]) -> None:
        """In the router's thread."""
        changed, self._changed = self._changed, None
        if changed:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(changed.set)

    async def _follow(
        self, fresh: Callable[[], bytes | None], allowed: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """`fresh` gives None when it has caught up."""
        yield HEARTBEAT
        quiet_since = time.monotonic()
        while True:
            changed = self._changed = self._changed or asyncio.Event()
            if self._kernel.polls_ended or not allowed():
                return
            text = fresh()
            left = quiet_since + self._heartbeat - time.monotonic()
            if text or left <= 0:
                yield text or HEARTBEAT
                quiet_since = time.monotonic()
            elif text is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), left)
            await asyncio.sleep(0)  # A long replay lets other requests in.

    def events(
        self,
        caller: Caller,
        after: int | None,
        run: str,
        patterns: list[str],
        allowed: Callable[[], bool],
    ) -> AsyncIterator[bytes]:
        with self._kernel.store.read() as txn:
            newest = COUNTERS.get(txn, "number") or 0
        cursor = newest if after is None else min(after, newest)

        def fresh() -> bytes | None:
            nonlocal cursor
            with self._kernel.store.read() as txn:
                if not (audits := trail(txn, run, cursor, BATCH)):
                    return None
            cursor = audits[-1].number
            return b"".join(
                b"id: %d\ndata: %s\n\n" % (event.id, msgspec.json.encode(event))
                for event in (audit.event() for audit in caller.shown(audits))
                if any(fnmatch.fnmatchcase(event.type, pattern) for pattern in patterns)
            )

        return self._follow(fresh, allowed)

    def inbox(self, caller: Caller, allowed: Callable[[], bool]) -> AsyncIterator[bytes]:
        """Each message once on one connection, and again on the next until it is acknowledged."""
        sent: set[str] = set()

        def fresh() -> bytes | None:
            nonlocal sent
            with self._kernel.store.read() as txn:
                waiting = mail(txn, caller.me.address)
            new = [message_of(envelope) for envelope in waiting if envelope.id not in sent]
            sent = {envelope.id for envelope in waiting}
            return (
                b"".join(b"data: %s\n\n" % msgspec.json.encode(m) for m in caller.shown(new))
                or None
            )

        return self._follow(fresh, allowed)
