"""One request for a page: who asks, for what, and the frame that every page has."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from ...actors.kernel.records import COUNTERS
from ...storage.errors import Error
from ..operations.base import Caller, Operation
from ..operations.board.mail import ListNotices
from ..operations.catalog import build
from ..operations.names import Names
from ..operations.paging import Paged, every
from ..operations.runs.approvals import ListApprovals
from ..operations.runs.waiting import ListWaiting
from .rendering import gist, render

T = TypeVar("T")
View = Callable[..., str | bytes]  # Bytes are a download.
VIEWS: dict[str, View] = {}
NOTIFICATION_LENGTH = 300


def view(*paths: str) -> Callable[[View], View]:
    """Register a function for `paths`. It gets a `Visit`, and the path's `{names}` as keywords."""

    def register(function: View) -> View:
        VIEWS.update(dict.fromkeys(paths, function))
        return function

    return register


def url(path: str, /, **query: object) -> str:
    """Return `path` with the fields of `query` that are not empty."""
    encoded = urlencode({name: value for name, value in query.items() if value}, safe="/,")
    return f"{path}?{encoded}" if encoded else path


def names_for(caller: Caller) -> Names:
    """Return the titles that the caller may read."""
    may_view = "view" in caller.me.card.capabilities
    return Names(caller.store if may_view else None, caller.masked)


def plain_text(caller: Caller, text: str) -> str:
    """Return any text as a browser's notification shows it."""
    return gist(text, names_for(caller), NOTIFICATION_LENGTH)


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """What came of an operation that a page can do without: its result, or else its error."""

    result: T | None = None
    error: Error | None = None


@dataclass
class Visit:
    """What a view works with: the caller's operations, the query, and the templates."""

    caller: Caller
    path: str
    query: Mapping[str, str]

    def __post_init__(self) -> None:
        # Taken before anything is read, so the page hears of all that it does not show.
        with self.caller.store.read() as txn:
            self.cursor = COUNTERS.get(txn, "number") or 0

    def perform(self, operation: Operation[T]) -> T:
        return self.caller.perform(operation)

    def attempt(self, operation: Operation[T]) -> Attempt[T]:
        try:
            return Attempt(result=self.perform(operation))
        except Error as error:
            return Attempt(error=error)

    def perform_with_query(self, kind: type[Operation[T]], *names: str, **fields: object) -> T:
        """Perform an operation of `fields` and the query's `names`, checked as the API does."""
        from_query = {name: self.query[name] for name in names if self.query.get(name)}
        return self.perform(build(kind, from_query | fields, strict=False))

    def all_items(self, operation: Paged[T]) -> list[T]:
        return list(every(self.perform, operation))

    def get(self, name: str) -> str:
        return self.query.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        text = self.get(name)
        if text and not re.fullmatch(r"[0-9]{1,9}", text):
            raise Error(f"{name} must be a number.")
        return int(text or default)

    def link(self, **changes: object) -> str:
        """Return this page's URL, with `changes` to its query."""
        return url(self.path, **{**self.query, **changes})

    def can(self, capability: str) -> bool:
        return capability in self.caller.me.card.capabilities

    def part(self, template: str, **values: Any) -> str:
        """Render a template that has no frame, for a script to put into a page."""
        names = names_for(self.caller)
        return render(template, names, visit=self, can=self.can, url=url, **values)

    def page(self, template: str, **values: Any) -> str:
        """Render a template with what the frame of every page shows."""
        return self.part(
            template,
            approvals=self.perform(ListApprovals(limit=20)).items,
            needs_you=self.all_items(ListWaiting(limit=1000)),
            notices=self.perform(ListNotices(limit=20)),
            **values,
        )
