"""Telling the agents at work of a pause and of steers.

This follows every turn of the manager, so an agent's `Assign` is never committed before the pause
and the steers that apply to it. These go straight to the agent, and ahead of its other mail.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..agents.messages import SetPaused, Steer, send_ahead, spawn_agent
from ..kernel.instructions import Spawn
from .records import SPECIFIERS, Run, Steps


class _AgentAtWork(NamedTuple):
    address: str
    request_id: str  # Of its assignment or its round.
    steered_as: tuple[str, ...]  # What the `to` of a steer for it may be.
    spawn: Spawn | None = None  # For one that may not have been spawned yet.


def tell_agents(run: Run) -> Steps:
    """Send each agent what it has not been sent yet."""
    controls = run.controls
    is_paused = run.state == "checkpoint"
    if not is_paused:
        for address in controls.paused_agents:
            yield send_ahead(address, SetPaused(False))
        controls.paused_agents = []
    if not (is_paused or controls.steers):
        return

    agents = list(_agents_at_work(run))
    for agent in agents:
        unsent = controls.steers[controls.steers_sent.get(agent.request_id, 0) :]
        news: list[SetPaused | Steer] = [steer for steer in unsent if steer.to in agent.steered_as]
        if is_paused and agent.address not in controls.paused_agents:
            controls.paused_agents.append(agent.address)
            news.append(SetPaused(True))
        if news and agent.spawn:
            yield agent.spawn
        for body in news:
            yield send_ahead(agent.address, body)
    controls.steers_sent = {agent.request_id: len(controls.steers) for agent in agents}


def _agents_at_work(run: Run) -> Iterator[_AgentAtWork]:
    for role in SPECIFIERS:
        specifier = run.specifier(role)
        if specifier.stage == "working":
            yield _AgentAtWork(run.address(role), specifier.request_id, steered_as=("", role))
    for branch in run.branches.values():
        if branch.round.id:
            # The branch spawns its coder, but its `Round` may still be in its mailbox.
            address = run.address("coder", branch.id)
            spawn = spawn_agent(address, run.cards["coder"], branch.id)
            spawn.parent = run.address("branch", branch.id)
            yield _AgentAtWork(address, branch.round.id, ("", "coder", branch.id), spawn)
    for request_id, consult in run.consults.items():
        yield _AgentAtWork(consult.address, request_id, steered_as=())  # A copy is not steered.
