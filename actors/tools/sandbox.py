"""The boundary around commands: bubblewrap, showing only what is listed here."""

import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...storage.errors import Error
from ..kernel.effects import Job
from ..settings import Setup
from . import process, python

ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release"),
    *("passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "protocols", "services"),
    *("mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
)
QUIET = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTEST_ADDOPTS": "-o cache_dir=$TMPDIR/pytest-cache",
}


class SandboxError(Error):
    """Commands cannot run as the run's settings demand."""


@functools.cache
def unavailable() -> str:
    """Why there is no sandbox on this machine, or nothing."""
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed"
    probe = [program, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else ""


def require(setup: Setup) -> None:
    if setup.sandbox.enabled and (why := unavailable()):
        raise SandboxError(
            f"There is no sandbox: {why}.",
            "Install bubblewrap, or pass --no-sandbox to let commands run with all your rights.",
        )


@dataclass(frozen=True)
class Extras:
    """What a test run or a grant adds to a plain command's view."""

    env: Mapping[str, str] = field(default_factory=dict[str, str])
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    network: bool = False


@dataclass(frozen=True)
class Site:
    """A workspace as commands see it: at the repository's own path, with its dependencies.

    An editable install names that path, so it then finds the workspace's code.
    """

    setup: Setup
    folder: Path
    home: Path

    @property
    def seen_as(self) -> Path:
        return Path(self.setup.repo) if self.setup.sandbox.enabled else self.folder

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        job: Job,
        extras: Extras | None = None,
        limit: int = process.MAX_OUTPUT,
    ) -> process.Outcome:
        require(self.setup)
        extras = extras or Extras()
        repo = Path(self.setup.repo)
        shown = [repo / name for name in self.setup.lent] if self.folder != repo else []
        shown = [path for path in (*shown, *extras.read) if path.exists() and self._fits(path)]
        made = [self.folder / path.relative_to(repo) for path in shown if path.is_relative_to(repo)]
        made = [path for path in made if not os.path.lexists(path)]
        try:
            if self.setup.sandbox.enabled:
                argv = [*self._bubblewrap(shown, extras), "--", *argv]
                return process.run(
                    argv, self.folder, self._env("/tmp", extras), timeout, job, limit
                )
            for link in made:
                link.symlink_to(repo / link.relative_to(self.folder))
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                return process.run(
                    argv, self.folder, self._env(scratch, extras), timeout, job, limit
                )
        finally:  # Mount points and links are no part of the work.
            for path in filter(self._plain_parent, filter(os.path.lexists, made)):
                if path.is_symlink() or not path.is_dir():
                    path.unlink()
                elif not any(path.iterdir()):
                    path.rmdir()

    def _fits(self, path: Path) -> bool:
        """Whether a lent path still has a place in the workspace."""
        if not path.is_relative_to(self.setup.repo):
            return True
        place = self.folder / path.relative_to(self.setup.repo)
        free = not os.path.lexists(place) or (
            not place.is_symlink() and place.is_dir() == path.is_dir()
        )
        return self._plain_parent(place) and free

    def _plain_parent(self, place: Path) -> bool:
        inside = self.folder.resolve() / place.parent.relative_to(self.folder)
        return place.parent.is_dir() and place.parent.resolve() == inside

    def _readable(self) -> list[Path]:
        return [Path(self.setup.repo, os.path.expanduser(p)) for p in self.setup.sandbox.read]

    def _env(self, scratch: str, extras: Extras) -> dict[str, str]:
        inherited = [Path(entry) for entry in os.environ.get("PATH", "").split(":") if entry]
        if self.setup.sandbox.enabled:
            visible = [*map(Path, SYSTEM), *self._readable()]
            inherited = [p for p in inherited if any(map(p.is_relative_to, visible))]
        path = [python.interpreter(self.setup).parent, self.seen_as / "node_modules/.bin"]
        path += [*inherited, "/usr/local/bin", "/usr/bin", "/bin"]
        # Found first, in case nothing installed points at the workspace.
        source = self.folder / "src"
        roots = ["src", ""] if source.is_dir() and not (source / "__init__.py").exists() else [""]
        return {
            **QUIET,
            "HOME": scratch,
            "TMPDIR": scratch,
            "PATH": ":".join(dict.fromkeys(map(str, path))),
            "PYTHONPATH": ":".join(str(self.seen_as / root) for root in roots),
            **extras.env,
        }

    def _bubblewrap(self, shown: list[Path], extras: Extras) -> list[str]:
        repo, home = Path(self.setup.repo), self.home.resolve()
        system = [*map(Path, SYSTEM), *(Path("/etc", name) for name in ETC)]
        system += [*Path("/etc").glob("python3*"), *Path("/etc").glob("java*")]
        runtime = python.installation(python.interpreter(self.setup))
        readable: list[Path] = []
        for path in (*system, *shown, *self._readable(), *runtime):
            if path.exists() and not any(path.is_relative_to(other) for other in readable):
                readable.append(path)
        mounts = [(path, ["--ro-bind", str(path), str(path)]) for path in readable]
        mounts += [
            (path, ["--bind", str(path), str(path)]) for path in extras.write if path.exists()
        ]
        mounts.append((repo, ["--bind", str(self.folder), str(repo)]))
        for outer in (*readable, *([repo] if self.folder == repo else [])):
            if home.is_relative_to(outer.resolve()):
                hidden = outer / home.relative_to(outer.resolve())
                mounts.append((hidden, ["--tmpfs", str(hidden)]))
        command = [shutil.which("bwrap") or "bwrap", *ISOLATION]
        command += ["--share-net"] if extras.network else []
        command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for _, mount in sorted(mounts, key=lambda mount: len(mount[0].parts)):
            command += mount
        return [*command, "--remount-ro", "/", "--chdir", str(repo)]
