"""What a command may see and change, in terms that either sandbox can enforce."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...storage.errors import Error

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")))
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release"),
    *("passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "protocols", "services"),
    *("mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
    *("maven/m2.conf", "maven/logging"),  # Its settings, beside these, may hold passwords.
    *("ssl/cert.pem", "ca-certificates", "debian_version"),  # pip fails if it is denied the last.
)


class SandboxError(Error):
    """Commands cannot run as the run's settings demand."""


@dataclass(frozen=True)
class Ports:
    """What a command can connect to on loopback, besides its own servers."""

    unfiltered: bool = False  # It has the machine's whole network instead.
    proxy: int = 0
    local: Sequence[int] = ()  # The machine's own services.
    channel: int | None = None  # Where a sandbox with its own loopback sends its listeners.

    @property
    def numbers(self) -> list[int]:
        """The ports that are open: the proxy's first."""
        return [self.proxy, *self.local] if self.proxy else []


@dataclass(frozen=True)
class View:
    folder: Path  # The workspace, or the git repository that encloses it.
    top: Path  # Where the command finds `folder`.
    prefix: Path  # The workspace, from the top of that repository.
    fixed_surroundings: bool  # Beside the workspace, it can write only git's folder there.
    workspace: Path  # Where the command finds the workspace.
    borrowed: dict[Path, Path]  # Read-only originals, by where the command finds them.
    readable: list[Path]
    write: list[Path]
    home: Path  # The data directory, which is hidden even within what can be read.
    ports: Ports
    scratch: list[Path]  # Folders in what is borrowed that a tool can write. That is thrown away.
    opened: dict[Path, Path]  # Likewise, and each shows the files of the folder that it hides.
    # What is hidden within all that, each with the part of the workspace that stands in, if any.
    covered: dict[Path, Path | None]

    @cached_property
    def read(self) -> list[Path]:
        """What to show of `readable`. The enclosing repository hides what is shown above it, so
        the paths within it are listed by themselves."""
        if not self.prefix.parts:
            return outermost(self.readable)
        paths = [Path(os.path.normpath(path)) for path in self.readable]
        inside = [path for path in paths if self.top in path.parents]
        outside = [path for path in paths if not path.is_relative_to(self.top)]
        if any(self.top.is_relative_to(path) and path not in SYSTEM for path in paths):
            inside += _beside(self.top, self.prefix)
        return [*outermost(outside), *outermost(inside)]

    @property
    def mount_points(self) -> list[Path]:
        """What is shown in the enclosing repository and outside the workspace, from its top."""
        return [
            path.relative_to(self.top)
            for path in (*self.read, *self.write)
            if path.is_relative_to(self.top) and not path.is_relative_to(self.workspace)
        ]


def _beside(top: Path, prefix: Path) -> list[Path]:
    """Return what `top` holds apart from git's folder, `prefix` and the folders on its way."""
    way = [top / prefix, *(top / folder for folder in prefix.parents)]
    paths = (path for folder in way[1:] for path in folder.glob("*"))
    return [path for path in paths if path not in way and path != top / ".git"]


def system() -> list[Path]:
    """Return the system's files that every command may read."""
    etc = Path("/etc")
    return [*SYSTEM, *(etc / name for name in _ETC), *etc.glob("python3*"), *etc.glob("java*")]


def outermost(paths: list[Path]) -> list[Path]:
    """Return the paths that exist, without any that an earlier one holds."""
    kept: dict[Path, None] = {}
    for path in paths:
        if kept.keys().isdisjoint(path.parents) and path.exists():
            kept[path] = None
    return list(kept)
