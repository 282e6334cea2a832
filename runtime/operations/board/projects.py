"""Projects: finding, adding and changing them."""

import os
import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.records import ADDRESS, PROJECTS, Project
from ....actors.board.tasks.definition import GENERAL, Word
from ....actors.kernel.records import MAIL
from ....actors.models import catalog
from ....storage.db.database import Txn
from ....storage.errors import NotFound
from ...config import workflows
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_rank

MAX_DISCOVERED = 1000  # The entries of a folder that are looked at.


def find_project(txn: Txn, id: str) -> Project:
    """Find a project, even a deleted one, so that it can be restored."""
    id = id.strip().lower()
    if id == GENERAL:
        return PROJECTS.get(txn, id) or Project(id=id)
    project = PROJECTS.get(txn, PROJECTS.completed(txn, id, "project"))
    if not project:
        known = [GENERAL, *(p.id for p in PROJECTS.values(txn) if p.state == "active" and p.path)]
        raise NotFound(f"There is no project {id[:100]!r}.", f"There are: {', '.join(known[:30])}.")
    return project


def load_project(caller: Caller, id: str) -> Project:
    with caller.store.read() as txn:
        return find_project(txn, id)


class ListProjects(Paged[Project], frozen=True, kw_only=True):
    """List the projects, oldest first, with how many tasks are in each state."""

    ROUTE = "GET /api/projects"
    NEEDS = "board"
    all: bool = False  # The archived and deleted ones too.

    def perform(self, caller: Caller) -> Page[Project]:
        with caller.store.read() as txn:
            projects = {GENERAL: find_project(txn, GENERAL), **dict(PROJECTS.items(txn))}
        listed = (project for project in projects.values() if self.all or project.state == "active")
        return page_by_rank(self, listed, lambda project: project.created)


class ShowProject(Operation[Project], frozen=True):
    """Show a project."""

    ROUTE = "GET /api/projects/{project}"
    NEEDS = "board"
    project: str

    def perform(self, caller: Caller) -> Project:
        let_board_catch_up(caller)
        return load_project(caller, self.project)


class Options(msgspec.Struct, frozen=True, kw_only=True):
    description: Annotated[str, Meta(max_length=2000)] | None = None
    provisional: bool | None = None
    model: Annotated[str, Meta(max_length=1000)] | None = None
    knowledge: Annotated[list[str], Meta(max_length=50)] | None = None
    pipelines: (
        Annotated[
            dict[str, str],
            Meta(max_length=50, description="By type of task. Other types keep theirs."),
        ]
        | None
    ) = None

    def changes(self, caller: Caller, path: str) -> dict[str, object]:
        """Return the options that are given, checked and normalised, for a project at `path`."""
        home = caller.runtime.home
        values = {name: getattr(self, name) for name in Options.__struct_fields__}
        if self.model:
            values["model"] = catalog.normalise(self.model, home)
        if self.knowledge:
            values["knowledge"] = [str(caller.folder(name)) for name in self.knowledge]
        if self.pipelines:
            values["pipelines"] = {type.lower(): name for type, name in self.pipelines.items()}
            for name in filter(None, self.pipelines.values()):
                workflows.pipeline(home, path, name)  # This raises if it is missing or not valid.
        return {name: value for name, value in values.items() if value is not None}


class AddProject(Operation[Project], Options, frozen=True, kw_only=True):
    """Add a project for a directory."""

    ROUTE = "POST /api/projects"
    NEEDS = "manage"
    id: Word
    path: str

    def perform(self, caller: Caller) -> Project:
        path = str(caller.folder(self.path))
        changes = self.changes(caller, path) | {"path": path}
        committed = caller.propose(m.PutProject(id=self.id, changes=changes, new=True))
        return load_project(caller, committed.id)


class ChangeProject(Operation[Project], Options, frozen=True, kw_only=True):
    """Change, archive, softly delete or restore a project."""

    ROUTE = "POST /api/projects/{project}"
    NEEDS = "manage"
    project: str
    path: str = ""
    state: Literal["active", "archived", "deleted"] | None = None
    seen: Seen = {}

    def perform(self, caller: Caller) -> Project:
        project = load_project(caller, self.project)
        path = str(caller.folder(self.path)) if self.path else project.path
        changes = self.changes(caller, path)
        if self.path:
            changes["path"] = path
        if self.state:
            changes["state"] = self.state
        with guarded_edit(
            caller, f"project {project.id}", self.seen, ShowProject(project.id).perform
        ):
            caller.propose(m.PutProject(id=project.id, changes=changes))
        return load_project(caller, project.id)


class DiscoverProjects(Operation[Page[Project]], frozen=True):
    """Add a project for each folder in `dir` that holds a .git or a folkmoot.toml."""

    ROUTE = "POST /api/discoveries"
    NEEDS = "manage"
    dir: str

    def perform(self, caller: Caller) -> Page[Project]:
        with caller.store.read() as txn:
            known = PROJECTS.values(txn)
        taken_ids = {GENERAL, *(project.id for project in known)}
        taken_paths = {str(caller.runtime.home), *(project.path for project in known)}
        # A repeat lists what the first call added, too.
        added = [project for project in known if caller.for_step(project.id).already_committed]
        for folder in sorted(caller.folder(self.dir).iterdir())[:MAX_DISCOVERED]:
            if not any(os.path.exists(folder / name) for name in (".git", "folkmoot.toml")):
                continue
            path = str(folder.resolve())
            if path not in taken_paths:
                id = _unused_id(folder.name, taken_ids)
                added.append(caller.for_step(id).perform(AddProject(id=id, path=path)))
                taken_ids.add(id)
                taken_paths.add(path)
        return Page(added)


def _unused_id(folder_name: str, taken: set[str]) -> str:
    name = re.sub(r"[^a-z0-9_]+", "-", folder_name.lower()).strip("-_")[:34] or "project"
    candidates = (name, *(f"{name}-{number}" for number in range(2, 9999)))
    return next(id for id in candidates if id not in taken)


def let_board_catch_up(caller: Caller) -> None:
    """Have the board read its messages: with no service, it may not know what the last run did."""

    def has_read_all(txn: Txn) -> bool:
        return not any(MAIL.items(txn, f"{ADDRESS}|"))

    if not caller.runtime.url and not caller.wait_until(has_read_all, 0):
        caller.runtime.open_board()
        caller.wait_until(has_read_all, 10)


class Recipes(msgspec.Struct, frozen=True):
    templates: list[str]
    pipelines: list[str]


class ListRecipes(Operation[Recipes], frozen=True):
    """List the templates and pipelines that a project's tasks can name."""

    ROUTE = "GET /api/projects/{project}/recipes"
    NEEDS = "board"
    project: str

    def perform(self, caller: Caller) -> Recipes:
        home = caller.runtime.home
        path = load_project(caller, self.project).path
        return Recipes(
            templates=sorted(workflows.files(home, path, "templates")),
            pipelines=sorted(workflows.files(home, path, "pipelines")),
        )
