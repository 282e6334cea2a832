"""The home page, and a run's pages."""

import time
from functools import partial

from ...actors.runs.records import WORKING
from ...storage.errors import Error, NotFound
from ..launch.preparing import installed_agents
from ..operations.admin.configuring import ShowSettings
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
    runs = visit.perform_with_query(ListRuns, "after", limit=50)
    defaults = visit.attempt(ShowSettings())
    return visit.page("home", runs=runs, defaults=defaults, coding_agents=installed_agents())


def _run_page(visit: Visit, template: str, run: RunView, **values: object) -> str:
    meetings = visit.perform(ListMeetings(run=run.run, limit=200)).items
    working = run.state in WORKING
    return visit.page(f"run/{template}", run=run, meetings=meetings, working=working, **values)


def _node_ids(visit: Visit, name: str) -> list[str]:
    return [id for id in visit.get(name).split(",") if id][-MAX_FOLDS:]


@view("/runs/{run}")
def snapshot_tree(visit: Visit, run: str) -> str:
    history = visit.perform(ShowTree(run))
    nodes = tree.build(history.nodes, history.view)
    opened = _node_ids(visit, "open")
    shut = _node_ids(visit, "shut")
    matches = tree.search(nodes, visit.get("q"))
    chosen_id = visit.get("node")
    # Work that was under way when it was chosen has a node by now.
    successors = (n for n in reversed(nodes.values()) if chosen_id == tree.LIVE + n.name)
    chosen = nodes.get(chosen_id) or next(successors, None)

    def toggled(node: tree.Node) -> str:
        """Return the link that folds `node`, or that shows more of its children."""
        other_shut = [id for id in shut if id != node.id]
        if not node.folded:
            return visit.link(
                shut=",".join([*other_shut, node.id]),
                open=",".join(id for id in opened if id != node.id),
                node="",
            )
        now_open = opened if node.id in shut else [*opened, node.id]
        return visit.link(shut=",".join(other_shut), open=",".join(now_open))

    try:
        spec = visit.perform(ShowSpec(run, visit.number("version")))
    except NotFound:
        spec = None
    return _run_page(
        visit,
        "tree",
        history.view,
        tree=tree,
        total=len(history.nodes),
        drawing=tree.draw(nodes, chosen or next(iter(matches), None), opened, shut),
        chosen=chosen,
        chosen_id=chosen_id,
        matches=matches,
        toggled=toggled,
        versions=history.versions,
        spec=spec,
    )


@view("/runs/{run}/messages")
def messages(visit: Visit, run: str) -> str:
    trail = visit.perform_with_query(ReadTrail, "after", "branch", run=run)
    return _run_page(visit, "messages", visit.perform(ShowRun(run)), trail=trail)


@view("/runs/{run}/meetings")
def meetings(visit: Visit, run: str) -> str:
    return _run_page(visit, "meetings", visit.perform(ShowRun(run)))


@view("/runs/{run}/work")
def work_page(visit: Visit, run: str) -> str:
    work = visit.perform_with_query(ShowWork, "agent", run=run)
    return _run_page(visit, "work", visit.perform(ShowRun(run)), work=work)


@view("/parts/work/{run}")
def work_panel(visit: Visit, run: str) -> str:
    try:
        return visit.part(
            "parts/work", work=visit.perform_with_query(ShowWork, "agent", run=run), run=run
        )
    except NotFound:
        return visit.part("parts/work", work=None, run=run)


@view("/runs/{run}/apply")
def apply(visit: Visit, run: str) -> str:
    run_view = visit.perform(ShowRun(run))
    tests_only = bool(visit.get("tests_only"))
    page = partial(_run_page, visit, "apply", run_view, tests_only=tests_only)
    try:
        plan = visit.perform(Apply(run, dry_run=True, tests_only=tests_only))
    except Error as error:
        return page(plan=None, trouble=error)
    return page(plan=plan, looked=time.time(), can_undo=_can_undo(visit, run))


def _can_undo(visit: Visit, run: str) -> bool:
    """Whether the folder has anything of the last apply."""
    try:
        undo = visit.caller.for_step("undo").perform(Apply(run, "undo", dry_run=True))
    except Error:
        return False
    return bool(undo.added or undo.modified or undo.removed or undo.conflicts)


@view("/runs/{run}/work.patch")
def patch(visit: Visit, run: str) -> bytes:
    exported = visit.perform(ExportPatch(run))
    return exported.patch_base64 or exported.patch.encode()
