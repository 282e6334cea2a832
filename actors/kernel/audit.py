"""Adding to the audit trail within one commit. Runs in the router's thread."""

from ...storage.db.database import Txn, numbered
from ...storage.text import clean, headline
from .envelope import EVERYONE, ROUTER, Envelope, Facts
from .instructions import Announce
from .records import AUDIT, COUNTERS, EVENT, TRAIL, Audit, Registration


class AuditWriter:
    """Numbers each audit record, and indexes it under its run."""

    def __init__(self, txn: Txn, now: float) -> None:
        self._txn = txn
        self._now = now
        self.last_number = COUNTERS.get(txn, "number") or 0
        self.written: list[Audit] = []

    def close(self) -> None:
        COUNTERS.put(self._txn, "number", self.last_number)

    def envelope(
        self, envelope: Envelope, outcome: str, summary: str, data: Facts | None = None
    ) -> None:
        """Record what became of an envelope."""
        self._append(
            Audit(
                number=self.last_number + 1,
                time=self._now,
                outcome=outcome,
                sender=envelope.sender,
                recipient=envelope.recipient,
                topic=envelope.topic,
                kind=envelope.kind,
                summary=summary[:300],
                run=envelope.run,
                branch=envelope.branch,
                envelope=envelope.id,
                ref=envelope.ref,
                data=data or {},
            )
        )

    def note(
        self,
        actor: Registration,
        outcome: str,
        topic: str,
        summary: str,
        ref: str = "",
        run: str = "",
    ) -> None:
        """Record something that an actor did, or that was done to it, other than by mail."""
        self._append(
            Audit(
                number=self.last_number + 1,
                time=self._now,
                outcome=outcome,
                sender=actor.address,
                recipient=ROUTER,
                topic=topic,
                summary=headline(summary, 200),
                ref=ref,
                run=actor.run or run,
                branch=actor.branch,
                data={"role": actor.card.role},
            )
        )

    def event(self, actor: Registration, announce: Announce) -> Audit:
        """Record an event that an actor announced, and return the numbered record."""
        return self._append(
            Audit(
                number=self.last_number + 1,
                time=self._now,
                outcome=EVENT,
                sender=actor.address,
                recipient=EVERYONE,
                topic=announce.type,
                summary=headline(clean(announce.text), 300),
                run=actor.run or announce.run,
                branch=announce.branch or actor.branch,
                data=announce.data,
            )
        )

    def _append(self, audit: Audit) -> Audit:
        self.last_number = audit.number
        key = numbered(audit.number)
        AUDIT.put(self._txn, key, audit)
        if audit.run:
            TRAIL.put(self._txn, f"{audit.run}|{key}", audit.number)
        self.written.append(audit)
        return audit
