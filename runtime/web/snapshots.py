"""Snapshots and folders: their reasoning, their files, and the differences between them."""

from ...storage.errors import NotFound
from ..operations.files.browsing import Browsed, BrowseFolder, BrowseSnapshot, DownloadFile
from ..operations.files.comparing import ListChanges, ShowChange
from ..operations.files.folder_commands import ShowFolderCommands
from ..operations.files.snapshots import DiffSnapshots, SideChain, TraceSnapshot
from ..operations.finding import open_snapshot
from ..operations.meetings.taking_part import ListMeetings
from ..operations.runs.status import ReadTrail
from . import code
from .visit import Visit, view

PAGE = 1000  # Lines of a file.


@view("/parts/node/{snapshot}")
def node_panel(visit: Visit, snapshot: str) -> str:
    steps = visit.perform(TraceSnapshot(snapshot, last=20)).steps
    node = steps[-1].snapshot
    trail = ReadTrail(run=node.run, branch=node.branch, until=node.time + 1, limit=15)
    return visit.part(
        "parts/node",
        node=node,
        steps=steps,
        meetings=visit.perform(ListMeetings(snapshot=node.id)).items,
        trail=visit.perform(trail).items if node.run else [],
    )


@view("/parts/side-chain/{snapshot}")
def side_chain(visit: Visit, snapshot: str) -> str:
    return visit.part(
        "parts/side-chain", node=snapshot, chain=visit.all_items(SideChain(snapshot=snapshot))
    )


def source(visit: Visit, browsed: Browsed) -> list[tuple[int, str]]:
    """Return one page of the file's lines, numbered, and the first line of the next page."""
    lines = code.source(browsed.file)
    first = visit.number("from")
    return [(n + 1, code.html(lines[n])) for n in range(len(lines))[first : first + PAGE + 1]]


@view("/snapshots/{snapshot}")
def files(visit: Visit, snapshot: str) -> str:
    browsed = visit.perform_with_query(BrowseSnapshot, "path", snapshot=snapshot)
    node = open_snapshot(visit.caller, snapshot)
    return visit.page(
        "snapshot", node=node, browsed=browsed, source=source(visit, browsed), page=PAGE
    )


@view("/snapshots/{snapshot}/download/{name}")
def download(visit: Visit, snapshot: str, name: str) -> bytes:
    """Return a file's content. `name` is in the path only for a browser to save it under."""
    return visit.perform_with_query(DownloadFile, "path", snapshot=snapshot).content


@view("/snapshots/{snapshot}/diff/{other}")
def compare(visit: Visit, snapshot: str, other: str) -> str:
    a, b = (open_snapshot(visit.caller, id) for id in (snapshot, other))
    return visit.page("compare", a=a, b=b, difference=visit.perform(DiffSnapshots(a.id, b.id)))


@view("/parts/diff")
def diff(visit: Visit) -> str:
    try:
        change = visit.perform_with_query(ShowChange, "of", "path")
    except NotFound:
        # A folder can move on between a page and its parts. A wrong `of` is refused again here.
        visit.perform_with_query(ListChanges, "of")
        return visit.part("parts/no-change")
    sides = code.Sides(change)
    start = visit.number("from")
    if visit.get("to"):  # The next chunk of a stretch that was folded.
        stop = min(visit.number("to"), len(sides.rows))
        if start >= stop:
            raise NotFound("The file has changed.", "Load the page again.")
        middle = min(start + code.CHUNK, stop)
        stretches = [
            code.Stretch(start, middle, folded=False),
            code.Stretch(middle, stop, folded=True),
        ]
    else:
        stretches = list(sides.stretches(visit.number("line")))
    return visit.part(
        "parts/diff", change=change, sides=sides, stretches=stretches, chunk=code.CHUNK
    )


@view("/workspace")
def workspace(visit: Visit) -> str:
    visit.caller.require("manage", "The workspace")
    browsed = visit.perform_with_query(BrowseFolder, "dir", "path") if visit.get("dir") else None
    lines = source(visit, browsed) if browsed else []
    commands = visit.perform(ShowFolderCommands(visit.get("dir"))) if browsed else None
    return visit.page("workspace", browsed=browsed, source=lines, page=PAGE, commands=commands)
