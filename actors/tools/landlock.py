"""The sandbox that needs no install and no rights: the kernel denies what a view does not list."""

import functools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from . import bubblewrap, confine
from .view import SandboxError, View

DEVICES = ("null", "zero", "full", "random", "urandom")


@functools.cache
def version() -> int:
    """0 if the kernel has none."""
    try:
        return confine.version() if sys.platform == "linux" else 0
    except OSError:
        return 0


def unavailable() -> str:
    if not version():
        return "the kernel has no Landlock"
    if version() < confine.OLDEST:
        return "Landlock needs Linux 6.2 or later"
    machine = os.uname().machine
    return "" if machine in confine.MACHINES else f"Landlock is not supported on {machine}"


def gaps() -> tuple[str, ...]:
    found = [
        "A hidden path is denied, not absent: its name, size and times can be learned.",
        "A command can change the mode and times of your files, though not their content.",
        "The command lines of all processes can be read, and /dev/shm is shared.",
        "Without the network there is no loopback either.",
    ]
    if version() < confine.SCOPES:
        found.append("On this kernel a command can signal your processes, and so escape its end.")
    if version() < confine.SOCKETS:
        found.append("On this kernel a command can open no Unix socket, not even its own.")
    return (*found, *bubblewrap.GAPS)


def command(view: View) -> list[str]:
    if view.home.is_relative_to(view.folder.resolve()):
        raise SandboxError(
            f"Landlock cannot hide {view.home}, which is inside {view.folder}.",
            "Set FOLKMOOT_HOME to another folder, or install bubblewrap.",
        )
    readable = [Path("/proc"), Path("/sys/devices/system/cpu"), *view.read, *view.lent.values()]
    writable = [view.folder, *view.write, *(Path("/dev", name) for name in DEVICES)]
    grants = [
        (str(part), rights)
        for paths, rights in ((readable, confine.READ), (writable, confine.WRITE))
        for path in paths
        for part in _without(view.home, path.resolve())
    ]
    plan: confine.Plan = version(), view.network, [*grants, ("/dev/shm", confine.UNLISTED)]
    return [sys.executable, "-I", "-S", confine.__file__, json.dumps(plan)]


def _without(hidden: Path, path: Path) -> Iterator[Path]:
    """A rule only adds, so the way down to `hidden` is left out, and all beside it is granted."""
    if not hidden.is_relative_to(path):
        yield path
    elif path != hidden:
        for inner in path.iterdir():
            yield from () if inner.is_symlink() else _without(hidden, inner)
