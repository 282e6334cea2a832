"""A throw-away git repository around a workspace, with the history of the user's.

It borrows objects from a copy in the data directory. That copy holds only what led up to the
commits that runs started from: no other branch, no stash, and nothing that was delivered.
"""

import hashlib
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..db.store import Store
from ..errors import Error
from ..files.checkout import checkout, remove
from ..files.git import AS_FOLKMOOT, output, path_in_git_folder, quoted

# How the work stands in the repository: as `apply` leaves it, as a commit, or as a commit from
# which the files differ in nothing but their modes.
GitState = Literal["uncommitted", "committed", "modes differ"]
KEEP_CHECKOUTS = 24 * 3600  # Seconds after their last use.
_copying = threading.Lock()


@dataclass(frozen=True)
class History:
    """What led up to the commit `head`, as it lies in the folder `copy`."""

    copy: Path
    head: str
    prefix: Path  # The run's folder, from the top of the repository.
    surroundings: str  # The tree of the files outside that folder.

    @property
    def objects(self) -> Path:
        return self.copy / "objects"

    @property
    def refs(self) -> Path:
        return self.copy / "heads" / self.head

    @property
    def checkout(self) -> Path:
        """Where `surroundings` is written out."""
        return self.copy / "checkouts" / (self.surroundings or "empty")


def copy_of(store: Store, repo: Path, head: str, surroundings: str, copy: Path) -> History | None:
    """Return the history of `head`, after copying into `copy` what that lacks.

    None if the user's repository is gone, or is on another machine.
    """
    prefix_file = copy / "heads" / head / "prefix"
    with _copying:
        if not prefix_file.exists():
            try:
                _copy_commits(repo, head, copy)
                prefix = output(repo, "rev-parse", "--show-prefix").removesuffix(b"\n")
            except (Error, OSError):
                return None
            prefix_file.write_bytes(prefix)
        history = History(copy, head, Path(os.fsdecode(prefix_file.read_bytes())), surroundings)
        if history.prefix.parts:
            _check_out_surroundings(store, history)
    return history


def make_repository(
    history: History | None, top: Path, state: GitState, cache: Path, borrowed: Iterable[Path]
) -> None:
    """Make `top` a repository, in which the files of the run's folder are in that `state`.

    The folder `cache` keeps git's index between calls, so only changed files are read.
    `borrowed` are paths within `top` that are no part of the work.
    """
    git_folder = top / ".git"
    hashes = _object_format(history.head) if history else ()
    output(top, "init", "--quiet", "--template=", "--initial-branch=main", *hashes)
    (git_folder / "info").mkdir()
    (git_folder / "info/exclude").write_bytes(b"".join(map(_ignore_rule, borrowed)))
    if not history:
        _add(top, Path(), state, "--message=The files under test")
        return
    (git_folder / "objects/info/alternates").write_bytes(bytes(history.objects) + b"\n")
    for name in ("packed-refs", "shallow"):
        if (history.refs / name).exists():
            shutil.copyfile(history.refs / name, git_folder / name)
    index = cache / f"index-{hashlib.sha256(bytes(history.copy)).hexdigest()[:16]}"
    if index.exists():
        shutil.copy2(index, git_folder / "index")
    _git(top, "read-tree", "--reset", "HEAD")
    if history.prefix.parts:  # The rest is no part of the work, and git need not read it.
        others = _git(top, "ls-files", "-z", "--", b":(exclude,literal)" + bytes(history.prefix))
        _git(top, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=others)
    _git(top, "update-index", "-q", "--refresh")
    shutil.copy2(git_folder / "index", index)
    # A project may test its commits' messages and authors, so a new commit has those of the last.
    _add(top, history.prefix, state, "--reuse-message=HEAD")


def _add(top: Path, folder: Path, state: GitState, message: str) -> None:
    """Bring the files of `folder` into `state`.

    Even uncommitted, new files are listed by git, as they will be once the user adds them.
    """
    options = {"uncommitted": ["--intent-to-add"], "committed": [], "modes differ": ["--chmod=+x"]}
    pathspec = b":(literal)" + bytes(folder)
    with suppress(Error):  # Git refuses some names, and has no mode for a link. It adds the rest.
        _git(top, "add", "--all", "--ignore-errors", *options[state], "--", pathspec)
    if state != "uncommitted":
        with suppress(Error):  # Nothing has changed.
            commit = ("commit", "--quiet", "--allow-empty-message", message)
            _git(top, *AS_FOLKMOOT, "-c", "maintenance.auto=false", *commit)


def _ignore_rule(path: Path) -> bytes:
    return b"/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", bytes(path)) + b"\n"


def _git(folder: Path, *arguments: str | bytes, stdin: bytes = b"") -> bytes:
    """Run git without the user's settings, whose filters a branch's attributes could start."""
    unset = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    return output(folder, *arguments, stdin=stdin, env=unset | {"GIT_CONFIG_COUNT": "0"})


def _object_format(head: str) -> tuple[str, ...]:
    return ("--object-format=sha256",) if len(head) == 64 else ()


def _copy_commits(repo: Path, head: str, copy: Path) -> None:
    refs = copy / "heads" / head
    refs.mkdir(mode=0o700, parents=True, exist_ok=True)
    output(copy, "init", "--quiet", "--bare", "--template=", *_object_format(head))
    form = "--format=%(objectname) %(refname)"
    tags = output(repo, "for-each-ref", form, f"--merged={head}", "refs/tags")
    wanted = [head.encode(), *(line.split()[0] for line in tags.splitlines())]
    shallow = path_in_git_folder(repo, "shallow")
    if shallow.is_file():
        shutil.copyfile(shallow, refs / "shallow")
        wanted += [b"--shallow " + commit for commit in shallow.read_bytes().split()]
    for prefix_file in copy.glob("heads/*/prefix"):  # One for each head that was copied before.
        copied = prefix_file.parent
        if not (copied / "shallow").exists():
            wanted.append(f"^{copied.name}".encode())
    # Git works in the copy and only reads the user's objects, so it leaves no file among them.
    objects = quoted(bytes(path_in_git_folder(repo, "objects"))).decode()
    output(
        copy,
        *("--git-dir=.", "pack-objects", "--revs", "--quiet", "--missing=allow-any"),
        "objects/pack/pack",
        stdin=b"\n".join(wanted) + b"\n",
        env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": objects},
    )
    (refs / "packed-refs").write_bytes(f"{head} refs/heads/main\n".encode() + tags)


def _check_out_surroundings(store: Store, history: History) -> None:
    if history.checkout.exists():
        history.checkout.touch()
        return
    for earlier in history.checkout.parent.glob("*"):
        if earlier.stat().st_mtime < time.time() - KEEP_CHECKOUTS:
            remove(bytes(earlier))
    partial = history.checkout.with_name("partial")
    remove(bytes(partial))
    checkout(store, history.surroundings, partial)
    partial.rename(history.checkout)
