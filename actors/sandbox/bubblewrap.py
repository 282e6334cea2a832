"""The sandbox of choice: namespaces in which nothing exists but what a view lists."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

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


class _Mount(NamedTuple):
    target: Path  # Where the command finds it.
    option: str
    source: Path | None = None


@functools.cache
def unavailable() -> str:
    """Return why bubblewrap cannot be used here, or nothing."""
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed"
    probe = [program, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    trial = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    return f"bubblewrap does not work here ({trial.stderr.strip()})" if trial.returncode else ""


def filters_hosts() -> bool:
    return True


def _runtime_python() -> Path:
    """Return the Python that Folkmoot runs on, without its environment."""
    return Path(os.path.realpath(sys.executable))


def needed_for_ports() -> list[Path]:
    """Return what a view must show, if it has ports."""
    return [*python.installation(_runtime_python()), _runtime_python()]


def in_memory(view: View) -> list[Path]:
    """Return the folders in which what a command writes takes memory."""
    tmpfs = [
        Path("/tmp"),
        Path("/dev"),
        *(view.workspace / name for name in view.scratch),
        *view.opened,
    ]
    covering = {
        view.top,
        view.workspace,
        *view.read,
        *view.write,
    }  # Such as a /tmp in sandbox.read.
    return [path for path in tmpfs if path not in covering]


def command(view: View) -> list[str]:
    """Return the words that, put before a command, confine it to `view`."""
    argv = [shutil.which("bwrap") or "bwrap", *ISOLATION]
    if view.ports.unfiltered:
        argv.append("--share-net")
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    # A mount covers what was mounted beneath it, so the outer ones go first.
    for mount in sorted(_mounts(view), key=lambda mount: len(mount.target.parts)):
        argv.append(mount.option)
        if mount.source:
            argv.append(str(mount.source))
        argv.append(str(mount.target))
    if view.fixed_surroundings:
        argv += ["--remount-ro", str(view.top)]
    argv += ["--remount-ro", "/", "--chdir", str(view.workspace), "--"]
    if view.ports.channel is not None:
        ports = " ".join(map(str, view.ports.numbers))
        argv += [str(_runtime_python()), "-I", "-S", "-c", _LISTEN, str(view.ports.channel), ports]
    return argv


def _mounts(view: View) -> list[_Mount]:
    """Return the mounts for `view`. Of two that have the same target, the later one wins."""
    mounts = [_read_only_mount(path, view) for path in view.read]
    mounts += [_Mount(view.workspace / name, "--tmpfs") for name in view.scratch]
    mounts += [_Mount(target, "--ro-bind", source) for target, source in view.borrowed.items()]
    for target, folder in view.opened.items():
        mounts.append(_Mount(target, "--tmpfs"))
        for source in folder.iterdir():
            if not source.is_symlink() and source.suffix != ".tsbuildinfo":
                mounts.append(_Mount(target / source.name, "--ro-bind", source))
    mounts += [_Mount(path, "--bind", path) for path in view.write]
    mounts.append(_Mount(view.workspace, "--bind", view.folder / view.prefix))
    if view.prefix.parts:
        mounts.append(_Mount(view.top, "--bind", view.folder))
    if view.fixed_surroundings:
        mounts.append(_Mount(view.top / ".git", "--bind", view.folder / ".git"))
    return mounts + _covering(view, mounts) + _hiding_data_directory(view)


def _covering(view: View, mounts: list[_Mount]) -> list[_Mount]:
    """Return a mount for each path at which `mounts` would show what the view covers."""
    covers: list[_Mount] = []
    for mount in mounts:
        if not (view.covered and mount.option == "--ro-bind" and mount.source):
            continue
        shown = mount.source.resolve()
        for path, stand_in in view.covered.items():
            if not path.is_relative_to(shown):
                continue
            target = mount.target / path.relative_to(shown)
            source = view.folder / view.prefix / stand_in if stand_in else None
            if source and source.is_dir() == path.is_dir():
                covers.append(_Mount(target, "--ro-bind", source))
            elif path.is_dir():
                covers.append(_Mount(target, "--tmpfs"))
            else:
                covers.append(_Mount(target, "--ro-bind", Path(os.devnull)))
    return covers


def _hiding_data_directory(view: View) -> list[_Mount]:
    """Return an empty mount for each path at which the data directory would be seen."""
    visible = list(view.read)
    if view.folder == view.workspace:
        visible.append(view.workspace)
    return [
        _Mount(outer / view.home.relative_to(outer.resolve()), "--tmpfs")
        for outer in visible
        if view.home.is_relative_to(outer.resolve())
    ]


def _read_only_mount(path: Path, view: View) -> _Mount:
    """A link to a program stays one, since a program finds its own files from where it is."""
    if view.folder == view.workspace and path.is_relative_to(view.workspace):
        # A person's own folder shows its links already, and nothing can be mounted on a link.
        return _Mount(path.resolve(), "--ro-bind", path.resolve())
    if path.is_symlink() and path.is_file() and any(map(path.resolve().is_relative_to, view.read)):
        return _Mount(path, "--symlink", path.resolve())
    return _Mount(path, "--ro-bind", path)
