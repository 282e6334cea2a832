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
    """The open folder that holds `path`, and its name there (`.` for a folder reached by dots).

    With `follow`, links are resolved, the last name included, while they stay beneath `root`.
    Without it, a link on the way raises NotADirectoryError. The folder `barred` counts as outside.
    """
    refusal = Outside(f"{path_text(path)} leaves the workspace.", "Use a relative path inside it.")
    if path.startswith(b"/"):
        raise refusal
    folders = [os.open(root, os.O_RDONLY | os.O_DIRECTORY)]
    pending, links, last = path.split(b"/")[::-1], 0, b"."
    try:
        while pending:
            name, last = pending.pop(), b"."
            if name in (b"", b"."):
                continue
            if name == b"..":
                if len(folders) == 1:
                    raise refusal
                os.close(folders.pop())
            elif (
                (status := status_of(folders[-1], name)) and stat.S_ISLNK(status.st_mode) and follow
            ):
                if (links := links + 1) > MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                target = os.readlink(name, dir_fd=folders[-1])
                if target.startswith(b"/"):
                    if not (target + b"/").startswith(bytes(root) + b"/"):
                        raise refusal
                    target = target[len(bytes(root)) :]
                    while len(folders) > 1:
                        os.close(folders.pop())
                pending += target.split(b"/")[::-1]
            elif pending:
                if status and not stat.S_ISDIR(status.st_mode):
                    raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
                if make_parents and not status:
                    if b".." in pending:
                        raise refusal
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folders[-1])
                folders.append(os.open(name, _FOLDER, dir_fd=folders[-1]))
                if barred and os.path.samestat(os.fstat(folders[-1]), barred.stat()):
                    raise refusal
            else:
                last = name
        yield folders[-1], last
    finally:
        for descriptor in folders:
            os.close(descriptor)


def status_of(folder: int, name: bytes) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


@contextmanager
def replacing(folder: int, name: bytes) -> Generator[bytes]:
    """A name to create in `folder`, which then takes the place of `name` in one step.

    A replaced file keeps its owner and permissions. Only the executable bit follows the new one.
    """
    discard_partial(folder)
    try:
        yield _PARTIAL
        old, new = status_of(folder, name), os.lstat(_PARTIAL, dir_fd=folder)
        if stat.S_ISREG(new.st_mode):
            descriptor = os.open(_PARTIAL, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
            try:
                if old and stat.S_ISREG(old.st_mode):
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, _carried(old.st_mode, new.st_mode))
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        os.rename(_PARTIAL, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        discard_partial(folder)


_PARTIAL = b".folkmoot-partial"


def discard_partial(folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_PARTIAL, dir_fd=folder)


def _carried(old: int, new: int) -> int:
    old = stat.S_IMODE(old)
    if (old ^ new) & 0o100 == 0:
        return old
    return old | (old & 0o444) >> 2 if new & 0o100 else old & ~0o111
