"""What a throw-away repository holds, and making its git folder for one command."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ..content import trees
from ..db.store import Store
from ..errors import Error
from ..files.git import MODES
from . import git_folder
from .git_folder import git
from .history import History
from .start_commit import StartCommit

# How the work stands for a test run: as `apply` leaves it, as a commit, or as a commit from which
# the files differ in nothing but their modes.
GitState = Literal["uncommitted", "committed", "modes differ"]


class OwnWork(NamedTuple):
    """How the work stands for its agent: as uncommitted changes to the files that it began with."""

    start: StartCommit
    new_files: trees.Listing


@dataclass(frozen=True)
class Repository:
    """The repository that a command finds."""

    store: Store
    work: GitState | OwnWork
    history: History | None = None
    surroundings: str = trees.EMPTY  # The files outside the run's folder.

    @property
    def prefix(self) -> Path:
        """The run's folder, from the top of the repository."""
        return self.history.prefix if self.history else Path()

    @property
    def is_for_agent(self) -> bool:
        return isinstance(self.work, OwnWork)

    @property
    def object_folders(self) -> list[Path]:
        """Where it borrows objects from."""
        folders = [self.history.objects] if self.history else []
        if isinstance(self.work, OwnWork):
            folders.append(self.work.start.objects)
        return folders


def make(repository: Repository, top: Path, cache: Path, borrowed: Iterable[Path]) -> None:
    """Give `top` its git folder.

    The folder `cache` keeps git's index between calls, so only changed files are read.
    `borrowed` are paths within `top` that are no part of the work.
    """
    history = repository.history
    work = repository.work
    folder = top / ".git"
    git_folder.init(folder, history.head if history else "", repository.object_folders)
    (folder / "info/exclude").write_bytes(b"".join(map(_ignore_rule, borrowed)))
    if history:
        history.copy_refs(folder)
    if isinstance(work, OwnWork):
        (folder / "refs/heads/main").write_text(f"{work.start.id}\n")
        _make_index(top, cache / f"index-{work.start.id}")
        _list_new_files(top, repository.prefix, work)
    elif history:
        _make_index(top, cache / f"index-{history.head}")
        if history.prefix.parts:
            _leave_out_the_rest(top, history.prefix)
        # A project may test its commits' messages and authors, so a new one has those of the last.
        _add(top, history.prefix, work, "--reuse-message=HEAD")
    else:
        _add(top, Path(), work, "--message=The files under test")


def _make_index(top: Path, cached: Path) -> None:
    """Give the repository the index of HEAD, starting from the `cached` one if there is one."""
    index = top / ".git/index"
    if cached.exists():
        shutil.copy2(cached, index)
    else:
        for outdated in cached.parent.glob("index-*"):
            outdated.unlink()
        git(top, "read-tree", "HEAD")
    git(top, "update-index", "-q", "--ignore-submodules", "--refresh")
    shutil.copy2(index, cached)


def _list_new_files(top: Path, prefix: Path, work: OwnWork) -> None:
    """Add each new file as an empty one, so that `git diff` shows all of it.

    So would `git add --intent-to-add`, but `git stash` fails after that.
    """
    folder = bytes(prefix) if prefix.parts else b""
    empty = work.start.empty_file.encode()
    entries = b"".join(
        b"%s %s\t%s\0" % (MODES[file.kind], empty, trees.join(folder, path))
        for path, file in work.new_files.items()
    )
    if entries:
        git(top, "update-index", "-z", "--index-info", stdin=entries)


def _leave_out_the_rest(top: Path, prefix: Path) -> None:
    """Have git report no change outside `prefix`, since that is no part of the work."""
    others = git(top, "ls-files", "-z", "--", b":(exclude,literal)" + bytes(prefix))
    git(top, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=others)


def _add(top: Path, folder: Path, state: GitState, message: str) -> None:
    """Bring the files of `folder` into `state`.

    Even uncommitted, new files are listed by git, as they will be once the user adds them.
    """
    options = {"uncommitted": ["--intent-to-add"], "committed": [], "modes differ": ["--chmod=+x"]}
    pathspec = b":(literal)" + bytes(folder)
    with suppress(Error):  # Git refuses some names, and has no mode for a link. It adds the rest.
        git(top, "add", "--all", "--ignore-errors", *options[state], "--", pathspec)
    if state != "uncommitted":
        with suppress(Error):  # Nothing has changed.
            git(top, "commit", "--quiet", "--allow-empty-message", message)


def _ignore_rule(path: Path) -> bytes:
    return b"/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", bytes(path)) + b"\n"
