"""What every provider takes and gives."""

import json
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from ...storage.content.contexts import Call, ChatMessage
from ...storage.errors import Error
from ...storage.text import clean, headline
from ..kernel.effects import Job


class Usage(msgspec.Struct, frozen=True):
    calls: int = 0
    input: int = 0  # Not read from a cache. Includes `cache_written`.
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    cost: float = 0  # In US dollars, for the calls that have a known price.
    unpriced: int = 0

    @property
    def tokens(self) -> int:
        """What a budget counts."""
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*(mine + theirs for mine, theirs in pairs))


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Request:
    system: str
    messages: list[ChatMessage]
    # All of the agent's tools, always, so that the prompt's prefix stays the same.
    tools: list[ToolSpec] = field(default_factory=list[ToolSpec])
    allowed: frozenset[str] = frozenset()  # Those that it may call now.
    schema: dict[str, Any] | None = None  # What the reply's text must fit.
    max_output: int = 4096
    turn: int = 0  # How many calls this agent has made before.

    def texts(self) -> list[str]:
        texts = [self.system]
        for message in self.messages:
            texts += [message.text, *(call.arguments for call in message.calls)]
        return texts

    def size(self) -> int:
        """Return the bytes of its texts and of its tools' schemas."""
        schemas = json.dumps([tool.schema for tool in self.tools])
        return len(schemas) + sum(len(text.encode()) for text in self.texts())


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    cut: bool = False  # It reached the output limit.
    usage: Usage = field(default_factory=Usage)
    refusal: str = ""  # Why the model declined, or was filtered. Nothing else of it is then used.
    model: str = ""  # The one that answered, if the server names it.


class Provider(Protocol):
    def complete(self, request: Request, job: Job) -> Reply: ...


class ModelError(Error):
    """A failure that only a person can put right. The run stops, and can be resumed."""


class Transient(Exception):
    """A failure that is worth another try."""

    def __init__(self, why: str, retry_after: float = 0, *, limited: bool = False) -> None:
        super().__init__(why)
        self.limited = limited  # By the provider, which then holds for every caller.
        self.retry_after = retry_after


class Overflow(Exception):
    """The prompt does not fit the model's context, or the account's tokens a minute."""

    def __init__(self, limit: int = 0) -> None:
        super().__init__()
        self.limit = limit  # In tokens, if the server stated it.


class OutputLimit(ModelError):
    """The model cannot write as many tokens as the request allowed."""

    def __init__(self, limit: int, message: str) -> None:
        super().__init__(message, "Lower models.max_output.")
        self.limit = limit


class NoReply(Exception):
    """This agent will get no more replies. The others go on."""


def declined(reason: str) -> str:
    """Return the sentence that says that a model refused, and why."""
    reason = headline(clean(reason), 300) or "It gave no reason."
    return f"The model declined to go on: {reason}"


def parsed_arguments(call: Call) -> dict[str, Any]:
    """Return a call's arguments, or none if malformed: a provider refuses those in a history."""
    try:
        return msgspec.json.decode(call.arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}
