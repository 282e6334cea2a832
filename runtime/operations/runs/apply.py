"""Applying accepted work: a run's, or a project's."""

from typing import Annotated

import msgspec

from ....actors.board.records import Project
from ....actors.user_files.requests import Deliver, Delivered, Export, Form
from ....storage.content import trees
from ....storage.db.database import Txn
from ..base import Caller, Operation
from ..board.projects import find_project, let_board_catch_up, load_project

TestsOnly = Annotated[bool, msgspec.Meta(description="The blind tests alone, accepted or not.")]


class Apply(Operation[Delivered], frozen=True):
    """Bring a run's accepted work into its directory, onto a git branch, or out as a patch."""

    ROUTE = "POST /api/runs/{run}/apply"
    NEEDS = "manage"
    run: str
    form: Form = "files"
    branch: str = ""
    dry_run: bool = False
    tests_only: TestsOnly = False

    def perform(self, caller: Caller) -> Delivered:
        run = caller.run(self.run).id
        request = Deliver(run, self.form, self.branch, self.dry_run, tests_only=self.tests_only)
        return caller.ask_user_files(request, Delivered, run)


class ExportPatch(Operation[Delivered], frozen=True):
    """Give a run's accepted work, with its blind tests, as a patch for `git apply`."""

    ROUTE = "GET /api/runs/{run}/patch"
    NEEDS = "view"
    run: str
    tests_only: TestsOnly = False

    def perform(self, caller: Caller) -> Delivered:
        run = caller.run(self.run)
        snapshot = run.accepted.snapshot if run.accepted else ""
        for area in ("code", "tests"):
            caller.authorise_read(area, run.id, snapshot)
        return caller.ask_user_files(Export(run.id, tests_only=self.tests_only), Delivered, run.id)


def _project_once_merged(caller: Caller, id: str) -> Project:
    """Return a project once all its accepted work is merged or sent back, or after a minute."""
    caller.runtime.open_board()
    let_board_catch_up(caller)

    def if_merged(txn: Txn) -> Project | None:
        project = find_project(txn, id)
        return None if project.merging else project

    return caller.kernel.poll(if_merged, 60) or load_project(caller, id)


class ShowLine(Operation[trees.Summary], frozen=True):
    """List the files of a project's accepted changes."""

    ROUTE = "GET /api/projects/{project}/line"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> trees.Summary:
        line = load_project(caller, self.project).line
        return trees.summarise(trees.diff(caller.store, line.origin, line.tree) if line else ())


class ApplyLine(Operation[Delivered], frozen=True):
    """Apply a project's accepted changes to its directory, to a git branch, or as a patch."""

    ROUTE = "POST /api/projects/{project}/apply"
    NEEDS = "manage"
    project: str
    form: Form = "files"
    branch: str = ""
    dry_run: bool = False

    def perform(self, caller: Caller) -> Delivered:
        id = _project_once_merged(caller, self.project).id
        return caller.ask_user_files(
            Deliver(id, self.form, self.branch, self.dry_run, True), Delivered
        )


class ExportLine(Operation[Delivered], frozen=True):
    """Give a project's accepted changes as a patch for `git apply`."""

    ROUTE = "GET /api/projects/{project}/patch"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> Delivered:
        project = _project_once_merged(caller, self.project)
        caller.authorise_read("code", "", project.line.tree if project.line else "")
        return caller.ask_user_files(Export(project.id, True), Delivered)
