"""The sandbox of choice: namespaces in which nothing exists but what a view lists."""

import functools
import shutil
import subprocess
from pathlib import Path

from .view import View

ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
GAPS = ("Memory, processor time and disk space have no limit.",)


@functools.cache
def unavailable() -> str:
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed"
    probe = [program, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else ""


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
    argv = [shutil.which("bwrap") or "bwrap", *ISOLATION, *["--share-net"] * view.network]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    for _, mount in sorted(mounts, key=lambda mount: len(mount[0].parts)):
        argv += map(str, mount)
    return [*argv, "--remount-ro", "/", "--chdir", str(view.place), "--"]


def _showing(path: Path, view: View) -> list[str | Path]:
    """A link to a program stays one, since a program finds its own files from where it is."""
    if path.is_symlink() and path.is_file() and any(map(path.resolve().is_relative_to, view.read)):
        return ["--symlink", path.resolve(), path]
    return ["--ro-bind", path, path]
