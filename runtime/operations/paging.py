"""Lists come a page at a time."""

from collections.abc import Callable, Iterable
from typing import Annotated, Generic, TypeVar

import msgspec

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


R = TypeVar("R")


def page(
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
