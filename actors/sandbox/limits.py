"""Stopping a command that takes too much memory, too many processes or too much disk.

What it really uses is measured while it runs. A limit on address space would break Node, Go and the
JVM, which reserve far more than they use. A limit on a file's size would break sparse files.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...storage.errors import Error
from ..settings.run import Sandbox
from . import forks
from .usage import MIB, DiskUse, ProcessTree, available_memory, machine_memory

# Seconds between measurements, which get more frequent as a command nears a limit.
LONGEST_PAUSE = 0.1
SHORTEST_PAUSE = 0.002
# How much a runaway is thought able to take in a second.
FASTEST_BYTES = 8192 * MIB
FASTEST_FORKS = 20_000
LOW_MEMORY = 0.05  # The share of the machine's that must stay available.
HEAP_SHARE = 0.7  # Of the limit on memory.
NODE_HEAP = 4096 * MIB  # The most that Node takes by default.

Resource = Literal["memory", "processes", "disk"]
_memory_in_use: dict["Watch", int] = {}  # By each command that is running.


@dataclass(frozen=True)
class Exceeded:
    resource: Resource
    reason: str


class OverLimit(Error):
    """Raised for a program that is talked to, and so has no outcome to report a limit in."""

    def __init__(self, program: str, exceeded: Exceeded) -> None:
        super().__init__(f"{program} was stopped: {exceeded.reason}.")
        self.exceeded = exceeded


@dataclass(frozen=True)
class Limits:
    """What a command may use, together with all that it starts."""

    memory: int  # Bytes.
    processes: int  # Each thread counts as one.
    disk: int  # Bytes that it writes.
    folders: Sequence[Path] = ()  # Where it can write.
    in_memory: Sequence[Path] = ()  # File systems in memory, as it sees them.

    @classmethod
    def of(
        cls, settings: Sandbox, folders: Sequence[Path] = (), in_memory: Sequence[Path] = ()
    ) -> "Limits":
        memory = memory_limit(settings)
        return cls(memory, settings.processes, settings.disk_mib * MIB, folders, in_memory)

    def __str__(self) -> str:
        return (
            f"{self.memory // MIB:,} MiB of memory, {self.processes:,} processes and threads, "
            f"and {self.disk // MIB:,} MiB of disk"
        )


def memory_limit(settings: Sandbox) -> int:
    return settings.memory_mib * MIB or machine_memory() // 4


def heap_sizes(settings: Sandbox) -> dict[str, str]:
    """Return variables that make Go, the JVM and Node collect garbage before they meet the limit.
    Each would otherwise size its heap by the whole machine."""
    heap = int(memory_limit(settings) * HEAP_SHARE)
    env = {"GOMEMLIMIT": str(heap)}
    # Those two are never given more than they would take by themselves.
    if heap < machine_memory() / 4:
        env["JAVA_TOOL_OPTIONS"] = f"-XX:MaxRAMPercentage={100 * heap / machine_memory():.4f}"
    if heap < min(machine_memory() / 4, NODE_HEAP):
        env["NODE_OPTIONS"] = f"--max-old-space-size={heap // MIB}"
    return env


class Watch:
    """Holds one command to its limits. Make it before the command has started anything."""

    def __init__(self, pid: int, limits: Limits, kill: Callable[[], None]) -> None:
        self.exceeded: Exceeded | None = None
        self._limits = limits
        self._kill = kill
        self._tree = ProcessTree(pid, limits.in_memory)
        self._disk = DiskUse(limits.folders, limits.disk)
        self._closed = threading.Event()
        self.cgroup = forks.Cgroup.for_root(limits.processes)  # For the command to enter.
        forks.limit_account(pid, limits.processes)
        with suppress(OSError):  # If it outruns the measurements, the kernel kills it first.
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
        self._thread = threading.Thread(target=self._watch, name="folkmoot-limits", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop watching, once the command has ended. It may have met a limit meanwhile."""
        self._closed.set()
        self._thread.join()
        self.exceeded = self.exceeded or self._check_processes() or self._check_disk([])
        if self.cgroup:
            self.cgroup.remove()

    def _watch(self) -> None:
        pause = self._safe_pause()
        while not self.exceeded and not self._closed.wait(pause):
            began = time.thread_time()
            self._tree.refresh()
            self.exceeded = self._check_processes() or self._check_memory()
            # A large command is slow to measure, and that must not take a core.
            pause = max(self._safe_pause(), 4 * (time.thread_time() - began))
            self.exceeded = self.exceeded or self._check_disk(self._tree.pids)
        _memory_in_use.pop(self, None)
        if self.exceeded:
            self._kill()

    def _safe_pause(self) -> float:
        """Return the seconds in which the command can hardly get past any of its limits."""
        limits = self._limits
        soonest = min(
            (limits.memory - _memory_in_use.get(self, 0)) / FASTEST_BYTES,
            (limits.processes - self._tree.threads) / FASTEST_FORKS,
            self._disk.room / FASTEST_BYTES,
        )
        return min(max(soonest, SHORTEST_PAUSE), LONGEST_PAUSE)

    def _check_processes(self) -> Exceeded | None:
        limit = self._limits.processes
        was_refused = self.cgroup and self.cgroup.refused_a_fork
        if self._tree.threads <= limit and not was_refused:
            return None
        reason = f"it ran more than {limit:,} processes and threads (sandbox.processes)"
        return Exceeded("processes", reason)

    def _check_memory(self) -> Exceeded | None:
        limit = self._limits.memory
        used = self._tree.memory(exact_above=limit)
        _memory_in_use[self] = used
        if used > limit:
            reason = f"it used more than {limit // MIB:,} MiB of memory (sandbox.memory_mib)"
            return Exceeded("memory", reason)
        # Parallel branches can each stay within the limit, and take the machine together.
        by_command = list(_memory_in_use.values())
        is_largest = used == max(by_command) and sum(by_command) > limit
        if is_largest and available_memory() < LOW_MEMORY * machine_memory():
            reason = f"the machine was running out of memory, and it used {used // MIB:,} MiB"
            return Exceeded("memory", reason)
        return None

    def _check_disk(self, pids: Sequence[int]) -> Exceeded | None:
        limit = self._limits.disk
        self._disk.refresh(pids)
        if self._disk.total > limit:
            reason = f"it wrote more than {limit // MIB:,} MiB to disk (sandbox.disk_mib)"
            return Exceeded("disk", reason)
        if self._disk.took_half:
            return Exceeded("disk", "it filled more than half of the disk's free space")
        return None
