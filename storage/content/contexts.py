"""An agent's context: a chain of messages in which a fork shares all that came before it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from ..db.store import Store

# The result of a call that has nothing to report. Stored contexts hold this very text.
ACKNOWLEDGED = "Noted."


class Call(msgspec.Struct, frozen=True):
    """A tool call. `arguments` is JSON as the model wrote it, and may be malformed."""

    id: str
    name: str
    arguments: str


class ChatMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[Call, ...] = ()
    answers: str = ""  # For a tool's result, the id of the call.
    failed: bool = False
    sources: tuple[str, ...] = ()  # For a tool's result, those that may be cited for it.
    brief: bool = False  # It sets a task, and so outlives a summary.
    forks: bool = False  # With this brief, another role takes the context over.
    # What holds from here on, by name, such as the requirement. It outlives a summary too.
    standing: dict[str, str] = {}
    # The provider's own record of its reasoning, as JSON, and the model that must get it back.
    reasoning: str = ""
    model: str = ""

    @property
    def is_acknowledgement(self) -> bool:
        """Whether this is a tool's result that says only that the call was received."""
        return self.role == "tool" and not self.failed and self.text == ACKNOWLEDGED


class Link(msgspec.Struct, frozen=True, array_like=True):
    before: str
    message: ChatMessage
    # A summary stands in for all before it. The model reads from here; a trace reads everything.
    summary: bool = False


def extend(store: Store, context: str, message: ChatMessage, *, summary: bool = False) -> str:
    """Return the context that is `context` with `message` added."""
    return store.save(Link(context, message, summary))


def _backwards(store: Store, context: str, stop: str = "") -> Iterator[Link]:
    while context and context != stop:
        link = store.load(context, Link)
        yield link
        context = link.before


def last(store: Store, context: str) -> ChatMessage:
    return store.load(context, Link).message


def unanswered(store: Store, context: str) -> list[Call]:
    """The calls of the last reply that have no result yet."""
    answered: set[str] = set()
    for link in _backwards(store, context):
        if link.message.role != "tool":
            return [call for call in link.message.calls if call.id not in answered]
        answered.add(link.message.answers)
    return []


def failed_calls(store: Store, context: str) -> list[Call]:
    """The calls of the last reply that have failed."""
    failed: set[str] = set()
    for link in _backwards(store, context):
        if link.message.role != "tool":
            return [call for call in link.message.calls if call.id in failed]
        if link.message.failed:
            failed.add(link.message.answers)
    return []


def window(store: Store, context: str) -> list[ChatMessage]:
    """The messages that a model is sent."""
    messages: list[ChatMessage] = []
    for link in _backwards(store, context):
        messages.append(link.message)
        if link.summary:
            break
    return messages[::-1]


def since(store: Store, context: str, earlier: str = "") -> list[ChatMessage]:
    """Return the messages that were added after the context `earlier`, oldest first."""
    return [link.message for link in _backwards(store, context, earlier)][::-1]


def standing(messages: Iterable[ChatMessage]) -> dict[str, str]:
    """Return the newest standing text of each name."""
    return {name: text for message in messages for name, text in message.standing.items()}


def standing_beyond(messages: Iterable[ChatMessage], known: str) -> str:
    """Return the standing texts that `known` does not quote in full."""
    return "\n\n".join(text for text in standing(messages).values() if text not in known)


def own(messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
    """Return the messages without those of the role whose context was forked."""
    start = max((number for number, message in enumerate(messages) if message.forks), default=0)
    return messages[start:]
