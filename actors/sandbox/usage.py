"""Measuring what a running command uses, from /proc and from the folders that it can write."""

import functools
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

MIB = 1 << 20
SHARED_MEMORY = Path("/dev/shm")
_NUMBER = re.compile(rb"^(\w+):\s+(\d+)", re.MULTILINE)
# Kinds of memory, by their names in a process's `status` and in its `smaps_rollup`.
_PRIVATE = (b"RssAnon", b"VmSwap", b"Pss_Anon", b"SwapPss")
_SHARED = (b"RssShmem", b"Pss_Shmem")
_CLOCK_TICK = 0.02  # A file's times lag the clock by up to this many seconds.


def _proc_fields(path: str) -> Counter[bytes]:
    """Return the numbers in a file of /proc, where sizes are KiB. Empty if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return Counter({name: int(value) for name, value in _NUMBER.findall(file.read())})
    except OSError:
        return Counter()


@functools.cache
def machine_memory() -> int:
    """Return the bytes of memory that the machine has, or in a container, the container."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        return min(physical, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return physical


def available_memory() -> int:
    return _proc_fields("/proc/meminfo")[b"MemAvailable"] * 1024


def _used(folder: Path | str) -> int:
    with suppress(OSError):
        disk = os.statvfs(folder)
        return (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    return 0


def _free(folder: Path) -> int:
    with suppress(OSError):
        disk = os.statvfs(folder)
        return disk.f_bavail * disk.f_frsize
    return 0


def _processes() -> set[int]:
    with suppress(OSError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    return set()


class ProcessTree:
    """A process and its descendants. Either sandbox adopts the orphans, so none leaves it."""

    def __init__(self, root: int, in_memory: Sequence[Path]) -> None:
        self._root = root
        self._members = {root: Counter[bytes]()}  # The status of each.
        self._outsiders = _processes() - {root}  # It has started nothing yet.
        self._in_memory = in_memory
        self._shared_at_first = _used(SHARED_MEMORY)

    @property
    def pids(self) -> list[int]:
        return list(self._members)

    @property
    def threads(self) -> int:
        return sum(status[b"Threads"] for status in self._members.values())

    def refresh(self) -> None:
        """Find the members anew. A process that is not one of them is read once at most."""
        alive = _processes()
        self._outsiders &= alive
        statuses = {
            pid: _proc_fields(f"/proc/{pid}/status") for pid in sorted(alive - self._outsiders)
        }
        members: dict[int, Counter[bytes]] = {}
        for pid, status in statuses.items():  # Parents come first, unless the ids have wrapped.
            parent = status[b"PPid"]
            in_session = status[b"NSsid"] == self._root  # With no sandbox, an orphan still is.
            if in_session or pid in self._members or parent in members or parent in self._members:
                members[pid] = status
            elif status and (not parent or parent in self._outsiders):
                self._outsiders.add(pid)
        self._members = members

    def memory(self, exact_above: int) -> int:
        """Return the bytes that the kernel cannot take back, as it can a mapped file's.

        Pages that forked processes share are slow to count once, so that is done only for a sum
        that is above `exact_above`.
        """
        files = self._files_in_memory()

        def total(processes: Sequence[Counter[bytes]]) -> int:
            private = sum(fields[name] for fields in processes for name in _PRIVATE)
            shared = sum(fields[name] for fields in processes for name in _SHARED)
            return private * 1024 + max(shared * 1024, files)  # Those files may be mapped.

        rough = total(list(self._members.values()))
        if rough <= exact_above:
            return rough
        return total([self._proportional_memory(pid) for pid in self._members])

    def _proportional_memory(self, pid: int) -> Counter[bytes]:
        """A process can forbid this to be read, and then all its pages count."""
        return _proc_fields(f"/proc/{pid}/smaps_rollup") or _proc_fields(f"/proc/{pid}/status")

    def _files_in_memory(self) -> int:
        """Return the bytes in the sandbox's own file systems, or that /dev/shm has gained."""
        if SHARED_MEMORY in self._in_memory:
            return max(0, _used(SHARED_MEMORY) - self._shared_at_first)
        ours = os.stat("/").st_dev
        for pid in self._members:
            with suppress(OSError):
                if os.stat(f"/proc/{pid}/root").st_dev != ours:
                    return sum(_used(f"/proc/{pid}/root{folder}") for folder in self._in_memory)
        return 0


class DiskUse:
    """The size of the files that have changed in some folders. They are walked only when their
    disks have lost so much free space that the command may be over its limit."""

    def __init__(self, folders: Sequence[Path], limit: int) -> None:
        self._folders = folders
        self._limit = limit
        self._began = time.time() - _CLOCK_TICK
        self._disks = {folder.stat().st_dev: folder for folder in folders if folder.exists()}
        self._free_at_first = {disk: _free(folder) for disk, folder in self._disks.items()}
        self._free = self._free_at_first
        self._lost = 0  # Since the last walk.
        self._written = Counter[int]()  # By disk.

    @property
    def total(self) -> int:
        return self._written.total()

    @property
    def took_half(self) -> bool:
        """Whether the files take more than half of the space that a disk had free at first."""
        return any(self._written[disk] > free / 2 for disk, free in self._free_at_first.items())

    @property
    def room(self) -> int:
        """The bytes that the command can surely still write."""
        halves = (free // 2 - self._written[disk] for disk, free in self._free_at_first.items())
        return min([self._limit - self.total, *halves]) - self._lost

    def refresh(self, pids: Sequence[int]) -> None:
        free = {disk: _free(folder) for disk, folder in self._disks.items()}
        self._lost += sum(max(0, self._free[disk] - free[disk]) for disk in free)
        self._free = free
        if self.room >= 0 or self._lost <= MIB:
            return
        self._lost = 0
        changed = {
            (file.st_dev, file.st_ino): file.st_blocks * 512
            for file in (*_changed_files(self._folders, self._began), *_deleted_but_open(pids))
            if file.st_dev in self._disks
        }
        self._written.clear()
        for (disk, _), size in changed.items():
            self._written[disk] += size


def _changed_files(folders: Sequence[Path], since: float) -> Iterator[os.stat_result]:
    pending = [os.path.realpath(folder) for folder in folders]
    while pending:
        with suppress(OSError):
            path = pending.pop()
            status = os.lstat(path)
            if status.st_ctime >= since:
                yield status
            if stat.S_ISDIR(status.st_mode):
                pending += (f"{path}/{name}" for name in os.listdir(path))


def _deleted_but_open(pids: Sequence[int]) -> Iterator[os.stat_result]:
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    status = os.stat(f"/proc/{pid}/fd/{name}")
                    if not status.st_nlink:
                        yield status
