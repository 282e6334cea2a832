"""Consulting a copy of an agent. The copy's context is thrown away, so nothing leaks through it.

`answers` hands the copy's report to the rule for the consult's purpose.
"""

from msgspec.structs import replace

from ..agents.messages import Assign, Stop, spawn_agent
from ..cards import Card
from ..kernel.instructions import Send
from . import briefing
from .records import Consult, Purpose, Run, Steps


def start(run: Run, card: Card, name: str, assignment: Assign, consult: Consult) -> Steps:
    """Put a copy to work. `name` stands where a branch's would, in its address and a recording."""
    request_id = run.new_id()
    address = run.address(card.role, name)
    # A new assignment replaces the copy's earlier one, which is then never answered.
    run.consults.pop(request_id_of(run, address), None)
    run.consults[request_id] = replace(consult, address=address)
    tools = tuple(dict.fromkeys((*card.tools, *assignment.ends)))
    card = replace(card, tools=tools, sends=card.sends | {"manager": ("response", "halted")})
    assignment = briefing.with_requirement(run, card, assignment)
    yield spawn_agent(address, card, name)
    yield Send(address, replace(assignment, aside=True, read_only=True, renew=True), id=request_id)


def under_way(run: Run, *purposes: Purpose) -> bool:
    return any(consult.purpose in purposes for consult in run.consults.values())


def request_id_of(run: Run, address: str) -> str:
    """Return the key in `run.consults` of the copy at `address`, or "" if there is none."""
    return next((id for id, consult in run.consults.items() if consult.address == address), "")


def dismiss(run: Run, *purposes: Purpose, subject: str = "") -> Steps:
    """Stop the copies that work for these purposes, but for those that answer a person."""
    for request_id, consult in list(run.consults.items()):
        if consult.purpose in purposes and subject in ("", consult.subject) and not consult.meeting:
            del run.consults[request_id]
            yield Send(consult.address, Stop())
