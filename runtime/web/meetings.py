"""The meeting room."""

from ...storage.errors import NotFound
from ..operations.files.browsing import BrowseScratch
from ..operations.files.comparing import ListChanges
from ..operations.meetings.archive import ExportMeeting
from ..operations.meetings.evidence import Evidence, MeetingView
from ..operations.meetings.modules import ShowGraph, ShowInterface
from ..operations.meetings.taking_part import ListPresent, ShowMeeting
from ..operations.runs.status import ShowRun
from . import layers, snapshots
from .visit import Visit, view

TESTS = "tests"


def _chosen(visit: Visit, meeting: MeetingView) -> Evidence | None:
    """The branch that was named, or else the one most likely to be wanted."""
    branches = {branch.id: branch for branch in meeting.branches}
    if (named := visit.get("branch")) and named != TESTS and named not in branches:
        raise NotFound(f"This meeting has no branch {named!r}.")

    def promise(b: Evidence) -> tuple[bool, bool, int]:
        current = not (b.stale or b.abandoned or b.suspension == "fork")
        return b.id in meeting.holding, current, b.tests.passed if b.tests else -1

    likely = branches.get(meeting.recommended or "") or max(
        meeting.branches, key=promise, default=None
    )
    return branches.get(named, likely)


def _room(visit: Visit, tab: str, meeting: MeetingView, **values: object) -> str:
    def may(matter: str) -> bool:
        return visit.can("manage") or (visit.can(f"decide:{matter}") and not meeting.escalated)

    return visit.page(
        "meeting/deadlock" if meeting.task else f"meeting/{tab}",
        tab=tab,
        meeting=meeting,
        branch=_chosen(visit, meeting),
        may=may,
        run=None if meeting.task else visit.do(ShowRun(meeting.run)),
        present=visit.do(ListPresent(meeting.meeting)).present,
        **values,
    )


@view("/meetings/{id}")
def evidence(visit: Visit, id: str) -> str:
    return _room(visit, "evidence", visit.do(ShowMeeting(id)))


@view("/meetings/{id}/questions")
def questions(visit: Visit, id: str) -> str:
    return _room(visit, "questions", visit.do(ShowMeeting(id)))


@view("/meetings/{id}/changes")
def changes(visit: Visit, id: str) -> str:
    branch = _chosen(visit, meeting := visit.do(ShowMeeting(id)))
    target = TESTS if visit.get("branch") == TESTS or not branch else branch.id
    of = f"meetings/{meeting.meeting}/{target}"
    return _room(visit, "changes", meeting, target=target, of=of, files=visit.do(ListChanges(of)))


@view("/meetings/{id}/modules")
def modules(visit: Visit, id: str) -> str:
    if not (branch := _chosen(visit, meeting := visit.do(ShowMeeting(id)))):
        return _room(visit, "modules", meeting, graph=None)
    graph = visit.do(ShowGraph(id, branch.id))
    by_path = {module.path: module for module in graph.modules}
    edges = {(edge.source, edge.target): edge for edge in graph.edges}
    noted = (n.path for n in reversed(meeting.notes) if n.branch in ("", branch.id))
    discussed = next((path for path in noted if path in by_path), "")
    path = visit.get("module") or discussed or next(iter(by_path), "")
    return _room(
        visit,
        "modules",
        meeting,
        graph=graph,
        layers=layers,
        layout=layers.lay_out(list(by_path), list(edges)),
        discussed=discussed,
        failing={frame.rpartition(":")[0] for f in branch.failures for frame in f.frames},
        module=by_path.get(path),
        edge=edges.get((visit.get("from"), path)),
        interface=visit.do(ShowInterface(id, branch.id, path)) if path in by_path else None,
    )


@view("/meetings/{id}/scratch")
def scratch(visit: Visit, id: str) -> str:
    if not (branch := _chosen(visit, meeting := visit.do(ShowMeeting(id)))):
        return _room(visit, "scratch", meeting, found=None)
    found = visit.ask(BrowseScratch, "path", meeting=id, branch=branch.id)
    of = f"meetings/{meeting.meeting}/scratch/{branch.id}"
    shown = {"source": snapshots.source(visit, found), "page": snapshots.PAGE}
    return _room(
        visit, "scratch", meeting, found=found, of=of, files=visit.do(ListChanges(of)), **shown
    )


@view("/meetings/{id}/record.md")
def record(visit: Visit, id: str) -> bytes:
    return visit.do(ExportMeeting(id)).markdown.encode()
