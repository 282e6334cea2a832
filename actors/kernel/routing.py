"""Where an envelope goes, and whether it may."""

import fnmatch
from collections.abc import Callable, Sequence

from .envelope import Envelope, Refused
from .records import Registration

Policy = Callable[[Envelope], str]


class RuleTable:
    """The default policy. The first rule whose pattern fits the recipient gives the address.

    An address may use `{run}`, `{branch}` and `{name}`, the recipient without its `@`.
    """

    def __init__(self, rules: Sequence[tuple[str, str]] = (("@*", "{name}/{run}"),)) -> None:
        self._rules = rules

    def __call__(self, envelope: Envelope) -> str:
        for pattern, address in self._rules:
            if fnmatch.fnmatchcase(envelope.recipient, pattern):
                name = envelope.recipient.removeprefix("@")
                return address.format(name=name, run=envelope.run, branch=envelope.branch)
        return envelope.recipient


def gate(sender: Registration, recipient: Registration, envelope: Envelope) -> Refused | None:
    """Why `envelope` may not pass, unless the sender's card allows it."""
    if sender.run and recipient.run and sender.run != recipient.run:
        return Refused(f"{recipient.address} belongs to another run.")
    if envelope.holds(Refused) and envelope.answers:
        return None
    if sender.card.may_send(recipient.card.role, envelope.kind, envelope.topic):
        return None
    allowed = "; ".join(f"{role}: {', '.join(what)}" for role, what in sender.card.sends.items())
    return Refused(
        f"The card of {sender.address} does not let it send {envelope.topic} "
        f"({envelope.kind}) to the role {recipient.card.role}.",
        f"It may send: {allowed or 'nothing'}.",
    )
