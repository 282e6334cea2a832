"""The tools with which an agent plans, and those that end its assignment."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...tools.base import Arguments

Text = Annotated[str, Meta(min_length=1)]
Paragraph = Annotated[str, Meta(min_length=1, max_length=2000)]
RunKind = Literal["change", "refactor", "docs"]


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A record inside a tool's arguments."""


def _require_text(*texts: str) -> None:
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
    """A tool that ends an assignment. Its arguments go to whoever gave that."""


class Module(Part, frozen=True):
    """One file of a spec's contract."""

    path: Text
    signatures: Text


class CommandCheck(Part, frozen=True):
    """A command that must succeed for a criterion to be met."""

    criterion: int
    command: Paragraph


class Spec(Report, frozen=True):
    """Hand in the spec. `contract` holds the signatures, with no logic, that
    each file gains or changes. `supersedes` names the existing tests, or single cases, that must
    change. `commands` check the criteria that no test can: each must succeed once the work is done.
    `examples` are up to 5 expressions, without their results, on which readers might differ."""

    NAME = "submit_spec"
    kind: RunKind
    description: Text
    # The check asks for one. The spec that a verification has without a pm has none.
    criteria: Annotated[list[Text], Meta(extra_json_schema={"minItems": 1})]
    contract: list[Module]
    boundaries: list[str] = []
    ambiguities: list[str] = []
    supersedes: list[str] = []
    examples: Annotated[list[Paragraph], Meta(max_length=5)] = []
    design: str = ""
    commands: Annotated[list[CommandCheck], Meta(max_length=20)] = []


class Covers(Part, frozen=True):
    """A test, and the number of the criterion that it checks."""

    test: Text
    criterion: int


class SubmitTests(Report, frozen=True):
    """Hand in the tests that you wrote: each one's name, and its criterion's number. Give the
    rest only if asked."""

    NAME = "submit_tests"
    tests: Annotated[list[Covers], Meta(min_length=1)]
    questions: Annotated[list[Paragraph], Meta(max_length=10)] = []
    expected: list[str] = []  # The result of each of the spec's examples.


class ModuleAccount(Part, frozen=True):
    """The coder's account of one module: its responsibility, and what shows that it works."""

    path: str
    duty: str
    evidence: str = ""


class Submit(Report, frozen=True):
    """Hand in your work for testing, with a line on what you did. Give the rest only if asked."""

    NAME = "submit"
    summary: str
    expected: list[str] = []  # The result of each of the spec's examples.
    modules: list[ModuleAccount] = []
    answers: list[str] = []  # To the tester's questions.


class Question(Part, frozen=True):
    """The supervisor's question for one role, which a meeting shows."""

    to: Literal["pm", "tester", "coder"]
    text: Paragraph


class Dispute(Report, frozen=True, kw_only=True):
    """Only if a test or a command contradicts the spec, or the spec contradicts the requirement.
    Name the `test` or command, or leave that out to dispute the spec. Cite the criterion's number,
    and say what is demanded instead. Others read this, so quote none of your work."""

    NAME = "dispute"
    test: Annotated[str, Meta(max_length=2000)] = ""
    criterion: int
    argument: Paragraph


class Supersede(Report, frozen=True):
    """What is disputed goes against the requirement: say why, and what must change. In `tests`,
    name any other existing tests that must change with a disputed one. For a disputed command, give
    the right one in `command`, or none to have its criterion checked in another way."""

    NAME = "supersede"
    reason: Paragraph
    tests: Annotated[list[Paragraph], Meta(max_length=200)] = []
    command: Annotated[str, Meta(max_length=2000)] = ""


class Opinion(Part, frozen=True):
    criterion: int
    status: Literal["met", "failed", "unverified"]
    reason: Paragraph


class ReviewCriteria(Report, frozen=True):
    """Give your opinion on each criterion that you were asked about, naming files and lines."""

    NAME = "review_criteria"
    opinions: Annotated[list[Opinion], Meta(min_length=1, max_length=200)]


class Reading(Part, frozen=True, kw_only=True):
    """How one test, by its number, stands to the requirement."""

    test: int
    quote: Annotated[str, Meta(max_length=2000)]
    reason: Paragraph
    finding: Literal[
        "required", "test_invented", "criterion_invented", "other_names", "contradicted"
    ]


class CheckFailures(Report, frozen=True):
    """Say of each failing test whether the requirement asks for what it expects. `quote` is the
    requirement's exact words, or empty if it has none on that."""

    NAME = "check_failures"
    readings: Annotated[list[Reading], Meta(min_length=1, max_length=200)]


class Uphold(Report, frozen=True):
    """What is disputed is right as it is: say why, from the requirement and the spec. The coder
    may read this, so quote no blind test."""

    NAME = "uphold"
    reason: Paragraph


class Reply(Report, frozen=True):
    """Answer the question, naming the files and lines that show it."""

    NAME = "answer"
    text: Annotated[str, Meta(min_length=1, max_length=10_000)]


class Advise(Report, frozen=True):
    """Answer from what you found. `sources` are the Source lines that bear it out.
    `questions` are for a meeting, and rare."""

    NAME = "advise"
    answer: Annotated[str, Meta(min_length=1, max_length=10_000)]
    sources: Annotated[list[Paragraph], Meta(min_length=1, max_length=20)]
    questions: Annotated[list[Question], Meta(max_length=3)] = []


class Ruling(Report, frozen=True):
    """Decide on the suspended branch. For `resume`, `reason` is the hint that it gets.
    `questions` are those whose answers would help a person decide."""

    NAME = "rule"
    decision: Literal["resume", "allow", "abandon", "leave"]
    reason: Paragraph
    questions: Annotated[list[Question], Meta(max_length=3)] = []


class AskForHelp(Arguments, frozen=True):
    """Ask the supervisor for knowledge that your workspace does not hold. Set `still_stuck` if
    its last answer did not help."""

    NAME = "ask_for_help"
    question: Paragraph
    still_stuck: bool = False


class Fork(Report, frozen=True):
    """When offered, after a failed test: give the reason, and a different direction for each
    branch that is to try a repair."""

    NAME = "fork"
    RIGHT = "fork"
    observed: Text
    tried: Text
    cause: Text
    directions: Annotated[list[Text], Meta(min_length=1)]

    def __post_init__(self) -> None:
        _require_text(self.observed, self.tried, self.cause, *self.directions)
        distinct = {" ".join(direction.lower().split()) for direction in self.directions}
        if len(distinct) < len(self.directions):
            raise ValueError("Each direction must differ from the others")


class GiveUp(Report, frozen=True):
    """Stop and call a person, only if you cannot go on."""

    NAME = "give_up"
    tried: Text
    suggestion: Text


# The tool with which each role hands in its work.
HANDS_IN = {"pm": Spec.NAME, "coder": Submit.NAME, "tester": SubmitTests.NAME}
