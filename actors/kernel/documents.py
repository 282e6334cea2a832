"""Content that envelopes refer to. A document carries its area, and a card lists its areas."""

from typing import TypeVar

import msgspec

from ...storage.store import Store
from .envelope import Refusal
from .instructions import Note
from .records import Registration

T = TypeVar("T")


class Document(msgspec.Struct, frozen=True, tag="document"):
    run: str
    area: str
    content: bytes  # JSON.


def publish(store: Store, run: str, area: str, value: object) -> str:
    return store.save(Document(run, area, msgspec.json.encode(value)))


def load(store: Store, ref: str, kind: type[T]) -> T:
    """For the runtime's own use. An agent's reads go through `pull`."""
    return msgspec.json.decode(store.load(ref, Document).content, type=kind)


def pull(store: Store, reader: Registration, ref: str, kind: type[T]) -> tuple[T, Note]:
    """The content, and the audit record that the reader must commit."""
    try:
        document = store.load(ref, Document)
    except msgspec.DecodeError as error:
        raise Refusal(f"{ref} is not a document.") from error
    if reader.run and reader.run != document.run:
        raise Refusal(f"{ref} belongs to another run.")
    if not reader.card.may_read(document.area):
        raise Refusal(f"The card of {reader.address} does not let it read {document.area}.")
    note = Note("read", document.area, ref=ref, run=document.run)
    return msgspec.json.decode(document.content, type=kind), note
