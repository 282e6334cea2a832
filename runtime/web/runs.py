"""The home page, and a run's pages."""

from ...actors.board.tasks.states import NEEDS_A_PERSON
from ...actors.runs.records import WORKING
from ...storage.errors import Error, NotFound
from ..operations.admin.configuring import ShowSettings
from ..operations.board.tasks import ANY, ListTasks
from ..operations.files.snapshots import ShowTree, ShowWork
from ..operations.meetings.taking_part import ListMeetings
from ..operations.runs.apply import Apply, ExportPatch
from ..operations.runs.status import ListRuns, ReadTrail, ShowRun, ShowSpec
from ..operations.runs.views import RunView
from . import tree
from .visit import Visit, view

MAX_FOLDS = 100


@view("/")
def home(visit: Visit) -> str:
    runs = visit.ask(ListRuns, "after", limit=50)
    waiting = visit.do(ListRuns(waiting=True)).items
    try:
        model, trouble = visit.do(ShowSettings()).model, ""
    except Error as error:
        model, trouble = "", str(error)
    tasks = visit.do(ListTasks(project=ANY, status=",".join(NEEDS_A_PERSON), limit=200)).items
    shown = {run.run for run in waiting}
    tasks = [t for t in tasks if t.yours and t.run not in shown and not t.checkpoint]
    return visit.page("home", tasks=tasks, runs=runs, waiting=waiting, model=model, trouble=trouble)


def _page(visit: Visit, template: str, run: RunView, **values: object) -> str:
    meetings = visit.do(ListMeetings(run=run.run, limit=200)).items
    working = run.state in WORKING
    return visit.page(f"run/{template}", run=run, meetings=meetings, working=working, **values)


@view("/runs/{run}")
def snapshot_tree(visit: Visit, run: str) -> str:
    found = visit.do(ShowTree(run))
    nodes = tree.grow(found.nodes, found.view)
    opened, shut = ([*filter(None, visit.get(n).split(","))][-MAX_FOLDS:] for n in ("open", "shut"))
    matches, named = tree.search(nodes, visit.get("q")), visit.get("node")
    # Work that was under way when it was chosen has a node by now.
    same = (n for n in reversed(nodes.values()) if named == tree.LIVE + n.name)
    chosen = nodes.get(named) or next(same, None)

    def toggled(node: tree.Node) -> str:
        was_shut, others = node.id in shut, [id for id in shut if id != node.id]
        if not node.folded:
            return visit.link(
                shut=",".join([*others, node.id]),
                open=",".join(id for id in opened if id != node.id),
                node="",
            )
        more = opened if was_shut else [*opened, node.id]
        return visit.link(shut=",".join(others), open=",".join(more))

    try:
        spec = visit.do(ShowSpec(run, visit.number("version")))
    except NotFound:
        spec = None
    return _page(
        visit,
        "tree",
        found.view,
        tree=tree,
        total=len(found.nodes),
        drawing=tree.draw(nodes, chosen or next(iter(matches), None), opened, shut),
        chosen=chosen,
        named=named,
        matches=matches,
        toggled=toggled,
        versions=found.versions,
        spec=spec,
    )


@view("/runs/{run}/messages")
def messages(visit: Visit, run: str) -> str:
    trail = visit.ask(ReadTrail, "after", "branch", run=run)
    return _page(visit, "messages", visit.do(ShowRun(run)), trail=trail)


@view("/runs/{run}/meetings")
def meetings(visit: Visit, run: str) -> str:
    return _page(visit, "meetings", visit.do(ShowRun(run)))


@view("/runs/{run}/work")
def work(visit: Visit, run: str) -> str:
    found = visit.ask(ShowWork, "agent", run=run)
    return _page(visit, "work", visit.do(ShowRun(run)), work=found)


@view("/parts/work/{run}")
def work_panel(visit: Visit, run: str) -> str:
    try:
        return visit.part("parts/work", work=visit.ask(ShowWork, "agent", run=run), run=run)
    except NotFound:
        return visit.part("parts/work", work=None, run=run)


@view("/runs/{run}/apply")
def apply(visit: Visit, run: str) -> str:
    found = visit.do(ShowRun(run))
    try:
        plan, trouble = visit.do(Apply(run, dry_run=True)), None
    except Error as error:
        plan, trouble = None, error
    return _page(visit, "apply", found, plan=plan, trouble=trouble)


@view("/runs/{run}/work.patch")
def patch(visit: Visit, run: str) -> bytes:
    found = visit.do(ExportPatch(run))
    return found.patch_base64 or found.patch.encode()
