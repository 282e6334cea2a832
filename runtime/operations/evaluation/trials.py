"""One job under one strategy, up to its end: the full run, or one agent alone."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec

from ....actors.agents.messages import (
    ACTIVITY,
)
from ....actors.kernel.instructions import Put
from ....actors.models.base import Usage
from ....actors.runs.records import WORKING
from ....storage.content import trees
from ....storage.db.database import Table
from ....storage.errors import Error
from ....storage.text import headline
from ...config.settings import Overrides
from ...launch.configuring import Configured
from ...launch.preparing import make_ready_for_run
from ..base import Caller
from ..meetings.taking_part import DecideMeeting, ShowMeeting
from ..runs.starting import ResumeRun
from ..runs.status import Follow
from . import solo
from .solo import TRY_AGAIN, Ending

Strategy = Literal["full", "solo"]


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


def key_of(*identity: object) -> str:
    """Return a trial's key. A trial of the same `identity` is resumed, and not begun again."""
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:20]


def new_trial(caller: Caller, configured: Configured, task: str, strategy: Strategy) -> Trial:
    """Return the record of a trial that is yet to begin, or raise if it cannot."""
    make_ready_for_run(caller.runtime, configured._replace(plugins=()))
    coder = configured.team["coder"]
    model = coder.program.name or coder.model or configured.settings.model
    return Trial(task=task, strategy=strategy, model=model, cases=0)


@dataclass
class TrialDriver:
    """Takes a trial forward. The caller's key is the trial's, so a repeat starts nothing twice."""

    caller: Caller
    trial: Trial
    configured: Configured
    overrides: Overrides
    requirement: str
    start_run: Callable[[], str]  # Starts the full run, and returns its id.
    grade: Callable[[str], int]  # Returns how many cases a tree gets right.
    tree: str = trees.EMPTY  # What the agent alone starts from.

    def advance(self, wait: float) -> Trial:
        """Let the trial work for up to `wait` seconds, grade it if it has ended, and save it."""
        trial = self.trial
        began = time.monotonic()
        ending = self._advance_full(wait) if trial.strategy == "full" else self._advance_solo(wait)
        trial.seconds += time.monotonic() - began
        self._note_activity()
        if ending:
            trial.right = self.grade(ending.tree)
            trial.done = True
            trial.claimed = ending.claims_pass
            trial.ending = headline(ending.reason, 300)
        self.save()
        if ending and trial.strategy == "full":  # Its records stay, and nobody is kept waiting.
            DecideMeeting(trial.run, "terminate").perform(self.caller.for_step("end"))
        return trial

    def save(self) -> None:
        self.caller.kernel.submit(self.caller.me, [Put(TRIALS, self.caller.key, self.trial)])

    def _note_activity(self) -> None:
        with self.caller.store.read() as txn:
            agents = ACTIVITY.values(txn, f"{self.trial.run}|")
        progress = self.caller.kernel.progress()
        self.trial.usage = sum((agent.usage for agent in agents), Usage())
        self.trial.doing = "; ".join(
            f"{agent.role}: {progress.get(agent.address, agent.doing)}"
            for agent in agents
            if agent.working
        )

    def _advance_full(self, wait: float) -> Ending | None:
        """A run claims a pass if its meeting recommends a branch. If not, the nearest is graded."""
        caller = self.caller
        if self.trial.run:
            self._resume_if_stopped()
        else:
            self.trial.run = self.start_run()
        view = Follow(self.trial.run, wait=wait).perform(caller).view
        if view.error:
            self.save()
            raise Error(view.error, TRY_AGAIN)
        if view.state in WORKING or view.state == "checkpoint":
            return None
        run = caller.run(self.trial.run)
        meeting = ShowMeeting(run.last_meeting).perform(caller)
        branch = run.branches.get(meeting.recommended or "") or run.furthest_branch(run.version)
        tree = branch.tree if branch else self.tree
        return Ending(tree, claims_pass=bool(meeting.recommended), reason=meeting.reason)

    def _resume_if_stopped(self) -> None:
        run = self.caller.run(self.trial.run)
        interrupted = run.state in WORKING and not self.caller.kernel.is_awake(run.id)
        if interrupted or run.state == "checkpoint":
            ResumeRun(run.id, choices=self.overrides).perform(self.caller.for_step(time.time()))

    def _advance_solo(self, wait: float) -> Ending | None:
        self.trial.run = solo.run_id(self.caller)
        solo.start_or_resume(self.caller, self.configured, self.requirement, self.tree)
        return solo.wait_for_ending(self.caller, wait)
