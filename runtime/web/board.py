"""The board, a task's page, the projects, mail and notifications."""

from ...actors.board.records import PRIORITIES
from ...actors.board.tasks import entries
from ...actors.board.tasks.states import Status
from ...storage.errors import NotFound
from ..operations.board.mail import ListMail, ListNotices, ShowMail
from ..operations.board.projects import ListProjects, ListRecipes, ShowProject
from ..operations.board.schedules import ListSchedules
from ..operations.board.tasks import ANY, ListTasks, ShowTask, TaskView
from ..operations.board.team import ListTeam
from ..operations.board.threads import ListOutputs, ReadThread, ShowOutput
from ..operations.files.comparing import ListChanges
from ..operations.paging import Page
from ..operations.runs.apply import ShowLine
from . import code, layers
from .visit import Visit, view

COLUMNS: dict[str, tuple[Status, ...]] = {
    "To do": ("pending", "blocked", "paused"),
    "At work": ("claimed", "working"),
    "Needs you": ("escalated", "waiting_human", "review", "failed"),
    "Closed": ("done", "cancelled"),
}
FILTERS = ("text", "assignee", "type", "tag", "status", "archived")
IN_A_COLUMN, IN_THE_GRAPH, PREVIEW = 40, 150, 300


def _filing(visit: Visit, project: str) -> dict[str, object]:
    """What the form for a task offers."""
    recipes = visit.do(ListRecipes(project or "general"))
    return {"recipes": recipes, "team": visit.pages(ListTeam()), "priorities": PRIORITIES}


@view("/board")
def board(visit: Visit) -> str:
    named = visit.get("project") and visit.do(ShowProject(visit.get("project"))).id
    values = _filing(visit, named) | {
        "projects": visit.do(ListProjects(limit=1000)).items,
        "named": named,
    }

    def listed(*names: str, **fields: object) -> Page[TaskView]:
        return visit.ask(ListTasks, *FILTERS, *names, project=named or ANY, **fields)

    if visit.get("view") == "graph":
        found = listed(limit=IN_THE_GRAPH, newest=True)
        tasks = {task.id: task for task in reversed(found.items)}
        edges = [(other, t.id) for t in tasks.values() for other in t.depends_on if other in tasks]
        edges += [(t.id, t.parent) for t in tasks.values() if t.parent in tasks]
        layout = layers.lay_out(list(tasks), list(dict.fromkeys(edges)))
        return visit.page(
            "board/graph", found=found, tasks=tasks, layout=layout, layers=layers, **values
        )
    if visit.get("view") == "list":
        return visit.page("board/list", found=listed("after", limit=100, newest=True), **values)
    columns = {
        name: (
            ",".join(statuses),
            listed(status=",".join(statuses), limit=IN_A_COLUMN, newest=name == "Closed"),
        )
        for name, statuses in COLUMNS.items()
    }
    waiting = columns["Needs you"][1].items  # What agents still review needs nobody yet.
    columns["At work"][1].items.extend(t for t in waiting if t.awaits and not t.yours)
    waiting[:] = [t for t in waiting if t.yours or not t.awaits]
    return visit.page("board/columns", columns=columns, **values)


def kind_of(entry: entries.Entry) -> str:
    return str(entry.__struct_config__.tag)


@view("/tasks/{id}")
def task(visit: Visit, id: str) -> str:
    found = visit.do(ShowTask(ANY, id))
    of = f"tasks/{found.id}/files"

    def related(**fields: str) -> list[TaskView]:
        return visit.ask(ListTasks, project=ANY, limit=100, **fields).items

    return visit.page(
        "board/task",
        task=found,
        thread=visit.ask(ReadThread, "after", project=ANY, task=found.id, newest=True, limit=200),
        outputs=visit.do(ListOutputs(project=ANY, task=found.id, newest=True)).items,
        before=[visit.do(ShowTask(ANY, other)) for other in found.depends_on],
        after=related(after_task=found.id),
        subtasks=related(parent=found.id),
        projects=visit.do(ListProjects(limit=1000)).items,
        files=visit.do(ListChanges(of)) if found.changes else None,
        of=of,
        kind=kind_of,
        **_filing(visit, found.project),
    )


@view("/parts/output/{id}")
def output(visit: Visit, id: str) -> str:
    file = visit.ask(ShowOutput, "number", project=ANY, task=id).file
    lines = code.source(file)
    shown = [code.html(lines[n]) for n in range(min(len(lines), PREVIEW))]
    return visit.part("parts/output", file=file, lines=shown, more=len(lines) - len(shown))


@view("/tasks/{id}/download/{name}")
def download(visit: Visit, id: str, name: str) -> bytes:
    return visit.ask(ShowOutput, "number", project=ANY, task=id).content


@view("/projects")
def projects(visit: Visit) -> str:
    found = visit.do(ListProjects(all=True, limit=1000)).items
    return visit.page("board/projects", projects=found, schedules=visit.pages(ListSchedules()))


@view("/projects/{id}")
def project(visit: Visit, id: str) -> str:
    found = visit.do(ShowProject(id))
    if not found.path:
        raise NotFound("The general project has no directory, and so no accepted changes.")
    return visit.page("board/project", project=found, files=visit.do(ShowLine(found.id)))


@view("/mail")
def mail(visit: Visit) -> str:
    thread = visit.do(ShowMail(visit.get("id"))).items if visit.get("id") else None
    box = visit.ask(ListMail, "after", limit=100)
    return visit.page("board/mail", box=box, thread=thread, team=visit.pages(ListTeam()))


@view("/notifications")
def notifications(visit: Visit) -> str:
    return visit.page("board/notifications", found=visit.ask(ListNotices, "after", limit=50))
