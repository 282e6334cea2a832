"""One request for a page: who asks, for what, and the frame that every page has."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from ...actors.kernel.records import COUNTERS
from ...storage.errors import Error
from ..operations.base import Caller, Operation
from ..operations.board.mail import ListNotices
from ..operations.catalog import build
from ..operations.meetings.taking_part import ListMeetings
from ..operations.paging import Paged, every
from ..operations.runs.approvals import ListApprovals
from .rendering import render

T = TypeVar("T")
View = Callable[..., str | bytes]  # Bytes are a download.
VIEWS: dict[str, View] = {}


def view(*paths: str) -> Callable[[View], View]:
    """The function gets a `Visit`, and the `{names}` of the path as keywords."""

    def register(function: View) -> View:
        VIEWS.update(dict.fromkeys(paths, function))
        return function

    return register


def url(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, safe="/,")
    return f"{path}?{given}" if given else path


@dataclass
class Visit:
    caller: Caller
    path: str
    query: Mapping[str, str]

    def __post_init__(self) -> None:
        # Taken before anything is read, so the page hears of all that it does not show.
        with self.caller.store.read() as txn:
            self.cursor = COUNTERS.get(txn, "number") or 0

    def do(self, operation: Operation[T]) -> T:
        return self.caller.perform(operation)

    def ask(self, kind: type[Operation[T]], *names: str, **fields: object) -> T:
        """With the query's `names` as fields, checked as the API checks them."""
        given = {name: self.query[name] for name in names if self.query.get(name)}
        return self.do(build(kind, given | fields, strict=False))

    def pages(self, operation: Paged[T]) -> list[T]:
        return list(every(self.do, operation))

    def get(self, name: str) -> str:
        return self.query.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        if (text := self.get(name)) and not re.fullmatch(r"[0-9]{1,9}", text):
            raise Error(f"{name} must be a number.")
        return int(text or default)

    def link(self, **changes: object) -> str:
        return url(self.path, **{**self.query, **changes})

    def can(self, capability: str) -> bool:
        return capability in self.caller.me.card.capabilities

    def part(self, template: str, **values: Any) -> str:
        return render(template, visit=self, can=self.can, url=url, **values)

    def page(self, template: str, **values: Any) -> str:
        return self.part(
            template,
            approvals=self.do(ListApprovals(limit=20)).items,
            open_meetings=self.do(ListMeetings(open=True)).items,
            notices=self.do(ListNotices(limit=20)),
            **values,
        )
