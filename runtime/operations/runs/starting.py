"""Starting a run, and taking one up again."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ....actors.board.records import PROJECTS
from ....actors.cards import Card
from ....actors.kernel import documents
from ....actors.kernel.envelope import Priority
from ....actors.kernel.instructions import Instruction, Put, Send, Spawn
from ....actors.meetings import chair
from ....actors.runs import manager
from ....actors.runs.messages import Begin, FollowUp, ResumeWithSettings
from ....actors.runs.outcome import scratch
from ....actors.runs.records import ROLES, Run, run_id
from ....actors.safety import guardrails
from ....actors.sandbox import sandboxes
from ....actors.settings.run import RUN_SETTINGS, RunSettings
from ....storage.errors import Denied, Error
from ....storage.files import git
from ....storage.files.scan import Skipped
from ....storage.text import title_of
from ...config import cards, settings, toml
from ...config.settings import Overrides
from .. import scratch_edits
from ..base import Caller, Operation
from ..board.projects import let_board_catch_up
from ..edits import Seen, guarded_edit
from ..launch import background
from ..launch.preparing import Configured, configure, in_repository, ready, starting_point
from ..meetings.taking_part import MAX_PROMPT
from .views import spec_digest

MAX_REQUIREMENT = 200_000
Attended = Annotated[
    bool, msgspec.Meta(description="A person will answer requests. So in a service.")
]
IN_FOLDER = "start:"  # A capability that names a folder.


class Started(msgspec.Struct, frozen=True):
    run: str
    model: str
    sandboxed: bool
    served: bool  # A service carries it out, so it goes on without its caller.
    skipped: list[Skipped] = []
    exposed: tuple[str, ...] = ()  # What its cards give to their programs and servers.


def _started(
    caller: Caller, run: str, run_settings: RunSettings, skipped: Sequence[Skipped] = ()
) -> Started:
    served, exposed = bool(caller.runtime.url), run_settings.isolation[-1].exposed
    return Started(
        run, run_settings.model, run_settings.sandbox.enabled, served, [*skipped], exposed
    )


def _requirement(given: str) -> str:
    if not (text := given.replace("\r\n", "\n").strip("\ufeff").strip()):
        raise Error("The requirement is empty.", "Say what should be built.")
    if len(text) > MAX_REQUIREMENT:
        raise Error(f"A requirement has at most {MAX_REQUIREMENT:,} characters.")
    return text


def _reconfigure(
    caller: Caller, run: Run, own: Overrides, confirm: bool, attended: bool
) -> Configured:
    """The settings as they are now, over the flags that the run was last given."""
    was = run.settings
    choices = own.over(msgspec.json.decode(was.overrides, type=Overrides))
    run_settings, team, agents = configure(caller, Path(was.repo), choices, was.origin)
    tests = run_settings.tests
    if tests.runner != was.tests.runner and (was.tests.runner != "other" or was.tests.command):
        # Its tests are written for the runner that it began with, if it had one.
        tests = replace(tests, runner=was.tests.runner, invocation=was.tests.invocation)
    run_settings = replace(
        run_settings,
        model=run_settings.model or was.model,
        confirm=confirm,
        attended=attended or bool(caller.runtime.url),
        project=was.project,
        tests=tests,
        head=was.head,
        surroundings=was.surroundings,
        isolation=(
            *(i for i in was.isolation if i not in run_settings.isolation),
            *run_settings.isolation,
        ),
        record=was.record,
        dependency_dirs=was.dependency_dirs,
        skills=was.skills,
        experience=was.experience,
        experience_log=was.experience_log,
    )
    ready(caller, run_settings, team, agents)
    return Configured(run_settings, team, agents)


def begin_run(
    caller: Caller,
    requirement: str,
    tree: str,
    kind: str,
    run_settings: RunSettings,
    team: dict[str, Card],
) -> str:
    """Start a run from `tree`, once for the caller's key. Returns its id."""
    run = run_id(caller.me.address, caller.key)
    title = title_of(requirement)
    begin = Begin(
        title=title, tree=tree, head=run_settings.head, kind=kind, settings=run_settings, cards=team
    )
    ref = documents.publish(caller.store, run, "requirement", requirement)
    send = Send("@manager", begin, ref, run=run, id=caller.key)
    cast: list[Instruction] = [
        Spawn(f"{role}/{run}", role, cards.shipped(role), run)
        for role in (manager.BEHAVIOUR, chair.BEHAVIOUR)
    ]
    caller.kernel.submit(caller.me, [*cast, send], caller.key)
    caller.kernel.wake(run)
    caller.kernel.ask(caller.me, send)
    return run


class StartRun(Operation[Started], frozen=True):
    """Start a run on a requirement."""

    ROUTE = "POST /api/runs"
    NEEDS = "start"
    WAKES = True
    requirement: str
    repo: Annotated[str, msgspec.Meta(description="An absolute path, or a git URL[#REF].")]
    model: str = ""
    kind: Literal["", "change", "refactor", "docs"] = ""
    confirm: bool = False
    record: str = ""
    choices: Overrides = Overrides()
    attended: Attended = False

    def perform(self, caller: Caller) -> Started:
        text = _requirement(self.requirement)
        choices = (
            Overrides({"model": self.model}).over(self.choices) if self.model else self.choices
        )
        if "manage" not in caller.me.card.capabilities:
            model = self._confine(caller)  # What is left is safe to do with an owner's card.
            caller = Caller(
                caller.runtime, replace(caller.me, card=cards.shipped("owner")), caller.key
            )
            choices = settings.read_overrides(
                {"model": model} if model else {}, {} if caller.runtime.url else os.environ
            )
        if self.record and (not self.record.startswith("/") or "\0" in self.record):
            raise Error(f"{self.record!r} is not an absolute path.")
        origin = git.without_password(self.repo) if git.is_url(self.repo) else ""
        with caller.repository(self.repo) as repo:
            run_settings, team, agents = configure(caller, repo, choices, origin)
            ready(caller, run_settings, team, agents)
            guardrails.admit_task(run_settings.guardrails, text)
            found = starting_point(caller, repo)
            run_settings = in_repository(caller, run_settings, found)
            let_board_catch_up(caller)  # The last run may have taught something.
            run_settings = background.for_a_run(caller, run_settings, text)
        run_settings = replace(
            run_settings,
            model=run_settings.model * any(team[role].needs_model for role in ROLES),
            confirm=self.confirm,
            attended=self.attended or bool(caller.runtime.url),
            record=self.record,
        )
        run = begin_run(caller, text, found.tree, self.kind, run_settings, team)
        return _started(caller, run, run_settings, found.skipped)

    def _confine(self, caller: Caller) -> str:
        """Only an owner says which folders agents may read. Returns the project's model."""
        if self.model or self.record or self.confirm or self.choices != Overrides():
            caller.require("manage", "Choosing a run's settings")
        held = caller.me.card.capabilities
        given = [name.removeprefix(IN_FOLDER) for name in held if name.startswith(IN_FOLDER)]
        with caller.store.read() as txn:
            models = {
                project.path: project.model for project in PROJECTS.values(txn) if project.path
            }
        given += models
        if (
            not self.repo.startswith("/")
            or str(caller.folder(self.repo, exists=False)) not in given
        ):
            why = f"{caller.me.address} may start runs only in: {', '.join(given) or 'no folder'}."
            caller.refuse(Denied(why, "An owner can add one with `folkmoot project add`."), "start")
        return models.get(os.path.realpath(self.repo), "")


class Demo(msgspec.Struct, frozen=True):
    run: str
    dir: str
    requirement: str


class StartDemo(Operation[Demo], frozen=True):
    """Start a run on the bundled example, with replayed replies."""

    ROUTE = "POST /api/demo"
    NEEDS = "manage"
    WAKES = True
    dir: Annotated[str, msgspec.Meta(description="Where to put it, or an edited one.")] = ""
    no_sandbox: Annotated[bool, msgspec.Meta(description="Consent to running without one.")] = False

    def perform(self, caller: Caller) -> Demo:
        place = caller.folder(self.dir or tempfile.mkdtemp(prefix="folkmoot-demo-"), exists=False)
        if as_shipped := not (place / "replies.jsonl").exists():
            if place.exists() and any(place.iterdir()):
                raise Error(f"{place} is not empty, and holds no example.")
            shutil.copytree(
                cards.CONFIGS / "demo",
                place,
                ignore=shutil.ignore_patterns("__pycache__"),
                copy_function=shutil.copyfile,
                dirs_exist_ok=True,
            )
            git.init_with_commit(place / "repo", "Split bills evenly")
        # Code that ships with Folkmoot needs no sandbox. A copy that may have been edited does.
        enabled = not (self.no_sandbox or (as_shipped and sandboxes.unavailable()))
        flags = {"model": f"replay:{place / 'replies.jsonl'}", "sandbox": {"enabled": enabled}}
        requirement = toml.read_text(place / "requirement.md")
        start = StartRun(requirement, str(place / "repo"), choices=Overrides(flags, files=False))
        return Demo(start.perform(caller).run, str(place), requirement)


class ResumeRun(Operation[Started], frozen=True):
    """Carry on after a pause or an interruption, with the settings as they are now."""

    ROUTE = "POST /api/runs/{run}/resume"
    NEEDS = "manage"
    WAKES = True
    run: str
    objection: str = ""  # Sends a spec that awaits confirmation back to the pm.
    confirm: bool = False  # Whether a person is still there to confirm one.
    choices: Overrides = Overrides()
    confirmed: bool = False  # That person confirms the spec that waits.
    attended: Attended = False
    seen: Seen = {}

    def perform(self, caller: Caller) -> Started:
        if len(self.objection) > MAX_PROMPT:
            raise Error(f"An objection has at most {MAX_PROMPT:,} characters.")
        with guarded_edit(
            caller, f"the spec of run {caller.run(self.run).id}", self.seen, self._waiting_spec
        ):
            return self._resume(caller)

    def _waiting_spec(self, caller: Caller) -> dict[str, str]:
        return {"spec_digest": spec_digest(caller.run(self.run))}

    def _resume(self, caller: Caller) -> Started:
        run = caller.run(self.run)
        confirm = run.settings.confirm and self.confirm
        run_settings, team, _ = _reconfigure(caller, run, self.choices, confirm, self.attended)
        proceed = ResumeWithSettings(
            settings=run_settings, cards=team, objection=self.objection, confirmed=self.confirmed
        )
        send = Send("@manager", proceed, priority=Priority.CRITICAL, run=run.id, id=caller.key)
        # The settings go in first, for the steps that were cut off and start again on waking.
        caller.kernel.submit(
            caller.me,
            [Put(RUN_SETTINGS, run.id, run.strategy.apply_to(run_settings)), send],
            caller.key,
        )
        caller.kernel.redeliver(run.id)
        caller.kernel.wake(run.id)
        caller.kernel.ask(caller.me, send)
        return _started(caller, run.id, run_settings)


class ContinueRun(Operation[Started], frozen=True):
    """Follow a run up, in whatever state: a new version, on the same context and tests."""

    ROUTE = "POST /api/runs/{run}/versions"
    NEEDS = "manage"
    WAKES = True
    run: str
    requirement: Annotated[str, msgspec.Meta(description="What is added, or is to be different.")]
    confirm: bool = False
    choices: Overrides = Overrides()
    attended: Attended = False
    drop_edits: scratch_edits.DropEdits = False

    def perform(self, caller: Caller) -> Started:
        text, run = _requirement(self.requirement), caller.run(self.run)
        if not (self.drop_edits or caller.repeated):
            scratch_edits.require_none(scratch.edited_in(caller.store, run.meeting))
        run_settings, team, _ = _reconfigure(caller, run, self.choices, self.confirm, self.attended)
        ref = documents.publish(caller.store, run.id, "requirement", text)
        caller.ask(
            "@manager", FollowUp(settings=run_settings, cards=team), run.id, ref, resumes=True
        )
        return _started(caller, run.id, run_settings)
