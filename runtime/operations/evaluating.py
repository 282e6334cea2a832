"""Trials: one exercise under one strategy, graded. Each is recorded, so an evaluation resumes."""

import hashlib
import tempfile
import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...actors.agents import prompts
from ...actors.agents.messages import ACTIVITY, Assign, CarryOn, Reported, Stuck, hire
from ...actors.agents.reports import Submit
from ...actors.evidence.grading import Exercise, grade
from ...actors.kernel.effects import Job
from ...actors.kernel.instructions import Put, Send
from ...actors.kernel.kernel import answer_to, trail
from ...actors.kernel.seats import has_work
from ...actors.models.base import Usage
from ...actors.runs.records import MAKERS, RUNS, WORKING
from ...actors.settings import SETUPS, setup_of
from ...actors.testing.runner import Runner
from ...storage import trees
from ...storage.checkout import remove
from ...storage.database import Table
from ...storage.errors import Error
from ...storage.text import headline
from ..settings import Choices
from .base import Caller, Operation, Wait
from .meetings import DecideMeeting, ShowMeeting
from .preparing import Configured, configure, ready
from .runs import Follow
from .starting import ResumeRun, StartRun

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


class _Ended(NamedTuple):
    tree: str
    claimed: bool
    how: str


class TryExercise(Operation[Trial], frozen=True):
    """Begin or go on with one trial of an evaluation, and wait for it. Repeat until it is done."""

    ROUTE = "POST /api/trials"
    NEEDS = "manage"
    WAKES = True
    exercise: Exercise
    strategy: Strategy
    name: Annotated[str, msgspec.Meta(description="Another name starts afresh.")] = ""
    choices: Choices = Choices()
    wait: Wait = 10

    def perform(self, caller: Caller) -> Trial:
        runtime, began = caller.runtime, time.monotonic()
        found = configure(caller, runtime.home, self.choices)
        setup = found.setup
        same = (self.name, self.exercise, self.strategy, found.team, setup.model, setup.limits)
        key = hashlib.sha256(msgspec.json.encode(same)).hexdigest()[:20]
        with caller.store.read() as txn:
            trial = TRIALS.get(txn, key)
        if trial and trial.done:
            return trial
        if not trial:
            ready(caller, setup, found.team, ())
            cases, folder = len(self.exercise.cases), tempfile.mkdtemp(prefix="folkmoot-trial-")
            model = found.team["coder"].program.name or found.team["coder"].model or setup.model
            trial = Trial(task=self.exercise.id, strategy=self.strategy, model=model, cases=cases)
            trial.folder = folder
            caller.kernel.submit(caller.me, [Put(TRIALS, key, trial)])
        Path(trial.folder).mkdir(mode=0o700, exist_ok=True)
        own = Caller(runtime, caller.me, key)  # So that a repeat starts nothing twice.
        ended = self._full(own, trial) if self.strategy == "full" else self._solo(own, trial, found)
        trial.seconds += time.monotonic() - began
        with caller.store.read() as txn:
            agents, progress = ACTIVITY.values(txn, f"{trial.run}|"), caller.kernel.progress()
        trial.usage = sum((agent.usage for agent in agents), Usage())
        doing = (f"{a.role}: {progress.get(a.address, a.doing)}" for a in agents if a.working)
        trial.doing = "; ".join(doing)
        if ended:
            setup = setup_of(caller.store, trial.run)
            runner = Runner(caller.store, runtime.workspaces, runtime.home, setup, Job(caller.me))
            trial.right = grade(runner, ended.tree, self.exercise)
            trial.done, trial.claimed, trial.ending = True, ended.claimed, headline(ended.how, 300)
        caller.kernel.submit(caller.me, [Put(TRIALS, key, trial)])
        if ended:
            remove(bytes(Path(trial.folder)))
            if self.strategy == "full":  # Its records stay, and nobody is kept waiting.
                DecideMeeting(trial.run, "terminate").perform(own.again("end"))
        return trial

    def _full(self, caller: Caller, trial: Trial) -> _Ended | None:
        """It claims a pass if its meeting recommends a branch. If not, the nearest is graded."""
        if not trial.run:
            start = StartRun(self.exercise.requirement, trial.folder, choices=self.choices)
            trial.run = start.perform(caller).run
        elif (run := caller.run(trial.run)).state == "checkpoint" or (
            run.state in WORKING and not caller.kernel.is_awake(run.id)
        ):
            ResumeRun(run.id, choices=self.choices).perform(caller.again(time.time()))
        view = Follow(trial.run, wait=self.wait).perform(caller).view
        if view.error:
            caller.kernel.submit(caller.me, [Put(TRIALS, caller.key, trial)])
            raise Error(view.error, "When that is mended, give the same command again.")
        if view.state in WORKING or view.state == "checkpoint":
            return None
        meeting = ShowMeeting(caller.run(trial.run).meetings[-1]).perform(caller)
        with caller.store.read() as txn:
            branches = RUNS.find(txn, trial.run, "run").branches
        nearest = max(
            branches.values(), key=lambda b: b.tested.passed if b.tested else -1, default=None
        )
        chosen = branches.get(meeting.recommended or "", nearest)
        return _Ended(
            chosen.tree if chosen else trees.EMPTY, bool(meeting.recommended), meeting.reason
        )

    def _solo(self, caller: Caller, trial: Trial, found: Configured) -> _Ended | None:
        """The coder alone, with the whole run's budget, and the steps of all three roles."""
        kernel, me, (setup, team, _) = caller.kernel, caller.me, found
        trial.run = run = f"solo-{caller.key[:10]}"
        coder, address = team["coder"], f"solo/{run}"
        steps = sum(team[role].temperament.steps for role in MAKERS)
        card = replace(
            coder,
            role="solo",
            prompt=prompts.prompt("solo"),
            sends={"person": ("notice", "response", "halted")},
            temperament=replace(coder.temperament, tokens=setup.limits.tokens, steps=steps),
        )
        assign = Assign(
            task="solo-task",
            values={"requirement": self.exercise.requirement},
            tree=trees.EMPTY,
            untouched=trees.EMPTY,
            ends=(Submit.NAME,),
            area="code",
            overseer=me.address,
        )
        spawn = hire(address, card)
        spawn.run = run
        kernel.submit(me, [Put(SETUPS, run, replace(setup, repo=trial.folder))])
        kernel.submit(me, [spawn, Send(address, assign, run=run, id=caller.key)], caller.key)
        with caller.store.read() as txn:
            halted = not has_work(txn, run) and not answer_to(txn, caller.key)
        kernel.submit(me, [Send(address, CarryOn(), run=run)] * halted)
        kernel.wake(run)
        kernel.poll(lambda txn: not has_work(txn, run) or None, self.wait)
        with caller.store.read() as txn:
            if not (reply := answer_to(txn, caller.key)):
                if has_work(txn, run):
                    return None
                errors = [a.summary for a in trail(txn, run, limit=10**6) if a.topic == "halted"]
                why = "".join(errors[-1:]) or "The agent cannot move."
                raise Error(why, "When that is mended, give the same command again.")
        if reply.holds(Stuck):
            return _Ended((stuck := reply.open(Stuck)).tree, False, stuck.reason)
        return _Ended(reply.open(Reported).tree, True, "It handed in.")
