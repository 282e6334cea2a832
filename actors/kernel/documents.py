"""Content that envelopes refer to. A document carries its area, and a card lists its areas."""

from typing import TypeVar

import msgspec

from ...storage.db.store import Store
from ...storage.errors import Denied, NotFound
from .envelope import Refusal
from .instructions import Note
from .records import Registration

T = TypeVar("T")


class Document(msgspec.Struct, frozen=True, tag="document"):
    run: str
    area: str
    content: bytes  # JSON.
    readers: tuple[str, ...] = ()  # Who else may pull it.


def publish(store: Store, run: str, area: str, value: object, *readers: str) -> str:
    return store.save(Document(run, area, msgspec.json.encode(value), readers))


def load(store: Store, ref: str, kind: type[T]) -> T:
    """For the runtime's own use. An agent's reads go through `pull`."""
    return msgspec.json.decode(store.load(ref, Document).content, type=kind)


def pull(store: Store, reader: Registration, ref: str, kind: type[T]) -> tuple[T, Note]:
    """The content, and the audit record that the reader must commit."""
    try:
        document = store.load(ref, Document) if len(ref) < 100 and store.has(ref) else None
    except msgspec.DecodeError:
        document = None
    if document is None:
        raise NotFound(f"There is no document {ref[:100]}.")
    if reader.address not in document.readers:
        check_may_read(reader, document.run, document.area)
    note = Note("read", document.area, ref=ref, run=document.run)
    return msgspec.json.decode(document.content, type=kind), note


class Withheld(Refusal):
    code = Denied.code


def check_may_read(reader: Registration, run: str, area: str) -> None:
    if reader.run and reader.run != run:
        raise Withheld("That belongs to another run.")
    if not reader.card.may_read(area):
        raise Withheld(
            f"The card of {reader.address} does not let it read {area}.",
            f"It may read: {', '.join(reader.card.reads) or 'only what is shared with it'}.",
        )
