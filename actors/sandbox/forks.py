"""Having the kernel refuse a command's forks, since a fork bomb outruns any measurement.

An ordinary account gets a resource limit. Root is exempt from that, and gets a cgroup. The cgroup
lies inside the one that Folkmoot runs in, so whatever limits that one still holds.
"""

import os
import re
import resource
import time
import uuid
from contextlib import suppress
from pathlib import Path

SPARE_TASKS = 2048  # For the user's other programs, which the resource limit counts too.
CGROUPS = Path("/sys/fs/cgroup")
PREFIX = "folkmoot-"
REMOVAL_PAUSES = (0.001, 0.004, 0.02, 0.1, 0.5, 2, 0)  # Killed processes take a moment to leave.
LEFTOVER_AGE = 60  # Seconds after which an empty cgroup is nobody's.


def limit_account(pid: int, most: int) -> None:
    """Let the process `pid` and its children add about `most` tasks to those that there are."""
    with suppress(OSError):
        tasks = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        wanted = tasks + most + SPARE_TASKS
        present = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        if present == resource.RLIM_INFINITY or wanted < present:
            resource.prlimit(pid, resource.RLIMIT_NPROC, (wanted, wanted))


class Cgroup:
    """A cgroup that holds at most so many processes and threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def for_root(cls, most: int) -> "Cgroup | None":
        """Return a new one. None for another account, or where cgroups are read-only."""
        parent = _own_cgroup()
        if os.getuid() != 0 or not parent:
            return None
        cgroup = cls(parent / f"{PREFIX}{uuid.uuid4().hex}")
        try:
            cgroup._make(most)
        except OSError:
            cgroup.remove()
            return None
        return cgroup

    def _make(self, most: int) -> None:
        self._folder.mkdir()
        if self._is_version_2:
            # Only a threaded cgroup can lie inside one that has processes of its own.
            (self._folder / "cgroup.type").write_text("threaded")
            (self._folder.parent / "cgroup.subtree_control").write_text("+pids")
        (self._folder / "pids.max").write_text(str(most))

    @property
    def _is_version_2(self) -> bool:
        return (self._folder.parent / "cgroup.subtree_control").exists()

    @property
    def entrance(self) -> Path:
        """The file to which a thread writes 0 to move itself in. Moving another is far slower."""
        return self._folder / ("cgroup.threads" if self._is_version_2 else "tasks")

    @property
    def refused_a_fork(self) -> bool:
        with suppress(OSError):
            return (self._folder / "pids.events").read_text().split() != ["max", "0"]
        return False

    def remove(self) -> None:
        """Remove it, and those that were left behind. The kernel keeps any that is in use."""
        parent = self._folder.parent
        for pause in REMOVAL_PAUSES:
            with suppress(OSError):
                self._folder.rmdir()
            if not self._folder.exists():
                break
            time.sleep(pause)
        for other in parent.glob(f"{PREFIX}*"):
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - LEFTOVER_AGE:
                    other.rmdir()
        with suppress(OSError):  # While it is threaded, no container can be started in the parent.
            is_threaded = (parent / "cgroup.type").read_text().strip() == "domain threaded"
            if is_threaded and not any(path.is_dir() for path in parent.iterdir()):
                (parent / "cgroup.subtree_control").write_text("-pids")


def _own_cgroup() -> Path | None:
    """Return the folder of the cgroup that counts Folkmoot's own processes."""
    with suppress(OSError):
        memberships = Path("/proc/self/cgroup").read_text()
        if version_1 := re.search(r"(?m)^\d+:pids:/(.*)", memberships):
            return CGROUPS / "pids" / version_1[1]
        if version_2 := re.search(r"(?m)^0::/(.*)", memberships):
            return CGROUPS / version_2[1]
    return None
