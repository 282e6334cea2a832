"""The sandbox of choice: namespaces in which nothing exists but what a view lists."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import python
from .view import View

ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# Runs first in the sandbox. It listens on the sandbox's own loopback, hands the listeners to the
# runtime, which serves them from outside, and becomes the command.
_LISTEN = """import _signal, _socket, os, sys
listeners = []
for port in sys.argv[2].split():
    for family, address in (_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"):
        try:
            listener = _socket.socket(family)
            listener.bind((address, int(port)))
            listener.listen(1024)
        except OSError:
            continue
        listeners.append(listener.detach().to_bytes(4, sys.byteorder))
channel = _socket.socket(fileno=int(sys.argv[1]))
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, b"".join(listeners))])
channel.close()
for ignored in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(ignored, _signal.SIG_DFL)
try:
    os.execvp(sys.argv[3], sys.argv[3:])
except OSError as error:
    sys.exit(f"{sys.argv[3]}: {error.strerror}")"""


@functools.cache
def unavailable() -> str:
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed"
    probe = [program, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else ""


def filters_hosts() -> bool:
    return True


def own_python() -> Path:
    """Folkmoot's, without its environment."""
    return Path(os.path.realpath(sys.executable))


def needed_for_ports() -> list[Path]:
    """What a view must show, if it has ports."""
    return [*python.installation(own_python()), own_python()]


def in_memory(view: View) -> list[Path]:
    """Where what a command writes takes memory."""
    made = [Path("/tmp"), Path("/dev"), *(view.place / name for name in view.scratch), *view.opened]
    covering = {view.top, view.place, *view.read, *view.write}  # Such as a /tmp in sandbox.read.
    return [path for path in made if path not in covering]


def command(view: View) -> list[str]:
    mounts = [(path, _showing(path, view)) for path in view.read]
    mounts += [(view.place / name, ["--tmpfs", view.place / name]) for name in view.scratch]
    mounts += [(place, ["--ro-bind", path, place]) for place, path in view.lent.items()]
    for place, folder in view.opened.items():
        mounts.append((place, ["--tmpfs", place]))
        shown = (p for p in folder.iterdir() if not p.is_symlink() and p.suffix != ".tsbuildinfo")
        mounts += [(place / p.name, ["--ro-bind", p, place / p.name]) for p in shown]
    mounts += [(path, ["--bind", path, path]) for path in view.write]
    mounts.append((view.place, ["--bind", view.folder / view.prefix, view.place]))
    if view.prefix.parts:
        mounts.append((view.top, ["--bind", view.folder, view.top]))
    for outer in (*view.read, *([view.place] if view.folder == view.place else [])):
        if view.home.is_relative_to(outer.resolve()):
            hidden = outer / view.home.relative_to(outer.resolve())
            mounts.append((hidden, ["--tmpfs", hidden]))
    argv = [shutil.which("bwrap") or "bwrap", *ISOLATION]
    if view.ports.unfiltered:
        argv.append("--share-net")
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for _, mount in sorted(mounts, key=lambda mount: len(mount[0].parts)):
        argv += map(str, mount)
    argv += ["--remount-ro", "/", "--chdir", str(view.place), "--"]
    if view.ports.channel is not None:
        ports = " ".join(map(str, view.ports.numbers))
        argv += [str(own_python()), "-I", "-S", "-c", _LISTEN, str(view.ports.channel), ports]
    return argv


def _showing(path: Path, view: View) -> list[str | Path]:
    """A link to a program stays one, since a program finds its own files from where it is."""
    if path.is_symlink() and path.is_file() and any(map(path.resolve().is_relative_to, view.read)):
        return ["--symlink", path.resolve(), path]
    return ["--ro-bind", path, path]
