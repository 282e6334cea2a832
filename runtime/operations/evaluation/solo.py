"""The strategy that a full run is compared with: the coder alone."""

from typing import NamedTuple

from msgspec.structs import replace

from ....actors.agents import prompts
from ....actors.agents.control_tools.reports import Submit
from ....actors.agents.messages import Assign, AssignmentFailed, Reported, ResumeAgent, spawn_agent
from ....actors.cards import Card
from ....actors.kernel.envelope import Envelope
from ....actors.kernel.instructions import Put, Send
from ....actors.kernel.kernel import answer_to, trail
from ....actors.kernel.run_slots import has_work
from ....actors.runs.records import MAKERS
from ....actors.settings.run import RUN_SETTINGS
from ....storage.content import trees
from ....storage.errors import Error
from ...config import cards
from ...launch.configuring import Configured
from ..base import Caller

TRY_AGAIN = "When that is fixed, give the same command again."


class Ending(NamedTuple):
    tree: str  # The work to grade.
    claims_pass: bool
    reason: str


def run_id(caller: Caller) -> str:
    return f"solo-{caller.key[:10]}"


def _card(configured: Configured, tree: str) -> Card:
    """Return the solo card over the coder's, with a whole run's budget and steps."""
    _, team, _ = configured
    solo = cards.shipped("solo")
    coder = team["coder"]
    steps = [team[role].temperament.steps for role in MAKERS]
    all_steps = sum(filter(None, steps)) if all(steps) else None
    short_prompt = solo.short_prompt
    if tree != trees.EMPTY:
        short_prompt = prompts.prompt("solo-in-repository-short")
    return replace(
        coder,
        role=solo.role,
        prompt=f"{solo.prompt}\n\n{prompts.prompt('economy')}",
        short_prompt=short_prompt,
        sends=solo.sends,
        temperament=replace(coder.temperament, tokens=None, steps=all_steps),
    )


def start_or_resume(caller: Caller, configured: Configured, requirement: str, tree: str) -> None:
    kernel = caller.kernel
    run = run_id(caller)
    address = f"solo/{run}"
    assign = Assign(
        task="solo-task",
        values={"requirement": requirement},
        tree=tree,
        untouched=tree,
        ends=(Submit.NAME,),
        area="code",
        overseer=caller.me.address,
    )
    spawn = spawn_agent(address, _card(configured, tree))
    spawn.run = run
    kernel.submit(caller.me, [Put(RUN_SETTINGS, run, replace(configured.settings, start=tree))])
    kernel.submit(caller.me, [spawn, Send(address, assign, run=run, id=caller.key)], caller.key)
    with caller.store.read() as txn:
        halted = not has_work(txn, run) and not answer_to(txn, caller.key)
    if halted:
        kernel.submit(caller.me, [Send(address, ResumeAgent(), run=run)])
    kernel.wake(run)


def wait_for_ending(caller: Caller, wait: float) -> Ending | None:
    """Return how the agent ended, or None if it is still at work. Raise if it has halted."""
    run = run_id(caller)
    caller.wait_until(lambda txn: not has_work(txn, run), wait)
    with caller.store.read() as txn:
        if reply := answer_to(txn, caller.key):
            return _ending(reply)
        if has_work(txn, run):
            return None
        halts = [audit.summary for audit in trail(txn, run, limit=10**6) if audit.topic == "halted"]
    last_halt = halts[-1] if halts else ""
    raise Error(last_halt or "The agent cannot move.", TRY_AGAIN)


def _ending(reply: Envelope) -> Ending:
    if reply.holds(AssignmentFailed):
        failure = reply.open(AssignmentFailed)
        return Ending(failure.tree, claims_pass=False, reason=failure.reason)
    return Ending(reply.open(Reported).tree, claims_pass=True, reason="It handed in.")
