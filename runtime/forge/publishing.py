"""Pushing a commit as a branch, and opening a pull request for it or updating the one it has."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...storage.errors import Conflict, Error
from ...storage.files import git
from ...storage.text import headline
from . import api, description, outgoing
from .addresses import Link, Repository, find_link
from .records import PullRequest
from .remotes import Remotes
from .transfer import Transfer, transfer

ANOTHER_BRANCH = "Name another branch with --git-branch."


@dataclass(frozen=True)
class Destination:
    """Where the pull requests of a folder go."""

    folder: Path
    prefix: bytes  # From the repository's top to the folder.
    forge: api.Forge
    source: Repository  # Takes the branches.
    target: Repository  # Takes the pull requests. It differs where `source` is a fork.
    base: str  # A branch of `target`.


@dataclass(frozen=True, kw_only=True)
class Change:
    """Commits to propose. They are in the folder's repository, and need no branch there."""

    commit: str  # The last one.
    start: str = ""  # The commit that they build on. By default, the parent of `commit`.
    branch: str
    stacked_on: str = ""  # The branch of an earlier change, to take the place of the base.
    title: str
    evidence: str  # Markdown.
    issue: str = ""  # The URL of an issue that it closes.
    holds_uncommitted: tuple[str, ...] = ()  # Files in which it has the user's uncommitted work.
    may_publish: tuple[str, ...] = ()  # Those of them, and secret files, that the user allows.


class Published(msgspec.Struct, frozen=True, kw_only=True):
    """A change's pull request, and what was done about it."""

    # "overtaken": someone has added commits to the branch, which was left alone.
    outcome: Literal["opened", "updated", "unchanged", "overtaken", "merged", "closed", "planned"]
    url: str  # Empty in a dry run, unless the pull request is there already.
    repository: str
    branch: str
    base: str
    commit: str
    pushed: bool = False


def find_destination(folder: Path, remote: str = "", base: str = "") -> Destination:
    """Work out where pull requests go. `base` is BRANCH or REMOTE/BRANCH. Nothing is changed.

    By default the base is the branch that the current one follows, or else the forge's default.
    """
    remotes = Remotes.of(folder)
    remote = remote or remotes.default()
    source = remotes.repository(remote)
    target = source
    prefix, _, rest = base.partition("/")
    if rest and prefix in remotes.urls:
        target = remotes.repository(prefix)
        base = rest
    elif not base and remotes.followed_remote == remote:
        base = remotes.followed_branch
    if target.site != source.site:
        raise Error(f"{source.url} and {target.url} are on different forges.")
    forge = api.connect(source.site)
    forge.require_token("A pull request")
    default_branch = forge.repository(target).default_branch
    return Destination(folder, remotes.prefix, forge, source, target, base or default_branch)


def open_pull_request(to: Destination, change: Change, *, dry_run: bool = False) -> Published:
    """Push `change`, and see that it has one pull request with its evidence. It can be repeated.

    Stacked changes must come in order, and none is stacked on one that is merged. A branch is
    replaced only while it is exactly as it was last pushed from this repository.
    """
    _require_usable_names(to, change)
    with transfer(to.forge, to.folder) as remote:
        branch = _Branch.read(to, remote, change)
        pull = _existing_pull_request(to, branch)
        result = Published(
            outcome="planned",
            url=pull.html_url if pull else "",
            repository=to.target.url,
            branch=change.branch,
            base=pull.base.ref if pull else change.stacked_on or to.base,
            commit=branch.same_change,
        )
        if pull and pull.state != "open":
            return _ended(pull, branch, result)
        if not branch.holds_change:
            result = _push(to, remote, change, branch, result, dry_run=dry_run)
        elif pull and branch.tip != branch.same_change:
            return replace(result, outcome="overtaken")
    if dry_run:
        return result
    try:
        described = _describe(to, change, result.base, pull)
    except Error as error:
        error.message = f"The branch {change.branch} is pushed to {to.source.url}. {error.message}"
        error.hint = f"{error.hint} Run the command again to finish.".strip()
        error.facts["pushed"] = [change.branch]
        raise
    if not pull:
        return replace(result, outcome="opened", url=described.html_url)
    is_updated = result.pushed or described is not pull
    return replace(result, outcome="updated" if is_updated else "unchanged")


@dataclass(frozen=True)
class _Branch:
    """A change's branch on the forge. Each commit is "" if there is none."""

    name: str
    tip: str
    last_pushed: str
    record: str  # The ref of the user's repository that remembers `last_pushed`.
    same_change: str  # A commit of this very change that was pushed earlier.
    holds_change: bool  # Whether that commit is on the branch now.

    @classmethod
    def read(cls, to: Destination, remote: Transfer, change: Change) -> "_Branch":
        key = hashlib.sha256(f"{to.source.url.lower()} {change.branch}".encode()).hexdigest()[:16]
        record = f"refs/folkmoot/pushed/{key}"
        recorded = git.run(to.folder, "rev-parse", "--verify", "--quiet", record).stdout
        last_pushed = recorded.decode().strip()
        tip = remote.fetch_branch(to.source, change.branch)
        earlier = (tip, last_pushed)
        same = next((c for c in earlier if outgoing.is_same_change(remote, c, change.commit)), "")
        holds_change = bool(tip and same) and remote.is_ancestor(same, tip)
        return cls(change.branch, tip, last_pushed, record, same, holds_change)


def _require_usable_names(to: Destination, change: Change) -> None:
    for name in (change.branch, to.base):
        if "\0" in name or git.run(to.folder, "check-ref-format", f"refs/heads/{name}").returncode:
            raise Error(f"{name!r} is not a valid name for a git branch.")
    if change.branch == to.base:
        raise Error(f"{change.branch} is the base, so it cannot be the pull request's branch.")
    if change.stacked_on and not to.source.is_same(to.target):
        raise Error(
            f"A pull request in {to.target.url} cannot be stacked on a branch of a fork.",
            "Open one pull request for all the work, or push to that repository with --remote.",
        )


def _existing_pull_request(to: Destination, branch: _Branch) -> PullRequest | None:
    if not (branch.tip or branch.last_pushed):
        return None
    return next(to.forge.pull_requests_from(to.target, to.source, branch.name), None)


def _ended(pull: PullRequest, branch: _Branch, result: Published) -> Published:
    """People have decided on the pull request, so it is neither changed nor opened anew."""
    outcome = "merged" if pull.merged_at else "closed"
    if not branch.same_change:
        raise Conflict(
            f"The branch {branch.name} belongs to {pull.html_url}, which is {outcome}.",
            ANOTHER_BRANCH,
        )
    return replace(result, outcome=outcome)


def _push(
    to: Destination,
    remote: Transfer,
    change: Change,
    branch: _Branch,
    result: Published,
    *,
    dry_run: bool,
) -> Published:
    """Push the change, if that loses nobody's commits and publishes nothing else."""
    if branch.tip not in ("", branch.last_pushed):
        raise Conflict(
            f"The branch {branch.name} of {to.source.url} has commits that were not pushed from "
            "here, so it was left alone.",
            ANOTHER_BRANCH,
        )
    start = remote.text("rev-parse", "--verify", change.start or f"{change.commit}^")
    outgoing.refuse_unfit_files(
        remote, start, change.commit, change.holds_uncommitted, change.may_publish, to.prefix
    )
    base = result.base
    if dry_run and change.stacked_on:  # The branch beneath it may not be pushed yet.
        return replace(result, commit=change.commit)
    base_tip = remote.fetch_branch(to.target, base)
    if not base_tip and change.stacked_on:  # It was merged and deleted.
        base = to.base
        base_tip = remote.fetch_branch(to.target, base)
    if not base_tip:
        raise Error(f"{to.target.url} has no branch {base}.", "Push it, or name one with --base.")
    commit = outgoing.on_published_start(remote, start, change.commit, base_tip, base)
    if not dry_run:
        remote.push(to.source, commit, branch.name, replacing=branch.tip)
        no_hooks = git.overriding(git.hooks_turned_off(to.folder))
        git.output(to.folder, "update-ref", branch.record, commit, env=no_hooks)
    return replace(result, base=base, commit=commit, pushed=not dry_run)


def _describe(to: Destination, change: Change, base: str, pull: PullRequest | None) -> PullRequest:
    """Open the pull request, or renew the evidence in `pull`. Return that if nothing is new."""
    if pull:
        written = (pull.body or "").replace("\r\n", "\n")
        body = description.with_evidence(written, change.evidence)
        if body == written:
            return pull
        return to.forge.edit_pull_request(Link(to.target, "pull request", pull.number), body=body)
    head = change.branch
    if not to.source.is_same(to.target):
        head = f"{to.source.owner}:{head}"
    body = description.with_evidence(_closing_line(change.issue, to.target), change.evidence)
    title = headline(change.title, 200)
    return to.forge.create_pull_request(to.target, head=head, base=base, title=title, body=body)


def _closing_line(issue: str, target: Repository) -> str:
    link = find_link(issue)
    if not link or link.repository.site != target.site:
        return ""
    repository = "" if link.repository.is_same(target) else link.repository.full_name
    return f"Closes {repository}#{link.number}"
