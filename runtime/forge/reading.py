"""Reading a requirement from an issue, and a change with its requirement from a pull request."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...storage.errors import Conflict, Error, NotFound
from ...storage.files import git
from . import api
from .addresses import Link, Repository, find_link, parse_link, wrong_subject
from .description import without_evidence
from .records import Issue, PullRequest
from .remotes import Remotes
from .shown_text import shown, without_invisible
from .transfer import transfer

MAX_TEXT = 200_000  # Characters of one description.
MAX_CLOSED_ISSUES = 10
MIN_SECRET_LINE = 12  # Characters. A shorter line of code gives nothing away.
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s{1,9}"
    r"(?:(?P<url>https?://[^\s]{1,500}?/issues/\d{1,12})"
    r"|(?P<repository>[\w.-]{1,100}/[\w.-]{1,100})?(?:#|GH-)(?P<number>[1-9]\d{0,11}))\b",
    re.IGNORECASE | re.ASCII,
)
_PROSE_FILES = ("*.md", "*.rst", "*.txt", "*.adoc")


@dataclass(frozen=True)
class Requirement:
    """A requirement as it was read from a forge."""

    text: str
    notes: list[str]  # What the person should know of how it was read.
    issue: str = ""  # The URL, if it is one issue's.


@dataclass(frozen=True)
class Submitted:
    """A pull request whose commits are in the user's repository, under no ref."""

    forge: api.Forge
    folder: Path
    link: Link
    pull: PullRequest
    head: str
    base: str
    judged: str  # The head, or a commit that the person names, such as its merge with the base.

    @property
    def is_from_fork(self) -> bool:
        source = self.pull.head.repo
        return not source or source.full_name.lower() != self.link.repository.full_name.lower()


def read_issue(url: str) -> Requirement:
    link = parse_link(url, "issue")
    issue = api.connect(link.repository.site).issue(link)
    if issue.pull_request is not None:  # They share their numbers, and either URL leads there.
        raise wrong_subject(str(link), "pull request")
    return _from_issue(link, issue)


def _from_issue(link: Link, issue: Issue) -> Requirement:
    body = shown(_bounded(link, issue.body))
    notes = [_hidden_note(link)] if body.hides_text else []
    url = f"{link.repository.url}/issues/{link.number}"
    return Requirement(_titled(issue.title, body.text), notes, url)


def _bounded(link: Link, text: str | None) -> str:
    if text and len(text) > MAX_TEXT:
        raise Error(f"The description of {link} has more than {MAX_TEXT:,} characters.")
    return text or ""


def _titled(title: str, body: str) -> str:
    return f"{' '.join(without_invisible(title).split())}\n\n{body}".strip()


def _hidden_note(link: Link) -> str:
    return f"{link} has text that its page does not show, such as a comment. That is left out."


def fetch_pull_request(url: str, folder: Path, judged: str, *, to_comment: bool) -> Submitted:
    """Read a pull request, and fetch its commits into the repository that holds `folder`.

    `judged` is a ref to judge in the place of its head, or "".
    """
    link = parse_link(url, "pull request")
    remotes = Remotes.of(folder)
    forge = api.connect(link.repository.site)
    if to_comment:
        forge.require_token("A comment")
    pull = _read_pull_request(forge, link)
    _require_clone(remotes, link, pull)
    with transfer(forge, folder) as remote:
        head = remote.fetch(link.repository, f"refs/pull/{link.number}/head")
        if pull.state == "open" and head != pull.head.sha:
            raise Conflict(f"{link} is getting new commits just now.", "Try again.")
        base = remote.fetch(link.repository, _base_of(pull))
        if not remote.merge_base(base, head):
            raise Error(
                f"The head and the base of {link} have no commit in common in this repository.",
                "In a shallow clone, first run: git fetch --unshallow",
            )
    return Submitted(forge, folder, link, pull, head, base, _commit_of(folder, judged or head))


def _commit_of(folder: Path, ref: str) -> str:
    asking = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    commit = git.run(folder, *asking).stdout.decode().strip()
    if not commit:
        raise Error(f"There is no commit {ref!r} in {folder}.")
    return commit


def _read_pull_request(forge: api.Forge, link: Link) -> PullRequest:
    try:
        return forge.pull_request(link)
    except NotFound:
        if forge.issue(link).pull_request is None:
            raise wrong_subject(str(link), "issue") from None
        raise


def _require_clone(remotes: Remotes, link: Link, pull: PullRequest) -> None:
    """The change is tested with the folder's dependencies, so it must be of the same project."""
    repositories = [link.repository]
    if pull.head.repo:
        owner, _, name = pull.head.repo.full_name.partition("/")
        repositories.append(Repository(link.repository.site, owner, name))
    if not any(map(remotes.includes, repositories)):
        url = link.repository.url
        raise Error(
            f"{remotes.folder} has no git remote for {url}.",
            f"Name a clone of it with --repo, or run: git remote add upstream {url}.git",
        )


def _base_of(pull: PullRequest) -> str:
    """Once a pull request is merged, its base branch holds it. So that goes by the commit."""
    if pull.state == "open":
        return f"refs/heads/{pull.base.ref}"
    return pull.merge_base or pull.base.sha


def _added_lines(submitted: Submitted) -> set[str]:
    paths = [f":(exclude,icase){pattern}" for pattern in _PROSE_FILES]
    with transfer(submitted.forge, submitted.folder) as scratch:
        start = scratch.merge_base(submitted.base, submitted.head)
        options = ("-r", "-p", "-U0", "--no-renames")
        patch = scratch.text("diff-tree", *options, start, submitted.head, "--", *paths)
    lines = (line.strip("-+> \t\r") for line in patch.split("\n") if line.startswith("+"))
    return {line for line in lines if len(line) >= MIN_SECRET_LINE}


def requirement_of(submitted: Submitted) -> Requirement:
    """Return the issues that a pull request closes, and then its description without its code."""
    link = submitted.link
    pull = submitted.pull
    body = shown(without_evidence(_bounded(link, pull.body)), _added_lines(submitted))
    texts: list[str] = []
    notes: list[str] = []
    issues = closed_issues(link.repository, f"{pull.title}\n{body.prose}")
    if len(issues) > MAX_CLOSED_ISSUES:
        notes.append(f"Only the first {MAX_CLOSED_ISSUES} issues that {link} closes are read.")
    for closed in issues[:MAX_CLOSED_ISSUES]:
        # Anyone can write such a line, and the token may read what its author may not.
        if not closed.repository.is_same(link.repository):
            notes.append(f"{closed} is in another repository, and is not read.")
            continue
        try:
            issue = submitted.forge.issue(closed)
        except NotFound:
            notes.append(f"{link} says that it closes #{closed.number}, which is not found.")
            continue
        if issue.pull_request is None:
            requirement = _from_issue(closed, issue)
            texts.append(requirement.text)
            notes += requirement.notes
    own = _titled(pull.title, body.text)
    texts.append(f"The pull request's author describes the change so:\n\n{own}" if texts else own)
    if body.hides_text:
        notes.append(_hidden_note(link))
    if body.lacks_code:
        notes.append(f"Code in the description of {link} is left out, to keep the tester blind.")
    return Requirement("\n\n---\n\n".join(texts), notes)


def closed_issues(home: Repository, prose: str) -> list[Link]:
    links: dict[str, Link] = {}
    for match in _CLOSING.finditer(prose):
        repository = match["repository"] or home.full_name
        link = find_link(match["url"] or f"{home.site}/{repository}/issues/{match['number']}")
        if link:
            links.setdefault(str(link).lower(), link)
    return list(links.values())
