"""Putting envelopes in mailboxes within one commit. Runs in the router's thread."""

import fnmatch

from msgspec.structs import replace

from ...storage.db.database import Txn, numbered
from ...storage.errors import NotFound
from ...storage.text import headline
from . import records as r
from .audit import AuditWriter
from .envelope import (
    EVERYONE,
    ROUTER,
    TEXT,
    Body,
    Envelope,
    Event,
    Priority,
    Refused,
    encode,
    new_id,
    topic_of,
)
from .instructions import Send
from .records import Registration
from .registry import Registry
from .routing import EVENTS, Policy, check_permission


class Mailer:
    """Routes each envelope, delivers or refuses it, and audits which it did."""

    def __init__(
        self,
        txn: Txn,
        now: float,
        actors: Registry,
        audit: AuditWriter,
        *,
        policy: Policy,
        depths: dict[str, int],  # The router's cache of how much each mailbox holds.
        capacity: int,
    ) -> None:
        self._txn = txn
        self._now = now
        self._actors = actors
        self._audit = audit
        self._policy = policy
        self._depths = depths
        self._capacity = capacity
        self.recipients: dict[str, Registration] = {}  # Who has new mail, by address.

    def send(self, sender: Registration, send: Send) -> None:
        """Send one envelope to an actor, or a copy to each other member of a group or a run."""
        envelope = Envelope(
            id=send.id or new_id(),
            time=self._now,
            sender=sender.address,
            recipient=send.to,
            kind=send.kind or send.body.KIND,
            topic=send.topic,
            body=send.data,
            ref=send.ref,
            summary=send.summary,
            run=sender.run or send.run,
            branch=sender.branch,
            priority=send.priority,
            answers=send.answers,
            about=send.about,
        )
        address = self._policy(envelope)
        if address == EVERYONE:
            members = r.RUN_ACTORS.values(self._txn, f"{envelope.run}|")
        elif address.startswith("#"):
            members = r.GROUPS.values(self._txn, f"{address}|")
        else:
            routed = envelope if address == send.to else replace(envelope, recipient=address)
            self._deliver_or_refuse(sender, routed, awaited=send.awaited)
            return
        if not members:
            self._refuse(envelope, Refused(f"Nobody is in {address}.", code=NotFound.code))
        for member in members:
            if member != sender.address:
                copy = replace(envelope, id=new_id(), recipient=member, copy_of=envelope.id)
                self._deliver_or_refuse(sender, copy)

    def publish(self, event: Event) -> None:
        """Deliver an event to its subscribers, except its author and the actors of other runs."""
        for address in sorted(self._subscribers(event.type) - {event.actor}):
            subscriber = self._actors.get(address)
            if subscriber is None:
                continue
            envelope = replace(self.from_router(subscriber, event, encode(event)), run=event.run)
            if self._is_full(address):
                self._audit.envelope(envelope, "refused", f"The mailbox of {address} is full.")
            elif subscriber.run in ("", event.run):
                self.deliver(subscriber, envelope)

    def deliver(self, recipient: Registration, envelope: Envelope, awaited: bool = False) -> None:
        """Give an envelope to its recipient, with no check.

        A caller outside looks for its answer in `REPLIES`. If the answer is `awaited` there, it
        gets no copy in its mailbox.
        """
        self._audit.envelope(envelope, "delivered", envelope.summary)
        is_reply_for_caller = envelope.answers and (recipient.is_outside or awaited)
        if is_reply_for_caller and not r.REPLIES.get(self._txn, envelope.answers):
            r.REPLIES.put(self._txn, envelope.answers, envelope)
        if recipient.is_outside and awaited:
            return
        if recipient.behaviour == r.PERSON and (envelope.topic != TEXT or envelope.answers):
            return  # A person's mailbox is for plain messages. Notices are in the audit trail.
        address = recipient.address
        self._depths[address] = self._depth(address) + 1
        urgency = Priority.CRITICAL - envelope.priority
        r.MAIL.put(self._txn, f"{address}|{urgency}{numbered(self._audit.last_number)}", envelope)
        self.recipients[address] = recipient

    def bounce(self, envelope: Envelope, refusal: Refused, awaited: bool = False) -> None:
        """Tell an envelope's sender why it came to nothing. A refusal is never bounced."""
        if envelope.holds(Refused):
            return
        sender = self._actors.get(envelope.sender)
        if sender is None:
            return
        if envelope.copy_of and sender.is_outside:
            return  # A group's sender outside hears of no single member that it could not reach.
        answers = envelope.copy_of or envelope.id
        answer = self.from_router(sender, refusal, encode(refusal), answers, about=envelope.about)
        self.deliver(sender, answer, awaited)

    def from_router(
        self,
        to: Registration,
        body: Body,
        data: bytes,
        answers: str = "",
        slot: str = "",
        about: str = "",
    ) -> Envelope:
        """Return an envelope whose sender is the router. `data` is the encoded `body`."""
        return Envelope(
            id=new_id(),
            time=self._now,
            sender=ROUTER,
            recipient=to.address,
            kind=body.KIND,
            topic=topic_of(type(body)),
            body=data,
            summary=headline(body.summary(), 200),
            run=to.run,
            branch=to.branch,
            answers=answers,
            slot=slot,
            about=about,
        )

    def mailbox(self, address: str) -> list[tuple[str, Envelope]]:
        """Return an actor's waiting envelopes, each after its key."""
        return list(r.MAIL.items(self._txn, f"{address}|"))

    def remove(self, address: str, mail_key: str) -> None:
        if r.MAIL.delete(self._txn, mail_key) and address in self._depths:
            self._depths[address] -= 1

    def _deliver_or_refuse(
        self, sender: Registration, envelope: Envelope, awaited: bool = False
    ) -> None:
        recipient = self._actors.get(envelope.recipient)
        if recipient is None:
            unknown = f"There is no agent {envelope.recipient}."
            self._refuse(envelope, Refused(unknown, code=NotFound.code))
        elif refusal := check_permission(sender, recipient, envelope):
            self._refuse(envelope, refusal)
        elif not envelope.answers and self._is_full(recipient.address):
            full = f"The mailbox of {recipient.address} is full ({self._capacity} envelopes)."
            self._refuse(envelope, Refused(full, "Try again later."))
        elif recipient.run and recipient.run != envelope.run:
            self.deliver(recipient, replace(envelope, run=recipient.run))
        else:
            self.deliver(recipient, envelope, awaited)

    def _refuse(self, envelope: Envelope, refusal: Refused) -> None:
        self._audit.envelope(envelope, "refused", refusal.reason)
        self.bounce(envelope, refusal, awaited=True)  # A caller outside waits for this commit.

    def _subscribers(self, event_type: str) -> set[str]:
        subscribers: set[str] = set()
        for key, member in r.GROUPS.items(self._txn, EVENTS):
            pattern = key.removeprefix(EVENTS).partition("|")[0]
            if fnmatch.fnmatchcase(event_type, pattern):
                subscribers.add(member)
        return subscribers

    def _is_full(self, address: str) -> bool:
        return self._depth(address) >= self._capacity

    def _depth(self, address: str) -> int:
        if address not in self._depths:
            self._depths[address] = sum(1 for _ in r.MAIL.items(self._txn, f"{address}|"))
        return self._depths[address]
