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
from ....actors.runs.records import MAIN, WORKING
from ....actors.sandbox import sandboxes
from ....actors.settings.run import Meetings, Planning, RunSettings
from ....storage.content import trees
from ....storage.db.database import Table
from ....storage.errors import Error
from ....storage.files import commits
from ....storage.text import headline, path_text, title_of
from ...config.settings import Overrides
from ...launch.configuring import Configured, configure, shipped_team
from ...launch.preparing import make_runner, scan_repository, with_dependencies
from ..base import Caller, Operation, Wait
from ..meetings.evidence import MeetingView
from ..meetings.taking_part import DecideMeeting, ShowMeeting
from ..runs.starting import begin_run
from ..runs.status import Follow
from .solo import TRY_AGAIN
from .trials import TRIALS, Strategy, Trial, TrialDriver, key_of, new_trial

MAX_COMMITS = 5000  # That are looked through for eligible ones.
CommitId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]
Name = Annotated[str, Meta(description="Another name starts afresh.")]


def configure_for_history(caller: Caller, folder: str, overrides: Overrides) -> Configured:
    repo = caller.folder(folder)
    configured = configure(caller.runtime, repo, overrides)
    sandboxes.require(configured.settings)
    settings = with_dependencies(configured.settings, scan_repository(caller.runtime, repo).ignored)
    # A commit is chosen by its tests alone, so it is judged by them alone.
    tests = replace(settings.tests, baseline=True, lint=(), verify=())
    return configured._replace(settings=replace(settings, tests=tests, hooks=()))


def study_of(caller: Caller, settings: RunSettings, commit: str) -> Study:
    return Study(make_runner(caller.runtime, settings, Job(caller.me)), commit)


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
        settings = configure_for_history(caller, self.repo, self.choices).settings
        ids = commits.newest(caller.folder(self.repo), MAX_COMMITS)
        if self.after and self.after not in ids:
            raise Error(f"Commit {self.after[:10]} is no longer on the repository's branch.")
        start = ids.index(self.after) + 1 if self.after else 0
        for id in ids[start:]:
            study = study_of(caller, settings, id)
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
        settings = configure_for_history(caller, self.repo, self.choices).settings
        study = study_of(caller, settings, self.commit)
        key = key_of(self.name, settings.repo, self.commit, self.broken, settings.tests)
        replay_caller = Caller(caller.runtime, caller.me, key)
        with caller.store.read() as txn:
            replay = REPLAYS.get(txn, key)
        if not replay:
            replay = self._begin(replay_caller, study)
        elif replay.done:
            return replay
        caller.kernel.submit(caller.me, [Put(REPLAYS, key, replay)])
        caller.kernel.wake(replay.run)
        view = Follow(replay.run, wait=self.wait).perform(replay_caller).view
        if view.error:
            raise Error(view.error, TRY_AGAIN + " Add --name to start afresh.")
        if view.state not in WORKING:
            _conclude(replay_caller, study, replay)
            caller.kernel.submit(caller.me, [Put(REPLAYS, key, replay)])
        return replay

    def _begin(self, caller: Caller, study: Study) -> Replay:
        script, left_out = study.broken_script() if self.broken else (study.script(), "")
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
        team = maintainers.scripted_team(caller.store, script, shipped_team())
        run = begin_run(caller, study.requirement, study.start, "", settings, team)
        return Replay(commit=self.commit, left_out=left_out, run=run)


def _conclude(caller: Caller, study: Study, replay: Replay) -> None:
    """Close the replay's meeting, and note how what `apply` writes compares with the commit."""
    store = caller.store
    meeting = ShowMeeting(caller.run(replay.run).last_meeting).perform(caller)
    replay.done = True
    replay.passed = meeting.recommended == MAIN
    if meeting.open:
        decision = DecideMeeting(meeting.meeting, "accept" if replay.passed else "terminate")
        decision.perform(caller.for_step("end"))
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
    """Say why the meeting recommends no branch."""
    if meeting.sent_back:
        sent_back = meeting.sent_back[0]
        return f"Sent back to the {sent_back.role}: {sent_back.problems.removeprefix('- ')}"
    if not meeting.branches:
        return " ".join(meeting.suspended.values()) or meeting.reason
    branch = meeting.branches[0]
    causes = [branch.problem]
    causes += [f"{f.test} {f.outcome}: {f.message}" for f in branch.failures]
    causes += [f"{test} failed" for test in branch.held_out_failed]
    causes += [f"Unverified: {r.note}" for r in branch.results if r.status == "unverified"]
    return next(filter(None, causes), branch.reason)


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
        configured = configure_for_history(caller, self.repo, self.choices)
        study = study_of(caller, configured.settings, self.commit)
        configured = configured._replace(settings=study.runner.settings)
        settings, team, _ = configured
        job = (settings.repo, self.commit)
        key = key_of(self.name, *job, self.strategy, team, settings.model, settings.limits)
        trial_caller = Caller(caller.runtime, caller.me, key)
        with caller.store.read() as txn:
            trial = TRIALS.get(txn, key)
        if trial and trial.done:
            return trial
        if not trial:
            trial = new_trial(caller, configured, self.commit[:10], self.strategy)
            trial.cases = len(study.after.passed)

        def start_run() -> str:
            return begin_run(trial_caller, study.requirement, study.start, "", settings, team)

        driver = TrialDriver(
            caller=trial_caller,
            trial=trial,
            configured=configured,
            overrides=self.choices,
            requirement=study.requirement,
            start_run=start_run,
            grade=study.grade,
            tree=study.start,
        )
        return driver.advance(self.wait)
