"""Projects, their main lines and their schedules."""

import os
import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...actors.board import messages as m
from ...actors.board.records import (
    ADDRESS,
    CREW,
    GENERAL,
    INDEX,
    PROJECTS,
    RECORDS,
    SCHEDULES,
    Project,
    Record,
    Schedule,
    Word,
    attached,
)
from ...actors.desk.errands import Deliver, Delivered, Export, Form
from ...actors.kernel.records import MAIL
from ...actors.models import catalog
from ...storage import trees
from ...storage.database import Txn
from ...storage.errors import NotFound
from .. import recipes
from .base import Caller, Operation
from .paging import Page, Paged, page
from .terms import Given

MAX_FOUND = 1000


def find_project(txn: Txn, id: str) -> Project:
    """A deleted one is found too, so that it can be restored."""
    if (id := id.strip().lower()) == GENERAL:
        return PROJECTS.get(txn, id) or Project(id=id)
    if not (project := PROJECTS.get(txn, PROJECTS.completed(txn, id, "project"))):
        known = [GENERAL, *(p.id for p in PROJECTS.values(txn) if p.state == "active" and p.path)]
        raise NotFound(f"There is no project {id[:100]!r}.", f"There are: {', '.join(known[:30])}.")
    return project


def project_of(caller: Caller, id: str) -> Project:
    with caller.store.read() as txn:
        return find_project(txn, id)


class ListProjects(Paged[Project], frozen=True, kw_only=True):
    """List the projects, oldest first, with how many tasks are in each state."""

    ROUTE = "GET /api/projects"
    NEEDS = "board"
    all: bool = False  # The archived and deleted ones too.

    def perform(self, caller: Caller) -> Page[Project]:
        with caller.store.read() as txn:
            found = {GENERAL: find_project(txn, GENERAL), **dict(PROJECTS.items(txn))}.values()
        return Page(
            *page(self, (p for p in found if self.all or p.state == "active"), lambda p: p.created)
        )


class ShowProject(Operation[Project], frozen=True):
    """Show a project."""

    ROUTE = "GET /api/projects/{project}"
    NEEDS = "board"
    project: str

    def perform(self, caller: Caller) -> Project:
        catch_up(caller)
        return project_of(caller, self.project)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    description: Annotated[str, Meta(max_length=2000)] | None = None
    provisional: bool | None = None
    model: Annotated[str, Meta(max_length=1000)] | None = None
    knowledge: Annotated[list[str], Meta(max_length=50)] | None = None
    pipelines: Annotated[dict[str, str], Meta(max_length=50)] | None = None

    def changes(self, caller: Caller, path: str) -> dict[str, object]:
        given = {name: getattr(self, name) for name in Options.__struct_fields__}
        given["model"] = self.model and catalog.normalise(self.model, caller.runtime.home)
        given["knowledge"] = self.knowledge and [
            str(caller.folder(name)) for name in self.knowledge
        ]
        given["pipelines"] = self.pipelines and {k.lower(): v for k, v in self.pipelines.items()}
        for name in filter(None, (self.pipelines or {}).values()):
            recipes.pipeline(caller.runtime.home, path, name)
        return {name: value for name, value in given.items() if value is not None}


class AddProject(Operation[Project], Options, frozen=True, kw_only=True):
    """Add a project for a directory."""

    ROUTE = "POST /api/projects"
    NEEDS = "manage"
    id: Word
    path: str

    def perform(self, caller: Caller) -> Project:
        path = str(caller.folder(self.path))
        changes = self.changes(caller, path) | {"path": path}
        return project_of(
            caller, caller.propose(m.PutProject(id=self.id, changes=changes, new=True)).id
        )


class ChangeProject(Operation[Project], Options, frozen=True, kw_only=True):
    """Change, archive, softly delete or restore a project."""

    ROUTE = "POST /api/projects/{project}"
    NEEDS = "manage"
    project: str
    path: str = ""
    state: Literal["active", "archived", "deleted"] | None = None

    def perform(self, caller: Caller) -> Project:
        project = project_of(caller, self.project)
        path = str(caller.folder(self.path)) if self.path else project.path
        changes = self.changes(caller, path) | {"path": path, "state": self.state or project.state}
        return project_of(caller, caller.propose(m.PutProject(id=project.id, changes=changes)).id)


class DiscoverProjects(Operation[Page[Project]], frozen=True):
    """Add a project for each folder in `dir` that holds a .git or a folkmoot.toml."""

    ROUTE = "POST /api/discoveries"
    NEEDS = "manage"
    dir: str

    def perform(self, caller: Caller) -> Page[Project]:
        with caller.store.read() as txn:
            known = PROJECTS.values(txn)
        taken, paths, added = (
            {GENERAL, *(p.id for p in known)},
            {p.path for p in known},
            list[Project](),
        )
        for folder in sorted(caller.folder(self.dir).iterdir())[:MAX_FOUND]:
            marked = any(os.path.exists(folder / name) for name in (".git", "folkmoot.toml"))
            if (
                marked
                and (path := folder.resolve()) != caller.runtime.home
                and str(path) not in paths
            ):
                name = (
                    re.sub(r"[^a-z0-9_]+", "-", folder.name.lower()).strip("-_")[:34] or "project"
                )
                id = next(
                    n for n in (name, *(f"{name}-{n}" for n in range(2, 9999))) if n not in taken
                )
                added.append(caller.again(id).perform(AddProject(id=id, path=str(path))))
                taken, paths = taken | {id}, paths | {str(path)}
        return Page(added)


def catch_up(caller: Caller) -> None:
    """With no service, the board may not have heard yet what the last command's run did."""

    def read(txn: Txn) -> bool | None:
        return not any(MAIL.items(txn, f"{ADDRESS}|")) or None

    if not caller.runtime.url and not caller.kernel.poll(read, 0):
        caller.runtime.open_board()
        caller.kernel.poll(read, 10)


def _settled(caller: Caller, id: str) -> Project:
    """Once all that was accepted has gone onto its line, or has been sent back."""
    caller.runtime.open_board()
    catch_up(caller)

    def look(txn: Txn) -> Project | None:
        return None if (project := find_project(txn, id)).merging else project

    return caller.kernel.poll(look, 60) or project_of(caller, id)


class ShowLine(Operation[trees.Summary], frozen=True):
    """List the files that a project's main line changes."""

    ROUTE = "GET /api/projects/{project}/line"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> trees.Summary:
        line = project_of(caller, self.project).line
        return trees.summarise(trees.diff(caller.store, line.origin, line.tree) if line else ())


class ApplyLine(Operation[Delivered], frozen=True):
    """Bring a project's main line into its directory, onto a git branch, or out as a patch."""

    ROUTE = "POST /api/projects/{project}/apply"
    NEEDS = "manage"
    project: str
    form: Form = "files"
    branch: str = ""
    dry_run: bool = False

    def perform(self, caller: Caller) -> Delivered:
        id = _settled(caller, self.project).id
        return caller.errand(Deliver(id, self.form, self.branch, self.dry_run, True), Delivered)


class ExportLine(Operation[Delivered], frozen=True):
    """Give a project's main line as a patch for `git apply`."""

    ROUTE = "GET /api/projects/{project}/patch"
    NEEDS = "view"
    project: str

    def perform(self, caller: Caller) -> Delivered:
        project = _settled(caller, self.project)
        caller.reads("code", "", project.line.tree if project.line else "")
        return caller.errand(Export(project.id, True), Delivered)


class ListSchedules(Operation[Page[Schedule]], frozen=True):
    """List the schedules that file tasks."""

    ROUTE = "GET /api/schedules"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Schedule]:
        with caller.store.read() as txn:
            return Page(SCHEDULES.values(txn))


class AddSchedule(Operation[Schedule], Given, frozen=True, kw_only=True):
    """File a task on a cron schedule. It replaces one with the same id."""

    ROUTE = "POST /api/schedules"
    NEEDS = "manage"
    id: Word
    cron: Annotated[str, Meta(min_length=1, max_length=100)]
    zone: Word = "UTC"
    project: Word = GENERAL
    template: Word = ""

    def perform(self, caller: Caller) -> Schedule:
        project = project_of(caller, self.project)
        terms, pipeline = self.resolved(caller, project, self.template)
        put = m.PutSchedule(
            id=self.id,
            project=project.id,
            cron=self.cron,
            zone=self.zone,
            terms=terms,
            pipeline=pipeline,
        )
        id = caller.propose(put).id
        with caller.store.read() as txn:
            return SCHEDULES.find(txn, id, "schedule")


class RemoveSchedule(Operation[m.Committed], frozen=True):
    """Remove a schedule."""

    ROUTE = "DELETE /api/schedules/{id}"
    NEEDS = "manage"
    id: Word

    def perform(self, caller: Caller) -> m.Committed:
        return caller.propose(m.PutSchedule(id=self.id))


class Recipes(msgspec.Struct, frozen=True):
    templates: list[str]
    pipelines: list[str]


class ListRecipes(Operation[Recipes], frozen=True):
    """List the templates and pipelines that a project's tasks can name."""

    ROUTE = "GET /api/projects/{project}/recipes"
    NEEDS = "board"
    project: str

    def perform(self, caller: Caller) -> Recipes:
        home, path = caller.runtime.home, project_of(caller, self.project).path
        return Recipes(
            *(sorted(recipes.files(home, path, kind)) for kind in ("templates", "pipelines"))
        )


class Teammate(msgspec.Struct, frozen=True):
    id: str
    own: bool  # The runtime plays it.
    handles: tuple[str, ...]
    holds: list[str]
    limit: int
    record: Record


class ListTeam(Operation[Page[Teammate]], frozen=True):
    """List the agents that take tasks, with what they hold and their track record."""

    ROUTE = "GET /api/team"
    NEEDS = "board"

    def perform(self, caller: Caller) -> Page[Teammate]:
        caller.runtime.prepare()
        with caller.store.read() as txn:
            crew = CREW.get(txn, "") or {}
            return Page(
                [
                    Teammate(
                        name,
                        name in crew,
                        card.handles,
                        INDEX.values(txn, f"held|{name}|"),
                        card.temperament.tasks,
                        RECORDS.get(txn, name) or Record(),
                    )
                    for name, card in (crew | attached(txn)).items()
                ]
            )
