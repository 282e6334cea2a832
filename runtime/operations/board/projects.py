"""Projects: finding, adding and changing them."""

import os
import re
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ....actors.board import messages as m
from ....actors.board.records import ADDRESS, GENERAL, PROJECTS, Project, Word
from ....actors.kernel.records import MAIL
from ....actors.models import catalog
from ....storage.db.database import Txn
from ....storage.errors import NotFound
from ...config import workflows
from ..base import Caller, Operation
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_rank

MAX_FOUND = 1000


def find_project(txn: Txn, id: str) -> Project:
    """A deleted one is found too, so that it can be restored."""
    if (id := id.strip().lower()) == GENERAL:
        return PROJECTS.get(txn, id) or Project(id=id)
    if not (project := PROJECTS.get(txn, PROJECTS.completed(txn, id, "project"))):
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
            found = {GENERAL: find_project(txn, GENERAL), **dict(PROJECTS.items(txn))}.values()
        return Page(
            *page_by_rank(
                self, (p for p in found if self.all or p.state == "active"), lambda p: p.created
            )
        )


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
        given = {name: getattr(self, name) for name in Options.__struct_fields__}
        given["model"] = self.model and catalog.normalise(self.model, caller.runtime.home)
        given["knowledge"] = self.knowledge and [
            str(caller.folder(name)) for name in self.knowledge
        ]
        given["pipelines"] = self.pipelines and {k.lower(): v for k, v in self.pipelines.items()}
        for name in filter(None, (self.pipelines or {}).values()):
            workflows.pipeline(caller.runtime.home, path, name)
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
        return load_project(
            caller, caller.propose(m.PutProject(id=self.id, changes=changes, new=True)).id
        )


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
        taken, paths = {GENERAL, *(p.id for p in known)}, {p.path for p in known}
        added = [p for p in known if caller.again(p.id).repeated]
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


def let_board_catch_up(caller: Caller) -> None:
    """With no service, the board may not have heard yet what the last command's run did."""

    def read(txn: Txn) -> bool | None:
        return not any(MAIL.items(txn, f"{ADDRESS}|")) or None

    if not caller.runtime.url and not caller.kernel.poll(read, 0):
        caller.runtime.open_board()
        caller.kernel.poll(read, 10)


class Recipes(msgspec.Struct, frozen=True):
    templates: list[str]
    pipelines: list[str]


class ListRecipes(Operation[Recipes], frozen=True):
    """List the templates and pipelines that a project's tasks can name."""

    ROUTE = "GET /api/projects/{project}/recipes"
    NEEDS = "board"
    project: str

    def perform(self, caller: Caller) -> Recipes:
        home, path = caller.runtime.home, load_project(caller, self.project).path
        return Recipes(
            *(sorted(workflows.files(home, path, kind)) for kind in ("templates", "pipelines"))
        )
