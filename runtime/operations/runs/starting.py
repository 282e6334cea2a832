"""Starting a run, and taking one up again."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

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
from ....actors.runs.records import MAKERS, ROLES, Run, run_id
from ....actors.sandbox import sandboxes
from ....actors.settings.run import RUN_SETTINGS, RunSettings
from ....storage.errors import Denied, Error
from ....storage.files import git
from ....storage.files.scan import Skipped
from ....storage.text import title_of, without_passwords
from ...config import cards, toml, variables
from ...config.settings import Overrides
from ...launch import background, bases
from ...launch.configuring import Configured, configure, reconfigure
from ...launch.folders import require_absolute
from ...launch.preparing import make_ready_for_run, prepare_work
from .. import scratch_edits
from ..base import Caller, Operation
from ..board.projects import let_board_catch_up
from ..edits import Seen, guarded_edit
from ..meetings.taking_part import MAX_PROMPT
from .views import spec_digest

MAX_REQUIREMENT = 200_000
Attended = Annotated[
    bool, msgspec.Meta(description="A person will answer requests. So in a service.")
]
IssueUrl = Annotated[
    str, msgspec.Meta(max_length=2000, description="For a pull request to close. It is not read.")
]
IN_FOLDER = "start:"  # A capability that names a folder.
CHOOSING = "Choosing a run's settings"


class Started(msgspec.Struct, frozen=True):
    run: str
    model: str
    sandboxed: bool
    served: bool  # A service carries it out, so it goes on without its caller.
    skipped: list[Skipped] = []
    exposed: tuple[str, ...] = ()  # What its cards give to their programs and servers.
    verifies: bool = False  # It is a verification.
    has_agents: bool = True  # A verification may have none at work.
    warnings: list[str] = []


def started(
    caller: Caller, run: str, run_settings: RunSettings, skipped: Sequence[Skipped] = ()
) -> Started:
    return Started(
        run=run,
        model=run_settings.model,
        sandboxed=run_settings.sandbox.enabled,
        served=bool(caller.runtime.url),
        skipped=list(skipped),
        exposed=run_settings.isolation[-1].exposed,
    )


def checked_requirement(written: str) -> str:
    text = written.replace("\r\n", "\n").strip("\ufeff").strip()
    if not text:
        raise Error("The requirement is empty.", "Say what should be built.")
    if len(text) > MAX_REQUIREMENT:
        raise Error(f"A requirement has at most {MAX_REQUIREMENT:,} characters.")
    return text


def _prepare_to_go_on(
    caller: Caller, run: Run, overrides: Overrides, *, confirm: bool, attended: bool
) -> Configured:
    """Return the run's settings and cards as they are now, once it can go on with them."""
    roles = MAKERS
    if run.verification:  # It asks nobody, and needs a model only for a coder.
        with bases.folder_of(caller.runtime, run.test_inputs.start) as base:
            configured = reconfigure(caller.runtime, run.settings, overrides, base)
        confirm = False
        attended = False
        roles = ("coder",) if run.verification.fix else ()
    else:
        configured = reconfigure(caller.runtime, run.settings, overrides)
        attended = attended or bool(caller.runtime.url)
    run_settings = replace(configured.settings, confirm=confirm, attended=attended)
    configured = configured._replace(settings=run_settings)
    return make_ready_for_run(caller.runtime, configured, roles=roles)


def begin_run(
    caller: Caller,
    requirement: str,
    tree: str,
    kind: str,
    run_settings: RunSettings,
    team: dict[str, Card],
    issue: str = "",
) -> str:
    """Start a run from `tree`, once for the caller's key, and return its id."""
    title = title_of(requirement)
    begin = Begin(
        title=title, tree=tree, head=run_settings.head, kind=kind, settings=run_settings, cards=team
    )
    return send_begin(caller, requirement, replace(begin, issue=issue))


def send_begin(caller: Caller, requirement: str, begin: Begin) -> str:
    """Spawn a run's manager and chair, once for the caller's key, and return the run's id."""
    run = run_id(caller.me.address, caller.key)
    ref = documents.publish(caller.store, run, "requirement", requirement)
    send = Send("@manager", begin, ref, run=run, id=caller.key)
    spawns: list[Instruction] = [
        Spawn(f"{role}/{run}", role, cards.shipped(role), run)
        for role in (manager.BEHAVIOUR, chair.BEHAVIOUR)
    ]
    caller.kernel.submit(caller.me, [*spawns, send], caller.key)
    caller.kernel.wake(run)
    caller.kernel.ask(caller.me, send)
    return run


class Admitted(NamedTuple):
    """Who starts a run, and with which settings."""

    caller: Caller
    overrides: Overrides


def admit(caller: Caller, repo: str, chosen: Overrides) -> Admitted:
    """Hold a caller who is no owner to the folders and the model that an owner has named."""
    capabilities = caller.me.card.capabilities
    if "manage" in capabilities:
        return Admitted(caller, chosen)
    if chosen != Overrides():
        caller.require("manage", CHOOSING)
    with caller.store.read() as txn:
        models = {each.path: each.model for each in PROJECTS.values(txn) if each.path}
    folders = [name.removeprefix(IN_FOLDER) for name in capabilities if name.startswith(IN_FOLDER)]
    folders += models.keys()
    folder = str(caller.folder(repo, must_exist=False)) if repo.startswith(("/", "~")) else ""
    if not folder or folder not in folders:
        listed = ", ".join(folders) or "no folder"
        why = f"{caller.me.address} may start runs only in: {listed}."
        caller.refuse(Denied(why, "An owner can add one with `folkmoot project add`."), "start")
    model = models.get(folder, "")
    flags = {"model": model} if model else {}
    overrides = variables.read_overrides(flags, {} if caller.runtime.url else os.environ)
    # What is left is safe to do with an owner's card.
    as_owner = replace(caller.me, card=cards.shipped("owner"))
    return Admitted(Caller(caller.runtime, as_owner, caller.key), overrides)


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
    issue: IssueUrl = ""

    def perform(self, caller: Caller) -> Started:
        runtime = caller.runtime
        text = checked_requirement(self.requirement)
        if self.record or self.confirm:
            caller.require("manage", CHOOSING)
        caller, overrides = admit(caller, self.repo, self._owners_overrides())
        if self.record:
            require_absolute(self.record)
        origin = without_passwords(self.repo) if git.is_url(self.repo) else ""
        with caller.repository(self.repo) as repo:
            configured = configure(runtime, repo, overrides, origin)
            configured = make_ready_for_run(runtime, configured)
            start = prepare_work(runtime, configured.settings, text)
            let_board_catch_up(caller)  # The last run may have taught something.
            run_settings = background.for_a_run(runtime, start.settings, text)
        uses_model = any(configured.team[role].needs_model for role in ROLES)
        run_settings = replace(
            run_settings,
            model=run_settings.model if uses_model else "",
            confirm=self.confirm,
            attended=self.attended or bool(runtime.url),
            record=self.record,
        )
        run = begin_run(
            caller, text, start.tree, self.kind, run_settings, configured.team, self.issue
        )
        return started(caller, run, run_settings, start.skipped)

    def _owners_overrides(self) -> Overrides:
        return Overrides({"model": self.model}).over(self.choices) if self.model else self.choices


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
        name = self.dir or tempfile.mkdtemp(prefix="folkmoot-demo-")
        folder = caller.folder(name, must_exist=False)
        replies = folder / "replies.jsonl"
        as_shipped = not replies.exists()
        if as_shipped:
            _copy_demo(folder)
        # Code that ships with Folkmoot needs no sandbox. A copy that may have been edited does.
        sandboxed = not (self.no_sandbox or (as_shipped and sandboxes.unavailable()))
        flags = {"model": f"replay:{replies}", "sandbox": {"enabled": sandboxed}}
        requirement = toml.read_text(folder / "requirement.md")
        start = StartRun(requirement, str(folder / "repo"), choices=Overrides(flags, files=False))
        return Demo(start.perform(caller).run, str(folder), requirement)


def _copy_demo(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise Error(f"{folder} is not empty, and holds no example.")
    shutil.copytree(
        cards.CONFIGS / "demo",
        folder,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    git.init_with_commit(folder / "repo", "Split bills evenly")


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
        subject = f"the spec of run {caller.run(self.run).id}"
        with guarded_edit(caller, subject, self.seen, self._waiting_spec):
            return self._resume(caller)

    def _waiting_spec(self, caller: Caller) -> dict[str, str]:
        return {"spec_digest": spec_digest(caller.run(self.run))}

    def _resume(self, caller: Caller) -> Started:
        run = caller.run(self.run)
        confirm = run.settings.confirm and self.confirm
        run_settings, team, _ = _prepare_to_go_on(
            caller, run, self.choices, confirm=confirm, attended=self.attended
        )
        resume = ResumeWithSettings(
            settings=run_settings, cards=team, objection=self.objection, confirmed=self.confirmed
        )
        send = Send("@manager", resume, priority=Priority.CRITICAL, run=run.id, id=caller.key)
        # The settings go in first, for the steps that were cut off and start again on waking.
        put_settings = Put(RUN_SETTINGS, run.id, run.adjustments.strategy.apply_to(run_settings))
        caller.kernel.submit(caller.me, [put_settings, send], caller.key)
        caller.kernel.redeliver(run.id)
        caller.kernel.wake(run.id)
        caller.kernel.ask(caller.me, send)
        resumed = started(caller, run.id, run_settings)
        return replace(resumed, verifies=True, has_agents=False) if run.verification else resumed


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
        text = checked_requirement(self.requirement)
        run = caller.run(self.run)
        if not (self.drop_edits or caller.already_committed):
            scratch_edits.require_none(scratch.edited_in(caller.store, run.meetings.open))
        run_settings, team, _ = _prepare_to_go_on(
            caller, run, self.choices, confirm=self.confirm, attended=self.attended
        )
        ref = documents.publish(caller.store, run.id, "requirement", text)
        follow_up = FollowUp(settings=run_settings, cards=team)
        caller.ask("@manager", follow_up, run.id, ref, resumes=True)
        return started(caller, run.id, run_settings)
