"""The sandbox that needs no install and no rights: the kernel denies what a view does not list."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from . import confine
from .usage import SHARED_MEMORY
from .view import SandboxError, View

DEVICES = ("null", "zero", "full", "random", "urandom")
# Imported, since a script would be compiled anew for each command.
_START = """import sys
sys.path.append(sys.argv[1])
import confine
end = sys.argv.index("--")
confine.main("".join(sys.argv[2:end]), *sys.argv[end + 1 :])"""
MAX_ARGUMENT = 100_000  # Linux takes little more, so a longer plan goes in pieces.
_PROBE = """import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())"""


@functools.cache
def version() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    try:
        return confine.version() if sys.platform == "linux" else 0
    except OSError:
        return 0


def unavailable() -> str:
    """Return why Landlock cannot be used here, or nothing."""
    if not version():
        return "the kernel has no Landlock"
    if version() < confine.OLDEST:
        return "Landlock needs Linux 6.2 or later"
    machine = os.uname().machine
    return "" if machine in confine.MACHINES else f"Landlock is not supported on {machine}"


@functools.cache
def filters_hosts() -> bool:
    """Whether a command can be held to some hosts. It cannot inside another sandbox of this kind,
    nor where a parent may not read a child's memory."""
    plan: confine.Plan = version(), [], [("/", confine.READ)]
    probe = [*_confined(plan), sys.executable, "-I", "-S", "-c", _PROBE]
    return subprocess.run(probe, capture_output=True).returncode == 0


def in_memory(view: View) -> list[Path]:
    """Return the folders in which what a command writes takes memory."""
    return [SHARED_MEMORY]


def gaps() -> tuple[str, ...]:
    """Return what Landlock does not cover on this kernel, for a person to read."""
    sentences = [
        "A hidden path is denied, not absent: its name, size and times can be learned.",
        "A command can change the mode and times of your files, though not their content.",
        "The command lines of all processes can be read, and /dev/shm is shared.",
        "A command's own servers use ports of this machine's loopback, and it has no UDP.",
    ]
    if version() < confine.SCOPES:
        sentences.append(
            "On this kernel a command can signal your processes, and so escape its end."
        )
    if version() < confine.SOCKETS:
        sentences.append("On this kernel a command can open no Unix socket, not even its own.")
    return tuple(sentences)


def command(view: View) -> list[str]:
    """Return the words that, put before a command, confine it to `view`."""
    if view.home.is_relative_to(view.folder.resolve()):
        raise SandboxError(
            f"Landlock cannot hide {view.home}, which is inside {view.folder}.",
            "Set FOLKMOOT_HOME to another folder, or install bubblewrap.",
        )
    readable = [Path("/proc"), Path("/sys/devices/system/cpu"), *view.read, *view.borrowed.values()]
    writable = [*view.write, *(Path("/dev", name) for name in DEVICES)]
    if view.fixed_surroundings:
        readable.append(view.folder)
        writable += [view.folder / view.prefix, view.folder / ".git"]
    else:
        writable.append(view.folder)
    grants = [
        (str(part), rights)
        for paths, rights in ((readable, confine.READ), (writable, confine.WRITE))
        for path in paths
        for part in _without([view.home, *view.covered], path.resolve())
    ]
    # Python finds a module by listing its folder.
    shown = {path.resolve() for path in readable}
    for folder in {folder for path in view.covered for folder in path.parents}:
        if any(map(folder.is_relative_to, shown)) and not view.home.is_relative_to(folder):
            grants.append((str(folder), confine.READ_DIR))
    ports = None if view.ports.unfiltered else view.ports.numbers
    return _confined((version(), ports, [*grants, (str(SHARED_MEMORY), confine.UNLISTED)]))


def _confined(plan: confine.Plan) -> list[str]:
    folder = os.path.dirname(confine.__file__)
    text = json.dumps(plan)
    pieces = [text[at : at + MAX_ARGUMENT] for at in range(0, len(text), MAX_ARGUMENT)]
    return [sys.executable, "-I", "-S", "-c", _START, folder, *pieces, "--"]


def _without(hidden: list[Path], path: Path) -> Iterator[Path]:
    """Yield the parts of `path` that hold nothing `hidden`.

    A rule only adds, so the way down to what is hidden is left out, and all beside it is granted.
    """
    within = [each for each in hidden if each.is_relative_to(path)]
    if not within:
        yield path
    elif path not in within:
        for inner in path.iterdir():
            if not inner.is_symlink():
                yield from _without(within, inner)
