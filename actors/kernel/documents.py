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

    @property
    def is_for_readers_alone(self) -> bool:
        """Whether its author, who is the first of `readers`, has shared it with others by name."""
        return self.area == "shared" and len(self.readers) > 1


class Withheld(Refusal):
    """The reader may not see this content."""

    code = Denied.code


def publish(store: Store, run: str, area: str, value: object, *readers: str) -> str:
    """Store `value` as a document, and return the reference to it."""
    return store.save(Document(run, area, msgspec.json.encode(value), readers))


def load(store: Store, ref: str, kind: type[T]) -> T:
    """Return a document's content with no check of rights. An actor's reads go through `pull`."""
    return msgspec.json.decode(store.load(ref, Document).content, type=kind)


def pull(store: Store, reader: Registration, ref: str, kind: type[T]) -> tuple[T, Note]:
    """Return content that `reader` may see, and the audit record that the reader must commit."""
    document = _find(store, ref)
    if document is None:
        raise NotFound(f"There is no document {ref[:100]}.")
    if reader.address not in document.readers:
        if document.is_for_readers_alone:
            raise Withheld("That was shared with others.")
        check_may_read(reader, document.run, document.area)
    note = Note("read", document.area, ref=ref, run=document.run)
    return msgspec.json.decode(document.content, type=kind), note


def _find(store: Store, ref: str) -> Document | None:
    """Return the document behind a reference, which may be any text that someone sent."""
    if len(ref) >= 100 or not store.has(ref):
        return None
    try:
        return store.load(ref, Document)
    except msgspec.DecodeError:  # An object of another kind.
        return None


def check_may_read(reader: Registration, run: str, area: str) -> None:
    if reader.run and reader.run != run:
        raise Withheld("That belongs to another run.")
    if not reader.card.may_read(area):
        raise Withheld(
            f"The card of {reader.address} does not let it read {area}.",
            f"It may read: {', '.join(reader.card.reads) or 'only what is shared with it'}.",
        )
