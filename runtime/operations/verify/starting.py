"""Starting a verification."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from ....actors.kernel.effects import Job
from ....actors.runs.messages import Begin
from ....actors.runs.records import MAKERS, ROLES
from ....actors.runs.verifying import names
from ....actors.runs.verifying.records import Submission, VerificationState
from ....actors.safety import guardrails
from ....actors.settings import runner_profiles
from ....actors.settings.run import RunSettings
from ....actors.verdicts.interface import new_signatures
from ....storage.db.store import Store
from ....storage.errors import Error
from ....storage.files import git
from ....storage.files.scan import Skipped
from ....storage.text import headline, title_of
from ...config.settings import FILE, Overrides
from ...launch import background, bases, changes, installing, stale_builds
from ...launch.changes import Changes, Patch
from ...launch.configuring import configure
from ...launch.preparing import make_ready_for_run, with_dependencies
from ..base import Caller, Operation
from ..runs.starting import Started, admit, checked_requirement, send_begin, started

MAX_HEADS = 16
MAX_PATCH = 64 << 20
NO_ALIGNMENT = Overrides({"spec": {"align": False}})  # There is no coder to answer the examples.


class Prepared(NamedTuple):
    """A verification that is ready to be sent."""

    begin: Begin
    requirement: str
    skipped: list[Skipped]
    warnings: list[str]


class StartVerification(Operation[Started], frozen=True):
    """Judge a change that exists already. With no `heads` and no `patch`, it is the folder's."""

    ROUTE = "POST /api/verifications"
    NEEDS = "start"
    WAKES = True
    repo: Annotated[str, msgspec.Meta(description="An absolute path, in a git repository.")]
    requirement: Annotated[str, msgspec.Meta(description="With none, no model is called.")] = ""
    base: Annotated[str, msgspec.Meta(description="A git ref. By default, the main branch.")] = ""
    heads: Annotated[list[str], msgspec.Meta(description="Git refs, each a change.")] = []
    patch: Annotated[bytes | None, msgspec.Meta(description="A change to the base.")] = None
    patch_name: str = ""
    fix: Annotated[bool, msgspec.Meta(description="Have a coder repair what fails.")] = False
    install: Annotated[bool, msgspec.Meta(description="Run tests.setup for each change.")] = False
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Started:
        if self.install:
            caller.require("manage", "Installing a change's dependencies")
        caller, overrides = admit(caller, self.repo, self.choices)
        if git.is_url(self.repo):
            raise Error("A change is verified in a folder.", "Clone the repository first.")
        return self.begin(caller, caller.folder(self.repo), overrides)

    def begin(self, caller: Caller, repo: Path, overrides: Overrides) -> Started:
        """Start the verification in `repo`, for a caller who may."""
        begin, requirement, skipped, warnings = self.prepare(caller, repo, overrides)
        run = send_begin(caller, requirement, begin)
        has_work = bool(requirement or self.fix)
        uses_model = any(begin.cards[role].needs_model for role in ROLES)
        return replace(
            started(caller, run, begin.settings, skipped),
            model=begin.settings.model if has_work and uses_model else "",
            verifies=True,
            has_agents=has_work and not uses_model,
            warnings=warnings,
        )

    def prepare(self, caller: Caller, repo: Path, overrides: Overrides) -> Prepared:
        """Read the changes, and the settings that they are judged by."""
        runtime = caller.runtime
        requirement = checked_requirement(self.requirement) if self.requirement else ""
        read = changes.read(runtime, repo, self.base, self._heads(), self._patch())
        with bases.folder_of(runtime, read.tree) as base:
            configured = configure(runtime, repo, NO_ALIGNMENT.over(overrides), base=base)
            configured = make_ready_for_run(runtime, configured, roles=MAKERS if self.fix else ())
            guardrails.admit_task(configured.settings.guardrails, requirement)
            settings = background.for_a_run(runtime, configured.settings, requirement, base)
        settings = replace(
            with_dependencies(settings, read.scan.ignored),
            in_repository=True,
            head=read.commit,
            surroundings=read.surroundings,
        )
        compiled = stale_builds.edited_sources(caller.store, read.tree, read.submissions)
        unbuilt = stale_builds.obstacle(settings, compiled)
        if compiled:
            settings = stale_builds.without_builds(settings)
        warnings = self._install(caller, settings, read)
        begin = Begin(
            title=title_of(requirement) or _title(read),
            tree=read.tree,
            head=read.commit,
            kind="",
            settings=settings,
            cards=configured.team,
            verification=VerificationState(
                base=read.base,
                has_requirement=bool(requirement),
                fix=self.fix,
                obstacle=_code_outside(settings, read.submissions) or unbuilt,
            ),
            submissions=[_signed(caller.store, settings, read, each) for each in read.submissions],
        )
        return Prepared(begin, requirement, list(read.scan.skipped), warnings)

    def _heads(self) -> list[str]:
        heads = list(dict.fromkeys(self.heads))
        if len(heads) > MAX_HEADS:
            raise Error(f"At most {MAX_HEADS} heads are verified side by side.")
        return heads

    def _patch(self) -> Patch | None:
        if self.patch is None:
            return None
        if len(self.patch) > MAX_PATCH:
            raise Error(f"A patch has at most {MAX_PATCH >> 20} MiB.")
        if not self.patch.strip():
            raise changes.NoChange("There is no change to verify: the patch is empty.")
        return Patch(headline(self.patch_name) or "the patch", self.patch)

    def _install(self, caller: Caller, settings: RunSettings, read: Changes) -> list[str]:
        """Give each change its dependencies, and return any warnings about them."""
        if self.install and not settings.tests.setup:
            raise Error("There is no set-up command.", f"Set tests.setup in the base's {FILE}.")
        may = self.install or settings.approvals.unattended == "allow-network"
        job = Job(caller.me)
        warnings = (
            installing.provide_for(caller.runtime, settings, read.tree, change, job, may=may)
            for change in read.submissions
        )
        return list(filter(None, warnings))


def _title(read: Changes) -> str:
    named = ", ".join(each.name or "the folder" for each in read.submissions)
    return headline(f"Verify {named} against {read.base}", 72)


def _signed(store: Store, settings: RunSettings, read: Changes, change: Submission) -> Submission:
    modules = new_signatures(store, read.tree, change.tree, runner_profiles.of(settings.tests))
    return replace(change, signatures=names.written_out(modules))


def _code_outside(settings: RunSettings, submissions: list[Submission]) -> str:
    """Say that code outside the folder is changed too, since the folder's code may rely on it."""
    sources = runner_profiles.of(settings.tests).sources
    paths = {path for each in submissions for path in each.outside if path.endswith(sources)}
    if not paths:
        return ""
    listed = headline(", ".join(sorted(paths)), 300)
    return f"Code outside the folder is changed too, and was tested as the base has it: {listed}."
