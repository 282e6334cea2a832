"""Snapshots and folders: their reasoning, their files, and the differences between them."""

from ...storage.errors import NotFound
from ..operations.files.browsing import Browsed, BrowseFolder, BrowseSnapshot, DownloadFile
from ..operations.files.comparing import ShowChange
from ..operations.files.snapshots import DiffSnapshots, SideChain, TraceSnapshot
from ..operations.finding import open_snapshot
from ..operations.meetings.taking_part import ListMeetings
from ..operations.runs.status import ReadTrail
from . import code
from .visit import Visit, view

PAGE = 1000  # Lines of a file.


@view("/parts/node/{snapshot}")
def node_panel(visit: Visit, snapshot: str) -> str:
    steps = visit.do(TraceSnapshot(snapshot, last=20)).steps
    node = steps[-1].snapshot
    trail = ReadTrail(run=node.run, branch=node.branch, until=node.time + 1, limit=15)
    return visit.part(
        "parts/node",
        node=node,
        steps=steps,
        meetings=visit.do(ListMeetings(snapshot=node.id)).items,
        trail=visit.do(trail).items if node.run else [],
    )


@view("/parts/side-chain/{snapshot}")
def side_chain(visit: Visit, snapshot: str) -> str:
    return visit.part(
        "parts/side-chain", node=snapshot, chain=visit.pages(SideChain(snapshot=snapshot))
    )


def source(visit: Visit, found: Browsed) -> list[tuple[int, str]]:
    """One page of the file's lines, and the first of the next."""
    lines, first = code.source(found.file), visit.number("from")
    return [(n + 1, code.html(lines[n])) for n in range(len(lines))[first : first + PAGE + 1]]


@view("/snapshots/{snapshot}")
def files(visit: Visit, snapshot: str) -> str:
    found = visit.ask(BrowseSnapshot, "path", snapshot=snapshot)
    node = open_snapshot(visit.caller, snapshot)
    return visit.page("snapshot", node=node, found=found, source=source(visit, found), page=PAGE)


@view("/snapshots/{snapshot}/download/{name}")
def download(visit: Visit, snapshot: str, name: str) -> bytes:
    """A browser saves it under `name`."""
    return visit.ask(DownloadFile, "path", snapshot=snapshot).content


@view("/snapshots/{snapshot}/diff/{other}")
def compare(visit: Visit, snapshot: str, other: str) -> str:
    a, b = (open_snapshot(visit.caller, id) for id in (snapshot, other))
    return visit.page("compare", a=a, b=b, found=visit.do(DiffSnapshots(a.id, b.id)))


@view("/parts/diff")
def diff(visit: Visit) -> str:
    change = visit.ask(ShowChange, "of", "path")
    sides, start = code.Sides(change), visit.number("from")
    if not visit.get("to"):
        stretches = list(sides.stretches(visit.number("line")))
    elif start >= (stop := min(visit.number("to"), len(sides.rows))):
        raise NotFound("The file has changed.", "Load the page again.")
    else:
        middle = min(start + code.CHUNK, stop)
        stretches = [code.Stretch(start, middle, False), code.Stretch(middle, stop, True)]
    return visit.part(
        "parts/diff", change=change, sides=sides, stretches=stretches, chunk=code.CHUNK
    )


@view("/workspace")
def workspace(visit: Visit) -> str:
    visit.caller.require("manage", "The workspace")
    found = visit.ask(BrowseFolder, "dir", "path") if visit.get("dir") else None
    lines = source(visit, found) if found else []
    return visit.page("workspace", found=found, source=lines, page=PAGE)
