"""Being an actor from outside: sending, receiving, groups, and content by reference."""

import re
from collections import defaultdict
from itertools import islice
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import Meta

from ....actors.agents.steers import announce_read
from ....actors.board.mail import require_party
from ....actors.board.mail_records import MAILS
from ....actors.board.messages import receipts_in
from ....actors.board.tasks.records import TASKS
from ....actors.kernel import documents
from ....actors.kernel.envelope import TEXT, Envelope, Kind, Priority, UntypedBody
from ....actors.kernel.instructions import Acknowledge, Instruction, Join, Note, Send, answer
from ....actors.kernel.kernel import answer_to
from ....actors.kernel.records import ACTORS, GROUPS, HUMAN, MAIL, REPLIES, REQUESTS
from ....actors.kernel.routing import why_not_join
from ....storage.content import trees
from ....storage.db.database import Txn
from ....storage.errors import Denied, Error, NotFound
from ...client import Message
from ...config.masking import MASK
from ...home import roster
from ..base import Caller, Operation, Wait
from ..finding import open_snapshot
from ..paging import Page, Paged, page_by_position

MAX_CONTENT = 16 << 20
MAX_GROUPS = 1000
# Fields of the runtime's own documents that hold settings, or text in which no mask can be put.
OWNERS_FIELDS = {"settings", "setup", "cards", "adjustments", "team", "patch_base64"}


def message_of(envelope: Envelope) -> Message:
    data = envelope.data
    return Message(
        id=envelope.id,
        time=envelope.time,
        sender=envelope.sender,
        kind=envelope.kind,
        topic=envelope.topic,
        text=str(data.get("text", "")),
        data=data,
        ref=envelope.ref,
        run=envelope.run,
        answers=envelope.answers,
    )


class Sent(msgspec.Struct, frozen=True):
    id: str
    reply: str | None = None  # The answer's text, once there is one.
    answer: Message | None = None


def _sent(caller: Caller, id: str, wait: float) -> Sent:
    """Wait for the answer to the message `id`, and return it with the id."""
    reply = caller.kernel.poll(lambda txn: answer_to(txn, id), wait)
    if not reply:
        return Sent(id)
    message = message_of(reply)
    return Sent(id, reply=message.text, answer=message)


class SendMessage(Operation[Sent], frozen=True):
    """Send a message to an address or a `#group`. With `wait`, wait for its answer."""

    ROUTE = "POST /api/messages"
    NEEDS = "gate"
    WAKES = True
    to: str
    text: str = ""
    topic: str = TEXT
    data: dict[str, Any] = {}
    ref: str = ""
    kind: Literal["query", "notify", "decision", "meeting_call", "broadcast"] = "query"
    priority: Literal["low", "normal", "high", "critical"] = "normal"
    wait: Wait = 0

    def perform(self, caller: Caller) -> Sent:
        to = self.to.strip().lower()
        if caller.me.address.startswith(HUMAN):
            with caller.store.read() as txn:
                to = roster.complete_address(txn, to)
        fields = self.data | {"text": self.text} if self.text else self.data
        body = UntypedBody(self.topic, fields)
        priority = Priority[self.priority.upper()]
        send = Send(to, body, self.ref, priority=priority, kind=Kind(self.kind), id=caller.key)
        caller.kernel.submit(caller.me, [send], caller.key)
        with caller.store.read() as txn:
            answer_to(txn, caller.key)  # This raises if the message was refused.
            recipient = ACTORS.get(txn, to)
        caller.kernel.wake(recipient.run if recipient else "")
        return _sent(caller, caller.key, self.wait)


class AwaitReply(Operation[Sent], frozen=True):
    """Wait for the answer to a message that you sent."""

    ROUTE = "GET /api/messages/{id}"
    NEEDS = "gate"
    WAKES = True
    id: str
    wait: Wait = 0

    def perform(self, caller: Caller) -> Sent:
        reply = caller.kernel.poll(lambda txn: REPLIES.get(txn, self.id), self.wait)
        with caller.store.read() as txn:
            known = REQUESTS.get(txn, self.id) is not None
        if not known or (reply and reply.recipient != caller.me.address):
            raise NotFound(f"You sent no message {self.id!r}.")
        return _sent(caller, self.id, 0) if reply else Sent(self.id)


def inbox_of(txn: Txn, address: str, limit: int | None = None) -> list[Envelope]:
    return [envelope for _, envelope in islice(MAIL.items(txn, f"{address}|"), limit)]


class Receive(Operation[Page[Message]], frozen=True):
    """Fetch your mail, most urgent first. It comes again until it is answered or acknowledged."""

    ROUTE = "GET /api/inbox"
    NEEDS = "gate"
    wait: Wait = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100

    def perform(self, caller: Caller) -> Page[Message]:
        address = caller.me.address
        waiting = caller.kernel.poll(
            lambda txn: inbox_of(txn, address, self.limit) or None, self.wait, recipient=address
        )
        return Page([message_of(envelope) for envelope in waiting or ()])


class Done(msgspec.Struct, frozen=True):
    ok: bool = True


class AcknowledgeMail(Operation[Done], frozen=True):
    """Acknowledge messages, so that they are not given to you again."""

    ROUTE = "POST /api/inbox/acknowledgements"
    NEEDS = "gate"
    ids: list[str]

    def perform(self, caller: Caller) -> Done:
        ids = frozenset(self.ids)
        with caller.store.read() as txn:
            read = [each for each in inbox_of(txn, caller.me.address) if each.id in ids]
        caller.kernel.submit(caller.me, [Acknowledge(ids), *_receipts(caller, read)])
        return Done()


def _receipts(caller: Caller, envelopes: list[Envelope]) -> list[Instruction]:
    """Return what tells the board that the caller has read its messages among `envelopes`."""
    receipts = [receipt for envelope in envelopes for receipt in receipts_in(envelope)]
    if receipts:
        caller.runtime.open_board()
    return [announce_read(receipt) for receipt in receipts]


class ReplyToMessage(Operation[Sent], frozen=True):
    """Answer a message that was sent to you, and acknowledge it in the same commit."""

    ROUTE = "POST /api/inbox/{id}/reply"
    NEEDS = "gate"
    id: str
    text: str = ""
    data: dict[str, Any] = {}
    ref: str = ""

    def perform(self, caller: Caller) -> Sent:
        with caller.store.read() as txn:
            asked = next((e for e in inbox_of(txn, caller.me.address) if e.id == self.id), None)
            repeat = REQUESTS.get(txn, caller.key) is not None
        if asked:
            send = answer(asked, UntypedBody(TEXT, self.data | {"text": self.text}), self.ref)
            send.id = caller.key
            changes: list[Instruction] = [send, Acknowledge(frozenset([asked.id]), send.id)]
            changes += _receipts(caller, [asked])
            caller.kernel.submit(caller.me, changes, caller.key)
        elif not repeat:
            raise NotFound(f"There is no message {self.id!r} waiting for you.")
        return _sent(caller, caller.key, 0)


class Group(msgspec.Struct, frozen=True):
    name: str
    members: list[str]


def _groups(caller: Caller) -> list[Group]:
    members: defaultdict[str, list[str]] = defaultdict(list)
    with caller.store.read() as txn:
        for key, member in GROUPS.items(txn):
            members[key.partition("|")[0]].append(member)
    return [Group(name, held) for name, held in members.items()]


class ListGroups(Paged[Group], frozen=True):
    """List the groups: all of them with the capability `view`, and otherwise your own."""

    ROUTE = "GET /api/groups"
    NEEDS = "gate"

    def perform(self, caller: Caller) -> Page[Group]:
        sees_all = "view" in caller.me.card.capabilities
        seen = (g for g in _groups(caller) if sees_all or caller.me.address in g.members)
        return page_by_position(self, seen)


class JoinGroup(Operation[Done], frozen=True):
    """Join a `#group`, or `leave` it. `#events/PATTERN` brings the events whose type fits."""

    ROUTE = "POST /api/groups"
    NEEDS = "gate"
    group: str
    leave: bool = False

    def perform(self, caller: Caller) -> Done:
        me = caller.me
        group = self.group.strip().lower()
        why_not = why_not_join(me, group, me.address)
        if not group.startswith("#"):
            raise Error(why_not)
        if why_not:
            caller.refuse(Denied(why_not), "join")
        if not self.leave and sum(me.address in g.members for g in _groups(caller)) >= MAX_GROUPS:
            raise Error(f"An agent is in at most {MAX_GROUPS} groups.")
        caller.kernel.submit(me, [Join(group, leave=self.leave)])
        return Done()


class Content(msgspec.Struct, frozen=True):
    ref: str
    content: Any


class Reference(msgspec.Struct, frozen=True):
    ref: str


class ShareContent(Operation[Reference], frozen=True):
    """Store any JSON, and get a reference to send. It is for you and for `readers`. With no
    `readers`, it is for all whose card reads `shared`, as every person's does."""

    ROUTE = "POST /api/content"
    NEEDS = "gate"
    content: Any
    readers: list[str] = []

    def perform(self, caller: Caller) -> Reference:
        readers = (caller.me.address, *(reader.lower() for reader in self.readers))
        caller.store.require_room()
        ref = documents.publish(caller.store, "", "shared", self.content, *readers)
        caller.kernel.submit(caller.me, [Note("shared", "shared", "", ref)])  # Which keeps it.
        return Reference(ref)


class PullContent(Operation[Content], frozen=True):
    """Pull a document, `SNAPSHOT#PATH` or `SNAPSHOT#PATH:FIRST-LAST`, if your card may read it."""

    ROUTE = "GET /api/content"
    NEEDS = "gate"
    ref: str

    def perform(self, caller: Caller) -> Content:
        if file := re.fullmatch(r"(\w+)#(.+?)(?::([0-9]{1,9})-([0-9]{1,9}))?", self.ref, re.S):
            snapshot = open_snapshot(caller, file[1])
            entry = trees.leaf(trees.lookup(caller.store, snapshot.tree, file[2].encode()))
            if not entry:
                raise NotFound(f"Snapshot {snapshot.id} has no file {file[2]}.")
            if entry.size > MAX_CONTENT:
                raise Error(f"{file[2]} is larger than {MAX_CONTENT >> 20} MiB.", "Check it out.")
            lines = trees.content(caller.store, entry).splitlines(keepends=True)
            wanted = lines[max(int(file[3]) - 1, 0) : int(file[4])] if file[3] else lines
            return Content(self.ref, b"".join(wanted).decode(errors="replace"))
        try:
            content, read = documents.pull(caller.store, caller.me, self.ref, object)
        except documents.Withheld as error:
            caller.refuse(error, "content")
        _require_party(caller, read.run)
        caller.kernel.submit(caller.me, [read])
        if not caller.sees_secrets and read.topic != "shared" and isinstance(content, dict):
            fields = cast(dict[str, Any], content)
            content = fields | dict.fromkeys(fields.keys() & OWNERS_FIELDS, MASK)
        return Content(self.ref, content)


def _require_party(caller: Caller, scope: str) -> None:
    """What a worker hands in while it answers a mail is for that mail's two parties."""
    with caller.store.read() as txn:
        task = TASKS.get(txn, scope.removeprefix("task-")) if scope.startswith("task-") else None
        if task and task.meta.mail_id:
            require_party(MAILS.get(txn, task.meta.mail_id), task.meta.mail_id, caller.me.address)
