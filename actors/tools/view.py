"""What a command may see and change, in terms that either sandbox can enforce."""

from dataclasses import dataclass
from pathlib import Path

from ...storage.errors import Error

SYSTEM = tuple(map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")))
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release"),
    *("passwd", "group", "nsswitch.conf", "hosts", "resolv.conf", "protocols", "services"),
    *("mime.types", "fonts", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust"),
)


class SandboxError(Error):
    """Commands cannot run as the run's settings demand."""


@dataclass(frozen=True)
class View:
    folder: Path  # The workspace.
    place: Path  # Where the command finds it.
    lent: dict[Path, Path]  # Read-only, by their places in the workspace.
    read: list[Path]  # None is within another.
    write: list[Path]
    home: Path  # Folkmoot's, which is hidden even within what can be read.
    network: bool
    scratch: list[Path]  # Places in what is lent that a tool must be able to write, for nothing.
    opened: dict[Path, Path]  # Likewise, and each shows the files of the folder that it hides.


def system() -> list[Path]:
    etc = Path("/etc")
    return [*SYSTEM, *(etc / name for name in _ETC), *etc.glob("python3*"), *etc.glob("java*")]


def outermost(paths: list[Path]) -> list[Path]:
    """Those that exist, without any that an earlier one holds."""
    kept: dict[Path, None] = {}
    for path in paths:
        if kept.keys().isdisjoint(path.parents) and path.exists():
            kept[path] = None
    return list(kept)
