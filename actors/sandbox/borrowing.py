"""What a workspace borrows: dependency folders and bound files, which are no part of its tree."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ...storage.files.checkout import remove
from .extras import Extras
from .layout import Layout

Borrowed = dict[Path, Path]  # Each original, by its relative path in the workspace.


def choose(layout: Layout, extras: Extras, installed: Path | None) -> Borrowed:
    """Return what the workspace borrows of the user's folder and of what is `installed`."""
    if layout.is_users_folder:
        return {}
    repo = layout.repo
    originals: Borrowed = {}
    for name in layout.settings.dependency_dirs:
        if _is_dependency(layout, repo / name):
            originals[Path(name)] = repo / name
    for path in extras.read:
        if path.is_relative_to(repo):
            originals[path.relative_to(repo)] = path
    if installed:
        # While the set-up command runs there is nothing there yet, so it starts afresh.
        originals |= {Path(name): installed / name for name in layout.profile.installs}
    return {
        name: original
        for name, original in originals.items()
        if original.exists() and _has_room(layout.folder, name, original)
    }


@contextmanager
def in_workspace(layout: Layout, borrowed: Borrowed) -> Generator[None]:
    """Link what is borrowed into the workspace, unless the sandbox mounts it.

    The links and mount points are removed afterwards, since they are no part of the work.
    """
    added = [name for name in borrowed if not os.path.lexists(layout.folder / name)]
    try:
        if not layout.can_mount:
            for name in added:
                _link(layout, name, borrowed[name])
        yield
    finally:
        for name in added:
            _take_away(layout.folder, name)


def make_scratch_folders(layout: Layout, borrowed: Borrowed) -> list[Path]:
    """Return the paths in what is borrowed that a tool must be able to write.

    A mount point has to exist, so an empty folder is made in the original.
    """
    names = [name for name in map(Path, layout.profile.scratch) if name.parent in borrowed]
    for name in names:
        (borrowed[name.parent] / name.name).mkdir(exist_ok=True)
    return names


def opened_folders(layout: Layout, borrowed: Borrowed) -> dict[Path, Path]:
    """Return the borrowed folders that a tool adds files to, by where a command finds them.

    A package manager may have put a link on the way there.
    """
    opened: dict[Path, Path] = {}
    for name in map(Path, layout.profile.opened):
        top, *rest = name.parts
        if original := borrowed.get(Path(top)):
            root = original.resolve()
            folder = original.joinpath(*rest).resolve()
            if folder.is_dir() and folder.is_relative_to(root):
                opened[layout.seen_as / top / folder.relative_to(root)] = folder
    return opened


def _is_dependency(layout: Layout, path: Path) -> bool:
    """A repository chooses where its links point, so one counts only if it leads to its like."""
    real = Path(os.path.realpath(path))
    return (
        real.name.startswith(path.name)
        or (real / "pyvenv.cfg").is_file()
        or any(real.is_relative_to(os.path.realpath(read)) for read in layout.configured_reads)
    )


def _has_room(workspace: Path, name: Path, original: Path) -> bool:
    """Whether `name` is free in the workspace, or holds something that `original` can cover."""
    path = workspace / name
    if os.path.lexists(path) and (path.is_symlink() or path.is_dir() != original.is_dir()):
        return False
    return _has_plain_parent(workspace, path)


def _has_plain_parent(workspace: Path, path: Path) -> bool:
    """Whether the folder of `path` exists, and is reached from the workspace through no link."""
    expected = workspace.resolve() / path.parent.relative_to(workspace)
    return path.parent.is_dir() and path.parent.resolve() == expected


def _link(layout: Layout, name: Path, original: Path) -> None:
    """Link to `original`. A folder that a tool must write to is made of links instead, so that
    what the tool adds stays in the workspace."""
    path = layout.folder / name
    scratch = {inner.name for inner in map(Path, layout.profile.scratch) if inner.parent == name}
    if not scratch:
        path.symlink_to(original)
        return
    path.mkdir()
    for inner in original.iterdir():
        if inner.name not in scratch:
            (path / inner.name).symlink_to(inner)


def _take_away(workspace: Path, name: Path) -> None:
    path = workspace / name
    if not (os.path.lexists(path) and _has_plain_parent(workspace, path)):
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    else:
        remove(bytes(path))
