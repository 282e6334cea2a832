"""Reading a repository's commits into the store."""

import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..db.store import Store
from ..errors import Error
from . import git

MAX_TREE = 1 << 30  # Bytes in one commit's files.
MAX_NAMED = 200  # Paths on one command line.


class Commit(NamedTuple):
    id: str
    parent: str  # The first. A merge counts as one change to the branch that it went into.
    message: str


class _Blob(NamedTuple):
    path: bytes
    kind: trees.Kind
    id: bytes
    size: int


def newest(repo: Path, count: int) -> list[str]:
    """Return the ids of up to `count` commits that change something in `repo`, newest first.

    They are those of the current branch by first parent, without its first commit.
    """
    if not git.head(repo):
        raise Error(f"{repo} is not in a git repository that has commits.")
    options = ("--first-parent", "--min-parents=1", f"--max-count={count}")
    return git.output(repo, "rev-list", *options, "HEAD", "--", ".").decode().split()


def read(repo: Path, id: str) -> Commit:
    """Return the commit whose whole id is `id`."""
    headers, _, message = git.output(repo, "cat-file", "commit", id).partition(b"\n\n")
    parents = [
        line.removeprefix(b"parent ")
        for line in headers.split(b"\n")
        if line.startswith(b"parent ")
    ]
    if not parents:
        raise Error(f"Commit {id[:10]} has no parent.")
    return Commit(id, parents[0].decode(), message.decode(errors="replace").strip())


def between(repo: Path, old: str, new: str, count: int) -> list[Commit]:
    """Return the newest `count` commits that `new` has and `old` lacks, oldest first."""
    known = [f"^{old}"] if git.has_commit(repo, old) else []
    return _listed(repo, "--topo-order", "--reverse", f"--max-count={count}", new, *known)


def only_in(repo: Path, one: str, other: str) -> set[str]:
    """Return the ids of the commits that `one` has and `other` lacks."""
    return set(git.output(repo, "rev-list", one, f"^{other}", "--").decode().split())


def naming(repo: Path, tip: str, word: str) -> Commit | None:
    """Return the newest commit whose message has `word`, of those that `tip` has and HEAD lacks."""
    options = ("--max-count=1", "--min-parents=1", "--fixed-strings", f"--grep={word}")
    return next(iter(_listed(repo, *options, tip, "^HEAD")), None)


def _listed(repo: Path, *arguments: str) -> list[Commit]:
    listed: list[Commit] = []
    for raw in git.output(repo, "rev-list", "--header", *arguments, "--").split(b"\0")[:-1]:
        headers, _, message = raw.decode(errors="replace").partition("\n\n")
        parent = re.search(r"(?m)^parent (\w+)", headers)
        listed.append(Commit(headers.split()[0], parent[1] if parent else "", message))
    return listed


def changed_paths(repo: Path, commit: Commit, *, only_added: bool = False) -> list[bytes]:
    options = ["-r", "-z", "--name-only", "--relative", "--no-renames"]
    if only_added:
        options.append("--diff-filter=A")
    return git.output(repo, "diff-tree", *options, commit.parent, commit.id).split(b"\0")[:-1]


def tree_of(store: Store, repo: Path, id: str, only: Collection[bytes] | None = None) -> str:
    """Store the files of `repo` in a commit, without submodules, and return their tree."""
    blobs: list[_Blob] = []
    named = only if only and len(only) <= MAX_NAMED else ()
    listing = ("--literal-pathspecs", "ls-tree", "-r", "-z", "--long", id, "--", *named)
    for line in git.output(repo, *listing).split(b"\0")[:-1]:
        about, _, path = line.partition(b"\t")
        if only is not None and path not in only:
            continue
        mode, _, blob_id, size = about.split()
        if mode in git.KINDS and size.isdigit() and not {b"..", b".git"} & set(path.split(b"/")):
            blobs.append(_Blob(path, git.KINDS[mode], blob_id, int(size)))
    if sum(blob.size for blob in blobs) > MAX_TREE:
        raise Error(f"Commit {id[:10]} holds more than {MAX_TREE >> 30} GiB of files.")
    wanted = b"".join(blob.id + b"\n" for blob in blobs)
    contents = io.BytesIO(git.output(repo, "cat-file", "--batch", stdin=wanted))
    files: trees.Listing = {}
    for blob in blobs:
        contents.readline()  # Its header.
        files[blob.path] = trees.put_bytes(store, contents.read(blob.size), blob.kind)
        contents.readline()
    return trees.update(store, trees.EMPTY, files)
