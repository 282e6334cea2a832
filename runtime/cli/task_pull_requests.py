"""`apply PROJECT --pr`: a pull request for each task."""

from collections.abc import Sequence

import msgspec

from ...actors.user_files.requests import Delivered, DeliveredChange
from ...storage.errors import Error
from ..forge import publishing
from ..forge.publishing import Change, Destination, Published
from ..operations.board.main_line import ApplyLine
from ..operations.board.projects import ShowProject
from ..operations.runs.status import ShowRun
from .delivery import report_risks
from .pull_requests import confirm_flagged, evidence_of, local_folder
from .terminal import Terminal, plain

_OUTCOMES = {
    "opened": "opened",
    "updated": "updated",
    "unchanged": "is open already:",
    "overtaken": "has other people's commits, and was left alone:",
    "merged": "is merged. Pull it into your folder:",
    "closed": "was closed, and is not opened again:",
    "planned": "would get a pull request",
}


class TaskPullRequest(msgspec.Struct, frozen=True, kw_only=True):
    change: str
    pull_request: Published | None = None
    problem: str = ""


class TaskPullRequests(msgspec.Struct, frozen=True):
    delivery: Delivered
    pull_requests: list[TaskPullRequest]


def open_all(
    terminal: Terminal,
    request: ApplyLine,
    *,
    remote: str = "",
    base: str = "",
    may_publish: Sequence[str] = (),
) -> int:
    """Open or renew the pull request of each change, and return the exit status."""
    folder = local_folder(terminal, terminal.call(ShowProject(request.project)).path or ".")
    to = publishing.find_destination(folder, remote, base)
    delivered = terminal.call(request)
    confirm_flagged(terminal, delivered.flagged, dry_run=request.dry_run)
    changes = [change for change in delivered.changes if change.commit]
    results: list[TaskPullRequest] = []
    open_branches: dict[str, str] = {}  # Of the pull requests so far, by commit.
    for change in changes:
        beneath = open_branches.get(change.parent, "") if to.source.is_same(to.target) else ""
        proposed = Change(
            commit=change.commit,
            start=change.parent if beneath else delivered.head,
            branch=change.branch,
            stacked_on=beneath,
            title=change.title,
            evidence=_evidence(terminal, change),
            may_publish=tuple(may_publish),
        )
        result = _open(to, change, proposed, results, dry_run=request.dry_run)
        results.append(result)
        if result.pull_request and result.pull_request.outcome not in ("merged", "closed"):
            open_branches[change.commit] = change.branch
    lines = [_describe(result) for result in results] or ["There is nothing to deliver."]
    terminal.result(TaskPullRequests(delivered, results), *map(plain, lines))
    report_risks(terminal, msgspec.structs.replace(delivered, flagged=[]), "git-branch")
    return int(any(result.problem for result in results))


def _open(
    to: Destination,
    change: DeliveredChange,
    proposed: Change,
    earlier: list[TaskPullRequest],
    *,
    dry_run: bool,
) -> TaskPullRequest:
    for other in earlier:
        is_closed = other.pull_request and other.pull_request.outcome in ("closed", "merged")
        if other.change in change.needs and (other.problem or is_closed):
            problem = f"It needs {other.change}, which has no open pull request."
            return TaskPullRequest(change=change.name, problem=problem)
    try:
        published = publishing.open_pull_request(to, proposed, dry_run=dry_run)
    except Error as error:
        return TaskPullRequest(change=change.name, problem=str(error))
    return TaskPullRequest(change=change.name, pull_request=published)


def _evidence(terminal: Terminal, change: DeliveredChange) -> str:
    parts = ["This commit was tested as it is." if change.tested else "This commit was not tested."]
    if change.needs:
        parts.append(f"It builds on: {', '.join(change.needs)}.")
    run = terminal.call(ShowRun(change.run)) if change.run else None
    # The evidence of a run that has gone on is of other work.
    if run and run.state == "suspended" and run.version == 1:
        parts.append(evidence_of(terminal, run))
    else:
        parts.append("\n".join(f"    {line}" for line in change.body.splitlines()))
    return "\n\n".join(parts)


def _describe(result: TaskPullRequest) -> str:
    if not result.pull_request:
        return f"{result.change}: {result.problem}"
    published = result.pull_request
    return f"{result.change} {_OUTCOMES[published.outcome]} {published.url}".strip()
