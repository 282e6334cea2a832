"""Putting a workspace into a git repository for the length of one command."""

import shutil
from collections.abc import Collection, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..files.checkout import remove
from ..files.workspaces import build_folder
from .history import GitState, History, make_repository


def top_of(workspace: Path, history: History | None) -> Path:
    """The top of the repository that encloses `workspace`."""
    if history and history.prefix.parts:
        return build_folder(workspace) / "top"
    return workspace


@contextmanager
def enclosed(
    workspace: Path,
    history: History | None,
    state: GitState,
    borrowed: Collection[Path] = (),
    mount_points: Collection[Path] = (),
) -> Generator[None]:
    """Make a git repository around `workspace` for the length of the block.

    Where the run's folder is not the repository's top, the workspace is moved to its place among
    the rest of the repository.

    `borrowed` are paths in the workspace that are no part of the work. `mount_points` are paths
    from the top that a sandbox will mount something on.
    """
    top = top_of(workspace, history)
    prefix = history.prefix if history else Path()
    untracked = [prefix / path for path in borrowed]
    build_folder(workspace).mkdir(exist_ok=True)
    remove(bytes(workspace / ".git"))  # Git would obey settings that it found there.
    with ExitStack() as undo:
        if history and prefix.parts:
            remove(bytes(top))
            undo.callback(remove, bytes(top))
            _copy(history.checkout, top, left_free={prefix, *mount_points})
            untracked += mount_points
            (top / prefix).parent.mkdir(parents=True, exist_ok=True)
            workspace.rename(top / prefix)
            undo.callback(_move_back, top / prefix, workspace)
        undo.callback(remove, bytes(top / ".git"))
        make_repository(history, top, state, build_folder(workspace), untracked)
        yield


def _copy(checkout: Path, top: Path, left_free: set[Path]) -> None:
    """Copy the rest of the repository. Links would be quicker, but a test that walks the
    repository does not follow them, and would pass without having looked."""

    def skipped(folder: str, names: list[str]) -> list[str]:
        parent = Path(folder).relative_to(checkout)
        return [name for name in names if is_in_the_way(parent / name)]

    def is_in_the_way(path: Path) -> bool:
        if path in left_free:
            return True
        source = checkout / path
        return path in on_the_way and (source.is_symlink() or not source.is_dir())

    on_the_way = {parent for path in left_free for parent in path.parents}
    shutil.copytree(checkout, top, symlinks=True, ignore=skipped)


def _move_back(moved: Path, workspace: Path) -> None:
    """Move the workspace back, unless the command has put a link in its place or above it."""
    top = build_folder(workspace)
    if moved.is_dir() and moved.resolve() == top.resolve() / moved.relative_to(top):
        moved.rename(workspace)
    else:
        workspace.mkdir()
