"""Lists come a page at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Annotated, Generic, Protocol, TypeVar

import msgspec

from ...storage.db.database import numbered
from .base import Operation

T = TypeVar("T")


class Page(msgspec.Struct, Generic[T], frozen=True):
    items: list[T]
    next: str | None = None  # Pass it as `after` for the next page.


class Paged(Operation[Page[T]], frozen=True, kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    after: Annotated[str, msgspec.Meta(pattern=r"^(-?[0-9]{1,15}(\.[0-9]{1,9})?)?$")] = ""

    @property
    def start(self) -> float | None:
        return float(self.after) if self.after else None

    @property
    def number(self) -> int:
        """That of the last record of the page before, for records that are numbered."""
        return max(int(self.start or 0), 0)

    @property
    def before(self) -> str:
        """The same as a key, for reading backwards."""
        return numbered(self.number) if self.after else ""


R = TypeVar("R")


def page_by_rank(
    asked: Paged[T], records: Iterable[R], rank: Callable[[R], float]
) -> tuple[list[R], str | None]:
    """The page of `records` in order of `rank`. Equal ranks stay on one page."""
    start = asked.start
    rest = sorted((r for r in records if start is None or rank(r) > start), key=rank)
    if len(rest) <= asked.limit:
        return rest, None
    last = rank(rest[asked.limit - 1])
    taken = [record for record in rest if rank(record) <= last]
    return taken, repr(last) if len(taken) < len(rest) else None


class Numbered(Protocol):
    @property
    def number(self) -> int: ...


N = TypeVar("N", bound=Numbered)


def page_by_number(asked: Paged[T], records: Iterable[N]) -> tuple[list[N], str | None]:
    """The page of `records`, which are in order and begin where it does."""
    found = list(islice(records, asked.limit + 1))
    return found[: asked.limit], str(found[-2].number) if len(found) > asked.limit else None


def page_by_position(asked: Paged[T], records: Iterable[R]) -> tuple[list[R], str | None]:
    """The page of `records` by position, for those that have no number or time of their own."""
    end = asked.number + asked.limit
    found = list(islice(records, asked.number, end + 1))
    return found[: asked.limit], str(end) if len(found) > asked.limit else None


def every(call: Callable[[Paged[T]], Page[T]], asked: Paged[T]) -> Iterator[T]:
    """The items of all its pages."""
    yield from (found := call(asked)).items
    while found.next is not None:
        yield from (found := call(msgspec.structs.replace(asked, after=found.next))).items
