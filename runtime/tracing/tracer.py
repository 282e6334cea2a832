"""The thread that sends spans. No actor, effect or commit ever waits for it."""

import logging
import threading
import time

from ...storage.db.store import Store
from ..config.secret_values import Secrets
from ..config.settings import Tracing
from . import otlp
from .content import Content
from .reading import Reading, last_audit_number
from .spans import Span
from .timing import EffectTimer

log = logging.getLogger(__name__)
INTERVAL = 1  # Seconds between two readings.
RETRY_DELAY = 5
PATIENCE = 600  # Seconds for which spans are offered to a collector that does not take them.
BATCH = 100  # Spans in one request.


class Tracer:
    """Reads what has happened, sends its spans, and only then stores how far it has read.

    So a process that dies, or that finds no collector, leaves the outline to the next one.
    """

    def __init__(self, store: Store, secrets: Secrets, settings: Tracing) -> None:
        self._store = store
        self._exit_wait = settings.exit_wait
        self._exporter = otlp.Exporter()
        for value in otlp.header_values():
            secrets.learn({"env": {"token": value.rpartition(" ")[2]}})
        self.timer = EffectTimer(store, Content(secrets.hidden_in) if settings.content else None)
        with store.read() as txn:
            self._earlier = last_audit_number(txn)
        self._waiting_since: float | None = None  # For the collector to take a batch.
        self._closing = threading.Event()
        self._store_lock = threading.Lock()  # `close` takes it for good, since the store closes.
        self._thread = threading.Thread(target=self._follow, name="folkmoot-traces", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Send what is left, but wait only briefly. Call it once the kernel has stopped.

        The time for which the collector has kept a batch waiting counts, so one that has been down
        for a while costs nothing.
        """
        self._closing.set()
        since = self._waiting_since
        waited = 0 if since is None else time.monotonic() - since
        self._thread.join(max(self._exit_wait - waited, 0))
        self._store_lock.acquire()
        if self._thread.is_alive():
            log.warning("The collector did not take the last spans in %g s.", self._exit_wait)
        self._exporter.close()

    def _follow(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.is_set()
            try:
                self._catch_up()
            except Exception:
                log.exception("Spans could not be sent")
                self._closing.wait(RETRY_DELAY)
            self._closing.wait(INTERVAL)

    def _catch_up(self) -> None:
        """Send everything up to now, unless the process is closing and the collector fails."""
        while True:
            ended = len(self.timer.finished)  # The trail has all that led to these.
            with self._store_lock, self._store.read() as txn:
                has_worked = ended > 0 or last_audit_number(txn) > self._earlier
                reading = Reading(txn, self._earlier)
                if reading.is_complete:
                    for _ in range(ended):
                        reading.add(self.timer.finished.popleft())
            if (
                reading.spans and not has_worked
            ):  # A command that only looks waits for no collector.
                return
            if not self._send(reading.spans):
                return
            if reading.has_news:
                with self._store_lock, self._store.write() as txn:
                    reading.save(txn)
            if reading.is_complete:
                return

    def _send(self, spans: list[Span]) -> bool:
        """Return False if the spans are left to the next process."""
        deadline = time.monotonic() + PATIENCE
        for first in range(0, len(spans), BATCH):
            if self._waiting_since is None:
                self._waiting_since = time.monotonic()
            while not self._exporter.send(spans[first : first + BATCH]):
                if self._closing.is_set():
                    return False
                if time.monotonic() > deadline:  # It may never take these, and others wait.
                    log.warning("The collector did not take %s spans.", len(spans) - first)
                    self._waiting_since = None
                    return True
                self._closing.wait(RETRY_DELAY)
            self._waiting_since = None
        return True
