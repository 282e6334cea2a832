"""Where an envelope goes, and whether it may."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from ...storage.errors import Denied
from .envelope import Envelope, Refused
from .records import Registration

Policy = Callable[[Envelope], str]  # Gives the address or the group that an envelope goes to.
PEOPLE = "#people"
EVENTS = "#events/"
CRASHES = "#crashes"  # Its members hear of every other actor's. That takes the capability `spawn`.
# What is said in these is for those with the capability `attend`.
CLOSED_GROUPS = (PEOPLE, EVENTS, "#meeting/")


class PatternPolicy:
    """The default policy. The first route whose pattern fits the recipient gives the address.

    An address may use `{run}`, `{branch}` and `{name}`, the recipient without its `@`.
    """

    def __init__(self, routes: Sequence[tuple[str, str]] = (("@*", "{name}/{run}"),)) -> None:
        self._routes = [(re.compile(fnmatch.translate(pattern)), to) for pattern, to in routes]

    def __call__(self, envelope: Envelope) -> str:
        for pattern, address in self._routes:
            if pattern.match(envelope.recipient):
                name = envelope.recipient.removeprefix("@")
                return address.format(name=name, run=envelope.run, branch=envelope.branch)
        return envelope.recipient


def check_permission(
    sender: Registration, recipient: Registration, envelope: Envelope
) -> Refused | None:
    """Return the refusal of `envelope`, or None if the sender's card allows it."""
    if sender.run and recipient.run and sender.run != recipient.run:
        return Refused(f"{recipient.address} belongs to another run.", code=Denied.code)
    if envelope.holds(Refused) and envelope.answers:
        return None
    if sender.card.may_send(recipient.card.role, envelope.kind, envelope.topic):
        return None
    allowed = "; ".join(f"{role}: {', '.join(what)}" for role, what in sender.card.sends.items())
    return Refused(
        f"The card of {sender.address} does not let it send {envelope.topic} "
        f"({envelope.kind}) to the role {recipient.card.role}.",
        f"It may send: {allowed or 'nothing'}.",
        Denied.code,
    )


def why_not_join(me: Registration, group: str, member: str) -> str:
    """Return why `me` may not put `member` in `group`, or "" if it may."""
    if not group.startswith("#"):
        return f"A group's name starts with #, as in #{group}."
    if member != me.address:
        needed = "convene"
    elif group == CRASHES:
        needed = "spawn"
    elif group.startswith(CLOSED_GROUPS):
        needed = "attend"
    else:
        return ""
    if needed not in me.card.capabilities:
        return f"Putting {member} in {group} takes the capability {needed}."
    return ""
