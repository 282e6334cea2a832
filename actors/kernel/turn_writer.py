"""Carrying out turns inside one transaction. Runs in the router's thread."""

from collections.abc import Iterable

from msgspec.structs import replace

from ...storage.db.database import Txn, numbered
from ...storage.errors import NotFound
from ...storage.text import headline
from . import records as r
from .actor import Turn
from .audit import AuditWriter
from .envelope import Body, Crashed, Envelope, Escalation, Kind, Refused, encode, new_id, topic_of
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
from .mailer import Mailer
from .records import PendingEffect, Registration, Timer
from .registry import Registry
from .routing import CRASHES, Policy, why_not_join


class TurnWriter:
    """Writes one commit, and lists what the router must set going once that has succeeded."""

    def __init__(
        self,
        txn: Txn,
        now: float,
        policy: Policy,
        mailbox_depths: dict[str, int],
        mailbox_capacity: int,
    ) -> None:
        self._txn = txn
        self._now = now
        self.actors = Registry(txn)
        self.audit = AuditWriter(txn, self._now)
        self._mailer = Mailer(
            txn,
            self._now,
            self.actors,
            self.audit,
            policy=policy,
            depths=mailbox_depths,
            capacity=mailbox_capacity,
        )
        self.retired: list[str] = []  # Addresses.
        # By slot key.
        self.emptied_slots: list[str] = []
        self.new_effects: dict[str, tuple[PendingEffect, Registration]] = {}
        self.new_timers: dict[str, Timer] = {}

    @property
    def recipients(self) -> dict[str, Registration]:
        """The actors that have new mail, by address."""
        return self._mailer.recipients

    def close(self) -> None:
        self.audit.close()

    def write_request(
        self, caller: Registration, instructions: Iterable[Instruction], key: str
    ) -> None:
        """Carry out a turn of someone outside, unless its idempotency key has been used."""
        if key:
            if r.REQUESTS.get(self._txn, key) is not None:
                return
            r.REQUESTS.put(self._txn, key, self._now)
        self.carry_out(caller, instructions)

    def write_turn(self, actor: Registration, mail_key: str, turn: Turn) -> None:
        """Take the envelope out of the mailbox, save the state, and carry out the instructions."""
        self._mailer.remove(actor.address, mail_key)
        if turn.state is not None:
            r.STATES.put(self._txn, actor.address, turn.state)
        self.carry_out(actor, turn.instructions)

    def carry_out(self, actor: Registration, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            match instruction:
                case Send():
                    self._mailer.send(actor, instruction)
                case Start():
                    self._start_effect(actor, instruction)
                case Remind():
                    self._set_timer(actor, instruction)
                case Cancel(slot):
                    self._empty_slot(actor, slot)
                case Spawn():
                    self._spawn(actor, instruction)
                case Retire(address):
                    self._retire(address)
                case Acknowledge():
                    self._acknowledge(actor, instruction)
                case Delete(table, key):
                    table.delete(self._txn, key)
                case Announce():
                    self._mailer.publish(self.audit.event(actor, instruction).event())
                case Join():
                    self._join(actor, instruction)
                case Put():
                    instruction.table.put_encoded(self._txn, instruction.key, instruction.data)
                case Append():
                    table = instruction.table
                    number = (r.COUNTERS.get(self._txn, table.name) or 0) + 1
                    r.COUNTERS.put(self._txn, table.name, number)
                    table.put_encoded(self._txn, numbered(number), instruction.data)
                case Note(outcome, topic, summary, ref, run):
                    self.audit.note(actor, outcome, topic, summary, ref, run)

    def finish_effect(self, pending: PendingEffect, result: Body, data: bytes) -> None:
        """Turn an effect's result into mail, unless it was cancelled or replaced meanwhile."""
        in_slot = r.EFFECTS.get(self._txn, pending.key)
        owner = self.actors.get(pending.owner)
        if owner and in_slot and in_slot.id == pending.id:
            r.EFFECTS.delete(self._txn, pending.key)
            envelope = self._mailer.from_router(
                owner, result, data, pending.id, pending.slot, pending.about
            )
            self._mailer.deliver(owner, envelope)

    def fire_timer(self, key: str, envelope_id: str) -> None:
        """Turn a timer into mail, unless it was cancelled or replaced meanwhile."""
        timer = r.TIMERS.get(self._txn, key)
        if timer is None or timer.envelope.id != envelope_id:
            return
        if owner := self.actors.get(timer.envelope.recipient):
            r.TIMERS.delete(self._txn, key)
            self._mailer.deliver(owner, replace(timer.envelope, time=self._now))

    def make_dead_letter(
        self, actor: Registration, mail_key: str, envelope: Envelope, error: str
    ) -> None:
        """Set aside an envelope that keeps crashing its recipient, and tell its sender."""
        self._mailer.remove(actor.address, mail_key)
        r.DEAD.put(self._txn, f"{actor.run}|{envelope.id}", r.DeadLetter(envelope, error))
        self.audit.envelope(envelope, "dead", error, {"role": actor.card.role})
        self._mailer.bounce(envelope, Refused(f"{actor.address} crashed: {error}"))

    def report_crash(
        self, actor: Registration, envelope: Envelope, error: str, dead_letter: bool
    ) -> None:
        """Tell the other actors in `CRASHES` that an actor has crashed on an envelope.

        An actor that loses the result of one piece of work is told too, to go on with the rest.
        """
        bare = replace(envelope, body=b"{}")
        body = Crashed(actor.address, actor.run, bare, headline(error, 500), dead_letter)
        told = set(r.GROUPS.values(self._txn, f"{CRASHES}|")) - {actor.address}
        if dead_letter and envelope.slot and envelope.about:
            told.add(actor.address)
        for address in sorted(told):
            if member := self.actors.get(address):
                self._mailer.deliver(member, self._mailer.from_router(member, body, encode(body)))

    def escalate(self, actor: Registration, error: str) -> None:
        """Tell an actor's parent, if it has one, that the actor keeps crashing."""
        if parent := self.actors.get(actor.parent):
            body = Escalation(actor.address, headline(error, 500))
            envelope = self._mailer.from_router(parent, body, encode(body))
            self._mailer.deliver(parent, envelope)

    def redeliver(self, run: str) -> None:
        """Give dead letters back to the actors that have no parent to make up for them."""
        for key, letter in list(r.DEAD.items(self._txn, f"{run}|")):
            recipient = self.actors.get(letter.envelope.recipient)
            if recipient and not recipient.parent:
                r.DEAD.delete(self._txn, key)
                self._mailer.deliver(recipient, letter.envelope)

    def _start_effect(self, owner: Registration, start: Start) -> None:
        self._empty_slot(owner, start.slot)
        pending = PendingEffect(
            id=new_id(),
            owner=owner.address,
            run=owner.run,
            slot=start.slot,
            topic=topic_of(type(start.request)),
            request=start.data,
            about=start.about,
        )
        r.EFFECTS.put(self._txn, pending.key, pending)
        self.new_effects[pending.key] = (pending, owner)
        self.audit.note(owner, "started", pending.topic, start.request.summary())

    def _set_timer(self, owner: Registration, remind: Remind) -> None:
        self._empty_slot(owner, remind.slot)
        envelope = self._mailer.from_router(owner, remind.body, remind.data, slot=remind.slot)
        timer = Timer(self._now + remind.seconds, envelope)
        key = r.slot_key(owner.run, owner.address, remind.slot)
        r.TIMERS.put(self._txn, key, timer)
        self.new_timers[key] = timer

    def _empty_slot(self, owner: Registration, slot: str) -> None:
        key = r.slot_key(owner.run, owner.address, slot)
        self.new_effects.pop(key, None)
        self.new_timers.pop(key, None)
        if r.EFFECTS.delete(self._txn, key) or r.TIMERS.delete(self._txn, key):
            self.emptied_slots.append(key)
        else:  # Its result may already be in the mailbox.
            for mail_key, envelope in self._mailer.mailbox(owner.address):
                if envelope.slot == slot:
                    self._mailer.remove(owner.address, mail_key)

    def _spawn(self, spawner: Registration, spawn: Spawn) -> None:
        run = spawner.run or spawn.run
        existing = self.actors.get(spawn.address)
        if "spawn" not in spawner.card.capabilities or (existing and existing.run != run):
            why = f"{spawner.address} may not start {spawn.address}."
            self.audit.note(spawner, "refused", "spawn", why)
            return
        if existing:
            parent = existing.parent
        elif spawn.parent is not None:
            parent = spawn.parent
        elif spawner.behaviour == r.PERSON:
            parent = ""
        else:
            parent = spawner.address
        child = Registration(
            address=spawn.address,
            behaviour=spawn.behaviour,
            card=spawn.card,
            run=run,
            branch=spawn.branch,
            parent=parent,
        )
        self.actors.add(child)

    def _retire(self, address: str) -> None:
        actor = self.actors.get(address)
        if actor is None:
            return
        for table in (r.EFFECTS, r.TIMERS):
            for key, _ in list(table.items(self._txn, r.slot_key(actor.run, address, ""))):
                self._empty_slot(actor, key.rpartition("|")[2])
        for mail_key, envelope in self._mailer.mailbox(address):
            self._mailer.remove(address, mail_key)
            if envelope.kind == Kind.QUERY:
                self._mailer.bounce(envelope, Refused(f"{address} was detached."))
        for key, member in list(r.GROUPS.items(self._txn)):
            if member == address:
                r.GROUPS.delete(self._txn, key)
        self.actors.remove(actor)
        self.retired.append(address)

    def _acknowledge(self, actor: Registration, acknowledge: Acknowledge) -> None:
        reply = r.REPLIES.get(self._txn, acknowledge.answer) if acknowledge.answer else None
        if reply and reply.holds(Refused) and reply.open(Refused).code != NotFound.code:
            return
        for mail_key, envelope in self._mailer.mailbox(actor.address):
            if envelope.id in acknowledge.ids:
                self._mailer.remove(actor.address, mail_key)

    def _join(self, actor: Registration, join: Join) -> None:
        member = join.member or actor.address
        if why := why_not_join(actor, join.group, member):
            self.audit.note(actor, "refused", "join", why)
        elif join.leave:
            r.GROUPS.delete(self._txn, f"{join.group}|{member}")
        else:
            r.GROUPS.put(self._txn, f"{join.group}|{member}", member)
