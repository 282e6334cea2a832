"""What a sandbox must show of a program that is installed outside the system's folders."""

import os
import shutil
from pathlib import Path

from . import python
from .view import SYSTEM

# Of a folder such as Go's, a Node version's or a conda environment.
_PARTS = (
    *("bin", "lib", "lib64", "libexec", "include", "ssl"),
    *("go", "pkg", "src", "VERSION", "go.env"),
    "boot",  # Maven's. Its `conf` may hold passwords.
)
MAX_INTERPRETERS = 4


def find(name: str) -> Path | None:
    path = shutil.which(os.path.expanduser(name))
    return Path(os.path.abspath(path)) if path else None


def with_interpreters(program: Path) -> list[Path]:
    """Return `program`, what its `#!` line names, and so on."""
    chain = [program]
    while len(chain) < MAX_INTERPRETERS:
        with chain[-1].open("rb") as file:
            line = file.readline(500)
        words = [w for w in os.fsdecode(line[2:]).split() if w[0] != "-" and not w.endswith("/env")]
        if not (line.startswith(b"#!") and words and (interpreter := find(words[0]))):
            break
        chain.append(interpreter)
    return chain


def installation(program: Path) -> list[Path]:
    """Return the paths that `program` needs in order to run."""
    real = program.resolve()
    users_home = Path.home()
    if of_python := python.installation(program):
        return [*of_python, real, program]
    if packages := [folder for folder in real.parents if folder.name == "node_modules"]:
        return [packages[-1], program]
    prefix = real.parent.parent
    personal = users_home.is_relative_to(prefix) or prefix == users_home / ".local"
    if real.parent.name != "bin" or personal or any(map(real.is_relative_to, SYSTEM)):
        return [real, program]
    return [*(prefix / name for name in _PARTS), program]
