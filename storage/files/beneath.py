"""Reaching paths beneath a folder by descriptor, so that a swapped link cannot lead outside."""

import errno
import os
import stat
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import Error
from ..text import path_text

MAX_LINKS = 40
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_PARTIAL = b".folkmoot-partial"


class Outside(Error):
    """A path that leaves its root."""


@contextmanager
def beneath(
    root: Path,
    path: bytes,
    *,
    follow: bool = False,
    make_parents: bool = False,
    barred: Path | None = None,
) -> Generator[tuple[int, bytes]]:
    """Give the open folder that holds `path`, and its name there.

    The name is `.` for a folder that is reached by dots.

    With `follow`, links are resolved, the last name included, while they stay beneath `root`.
    Without it, a link on the way raises NotADirectoryError. The folder `barred` counts as outside.
    """
    walk = _Walk(root, path, follow=follow, make_parents=make_parents, barred=barred)
    try:
        name = walk.resolve()
        yield walk.folders[-1], name
    finally:
        walk.close_down_to(0)


class _Walk:
    """The way from a root to a path, one name at a time."""

    def __init__(
        self, root: Path, path: bytes, *, follow: bool, make_parents: bool, barred: Path | None
    ) -> None:
        self._root = root
        self._path = path
        self._follow = follow
        self._make_parents = make_parents
        self._barred = barred
        self._pending = path.split(b"/")[::-1]  # The next name is last.
        self._links = 0
        self.folders: list[int] = []  # Open, from the root down.

    def resolve(self) -> bytes:
        """Open the folders on the way, and return the last name."""
        if self._path.startswith(b"/"):
            raise self._outside()
        self.folders.append(os.open(self._root, os.O_RDONLY | os.O_DIRECTORY))
        while self._pending:
            name = self._pending.pop()
            if name in (b"", b"."):
                continue
            if name == b"..":
                if len(self.folders) == 1:
                    raise self._outside()
                os.close(self.folders.pop())
                continue
            status = status_of(self.folders[-1], name)
            if self._follow and status and stat.S_ISLNK(status.st_mode):
                self._follow_link(name)
            elif self._pending:
                self._enter(name, status)
            else:
                return name
        return b"."

    def close_down_to(self, depth: int) -> None:
        while len(self.folders) > depth:
            os.close(self.folders.pop())

    def _follow_link(self, name: bytes) -> None:
        self._links += 1
        if self._links > MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), self._path)
        target = os.readlink(name, dir_fd=self.folders[-1])
        if target.startswith(b"/"):
            root = bytes(self._root)
            if not (target + b"/").startswith(root + b"/"):
                raise self._outside()
            target = target.removeprefix(root)
            self.close_down_to(1)
        self._pending += target.split(b"/")[::-1]

    def _enter(self, name: bytes, status: os.stat_result | None) -> None:
        if status and not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), self._path)
        if self._make_parents and not status:
            if b".." in self._pending:
                raise self._outside()
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=self.folders[-1])
        self.folders.append(os.open(name, _FOLDER, dir_fd=self.folders[-1]))
        if self._barred and os.path.samestat(os.fstat(self.folders[-1]), self._barred.stat()):
            raise self._outside()

    def _outside(self) -> Outside:
        message = f"{path_text(self._path)} leaves the workspace."
        return Outside(message, "Use a relative path inside it.")


def status_of(folder: int, name: bytes) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


@contextmanager
def replacing(folder: int, name: bytes) -> Generator[bytes]:
    """Give a name to create in `folder`, which then takes the place of `name` in one step.

    A replaced file keeps its owner and permissions. Only the executable bit follows the new one.
    """
    discard_partial(folder)
    try:
        yield _PARTIAL
        old = status_of(folder, name)
        new = os.lstat(_PARTIAL, dir_fd=folder)
        if stat.S_ISREG(new.st_mode):
            descriptor = os.open(_PARTIAL, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
            try:
                if old and stat.S_ISREG(old.st_mode):
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, _replacement_mode(old.st_mode, new.st_mode))
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        os.rename(_PARTIAL, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        discard_partial(folder)


def discard_partial(folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_PARTIAL, dir_fd=folder)


def _replacement_mode(old: int, new: int) -> int:
    """Return the permissions of the mode `old`, made executable or not as `new` is."""
    permissions = stat.S_IMODE(old)
    if old & stat.S_IXUSR == new & stat.S_IXUSR:
        return permissions
    if new & stat.S_IXUSR:
        return permissions | (permissions & 0o444) >> 2  # Whoever may read it may run it.
    return permissions & ~0o111
