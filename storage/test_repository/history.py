"""A copy of the user's git history, from which throw-away repositories borrow their objects.

A copy holds only what led up to one commit: no other branch, no stash and nothing later. Nor does
it hold a secret file that this commit no longer has. Git shows a notice in the place of each.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from ..content import trees
from ..db.store import Store
from ..errors import Error
from ..files.checkout import checkout
from ..files.git import output, path_in_git_folder, quoted
from ..files.scan import capture
from . import cache, git_folder, past_secrets

NOTICE = b"[Folkmoot has left this secret file out of the history.]\n"
MAX_SHARED_PACKS = 30  # Each slows git down, so after that many a copy starts afresh.
_SHARED_PACK = "objects/pack/shared"  # It holds no secret file, so later copies can link to it.
_OWN_PACK = "objects/pack/own"


@dataclass(frozen=True)
class History:
    """What led up to the commit `head`, as it lies in `folder`."""

    folder: Path
    head: str

    @property
    def objects(self) -> Path:
        return self.folder / "objects"

    @cached_property
    def prefix(self) -> Path:
        """The run's folder, from the top of the repository."""
        return Path(os.fsdecode((self.folder / "prefix").read_bytes()))

    def copy_refs(self, target: Path) -> None:
        """Give the git folder `target` the branch and the tags."""
        for name in ("packed-refs", "shallow"):
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, target / name)


def copy_of(repo: Path, head: str, cache_folder: Path) -> History | None:
    """Return the history of `head`, after copying it into `cache_folder` if it is not there.

    None if the user's repository is gone, or is on another machine.
    """
    try:
        return History(cache.part(cache_folder, head, partial(_copy, repo, head)), head)
    except (Error, OSError):
        return None


def as_tree(store: Store, history: History) -> str:
    """Store a copy's files, for another machine."""
    files = {
        bytes(path.relative_to(history.folder)): capture(store, bytes(path), path.lstat())
        for path in history.folder.rglob("*")
        if path.is_file()
    }
    return trees.update(store, trees.EMPTY, files)


def from_tree(store: Store, tree: str, head: str, cache_folder: Path) -> None:
    """Put what `as_tree` stored into `cache_folder`."""

    def write(copy: Path) -> None:
        checkout(store, tree, copy)
        (copy / "refs").mkdir(exist_ok=True)  # Git needs this empty folder, which the tree lacks.

    cache.part(cache_folder, head, write)


def _copy(repo: Path, head: str, copy: Path) -> None:
    prefix = output(repo, "rev-parse", "--show-prefix").removesuffix(b"\n")
    (copy / "prefix").write_bytes(prefix)
    git_folder.init(copy, head)
    # Git works in the copy and only reads the user's objects, so it leaves no file among them.
    users_objects = quoted(bytes(path_in_git_folder(repo, "objects"))).decode()
    env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": users_objects}
    git = partial(git_folder.git, copy, "--git-dir=.", env=env)

    form = "--format=%(objectname) %(refname)"
    tags = output(repo, "for-each-ref", form, f"--merged={head}", "refs/tags")
    revisions = [head.encode(), *(line.split()[0] for line in tags.splitlines())]
    secrets: set[bytes] = set()
    shallow = path_in_git_folder(repo, "shallow")
    if shallow.is_file():
        shutil.copyfile(shallow, copy / "shallow")
    elif earlier := _copy_of_ancestor(copy.parent, head, git):
        revisions.append(f"^{earlier.name}".encode())
        secrets.update((earlier / "secrets").read_bytes().split())
        for pack in earlier.glob(f"{_SHARED_PACK}-*"):
            os.link(pack, copy / pack.relative_to(earlier))

    listing = ("rev-list", "--objects", "--missing=allow-any", "--stdin")
    objects = git(*listing, stdin=b"\n".join(revisions) + b"\n")
    secrets |= past_secrets.among(objects, git)
    (copy / "secrets").write_bytes(b"\n".join(secrets))
    shared = [line for line in objects.split(b"\n")[:-1] if line[: len(head)] not in secrets]
    _pack(git, shared, _SHARED_PACK)

    entries = git("ls-tree", "-r", "-z", head).split(b"\0")[:-1]
    still_tracked = secrets & {entry.split()[2] for entry in entries}
    _pack(git, sorted(still_tracked), _OWN_PACK)
    notice = git_folder.git(copy, "--git-dir=.", "hash-object", "-w", "--stdin", stdin=NOTICE)
    replaced = [b"%s refs/replace/%s\n" % (notice.strip(), id) for id in secrets - still_tracked]
    branch = f"{head} refs/heads/main\n".encode()
    (copy / "packed-refs").write_bytes(b"".join([branch, tags, *replaced]))


def _pack(git: Callable[..., bytes], objects: list[bytes], name: str) -> None:
    if objects:
        git(
            "pack-objects",
            "--quiet",
            "--delta-base-offset",
            name,
            stdin=b"\n".join(objects) + b"\n",
        )


def _copy_of_ancestor(cache_folder: Path, head: str, git: Callable[..., bytes]) -> Path | None:
    """Return the copy of the nearest commit before `head`, if its packs are worth sharing."""
    copies = {
        path.parent.name: path.parent
        for path in cache_folder.glob("*/secrets")
        if not (path.parent / "shallow").exists()
    }
    ancestors = git("rev-list", head).decode().split() if copies else []
    nearest = next((copies[id] for id in ancestors if id in copies), None)
    if nearest and len(list(nearest.glob(f"{_SHARED_PACK}-*.pack"))) < MAX_SHARED_PACKS:
        return nearest
    return None
