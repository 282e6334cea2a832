"""Carrying out turns inside one transaction. Runs in the router's thread."""

import fnmatch
import time
from collections.abc import Iterable

from msgspec.structs import replace

from ...storage.db.database import Txn, numbered
from ...storage.errors import NotFound
from ...storage.text import clean, headline
from . import records as r
from .envelope import (
    EVERYONE,
    ROUTER,
    TEXT,
    Body,
    Envelope,
    Escalation,
    Facts,
    Kind,
    Priority,
    Refused,
    encode,
    new_id,
    topic_of,
)
from .instructions import (
    Acknowledge,
    Announce,
    Append,
    Cancel,
    Delete,
    Instruction,
    Join,
    Note,
    Put,
    Remind,
    Retire,
    Send,
    Spawn,
    Start,
)
from .records import Audit, Pending, Registration, Timer
from .routing import EVENTS, Policy, check_permission, why_not_join


class TurnWriter:
    """Writes, and lists what the router must set going once the transaction has committed."""

    def __init__(self, txn: Txn, policy: Policy, depths: dict[str, int], bound: int) -> None:
        self._txn = txn
        self._policy = policy
        self._depths = depths
        self._bound = bound
        self._now = time.time()
        self._number = r.COUNTERS.get(txn, "number") or 0
        self._actors: dict[str, Registration | None] = {}
        self.mailed: dict[str, Registration] = {}
        self.emptied: list[str] = []
        self.retired: list[str] = []
        self.started: dict[str, tuple[Pending, Registration]] = {}
        self.timers: dict[str, Timer] = {}
        self.audits: list[Audit] = []

    def close(self) -> None:
        r.COUNTERS.put(self._txn, "number", self._number)

    def actor(self, address: str) -> Registration | None:
        if address not in self._actors:
            self._actors[address] = r.ACTORS.get(self._txn, address)
        return self._actors[address]

    def register(self, actor: Registration) -> None:
        r.ACTORS.put(self._txn, actor.address, actor)
        r.RUN_ACTORS.put(self._txn, f"{actor.run}|{actor.address}", actor.address)
        self._actors[actor.address] = actor

    def first_time(self, key: str) -> bool:
        """Whether an idempotency key is new. It is not afterwards."""
        if r.REQUESTS.get(self._txn, key) is not None:
            return False
        r.REQUESTS.put(self._txn, key, self._now)
        return True

    def acknowledge(self, me: Registration, key: str, state: bytes | None) -> None:
        if r.MAIL.delete(self._txn, key) and me.address in self._depths:
            self._depths[me.address] -= 1
        if state is not None:
            r.STATES.put(self._txn, me.address, state)

    def carry_out(self, me: Registration, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Send():
                    self._send(me, instruction)
                case Start():
                    self._start(me, instruction)
                case Remind(slot=slot):
                    key = self._empty(me, slot)
                    envelope = self._own(me, instruction.body, instruction.data, slot=slot)
                    self.timers[key] = Timer(self._now + instruction.seconds, envelope)
                    r.TIMERS.put(self._txn, key, self.timers[key])
                case Cancel(slot=slot):
                    self._empty(me, slot)
                case Spawn():
                    self._spawn(me, instruction)
                case Retire(address):
                    self._retire(address)
                case Acknowledge():
                    self._take_out(me, instruction)
                case Delete(table, key):
                    table.delete(self._txn, key)
                case Announce():
                    self._announce(me, instruction)
                case Join():
                    self._join(me, instruction)
                case Put():
                    instruction.table.put_encoded(self._txn, instruction.key, instruction.data)
                case Append():
                    table = instruction.table
                    number = (r.COUNTERS.get(self._txn, table.name) or 0) + 1
                    r.COUNTERS.put(self._txn, table.name, number)
                    table.put_encoded(self._txn, numbered(number), instruction.data)
                case Note(outcome, topic, summary, ref, run):
                    self.note(me, outcome, topic, summary, ref, run)

    def finish(self, pending: Pending, result: Body, data: bytes) -> None:
        """Turn an effect's result into mail, unless it was cancelled or replaced meanwhile."""
        current, owner = r.EFFECTS.get(self._txn, pending.key), self.actor(pending.owner)
        if owner and current and current.id == pending.id:
            r.EFFECTS.delete(self._txn, pending.key)
            self._admit(owner, self._own(owner, result, data, pending.id, pending.slot))

    def fire(self, key: str, id: str) -> None:
        timer = r.TIMERS.get(self._txn, key)
        if timer and timer.envelope.id == id and (owner := self.actor(timer.envelope.recipient)):
            r.TIMERS.delete(self._txn, key)
            self._admit(owner, replace(timer.envelope, time=self._now))

    def bury(self, me: Registration, key: str, envelope: Envelope, error: str) -> None:
        self.acknowledge(me, key, None)
        r.DEAD.put(self._txn, f"{me.run}|{envelope.id}", r.DeadLetter(envelope, error))
        self._audit(envelope, "dead", error, {"role": me.card.role})
        self._tell_sender(envelope, Refused(f"{me.address} crashed on every try: {error}"))

    def escalate(self, me: Registration, error: str) -> None:
        if supervisor := self.actor(me.supervisor):
            body = Escalation(me.address, headline(error, 500))
            self._admit(supervisor, self._own(supervisor, body, encode(body)))

    def redeliver(self, run: str) -> None:
        """Give dead letters back to the actors that have no supervisor to make up for them."""
        for key, letter in list(r.DEAD.items(self._txn, f"{run}|")):
            if (actor := self.actor(letter.envelope.recipient)) and not actor.supervisor:
                r.DEAD.delete(self._txn, key)
                self._admit(actor, letter.envelope)

    def note(
        self, me: Registration, outcome: str, topic: str, summary: str, ref: str = "", run: str = ""
    ) -> None:
        self._record(
            Audit(
                time=self._now,
                outcome=outcome,
                sender=me.address,
                recipient=ROUTER,
                topic=topic,
                summary=headline(summary, 200),
                ref=ref,
                run=me.run or run,
                branch=me.branch,
                data={"role": me.card.role},
            )
        )

    def _take_out(self, me: Registration, done: Acknowledge) -> None:
        said = r.REPLIES.get(self._txn, done.answer) if done.answer else None
        if said and said.holds(Refused) and said.open(Refused).code != NotFound.code:
            return
        for key, envelope in list(r.MAIL.items(self._txn, f"{me.address}|")):
            if envelope.id in done.ids:
                self.acknowledge(me, key, None)

    def _announce(self, me: Registration, said: Announce) -> None:
        audit = Audit(
            time=self._now,
            outcome=r.EVENT,
            sender=me.address,
            recipient=EVERYONE,
            topic=said.type,
            summary=headline(clean(said.text), 300),
            run=me.run or said.run,
            branch=said.branch or me.branch,
            data=said.data,
        )
        self._record(audit)
        event = self.audits[-1].event()
        subscribers = {
            member
            for key, member in r.GROUPS.items(self._txn, EVENTS)
            if fnmatch.fnmatchcase(said.type, key[len(EVENTS) :].partition("|")[0])
        }
        for actor in filter(None, map(self.actor, sorted(subscribers - {me.address}))):
            envelope = replace(self._own(actor, event, encode(event)), run=audit.run)
            if self._depth(actor.address) >= self._bound:
                self._audit(envelope, "refused", f"The mailbox of {actor.address} is full.")
            elif actor.run in ("", audit.run):
                self._admit(actor, envelope)

    def _send(self, me: Registration, send: Send) -> None:
        envelope = Envelope(
            id=send.id or new_id(),
            time=self._now,
            sender=me.address,
            recipient=send.to,
            kind=send.kind or send.body.KIND,
            topic=send.topic,
            body=send.data,
            ref=send.ref,
            summary=send.summary,
            run=me.run or send.run,
            branch=me.branch,
            priority=send.priority,
            answers=send.answers,
        )
        address = self._policy(envelope)
        if address == EVERYONE:
            members = r.RUN_ACTORS.values(self._txn, f"{envelope.run}|")
        elif address.startswith("#"):
            members = r.GROUPS.values(self._txn, f"{address}|")
        else:
            routed = envelope if address == send.to else replace(envelope, recipient=address)
            self._pass(me, routed, send.awaited)
            return
        if not members:
            self._refuse(envelope, Refused(f"Nobody is in {address}.", code=NotFound.code))
        for member in members:
            if member != me.address:
                copy = replace(envelope, id=new_id(), recipient=member, copy_of=envelope.id)
                self._pass(me, copy)

    def _pass(self, sender: Registration, envelope: Envelope, awaited: bool = False) -> None:
        recipient = self.actor(envelope.recipient)
        if recipient is None:
            self._refuse(
                envelope, Refused(f"There is no agent {envelope.recipient}.", code=NotFound.code)
            )
        elif refusal := check_permission(sender, recipient, envelope):
            self._refuse(envelope, refusal)
        elif not envelope.answers and self._depth(recipient.address) >= self._bound:
            full = f"The mailbox of {recipient.address} is full ({self._bound} envelopes)."
            self._refuse(envelope, Refused(full, "Try again later."))
        elif recipient.run and recipient.run != envelope.run:
            self._admit(recipient, replace(envelope, run=recipient.run))
        else:
            self._admit(recipient, envelope, awaited)

    def _refuse(self, envelope: Envelope, refusal: Refused) -> None:
        self._audit(envelope, "refused", refusal.reason)
        self._tell_sender(envelope, refusal, at_once=True)

    def _tell_sender(self, envelope: Envelope, refusal: Refused, at_once: bool = False) -> None:
        if not envelope.holds(Refused) and (sender := self.actor(envelope.sender)):
            # A group's sender outside hears of no single member that it could not reach.
            if envelope.copy_of and sender.behaviour in (r.PERSON, r.OUTSIDE):
                return
            answers = envelope.copy_of or envelope.id
            self._admit(sender, self._own(sender, refusal, encode(refusal), answers), at_once)

    def _admit(self, recipient: Registration, envelope: Envelope, at_once: bool = False) -> None:
        self._audit(envelope, "delivered", envelope.summary)
        outside = recipient.behaviour in (r.PERSON, r.OUTSIDE)
        if (
            (outside or at_once)
            and envelope.answers
            and not r.REPLIES.get(self._txn, envelope.answers)
        ):
            r.REPLIES.put(self._txn, envelope.answers, envelope)
        if outside:
            # A caller has its refusal `at_once`. A person reads notices in the audit trail.
            written = envelope.topic == TEXT and not envelope.answers
            if at_once or (recipient.behaviour == r.PERSON and not written):
                return
        self._depths[recipient.address] = self._depth(recipient.address) + 1
        urgency = Priority.CRITICAL - envelope.priority
        r.MAIL.put(self._txn, f"{recipient.address}|{urgency}{numbered(self._number)}", envelope)
        self.mailed[recipient.address] = recipient

    def _depth(self, address: str) -> int:
        if address not in self._depths:
            self._depths[address] = sum(1 for _ in r.MAIL.items(self._txn, f"{address}|"))
        return self._depths[address]

    def _own(
        self, to: Registration, body: Body, data: bytes, answers: str = "", slot: str = ""
    ) -> Envelope:
        """An envelope from the router itself."""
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
        )

    def _start(self, me: Registration, start: Start) -> None:
        key, topic = self._empty(me, start.slot), topic_of(type(start.request))
        pending = Pending(new_id(), me.address, me.run, start.slot, topic, start.data)
        r.EFFECTS.put(self._txn, key, pending)
        self.started[key] = (pending, me)
        self.note(me, "started", topic, start.request.summary())

    def _empty(self, me: Registration, slot: str) -> str:
        key = r.slot_key(me.run, me.address, slot)
        self.started.pop(key, None)
        self.timers.pop(key, None)
        if r.EFFECTS.delete(self._txn, key) or r.TIMERS.delete(self._txn, key):
            self.emptied.append(key)
        else:  # Its result may already be in the mailbox.
            for mail_key, envelope in list(r.MAIL.items(self._txn, f"{me.address}|")):
                if envelope.slot == slot:
                    self.acknowledge(me, mail_key, None)
        return key

    def _spawn(self, me: Registration, spawn: Spawn) -> None:
        run = me.run or spawn.run
        present = self.actor(spawn.address)
        if "spawn" not in me.card.capabilities or (present and present.run != run):
            self.note(me, "refused", "spawn", f"{me.address} may not start {spawn.address}.")
            return
        supervisor = "" if me.behaviour == r.PERSON or spawn.top else me.address
        fresh = Registration(
            spawn.address, spawn.behaviour, spawn.card, run, spawn.branch, supervisor
        )
        self.register(replace(fresh, supervisor=present.supervisor) if present else fresh)

    def _retire(self, address: str) -> None:
        if not (actor := self.actor(address)):
            return
        for table in (r.EFFECTS, r.TIMERS):
            for key, _ in list(table.items(self._txn, r.slot_key(actor.run, address, ""))):
                self._empty(actor, key.rpartition("|")[2])
        for key, envelope in list(r.MAIL.items(self._txn, f"{address}|")):
            self.acknowledge(actor, key, None)
            if envelope.kind == Kind.QUERY:
                self._tell_sender(envelope, Refused(f"{address} was detached."))
        for key, member in list(r.GROUPS.items(self._txn)):
            if member == address:
                r.GROUPS.delete(self._txn, key)
        r.ACTORS.delete(self._txn, address)
        r.RUN_ACTORS.delete(self._txn, f"{actor.run}|{address}")
        self._actors[address] = None
        self.retired.append(address)

    def _join(self, me: Registration, join: Join) -> None:
        member = join.member or me.address
        if why := why_not_join(me, join.group, member):
            self.note(me, "refused", "join", why)
        elif join.leave:
            r.GROUPS.delete(self._txn, f"{join.group}|{member}")
        else:
            r.GROUPS.put(self._txn, f"{join.group}|{member}", member)

    def _audit(
        self, envelope: Envelope, outcome: str, summary: str, data: Facts | None = None
    ) -> None:
        self._record(
            Audit(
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

    def _record(self, audit: Audit) -> None:
        self._number += 1
        audit, key = replace(audit, number=self._number), numbered(self._number)
        r.AUDIT.put(self._txn, key, audit)
        if audit.run:
            r.TRAIL.put(self._txn, f"{audit.run}|{key}", audit.number)
        self.audits.append(audit)
