"""The tools with which an agent plans, and those that end its assignment."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..tools.base import Arguments

Text = Annotated[str, Meta(min_length=1)]
RunKind = Literal["change", "refactor", "docs"]


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


def _filled(*texts: str) -> None:
    if not all(text.strip() for text in texts):
        raise ValueError("No field may be blank")


class Item(Part, frozen=True):
    text: Text
    state: Literal["TODO", "DOING", "DONE", "BLOCKED"]


class Todo(Arguments, frozen=True):
    """Replace your todo list."""

    NAME = "todo"
    items: list[Item]


class Report(Arguments, frozen=True):
    """Arguments that end an assignment and go to whoever gave it."""


class Module(Part, frozen=True):
    path: Text
    signatures: Text


class Spec(Report, frozen=True):
    """Hand in the spec. `contract` holds the Python signatures, with `...` for bodies, that
    each file gains or changes. `supersedes` names the existing tests that must change."""

    NAME = "submit_spec"
    kind: RunKind
    description: Text
    criteria: Annotated[list[Text], Meta(min_length=1)]
    contract: list[Module]
    boundaries: list[str] = []
    ambiguities: list[str] = []
    supersedes: list[str] = []
    design: str = ""


class Covers(Part, frozen=True):
    test: Text
    criterion: int


class SubmitTests(Report, frozen=True):
    """Hand in the tests that you wrote: each function's name, and its criterion's number."""

    NAME = "submit_tests"
    tests: Annotated[list[Covers], Meta(min_length=1)]


class Submit(Report, frozen=True):
    """Hand in your work for testing, with a line on what you did."""

    NAME = "submit"
    summary: str


class Fork(Report, frozen=True):
    """When asked, after a failed test: give the reason, and a different direction for each
    branch that is to try a repair."""

    NAME = "fork"
    RIGHT = "fork"
    observed: Text
    tried: Text
    cause: Text
    directions: Annotated[list[Text], Meta(min_length=1)]

    def __post_init__(self) -> None:
        _filled(self.observed, self.tried, self.cause, *self.directions)
        if len({" ".join(d.lower().split()) for d in self.directions}) < len(self.directions):
            raise ValueError("Each direction must differ from the others")


class GiveUp(Report, frozen=True):
    """Stop and call a person, only if you cannot go on."""

    NAME = "give_up"
    tried: Text
    suggestion: Text


CONTROLS: dict[str, type[Arguments]] = {
    tool.NAME: tool for tool in (Todo, Spec, SubmitTests, Submit, Fork, GiveUp)
}
