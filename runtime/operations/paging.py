"""Lists come a page at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Annotated, Generic, Protocol, TypeVar

import msgspec

from ...storage.db.database import numbered
from .base import Operation


class Numbered(Protocol):
    @property
    def number(self) -> int: ...


T = TypeVar("T")
R = TypeVar("R")
N = TypeVar("N", bound=Numbered)


class Page(msgspec.Struct, Generic[T], frozen=True):
    items: list[T]
    next: str | None = None  # Pass it as `after` for the next page.


class Paged(Operation[Page[T]], frozen=True, kw_only=True):
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    after: Annotated[str, msgspec.Meta(pattern=r"^(-?[0-9]{1,15}(\.[0-9]{1,9})?)?$")] = ""

    @property
    def after_rank(self) -> float | None:
        """The rank of the previous page's last record."""
        return float(self.after) if self.after else None

    @property
    def after_number(self) -> int:
        """The number, or the position, of the previous page's last record."""
        return max(int(self.after_rank or 0), 0)

    @property
    def before_key(self) -> str:
        """`after_number` as a key, for reading backwards."""
        return numbered(self.after_number) if self.after else ""


def page_by_rank(request: Paged[T], records: Iterable[R], rank: Callable[[R], float]) -> Page[R]:
    """Return the page of `records` in order of `rank`. Equal ranks stay on one page."""
    start = request.after_rank
    rest = sorted((record for record in records if start is None or rank(record) > start), key=rank)
    if len(rest) <= request.limit:
        return Page(rest)
    last_rank = rank(rest[request.limit - 1])
    items = [record for record in rest if rank(record) <= last_rank]
    return Page(items, repr(last_rank) if len(items) < len(rest) else None)


def page_by_number(request: Paged[T], records: Iterable[N]) -> Page[N]:
    """Return the page of `records`, which are in order and begin where the page does."""
    items = list(islice(records, request.limit + 1))
    if len(items) <= request.limit:
        return Page(items)
    items.pop()
    return Page(items, str(items[-1].number))


def page_by_position(request: Paged[T], records: Iterable[R]) -> Page[R]:
    """Return the page of `records` that have no number or time of their own."""
    end = request.after_number + request.limit
    items = list(islice(records, request.after_number, end + 1))
    return Page(items[: request.limit], str(end) if len(items) > request.limit else None)


def every(call: Callable[[Paged[T]], Page[T]], request: Paged[T]) -> Iterator[T]:
    """Yield the items of all the request's pages."""
    page = call(request)
    yield from page.items
    while page.next is not None:
        page = call(msgspec.structs.replace(request, after=page.next))
        yield from page.items
