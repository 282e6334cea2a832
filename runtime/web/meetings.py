"""The meeting room."""

from ...storage.errors import NotFound
from ..operations.files.browsing import BrowseScratch
from ..operations.files.comparing import ListChanges
from ..operations.meetings.commands import ShowScratchCommands
from ..operations.meetings.decision_log import ExportMeeting
from ..operations.meetings.evidence import Evidence, MeetingView
from ..operations.meetings.modules import ShowGraph, ShowInterface
from ..operations.meetings.taking_part import ListPresent, ShowMeeting
from ..operations.runs.status import ShowRun
from . import layers, snapshots
from .visit import Visit, view

TESTS = "tests"


def _chosen_branch(visit: Visit, meeting: MeetingView) -> Evidence | None:
    """Return the branch that the query names, or else the one most likely to be wanted."""
    branches = {branch.id: branch for branch in meeting.branches}
    name = visit.get("branch")
    if name in branches:
        return branches[name]
    if name and name != TESTS:
        raise NotFound(f"This meeting has no branch {name!r}.")

    def rank(branch: Evidence) -> tuple[bool, bool, int]:
        is_current = not (branch.stale or branch.abandoned or branch.suspension == "fork")
        passed = branch.tests.passed if branch.tests else -1
        return branch.id in meeting.holding, is_current, passed

    recommended = branches.get(meeting.recommended or "")
    return recommended or max(meeting.branches, key=rank, default=None)


def _room_page(visit: Visit, tab: str, meeting: MeetingView, **values: object) -> str:
    def may(matter: str) -> bool:
        return visit.can("manage") or (visit.can(f"decide:{matter}") and not meeting.escalated)

    return visit.page(
        "meeting/deadlock" if meeting.task else f"meeting/{tab}",
        tab=tab,
        meeting=meeting,
        branch=_chosen_branch(visit, meeting),
        may=may,
        run=None if meeting.task else visit.perform(ShowRun(meeting.run)),
        present=visit.perform(ListPresent(meeting.meeting)).present,
        **values,
    )


@view("/meetings/{id}")
def evidence(visit: Visit, id: str) -> str:
    return _room_page(visit, "evidence", visit.perform(ShowMeeting(id)))


@view("/meetings/{id}/questions")
def questions(visit: Visit, id: str) -> str:
    return _room_page(visit, "questions", visit.perform(ShowMeeting(id)))


@view("/meetings/{id}/changes")
def changes(visit: Visit, id: str) -> str:
    meeting = visit.perform(ShowMeeting(id))
    branch = _chosen_branch(visit, meeting)
    target = TESTS if visit.get("branch") == TESTS or not branch else branch.id
    of = f"meetings/{meeting.meeting}/{target}"
    return _room_page(
        visit, "changes", meeting, target=target, of=of, files=visit.perform(ListChanges(of))
    )


@view("/meetings/{id}/modules")
def modules(visit: Visit, id: str) -> str:
    meeting = visit.perform(ShowMeeting(id))
    branch = _chosen_branch(visit, meeting)
    if not branch:
        return _room_page(visit, "modules", meeting, graph=None)
    graph = visit.perform(ShowGraph(id, branch.id))
    by_path = {module.path: module for module in graph.modules}
    edges = {(edge.source, edge.target): edge for edge in graph.edges}
    noted = (n.path for n in reversed(meeting.notes) if n.branch in ("", branch.id))
    discussed = next((path for path in noted if path in by_path), "")
    path = visit.get("module") or discussed or next(iter(by_path), "")
    return _room_page(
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
        interface=visit.perform(ShowInterface(id, branch.id, path)) if path in by_path else None,
    )


@view("/meetings/{id}/scratch")
def scratch(visit: Visit, id: str) -> str:
    meeting = visit.perform(ShowMeeting(id))
    branch = _chosen_branch(visit, meeting)
    if not branch:
        return _room_page(visit, "scratch", meeting, browsed=None)
    browsed = visit.perform_with_query(BrowseScratch, "path", meeting=id, branch=branch.id)
    of = f"meetings/{meeting.meeting}/scratch/{branch.id}"
    return _room_page(
        visit,
        "scratch",
        meeting,
        browsed=browsed,
        source=snapshots.source(visit, browsed),
        page=snapshots.PAGE,
        of=of,
        files=visit.perform(ListChanges(of)),
        commands=visit.perform(ShowScratchCommands(meeting.meeting, branch.id)),
    )


@view("/meetings/{id}/record.md")
def record(visit: Visit, id: str) -> bytes:
    return visit.perform(ExportMeeting(id)).markdown.encode()
