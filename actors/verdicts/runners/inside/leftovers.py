"""What a test run leaves in its sandbox, which the next run must not find."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator

# These show what the kernel keeps for a sandbox. After any traffic, a port may still be taken.
_NAMESPACES = ("/proc/net/dev", "/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg")


class Leftovers:
    """Knows the sandbox as it was before any test ran."""

    def __init__(self, folders: list[str], has_namespaces: bool) -> None:
        self._folders = folders
        self._kernel_files = _NAMESPACES if has_namespaces else ()
        self._kernel_state = self._read_kernel_state()
        self._stamps = dict(self._walk())
        self._replaced: dict[str, tuple[bytes, os.stat_result]] = {}

    def inodes(self) -> set[tuple[int, int]]:
        """Return the device and the inode of each file that can be written."""
        return {(device, inode) for _, device, inode, *_ in self._stamps.values()}

    def replace(self, path: str, data: bytes) -> None:
        """Give a file other content, until the next `clear`."""
        path = os.path.abspath(path)
        with open(path, "rb") as file:
            self._replaced[path] = (file.read(), os.stat(path))
        _write(path, data)
        self._stamps[path] = _stamp(path)

    def clear(self) -> bool:
        """Remove the new files, and return whether all is then as it was."""
        if _has_children() or self._read_kernel_state() != self._kernel_state:
            return False
        found = dict(self._walk())
        if any(found.get(path) != stamp for path, stamp in self._stamps.items()):
            return False
        for path in found.keys() - self._stamps.keys():
            if os.path.dirname(path) in self._stamps:
                _remove(path)
        for path, (data, status) in self._replaced.items():
            _write(path, data)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            self._stamps[path] = _stamp(path)
        self._replaced.clear()
        return True

    def _walk(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield each path that can be written, with its stamp. No link is followed."""
        pending = list(self._folders)
        while pending:
            path = pending.pop()
            stamp = _stamp(path)
            yield path, stamp
            if stat.S_ISDIR(stamp[0]) and not os.statvfs(path).f_flag & os.ST_RDONLY:
                inner = (os.path.join(path, name) for name in os.listdir(path))
                pending += (each for each in inner if each not in self._folders)

    def _read_kernel_state(self) -> list[bytes]:
        texts: list[bytes] = []
        for path in self._kernel_files:
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                texts.append(file.read())
        return texts


def _stamp(path: str) -> tuple[int, ...]:
    """Return what changes when a file does. A folder's times follow the files in it."""
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode, status.st_dev, status.st_ino)
    return (status.st_mode, status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def _remove(path: str) -> None:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        shutil.rmtree(path)
    else:
        os.unlink(path)
