"""A commit of the files that work began with, so that git shows an agent only its own changes."""

import hashlib
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..db.store import Store
from ..errors import Error
from ..files.checkout import checkout, remove
from ..files.git import MODES, SUBMODULE
from . import cache, git_folder
from .history import History

MESSAGE = "The files as they were when this work began"
_ANY_DATE = "2000-01-01T00:00:00Z"  # A date is fixed, so that each machine makes the same commit.


class StartCommit(NamedTuple):
    id: str  # That of the history's last commit, if the files do not differ from it.
    objects: Path  # Those that the history lacks.
    empty_file: str  # Its id. It is among those objects.


def of(
    store: Store, start: str, surroundings: str, history: History | None, cache_folder: Path
) -> StartCommit:
    """Return the commit of the tree `start`, in its `surroundings`, on top of `history`."""
    name = "-".join(("start", history.head if history else "", surroundings, start))
    folder = cache.part(cache_folder, name, partial(_commit, store, start, surroundings, history))
    id, empty_file = (folder / "ids").read_text().split()
    return StartCommit(id, folder / "objects", empty_file)


def _commit(
    store: Store, start: str, surroundings: str, history: History | None, folder: Path
) -> None:
    top = folder / "top"
    git = partial(git_folder.git, top)
    if history:
        files = trees.files(store, surroundings)
        for path, file in trees.files(store, start).items():
            files[bytes(history.prefix / os.fsdecode(path))] = file
        _check_out_changes(store, files, history, top)
    else:
        checkout(store, start, top)
        git_folder.init(top / ".git", "")
    with suppress(Error):  # Git refuses some names. It adds the rest.
        git("add", "--force", "--ignore-removal", "--ignore-errors", ".")
    date = git("log", "-1", "--format=%cI").decode().strip() if history else _ANY_DATE
    if not history or git("diff-index", "--cached", "--name-only", "HEAD"):
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        git("commit", "--quiet", "--allow-empty", f"--message={MESSAGE}", env=dates)
    (folder / "ids").write_bytes(git("rev-parse", "HEAD") + git("hash-object", "-w", "--stdin"))
    remove(bytes(top / ".git/objects/info"))
    (top / ".git/objects").rename(folder / "objects")
    remove(bytes(top))


def _check_out_changes(store: Store, files: trees.Listing, history: History, top: Path) -> None:
    """Make a repository with only those `files` that differ from HEAD, and stage the removals.

    Writing out all the files of a large repository would take seconds.
    """
    listed = git_folder.git(history.folder, "--git-dir=.", "ls-tree", "-r", "-z", history.head)
    changed = dict(files)
    removed: list[bytes] = []
    for line in listed.split(b"\0")[:-1]:
        about, _, path = line.partition(b"\t")
        mode, _, id = about.split()
        if file := files.get(path):
            if MODES[file.kind] == mode and _has_id(store, file, id.decode()):
                del changed[path]
        elif mode != SUBMODULE:
            removed.append(path + b"\0")
    checkout(store, trees.update(store, trees.EMPTY, changed), top)
    git_folder.init(top / ".git", history.head, [history.objects])
    history.copy_refs(top / ".git")
    git_folder.git(top, "read-tree", "HEAD")
    git_folder.git(top, "update-index", "--force-remove", "-z", "--stdin", stdin=b"".join(removed))


def _has_id(store: Store, file: trees.Entry, id: str) -> bool:
    digest = hashlib.new("sha256" if len(id) == 64 else "sha1", b"blob %d\0" % file.size)
    for chunk in trees.chunks(store, file):
        digest.update(chunk)
    return digest.hexdigest() == id
