"""Reading the changes that are to be verified, and the base that they are judged against."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...actors.runs.verifying.records import Submission
from ...storage.content import trees
from ...storage.content.trees import Listing
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files import git, revisions
from ...storage.files.committed_files import CommittedFiles
from ...storage.files.scan import Scan
from ...storage.test_repository import surroundings
from ...storage.text import path_text
from ..home.runtime import Runtime
from .preparing import scan_repository

MAX_OUTSIDE = 1000  # Files that are named.


class NoChange(Error):
    """There is nothing to verify."""

    code = "no_change"


class Patch(NamedTuple):
    name: str
    data: bytes


class Changes(NamedTuple):
    """The merge base and the changes to it, within one folder of a repository."""

    base: str  # The ref.
    commit: str  # The merge base.
    tree: str  # Its files.
    surroundings: str  # Its files outside the folder.
    submissions: list[Submission]
    scan: Scan  # Of the folder as it is now.


def read(
    runtime: Runtime, repo: Path, base: str, heads: Sequence[str], patch: Patch | None
) -> Changes:
    """Read the `heads` and the `patch` or, with neither, the folder as it is now."""
    store = runtime.store
    repository = git.repository(repo)
    if not repository or not (heads or git.head(repo)):
        raise Error(
            f"{repo} is not in a git repository that has commits.",
            "A change is judged against a commit. For work without git, use `folkmoot run`.",
        )
    if patch and not heads:
        base = base or "HEAD"
        commit = revisions.commit_of(repo, base)
    else:
        base = base or revisions.default_base(repo)
        commit = revisions.merge_base(repo, base, heads or ["HEAD"])

    prefix = repository.prefix
    scan = scan_repository(runtime, repo)
    on_disk = trees.files(store, surroundings.of_folder(store, runtime.home, repo))
    on_disk |= {prefix + path: file for path, file in trees.files(store, scan.tree).items()}
    unreadable = {prefix + skipped.path.encode() for skipped in scan.skipped}
    committed = CommittedFiles(store, repository.top, on_disk, unreadable)
    at_base = committed.of_commit(commit)
    split = _Split(store, prefix, at_base)

    submissions: list[Submission] = []
    for ref in heads:
        head = revisions.commit_of(repo, ref)
        files = committed.of_commit(head)
        submissions.append(
            split.submission(files, Submission(source="head", name=ref, commit=head))
        )
    if patch:
        files = committed.of_patch(commit, patch.data, prefix)
        submissions.append(split.submission(files, Submission(source="patch", name=patch.name)))
    if not submissions:
        files = on_disk | committed.outside_sparse_checkout()
        submissions.append(
            split.submission(files, Submission(source="folder", commit=git.head(repo)))
        )

    start = split.inside(at_base)
    for submission in submissions:
        if submission.tree == start:
            raise NoChange(
                f"There is no change to verify: {submission.name or repo} has the same files as "
                f"the base, {base} at {commit[:10]}.",
                "Name an earlier base, as in --base HEAD~1.",
            )
    around = trees.update(store, trees.EMPTY, split.outside(at_base))
    around = surroundings.without(store, around, prefix) if prefix else trees.EMPTY
    return Changes(base, commit, start, around, submissions, scan)


class _Split(NamedTuple):
    """Tells the files in the folder from those in the rest of its repository."""

    store: Store
    prefix: bytes
    at_base: Listing

    def inside(self, files: Listing) -> str:
        prefix = self.prefix
        ours = {p.removeprefix(prefix): file for p, file in files.items() if p.startswith(prefix)}
        return trees.update(self.store, trees.EMPTY, ours)

    def outside(self, files: Listing) -> Listing:
        return {path: file for path, file in files.items() if not path.startswith(self.prefix)}

    def submission(self, files: Listing, described: Submission) -> Submission:
        differing = self.outside(files).items() ^ self.outside(self.at_base).items()
        paths = sorted({path_text(path) for path, _ in differing})
        return replace(described, tree=self.inside(files), outside=paths[:MAX_OUTSIDE])
