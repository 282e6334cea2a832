"""Putting a workspace into a git repository for the length of one command."""

import functools
from collections.abc import Collection, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..db.store import Store
from ..files.checkout import remove
from ..files.workspaces import Workspace, build_folder
from . import surroundings
from .repository import Repository, make

MAX_REMEMBERED = 32  # Stat caches. Without its own, a folder's files are read again.


def top_of(workspace: Path, prefix: Path) -> Path:
    """The top of the repository that encloses `workspace` at `prefix`."""
    return build_folder(workspace) / "top" if prefix.parts else workspace


@contextmanager
def enclosed(
    workspace: Path,
    repository: Repository,
    borrowed: Collection[Path] = (),
    mount_points: Collection[Path] = (),
) -> Generator[None]:
    """Make a git repository around `workspace` for the length of the block.

    Where the run's folder is not the repository's top, the workspace is moved to its place among
    the rest of the repository.

    `borrowed` are paths in the workspace that are no part of the work. `mount_points` are paths
    from the top that a sandbox will mount something on.
    """
    prefix = repository.prefix
    top = top_of(workspace, prefix)
    untracked = [prefix / path for path in borrowed]
    build_folder(workspace).mkdir(exist_ok=True)
    remove(bytes(workspace / ".git"))  # Git would obey settings that it found there.
    with ExitStack() as undo:
        if prefix.parts:
            _check_out_surroundings(repository, top, left_free={prefix, *mount_points})
            untracked += mount_points
            (top / prefix).parent.mkdir(parents=True, exist_ok=True)
            workspace.rename(top / prefix)
            undo.callback(_move_back, top / prefix, workspace)
        undo.callback(_remove_git_folder, top)
        make(repository, top, build_folder(workspace), untracked)
        yield


def _check_out_surroundings(repository: Repository, top: Path, left_free: set[Path]) -> None:
    """Make `top` hold the rest of the repository, and nothing that an earlier command left."""
    store = repository.store
    tree = repository.surroundings
    for path in left_free:
        tree = surroundings.without(store, tree, bytes(path))
    if top.is_symlink() or not top.is_dir():
        remove(bytes(top))
    _folder_at(store, top).switch_to(tree, owner="")


@functools.lru_cache(MAX_REMEMBERED)
def _folder_at(store: Store, path: Path) -> Workspace:
    return Workspace(store, path)


def _remove_git_folder(top: Path) -> None:
    if not top.is_symlink():
        remove(bytes(top / ".git"))


def _move_back(moved: Path, workspace: Path) -> None:
    """Move the workspace back, unless the command has put a link in its place or above it."""
    top = build_folder(workspace)
    if moved.is_dir() and moved.resolve() == top.resolve() / moved.relative_to(top):
        moved.rename(workspace)
    else:
        workspace.mkdir()
