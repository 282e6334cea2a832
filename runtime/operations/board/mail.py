"""Mail, and a person's notifications."""

import heapq
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.mail import BOXES, MAILS, THREADS, UNREAD, Mail, require_party
from ....actors.board.records import NUMBERS, Prose, Word
from ....actors.board.tasks.entries import EVERYONE, NOTICES, SEEN, Notice
from ....actors.kernel.instructions import Put
from ....actors.kernel.records import HUMAN
from ....storage.db.database import Txn
from ..base import Caller, Operation
from ..paging import Page, Paged, page_by_number


class Posted(msgspec.Struct, frozen=True):
    id: str
    to: str
    thread: str
    kind: str
    corrected: bool  # `to` was not the other party of the thread, whom a reply always goes to.


class SendMail(Operation[Posted], frozen=True):
    """Send a mail. A new one is a request, and a reply a notice, unless `kind` says otherwise."""

    ROUTE = "POST /api/mail"
    NEEDS = "board"
    to: Word = ""
    title: Annotated[str, Meta(max_length=300)] = ""
    text: Prose = ""
    kind: Literal["request", "notice"] | None = None
    in_reply_to: Word | None = None

    def perform(self, caller: Caller) -> Posted:
        asked = m.SendMail(
            to=self.to,
            title=self.title,
            text=self.text,
            kind=self.kind,
            in_reply_to=self.in_reply_to or "",
        )
        id, named = caller.propose(asked).id, self.to.strip().lower().removeprefix("@")
        with caller.store.read() as txn:
            mail = MAILS.find(txn, id, "mail")
        return Posted(
            id,
            mail.to,
            mail.thread,
            mail.kind,
            bool(named) and mail.to not in (named, HUMAN + named),
        )


class Mailbox(Page[Mail], frozen=True, kw_only=True):
    unread: int


def _unread(txn: Txn, who: str) -> int:
    return sum(1 for _ in UNREAD.items(txn, f"{who}|"))


class ListMail(Paged[Mail], frozen=True, kw_only=True):
    """List the mail that you sent and were sent, newest first."""

    ROUTE = "GET /api/mail"
    NEEDS = "board"
    unread: bool = False

    def perform(self, caller: Caller) -> Mailbox:
        me = caller.me.address
        with caller.store.read() as txn:
            ids = (UNREAD if self.unread else BOXES).backwards(txn, f"{me}|", self.before)
            mails = (MAILS.find(txn, id, "mail") for id in ids)
            return Mailbox(*page_by_number(self, mails), unread=_unread(txn, me))


class ShowMail(Operation[Page[Mail]], frozen=True):
    """Show the whole thread of a mail, to its two parties."""

    ROUTE = "GET /api/mail/{id}"
    NEEDS = "board"
    id: str

    def perform(self, caller: Caller) -> Page[Mail]:
        with caller.store.read() as txn:
            mail = require_party(MAILS.get(txn, self.id.lower()), self.id, caller.me.address)
            return Page(
                [MAILS.find(txn, id, "mail") for id in THREADS.values(txn, f"{mail.thread}|")]
            )


class ReadMail(Operation[m.Committed], frozen=True):
    """Mark the thread of a mail as read."""

    ROUTE = "POST /api/mail/{id}/read"
    NEEDS = "board"
    id: Word

    def perform(self, caller: Caller) -> m.Committed:
        return caller.propose(m.ReadMail(id=self.id))


class Notices(Page[Notice], frozen=True, kw_only=True):
    seen: int  # Those with a higher number are new.
    unread_mail: int


class ListNotices(Paged[Notice], frozen=True):
    """List your notifications, newest first."""

    ROUTE = "GET /api/notifications"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Notices:
        me = caller.me.address
        with caller.store.read() as txn:
            both = (NOTICES.backwards(txn, f"{who}|", self.before) for who in (me, EVERYONE))
            found = page_by_number(self, heapq.merge(*both, key=lambda notice: -notice.number))
            return Notices(*found, seen=SEEN.get(txn, me) or 0, unread_mail=_unread(txn, me))


class SeeNotices(Operation[m.Committed], frozen=True):
    """Mark your notifications as seen, up to a number or else all."""

    ROUTE = "POST /api/notifications/seen"
    NEEDS = "view"
    number: Annotated[int, Meta(ge=0, le=10**15)] | None = None

    def perform(self, caller: Caller) -> m.Committed:
        with caller.store.read() as txn:
            newest = NUMBERS.get(txn, "notice") or 0
        number = newest if self.number is None else min(self.number, newest)
        caller.kernel.submit(caller.me, [Put(SEEN, caller.me.address, number)])
        return m.Committed("", number)
