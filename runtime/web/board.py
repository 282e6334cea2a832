"""The board, a task's page, the projects, mail and notifications."""

from typing import NamedTuple

from ...actors.board.tasks import entries
from ...actors.board.tasks.definition import PRIORITIES
from ...actors.board.tasks.states import Status
from ...storage.errors import NotFound
from ..operations.board.mail import ListMail, ListNotices, ShowMail
from ..operations.board.main_line import ExportLine, ShowLine
from ..operations.board.projects import ListProjects, ListRecipes, ShowProject
from ..operations.board.schedules import ListSchedules
from ..operations.board.tasks import ANY, ListTasks, ShowTask, TaskView
from ..operations.board.team import ListTeam
from ..operations.board.threads import ListOutputs, ReadThread, ShowOutput
from ..operations.files.comparing import ListChanges
from ..operations.paging import Page
from . import code, layers
from .visit import Visit, view

COLUMNS: dict[str, tuple[Status, ...]] = {
    "To do": ("pending", "blocked", "paused"),
    "At work": ("claimed", "working"),
    "Needs you": ("escalated", "waiting_human", "review", "failed"),
    "Closed": ("done", "cancelled"),
}
FILTERS = ("text", "assignee", "type", "tag", "status", "archived")
TASKS_IN_A_COLUMN = 40
TASKS_IN_THE_GRAPH = 150
PREVIEW_LINES = 300


def _task_form(visit: Visit, project: str) -> dict[str, object]:
    """Return what the form for a new task offers."""
    recipes = visit.perform(ListRecipes(project or "general"))
    return {"recipes": recipes, "team": visit.all_items(ListTeam()), "priorities": PRIORITIES}


@view("/board")
def board(visit: Visit) -> str:
    project = visit.perform(ShowProject(visit.get("project"))).id if visit.get("project") else ""
    values = _task_form(visit, project) | {
        "projects": visit.perform(ListProjects(limit=1000)).items,
        "project_id": project,
    }
    if visit.get("view") == "graph":
        return visit.page("board/graph", **_graph(visit, project), **values)
    if visit.get("view") == "list":
        listing = _filtered_tasks(visit, project, "after", limit=100, newest=True)
        return visit.page("board/list", listing=listing, **values)
    return visit.page("board/columns", columns=_columns(visit, project), **values)


def _filtered_tasks(visit: Visit, project: str, *names: str, **fields: object) -> Page[TaskView]:
    return visit.perform_with_query(ListTasks, *FILTERS, *names, project=project or ANY, **fields)


def _graph(visit: Visit, project: str) -> dict[str, object]:
    listing = _filtered_tasks(visit, project, limit=TASKS_IN_THE_GRAPH, newest=True)
    tasks = {task.id: task for task in reversed(listing.items)}
    edges = [(other, t.id) for t in tasks.values() for other in t.depends_on if other in tasks]
    edges += [(t.id, t.parent) for t in tasks.values() if t.parent in tasks]
    layout = layers.lay_out(list(tasks), list(dict.fromkeys(edges)))
    return {"listing": listing, "tasks": tasks, "layout": layout, "layers": layers}


class Column(NamedTuple):
    statuses: str  # As the filter takes them.
    listing: Page[TaskView]


def _columns(visit: Visit, project: str) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, statuses in COLUMNS.items():
        status = ",".join(statuses)
        listing = _filtered_tasks(
            visit, project, status=status, limit=TASKS_IN_A_COLUMN, newest=name == "Closed"
        )
        columns[name] = Column(status, listing)
    waiting = columns["Needs you"].listing.items  # What agents still review needs nobody yet.
    columns["At work"].listing.items.extend(t for t in waiting if t.awaits and not t.yours)
    waiting[:] = [t for t in waiting if t.yours or not t.awaits]
    return columns


def kind_of(entry: entries.Entry) -> str:
    return str(entry.__struct_config__.tag)


@view("/tasks/{id}")
def task_page(visit: Visit, id: str) -> str:
    task = visit.perform(ShowTask(ANY, id))
    of = f"tasks/{task.id}/files"

    def related(**fields: str) -> list[TaskView]:
        return visit.perform_with_query(ListTasks, project=ANY, limit=100, **fields).items

    return visit.page(
        "board/task",
        task=task,
        thread=visit.perform_with_query(
            ReadThread, "after", project=ANY, task=task.id, newest=True, limit=200
        ),
        outputs=visit.perform(ListOutputs(project=ANY, task=task.id, newest=True)).items,
        before=[visit.perform(ShowTask(ANY, other)) for other in task.depends_on],
        after=related(after_task=task.id),
        subtasks=related(parent=task.id),
        projects=visit.perform(ListProjects(limit=1000)).items,
        files=visit.perform(ListChanges(of)) if task.changes else None,
        of=of,
        kind=kind_of,
        **_task_form(visit, task.project),
    )


@view("/parts/output/{id}")
def output(visit: Visit, id: str) -> str:
    file = visit.perform_with_query(ShowOutput, "number", project=ANY, task=id).file
    lines = code.source(file)
    preview = [code.html(lines[n]) for n in range(min(len(lines), PREVIEW_LINES))]
    return visit.part("parts/output", file=file, lines=preview, more=len(lines) - len(preview))


@view("/tasks/{id}/download/{name}")
def download(visit: Visit, id: str, name: str) -> bytes:
    return visit.perform_with_query(ShowOutput, "number", project=ANY, task=id).content


@view("/projects")
def projects_page(visit: Visit) -> str:
    projects = visit.perform(ListProjects(all=True, limit=1000)).items
    return visit.page(
        "board/projects", projects=projects, schedules=visit.all_items(ListSchedules())
    )


@view("/projects/{id}")
def project_page(visit: Visit, id: str) -> str:
    project = visit.perform(ShowProject(id))
    if not project.path:
        raise NotFound("The general project has no directory, and so no main line.")
    return visit.page("board/project", project=project, line=visit.perform(ShowLine(project.id)))


@view("/projects/{id}/work.patch")
def project_patch(visit: Visit, id: str) -> bytes:
    exported = visit.perform(ExportLine(id))
    return exported.patch_base64 or exported.patch.encode()


@view("/mail")
def mail(visit: Visit) -> str:
    thread = visit.perform(ShowMail(visit.get("id"))).items if visit.get("id") else None
    box = visit.perform_with_query(ListMail, "after", limit=100)
    return visit.page("board/mail", box=box, thread=thread, team=visit.all_items(ListTeam()))


@view("/notifications")
def notifications(visit: Visit) -> str:
    return visit.page(
        "board/notifications", listing=visit.perform_with_query(ListNotices, "after", limit=50)
    )
