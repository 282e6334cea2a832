"""Trials on a repository's own commits. They read its history, and write nothing to it."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from ....actors.commit_trials import maintainers
from ....actors.commit_trials.study import Study
from ....actors.kernel.effects import Job
from ....actors.kernel.instructions import Put
from ....actors.runs.outcome.merging import tree_to_deliver
from ....actors.runs.records import MAIN, ROLES, WORKING
from ....actors.sandbox import sandboxes
from ....actors.settings.run import Meetings, Planning, RunSettings
from ....actors.verdicts.runners.runner import Runner
from ....storage.content import trees
from ....storage.db.database import Table
from ....storage.errors import Error
from ....storage.files import commits
from ....storage.text import headline, path_text, title_of
from ...config import cards
from ...config.settings import Overrides
from ..base import Caller, Operation, Wait
from ..launch.preparing import Configured, configure, ready, starting_point, with_dependencies
from ..meetings.evidence import MeetingView
from ..meetings.taking_part import DecideMeeting, ShowMeeting
from ..runs.starting import begin_run
from ..runs.status import Follow
from .trials import TRIALS, TRY_AGAIN, Attempt, Strategy, Trial, key_of, model_of

MAX_COMMITS = 5000  # That are looked through for eligible ones.
CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
Name = Annotated[str, Meta(description="Another name starts afresh.")]


def _configured(caller: Caller, folder: str, choices: Overrides) -> Configured:
    repo = caller.folder(folder)
    found = configure(caller, repo, choices)
    sandboxes.require(found.settings)
    settings = with_dependencies(found.settings, starting_point(caller, repo).ignored)
    # A commit is chosen by its tests alone, so it is judged by them alone.
    tests = replace(settings.tests, baseline=True, lint=(), verify=())
    return found._replace(settings=replace(settings, tests=tests, hooks=()))


def _study(caller: Caller, settings: RunSettings, commit: str) -> Study:
    runtime = caller.runtime
    runner = Runner(caller.store, runtime.workspaces, runtime.home, settings, Job(caller.me))
    return Study(runner, commit)


class Eligibility(msgspec.Struct, frozen=True):
    commit: str  # Empty if the history holds no more.
    title: str = ""
    why_not: str = ""


class FindCommit(Operation[Eligibility], frozen=True):
    """Find the next older commit that changes code and tests, and say whether it is green."""

    ROUTE = "POST /api/history/commits"
    NEEDS = "manage"
    repo: str
    after: CommitId | None = None
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Eligibility:
        settings = _configured(caller, self.repo, self.choices).settings
        ids = commits.newest(caller.folder(self.repo), MAX_COMMITS)
        if self.after and self.after not in ids:
            raise Error(f"Commit {self.after[:10]} is no longer on the repository's branch.")
        for id in ids[ids.index(self.after) + 1 if self.after else 0 :]:
            study = _study(caller, settings, id)
            if study.may_change_both():
                return Eligibility(id, title_of(study.requirement), study.why_not_eligible())
        return Eligibility("")


class Replay(msgspec.Struct, kw_only=True):
    """One commit, handed in by its maintainers."""

    commit: str
    left_out: str = ""  # Where the hunk is, if one was left out.
    run: str = ""
    done: bool = False
    passed: bool = False
    cause: str = ""  # Of a refusal.
    differs: list[str] = []  # The files in which what `apply` writes is not the commit's.
    suite: Literal["", "green", "red"] = ""  # The project's own, on what `apply` writes.


REPLAYS = Table("replay", Replay)


class ReplayCommit(Operation[Replay], frozen=True):
    """Play a commit's maintainers through a run, with no model. Repeat until it is done."""

    ROUTE = "POST /api/history/replays"
    NEEDS = "manage"
    WAKES = True
    repo: str
    commit: CommitId
    broken: Annotated[bool, Meta(description="Leave one hunk of its code out.")] = False
    name: Name = ""
    choices: Overrides = Overrides()
    wait: Wait = 10

    def perform(self, caller: Caller) -> Replay:
        settings = _configured(caller, self.repo, self.choices).settings
        study = _study(caller, settings, self.commit)
        key = key_of(self.name, settings.repo, self.commit, self.broken, settings.tests)
        own = Caller(caller.runtime, caller.me, key)
        with caller.store.read() as txn:
            replay = REPLAYS.get(txn, key)
        if not replay:
            replay = self._begin(own, study)
        elif replay.done:
            return replay
        caller.kernel.submit(caller.me, [Put(REPLAYS, key, replay)])
        caller.kernel.wake(replay.run)
        view = Follow(replay.run, wait=self.wait).perform(own).view
        if view.error:
            raise Error(view.error, TRY_AGAIN + " Add --name to start afresh.")
        if view.state not in WORKING:
            _conclude(own, study, replay)
            caller.kernel.submit(caller.me, [Put(REPLAYS, key, replay)])
        return replay

    def _begin(self, caller: Caller, study: Study) -> Replay:
        play, left_out = study.broken_script() if self.broken else (study.script(), "")
        settings = study.runner.settings
        # No model is called, and guardrails are for what a model might do.
        settings = replace(
            settings,
            model="",
            appraise=False,
            guardrails=(),
            spec=Planning(align=False, confirm=False),
            meetings=Meetings(explain=False, questions=False),
            suspension=replace(settings.suspension, powers=(), cognitive=False),
            limits=replace(settings.limits, depth=0),
        )
        shipped = {role: cards.shipped(role) for role in (*ROLES, "branch")}
        team = maintainers.scripted_team(caller.store, play, shipped)
        run = begin_run(caller, study.requirement, study.start, "", settings, team)
        return Replay(commit=self.commit, left_out=left_out, run=run)


def _conclude(caller: Caller, study: Study, replay: Replay) -> None:
    store = caller.store
    meeting = ShowMeeting(caller.run(replay.run).last_meeting).perform(caller)
    replay.done = True
    replay.passed = meeting.recommended == MAIN
    if meeting.open:
        decision = DecideMeeting(meeting.meeting, "accept" if replay.passed else "terminate")
        decision.perform(caller.again("end"))
    if not replay.passed:
        replay.cause = headline(_cause(meeting), 600)
        return
    run = caller.run(replay.run)
    with store.read() as txn:
        applied = tree_to_deliver(store, txn, run)
    differences = trees.diff(store, study.end, applied)
    replay.differs = [
        path_text(c.path) for c in differences if trees.leaf(c.old) or trees.leaf(c.new)
    ]
    # The commit's own tree is green, or it would not be eligible.
    is_red = bool(replay.differs) and study.runner.run(applied).status != 0
    replay.suite = "red" if is_red else "green"


def _cause(meeting: MeetingView) -> str:
    if meeting.sent_back:
        back = meeting.sent_back[0]
        return f"Sent back to the {back.role}: {back.problems.removeprefix('- ')}"
    for branch in meeting.branches:
        causes = [branch.problem]
        causes += [f"{f.test} {f.outcome}: {f.message}" for f in branch.failures]
        causes += [f"{test} failed" for test in branch.held_out_failed]
        causes += [f"Unverified: {r.note}" for r in branch.results if r.status == "unverified"]
        return next(filter(None, causes), branch.reason)
    return " ".join(meeting.suspended.values()) or meeting.reason


class TryCommit(Operation[Trial], frozen=True):
    """Give a model a commit's message, and grade it by the commit's tests. Repeat until done."""

    ROUTE = "POST /api/history/trials"
    NEEDS = "manage"
    WAKES = True
    repo: str
    commit: CommitId
    strategy: Strategy
    name: Name = ""
    choices: Overrides = Overrides()
    wait: Wait = 10

    def perform(self, caller: Caller) -> Trial:
        found = _configured(caller, self.repo, self.choices)
        study = _study(caller, found.settings, self.commit)
        settings = study.runner.settings
        same = (
            settings.repo,
            self.commit,
            self.strategy,
            found.team,
            settings.model,
            settings.limits,
        )
        own = Caller(caller.runtime, caller.me, key_of(self.name, *same))
        with caller.store.read() as txn:
            trial = TRIALS.get(txn, own.key)
        if trial and trial.done:
            return trial
        if not trial:
            ready(caller, settings, found.team, ())
            cases = len(study.after.passed)
            model = model_of(found)
            trial = Trial(task=self.commit[:10], strategy=self.strategy, model=model, cases=cases)
        attempt = Attempt(
            caller=own,
            trial=trial,
            found=found._replace(settings=settings),
            choices=self.choices,
            requirement=study.requirement,
            start=lambda: begin_run(own, study.requirement, study.start, "", settings, found.team),
            grade=study.grade,
            tree=study.start,
        )
        return attempt.advance(self.wait)
