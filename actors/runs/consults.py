"""Consulting a copy of an agent. The copy's context is thrown away, so nothing leaks through it."""

from msgspec.structs import replace

from ..agents.messages import Assign, Stop, spawn_agent
from ..cards import Card
from ..kernel.instructions import Send
from .records import Consult, Purpose, Run
from .snapshot_tree import Steps


def consult(run: Run, card: Card, name: str, assign: Assign, about: Consult) -> Steps:
    """`name` stands where a branch's would, in its address and in a recording."""
    ticket, address = run.new_id(), run.address(card.role, name)
    run.consults[ticket] = replace(about, address=address)
    tools = tuple(dict.fromkeys((*card.tools, *assign.ends)))
    card = replace(card, tools=tools, sends=card.sends | {"manager": ("response", "halted")})
    yield spawn_agent(address, card, name)
    yield Send(address, replace(assign, aside=True, read_only=True, renew=True), id=ticket)


def out(run: Run, *purposes: Purpose) -> bool:
    return any(about.purpose in purposes for about in run.consults.values())


def dismiss(run: Run, *purposes: Purpose, about: str = "") -> Steps:
    """A person's question is always answered."""
    for ticket, held in list(run.consults.items()):
        if held.purpose in purposes and about in ("", held.subject) and not held.meeting:
            del run.consults[ticket]
            yield Send(held.address, Stop())
