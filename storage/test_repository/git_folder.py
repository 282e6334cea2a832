"""A git folder of Folkmoot's own, and git as it is run there."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..files.git import output

_CONFIG = """[core]
repositoryformatversion = {version}
logAllRefUpdates = true
[user]
name = Folkmoot
email = folkmoot@localhost
[gc]
auto = 0
[maintenance]
auto = false
"""
_SHA256 = "[extensions]\nobjectformat = sha256\n"
# Without the user's settings, whose filters a branch's attributes could start.
_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    "GIT_CONFIG_COUNT": "0",
}


def init(folder: Path, like: str, object_folders: Iterable[Path] = ()) -> None:
    """Make a git folder that borrows objects, and whose ids are as long as the id `like`.

    It is made for every command, so no process is started.
    """
    for name in ("objects/info", "objects/pack", "refs/heads", "info"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
    config = _CONFIG.format(version=1) + _SHA256 if len(like) == 64 else _CONFIG.format(version=0)
    (folder / "config").write_text(config)
    if alternates := b"".join(bytes(objects) + b"\n" for objects in object_folders):
        (folder / "objects/info/alternates").write_bytes(alternates)


def git(
    folder: Path, *arguments: str | bytes, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    return output(folder, *arguments, stdin=stdin, env={**_NO_SETTINGS, **(env or {})})
