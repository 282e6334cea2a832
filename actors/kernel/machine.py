"""Actors that are made of rules: one function for each type of message."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from ...storage.errors import Error
from .actor import Actor, Turn
from .envelope import ROUTER, Body, Envelope, Refusal, SystemMessage, topic_of
from .instructions import Instruction
from .records import Registration

S = TypeVar("S")
R = TypeVar("R")
Rule = Callable[[S, Any, Envelope], Iterable[Instruction]]


@dataclass(slots=True)
class Match(Generic[R]):
    """The rule for an envelope, and the envelope's decoded body."""

    rule: R
    body: Any


class RuleTable(Generic[R]):
    """An actor's rules, one for each type of body.

    An envelope with no rule is refused by raising `refusal`. The text calls the actor `name`, or
    else by its address, and lists the topics of the bodies that extend `advertised`.
    """

    def __init__(
        self,
        rules: Mapping[Any, R],  # By type of body.
        *,
        name: str = "",
        advertised: type[Body] = Body,
        refusal: type[Error] = Refusal,
    ) -> None:
        self._by_topic = {topic_of(body): (body, rule) for body, rule in rules.items()}
        self._name = name
        self._advertised = advertised
        self._refusal = refusal

    def match(self, envelope: Envelope) -> Match[R] | None:
        """Return the rule for `envelope`, or None for an answer or a group's copy that has none."""
        if envelope.topic not in self._by_topic:
            if envelope.answers or envelope.copy_of:
                return None
            raise self._not_understood(envelope)
        body, rule = self._by_topic[envelope.topic]
        _check_not_forged(envelope, body)
        return Match(rule, envelope.open(body))

    def _not_understood(self, envelope: Envelope) -> Error:
        bodies = (body for body, _ in self._by_topic.values())
        topics = sorted(topic_of(body) for body in bodies if issubclass(body, self._advertised))
        return self._refusal(
            f"{self._name or envelope.recipient} does not understand {envelope.topic!r}.",
            f"It takes: {', '.join(topics)}.",
        )


def _check_not_forged(envelope: Envelope, body: type[Body]) -> None:
    """Refuse a system message that the router did not send, and a body under another's kind.

    Cards grant by kind, so the second would get round the sender's card.
    """
    impersonates_router = issubclass(body, SystemMessage) and envelope.sender != ROUTER
    if envelope.kind != body.KIND or impersonates_router:
        raise Refusal(f"{envelope.topic} cannot be sent as {envelope.kind} by {envelope.sender}.")


class Machine(Actor, Generic[S]):
    """An actor made of a rule table and a state that is one struct.

    A rule gets its own copy of the state, changes it, and yields instructions.
    """

    def __init__(
        self,
        state: type[S],
        rules: Mapping[Any, Rule[S]],  # By type of body.
        resting: Callable[[S], bool],
    ) -> None:
        super().__init__()
        self._type = state
        self._decoder = msgspec.msgpack.Decoder(state)
        self._rules = RuleTable(rules)
        self._resting = resting

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        current = self._type() if state is None else self._decoder.decode(state)
        match = self._rules.match(envelope)
        if match is None:
            return Turn(resting=self._resting(current))
        self.before(current, envelope)
        instructions = list(match.rule(current, match.body, envelope))
        instructions += self.after(current, envelope)
        return Turn(msgspec.msgpack.encode(current), instructions, self._resting(current))

    def before(self, state: S, envelope: Envelope) -> None:
        """Override this to prepare the state for every rule."""

    def after(self, state: S, envelope: Envelope) -> Iterable[Instruction]:
        """Override this to yield the instructions that follow every rule."""
        return ()
