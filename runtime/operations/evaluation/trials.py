"""One job under one strategy, up to its end: the full run, or one agent alone."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ....actors.agents import prompts
from ....actors.agents.control_tools.reports import Submit
from ....actors.agents.messages import (
    ACTIVITY,
    Assign,
    AssignmentFailed,
    Reported,
    ResumeAgent,
    spawn_agent,
)
from ....actors.kernel.instructions import Put, Send
from ....actors.kernel.kernel import answer_to, trail
from ....actors.kernel.run_slots import has_work
from ....actors.models.base import Usage
from ....actors.runs.records import MAKERS, WORKING
from ....actors.settings.run import RUN_SETTINGS
from ....storage.content import trees
from ....storage.db.database import Table
from ....storage.errors import Error
from ....storage.text import headline
from ...config.settings import Overrides
from ..base import Caller
from ..launch.preparing import Configured
from ..meetings.taking_part import DecideMeeting, ShowMeeting
from ..runs.starting import ResumeRun
from ..runs.status import Follow

Strategy = Literal["full", "solo"]
TRY_AGAIN = "When that is fixed, give the same command again."


class Trial(msgspec.Struct, kw_only=True):
    task: str
    strategy: Strategy
    model: str
    run: str = ""
    folder: str = ""  # Its empty repository.
    done: bool = False
    doing: str = ""
    claimed: bool = False  # The strategy said that the work passes.
    right: int = 0
    cases: int
    ending: str = ""
    usage: Usage = Usage()
    seconds: float = 0  # While someone waited for it.

    @property
    def solved(self) -> bool:
        return self.right == self.cases


TRIALS = Table("trial", Trial)


def key_of(*same: object) -> str:
    """A trial is resumed, and not begun again, while all of `same` is."""
    return hashlib.sha256(msgspec.json.encode(same)).hexdigest()[:20]


def model_of(found: Configured) -> str:
    coder = found.team["coder"]
    return coder.program.name or coder.model or found.settings.model


class _Ended(NamedTuple):
    tree: str
    claimed: bool
    how: str


@dataclass
class Attempt:
    """The caller's key is the trial's, so that a repeat starts nothing twice."""

    caller: Caller
    trial: Trial
    found: Configured
    choices: Overrides
    requirement: str
    start: Callable[[], str]  # Starts the full run.
    grade: Callable[[str], int]  # How many cases a tree gets right.
    tree: str = trees.EMPTY  # What the agent alone starts from.

    def advance(self, wait: float) -> Trial:
        caller, trial = self.caller, self.trial
        began = time.monotonic()
        ended = self._full(wait) if trial.strategy == "full" else self._solo(wait)
        trial.seconds += time.monotonic() - began
        with caller.store.read() as txn:
            agents = ACTIVITY.values(txn, f"{trial.run}|")
        progress = caller.kernel.progress()
        trial.usage = sum((agent.usage for agent in agents), Usage())
        doing = (f"{a.role}: {progress.get(a.address, a.doing)}" for a in agents if a.working)
        trial.doing = "; ".join(doing)
        if ended:
            trial.right = self.grade(ended.tree)
            trial.done = True
            trial.claimed = ended.claimed
            trial.ending = headline(ended.how, 300)
        self.save()
        if ended and trial.strategy == "full":  # Its records stay, and nobody is kept waiting.
            DecideMeeting(trial.run, "terminate").perform(caller.again("end"))
        return trial

    def save(self) -> None:
        self.caller.kernel.submit(self.caller.me, [Put(TRIALS, self.caller.key, self.trial)])

    def _full(self, wait: float) -> _Ended | None:
        """It claims a pass if its meeting recommends a branch. If not, the nearest is graded."""
        caller, trial = self.caller, self.trial
        if not trial.run:
            trial.run = self.start()
        elif (run := caller.run(trial.run)).state == "checkpoint" or (
            run.state in WORKING and not caller.kernel.is_awake(run.id)
        ):
            ResumeRun(run.id, choices=self.choices).perform(caller.again(time.time()))
        view = Follow(trial.run, wait=wait).perform(caller).view
        if view.error:
            self.save()
            raise Error(view.error, TRY_AGAIN)
        if view.state in WORKING or view.state == "checkpoint":
            return None
        run = caller.run(trial.run)
        meeting = ShowMeeting(run.last_meeting).perform(caller)
        chosen = run.branches.get(meeting.recommended or "") or run.furthest_branch(run.version)
        return _Ended(
            chosen.tree if chosen else self.tree, bool(meeting.recommended), meeting.reason
        )

    def _solo(self, wait: float) -> _Ended | None:
        """The coder alone, with the whole run's budget, and the steps of all three roles."""
        caller = self.caller
        kernel, me = caller.kernel, caller.me
        settings, team, _ = self.found
        self.trial.run = run = f"solo-{caller.key[:10]}"
        coder = team["coder"]
        address = f"solo/{run}"
        steps = sum(team[role].temperament.steps for role in MAKERS)
        card = replace(
            coder,
            role="solo",
            prompt=prompts.prompt("solo" if self.tree == trees.EMPTY else "solo-in-repository"),
            sends={"person": ("notice", "response", "halted")},
            temperament=replace(coder.temperament, tokens=settings.limits.tokens, steps=steps),
        )
        assign = Assign(
            task="solo-task",
            values={"requirement": self.requirement},
            tree=self.tree,
            untouched=self.tree,
            ends=(Submit.NAME,),
            area="code",
            overseer=me.address,
        )
        spawn = spawn_agent(address, card)
        spawn.run = run
        kernel.submit(me, [Put(RUN_SETTINGS, run, settings)])
        kernel.submit(me, [spawn, Send(address, assign, run=run, id=caller.key)], caller.key)
        with caller.store.read() as txn:
            halted = not has_work(txn, run) and not answer_to(txn, caller.key)
        if halted:
            kernel.submit(me, [Send(address, ResumeAgent(), run=run)])
        kernel.wake(run)
        kernel.poll(lambda txn: not has_work(txn, run) or None, wait)
        with caller.store.read() as txn:
            if not (reply := answer_to(txn, caller.key)):
                if has_work(txn, run):
                    return None
                errors = [a.summary for a in trail(txn, run, limit=10**6) if a.topic == "halted"]
                raise Error("".join(errors[-1:]) or "The agent cannot move.", TRY_AGAIN)
        if reply.holds(AssignmentFailed):
            stuck = reply.open(AssignmentFailed)
            return _Ended(stuck.tree, False, stuck.reason)
        return _Ended(reply.open(Reported).tree, True, "It handed in.")
