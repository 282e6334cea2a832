"""The meeting room."""

from dataclasses import dataclass

from ...actors.runs.verifying import repairs
from ...storage.errors import NotFound
from ..operations.files.browsing import BrowseScratch
from ..operations.files.comparing import ListChanges
from ..operations.meetings.commands import ShowScratchCommands
from ..operations.meetings.decision_log import ExportMeeting
from ..operations.meetings.evidence import Evidence, MeetingView
from ..operations.meetings.modules import ShowGraph, ShowInterface
from ..operations.meetings.taking_part import ListPresent, ShowMeeting
from ..operations.runs.status import ShowRun
from ..operations.verify.meeting_verdict import MeetingVerdict, ShowVerdict
from ..operations.verify.records import NO_REQUIREMENT
from ..operations.verify.report import GetVerification
from ..operations.verify.tables import comparison
from . import layers, snapshots
from .visit import Visit, view

TESTS = "tests"


@dataclass(frozen=True)
class _Room:
    """What each of the room's tabs shows: the meeting, its verdict and the chosen branch."""

    visit: Visit
    meeting: MeetingView
    verdict: MeetingVerdict | None = None  # A meeting on a task has none.
    branch: Evidence | None = None

    def may(self, matter: str) -> bool:
        """Whether the visitor may decide on that matter."""
        is_granted = self.visit.can(f"decide:{matter}") and not self.meeting.escalated
        return self.visit.can("manage") or is_granted

    def page(self, tab: str, **values: object) -> str:
        meeting = self.meeting
        return self.visit.page(
            "meeting/deadlock" if meeting.task else f"meeting/{tab}",
            tab=tab,
            meeting=meeting,
            verdict=self.verdict,
            branch=self.branch,
            may=self.may,
            repair_direction=repairs.DIRECTION,
            run=None if meeting.task else self.visit.perform(ShowRun(meeting.run)),
            present=self.visit.perform(ListPresent(meeting.meeting)).present,
            **values,
        )

    def changes_in(self, target: str) -> dict[str, object]:
        """Return what a template needs to show the diff of `target`."""
        of = f"meetings/{self.meeting.meeting}/{target}"
        return {"of": of, "files": self.visit.perform(ListChanges(of))}


def _enter(visit: Visit, id: str) -> _Room:
    """Open the room at the branch that the query names, or else at the leading one."""
    meeting = visit.perform(ShowMeeting(id))
    if meeting.task:
        return _Room(visit, meeting)
    verdict = visit.perform(ShowVerdict(meeting.meeting))
    branches = {branch.id: branch for branch in meeting.branches}
    name = visit.get("branch")
    if name not in ("", TESTS, *branches):
        raise NotFound(f"This meeting has no branch {name!r}.")
    return _Room(visit, meeting, verdict, branches.get(name) or branches.get(verdict.leading))


@view("/meetings/{id}")
def verdict(visit: Visit, id: str) -> str:
    room = _enter(visit, id)
    diff = room.changes_in(room.branch.id) if room.branch else {}
    return room.page("verdict", no_requirement=NO_REQUIREMENT, **diff)


@view("/parts/verdict/{run}")
def verdict_badge(visit: Visit, run: str) -> str:
    return visit.part("parts/verdict", report=visit.perform(GetVerification(run)))


@view("/meetings/{id}/evidence")
def evidence(visit: Visit, id: str) -> str:
    return _enter(visit, id).page("evidence", comparison=comparison)


@view("/meetings/{id}/questions")
def questions(visit: Visit, id: str) -> str:
    return _enter(visit, id).page("questions")


@view("/meetings/{id}/changes")
def changes(visit: Visit, id: str) -> str:
    room = _enter(visit, id)
    target = TESTS if visit.get("branch") == TESTS or not room.branch else room.branch.id
    return room.page("changes", target=target, **room.changes_in(target))


@view("/meetings/{id}/modules")
def modules(visit: Visit, id: str) -> str:
    room = _enter(visit, id)
    branch = room.branch
    if not branch:
        return room.page("modules", graph=None)
    graph = visit.perform(ShowGraph(id, branch.id))
    by_path = {module.path: module for module in graph.modules}
    edges = {(edge.source, edge.target): edge for edge in graph.edges}
    noted = (n.path for n in reversed(room.meeting.notes) if n.branch in ("", branch.id))
    discussed = next((path for path in noted if path in by_path), "")
    path = visit.get("module") or discussed or next(iter(by_path), "")
    return room.page(
        "modules",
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
    room = _enter(visit, id)
    branch = room.branch
    if not branch:
        return room.page("scratch", browsed=None)
    browsed = visit.perform_with_query(BrowseScratch, "path", meeting=id, branch=branch.id)
    return room.page(
        "scratch",
        browsed=browsed,
        source=snapshots.source(visit, browsed),
        page=snapshots.PAGE,
        commands=visit.perform(ShowScratchCommands(room.meeting.meeting, branch.id)),
        **room.changes_in(f"scratch/{branch.id}"),
    )


@view("/meetings/{id}/record.md")
def record(visit: Visit, id: str) -> bytes:
    return visit.perform(ExportMeeting(id)).markdown.encode()
