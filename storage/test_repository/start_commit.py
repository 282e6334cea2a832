"""A commit of the files that work began with, so that git shows an agent only its own changes."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..db.store import Store
from ..errors import Error
from ..files.checkout import checkout, remove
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
    checkout(store, surroundings, top)
    if history:
        remove(bytes(top / history.prefix))
        checkout(store, start, top / history.prefix)
        git_folder.init(top / ".git", history.head, [history.objects])
        history.copy_refs(top / ".git")
        git("read-tree", "HEAD")
    else:
        checkout(store, start, top)
        git_folder.init(top / ".git", "")
    with suppress(Error):  # Git refuses some names. It adds the rest.
        git("add", "--all", "--force", "--ignore-errors")
    date = git("log", "-1", "--format=%cI").decode().strip() if history else _ANY_DATE
    if not history or git("diff-index", "--cached", "--name-only", "HEAD"):
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        git("commit", "--quiet", "--allow-empty", f"--message={MESSAGE}", env=dates)
    (folder / "ids").write_bytes(git("rev-parse", "HEAD") + git("hash-object", "-w", "--stdin"))
    remove(bytes(top / ".git/objects/info"))
    (top / ".git/objects").rename(folder / "objects")
    remove(bytes(top))
