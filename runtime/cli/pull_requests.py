"""`apply --pr`. The command calls the forge itself, so no service ever has the user's token."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
from msgspec.structs import asdict, replace

from ...actors.runs.records import MAIN
from ...actors.user_files.requests import Delivered
from ...storage.errors import Conflict, Error
from ...storage.files import git
from ...storage.text import counted
from ..forge import patches, publishing
from ..forge.publishing import Change, Destination, Published
from ..operations.meetings.taking_part import ShowMeeting
from ..operations.runs.apply import Apply, ExportPatch
from ..operations.runs.status import ShowRun
from ..operations.runs.views import RunView
from ..operations.verify.markdown import markdown
from ..operations.verify.report import GetVerification
from . import drawing
from .terminal import Terminal, plain

_OUTCOMES = {
    "opened": "Opened {url}, from {branch} into {base}.",
    "updated": "Updated {url}.",
    "unchanged": "{url} has this work already.",
    "overtaken": "{url} has this work, and someone's commits after it. Nothing was changed.",
    "merged": "{url} has this work, and is merged.",
    "closed": "{url} has this work, and was closed. Nothing was changed.",
    "planned": "Nothing was pushed. It would go to {repository}, from {branch} into {base}.",
}


@dataclass(frozen=True, kw_only=True)
class PullRequestOptions:
    """What the flags of `apply --pr` ask for."""

    branch: str = ""
    remote: str = ""
    base: str = ""
    may_publish: tuple[str, ...] = ()
    dry_run: bool = False


def propose_run(terminal: Terminal, run: str, options: PullRequestOptions) -> None:
    """Push a run's accepted work, and open or update its pull request."""
    view = terminal.call(ShowRun(run))
    _require_accepted(view)
    is_from_url = git.is_url(view.repo)
    folder = Path.cwd() if is_from_url else local_folder(terminal, view.repo)
    destination = publishing.find_destination(folder, options.remote, options.base)
    delivered = _commit(terminal, view, destination)
    files = drawing.changed_files(delivered.added, delivered.modified, delivered.removed)
    if not files:
        raise Error(f"Run {view.run} changes nothing that git tracks.")
    change = Change(
        commit=delivered.commit,
        branch=options.branch or f"folkmoot/{view.run}",
        title=view.title,
        evidence=evidence_of(terminal, view, untested=delivered.untested),
        issue=view.issue,
        holds_uncommitted=_with_uncommitted_work(delivered),
        may_publish=options.may_publish,
    )
    terminal.show(*files)
    confirm_flagged(terminal, delivered.flagged, dry_run=options.dry_run)
    published = publishing.open_pull_request(destination, change, dry_run=options.dry_run)
    result = replace(delivered, commit=published.commit, written=published.pushed)
    terminal.result(
        asdict(result) | {"url": published.url, "pull_request": published}, plain(told(published))
    )
    if delivered.untested:
        names = ", ".join(delivered.untested[:10])
        terminal.say(f"The commit differs from what was tested, in: {names}", "yellow")


def _with_uncommitted_work(delivered: Delivered) -> tuple[str, ...]:
    """Where the person's lines could not be told from the work's, the commit has the whole file."""
    whole = set(delivered.overlaps) - set(delivered.untested)
    return tuple(whole & {*delivered.added, *delivered.modified})


def told(published: Published) -> str:
    return _OUTCOMES[published.outcome].format_map(asdict(published))


def local_folder(terminal: Terminal, folder: str) -> Path:
    """Return the folder of a run or a project, unless that is on a service's other machine."""
    if terminal.on_another_machine:
        raise Error(
            f"{folder} is on the service's machine, and a service pushes nothing.",
            "Use apply --pr there, or apply --patch in your own clone.",
        )
    return Path(folder)


def confirm_flagged(terminal: Terminal, flagged: Sequence[str], *, dry_run: bool) -> None:
    """A forge's CI runs what is pushed, and with the repository's secrets."""
    if not flagged:
        return
    terminal.say(
        f"These can run code outside the sandbox, so read them: {', '.join(flagged)}", "yellow"
    )
    if terminal.interactive and not dry_run:
        click.confirm("Push it all the same?", abort=True)


def _require_accepted(view: RunView) -> None:
    if not view.accepted:
        command = f"meeting decide {view.meeting} accept" if view.meeting else f"status {view.run}"
        raise Conflict(f"Run {view.run} has no accepted work.", f"Try: folkmoot {command}")
    if view.state != "suspended":
        raise Conflict(
            f"Run {view.run} has gone on since its work was accepted, so its evidence is of other "
            "work.",
            "Accept the newer work first, or use --git-branch without --pr.",
        )


def _commit(terminal: Terminal, view: RunView, destination: Destination) -> Delivered:
    if not git.is_url(view.repo):
        return terminal.call(Apply(view.run, "commits"))
    delivered = terminal.call(ExportPatch(view.run))
    if not delivered.patch_base64:
        return Delivered(run=view.run, folder=delivered.folder)
    message = f"{view.title}\n\nFolkmoot run {view.run}, snapshot {view.accepted}.\n"
    commit = patches.commit_patch(destination, view.head, delivered.patch_base64, message)
    folder = str(destination.folder)
    return replace(delivered, folder=folder, commit=commit, patch="", patch_base64=b"")


def evidence_of(terminal: Terminal, view: RunView, untested: Sequence[str] = ()) -> str:
    """Return the report on the branch that was accepted, as Markdown.

    `untested` are the files in which the commit differs from the tree that was tested.
    """
    report = terminal.call(GetVerification(view.run))
    accepted = terminal.call(ShowMeeting(report.meeting)).decisions[-1].target
    change = next(change for change in report.changes if change.branch == accepted)
    main = next(branch for branch in view.branches if branch.id == MAIN)
    doubt = ""
    if untested:  # Not by name: they are files that the person has not published.
        files = counted(len(untested), "file")
        doubt = f"It was tested with uncommitted changes to {files}, which this commit lacks."
    elif change.verdict == "verified" and not main.passes:
        doubt = "It passed alone, but was merged with other work that is not verified."
    if doubt:
        verdict = "unverified" if change.verdict == "verified" else change.verdict
        change = replace(change, verdict=verdict, summary=f"{doubt} {change.summary}")
    return markdown(
        replace(report, verdict=change.verdict, summary=change.summary, changes=[change])
    )
