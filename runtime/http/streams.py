"""Server-sent events. Each reader has its own cursor, so a slow one holds up nobody."""

import asyncio
import fnmatch
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import msgspec

from ...actors.kernel.envelope import Event
from ...actors.kernel.kernel import Kernel, trail
from ...actors.kernel.records import COUNTERS, Audit
from ..operations.admin.messages import inbox_of, message_of
from ..operations.base import Caller

BATCH = 200
HEARTBEAT = b": heartbeat\n\n"


def _encoded(event: Event) -> bytes:
    return b"id: %d\ndata: %s\n\n" % (event.id, msgspec.json.encode(event))


class Streams:
    """The streams of events and of messages. Make it in the event loop."""

    def __init__(self, kernel: Kernel, heartbeat: float) -> None:
        self._kernel = kernel
        self._heartbeat = heartbeat
        self._loop = asyncio.get_running_loop()
        self._changed: asyncio.Event | None = None
        kernel.observe(self._wake_readers)

    def _wake_readers(self, _: list[Audit]) -> None:
        """Tell every stream that there was a commit. The router's thread calls this."""
        changed = self._changed
        self._changed = None
        if changed:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(changed.set)

    async def _follow(
        self, read_new: Callable[[], bytes | None], allowed: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        """Yield heartbeats, and what `read_new` gives, which is None when it has caught up."""
        yield HEARTBEAT
        quiet_since = time.monotonic()
        while True:
            changed = self._changed or asyncio.Event()
            self._changed = changed
            if self._kernel.polls_ended or not allowed():
                return
            text = read_new()
            until_heartbeat = quiet_since + self._heartbeat - time.monotonic()
            if text or until_heartbeat <= 0:
                yield text or HEARTBEAT
                quiet_since = time.monotonic()
            elif text is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), until_heartbeat)
            await asyncio.sleep(0)  # A long replay lets other requests in.

    def events(
        self,
        caller: Caller,
        after: int | None,
        run: str,
        patterns: list[str],
        allowed: Callable[[], bool],
        worded: Callable[[str], str],
    ) -> AsyncIterator[bytes]:
        """Stream the events that follow the id `after`, or else those from now on.

        `worded` gives the text that is sent for an event's own.
        """
        with self._kernel.store.read() as txn:
            newest = COUNTERS.get(txn, "number") or 0
        cursor = newest if after is None else min(after, newest)

        def read_new() -> bytes | None:
            nonlocal cursor
            with self._kernel.store.read() as txn:
                audits = trail(txn, run, cursor, BATCH)
            if not audits:
                return None
            cursor = audits[-1].number
            return b"".join(
                _encoded(msgspec.structs.replace(event, text=worded(event.text)))
                for event in (audit.event() for audit in caller.masked(audits))
                if any(fnmatch.fnmatchcase(event.type, pattern) for pattern in patterns)
            )

        return self._follow(read_new, allowed)

    def inbox(self, caller: Caller, allowed: Callable[[], bool]) -> AsyncIterator[bytes]:
        """Stream each message once, and again on the next connection until it is acknowledged."""
        sent: set[str] = set()

        def read_new() -> bytes | None:
            nonlocal sent
            with self._kernel.store.read() as txn:
                waiting = inbox_of(txn, caller.me.address)
            new = [message_of(envelope) for envelope in waiting if envelope.id not in sent]
            sent = {envelope.id for envelope in waiting}
            chunks = (b"data: %s\n\n" % msgspec.json.encode(m) for m in caller.masked(new))
            return b"".join(chunks) or None

        return self._follow(read_new, allowed)
