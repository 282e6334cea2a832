"""A password's one use. It lives in memory only, and what a command makes of it is searched."""

import os
import shlex
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..sandbox.extras import Extras

HIDDEN = "[password]"


@contextmanager
def supplied(command: str, extras: Extras, password: str) -> Generator[tuple[str, Extras]]:
    """Yield a command and extras that have the password as input and in askpass programs."""
    with tempfile.TemporaryDirectory() as folder:
        helper = Path(folder, "askpass")
        helper.write_text('#!/bin/sh\nprintf "%s\\n" "$FOLKMOOT_PASSWORD"\n')
        helper.chmod(0o700)
        env = {f"{program}_ASKPASS": str(helper) for program in ("GIT", "SSH", "SUDO")}
        env |= {"SSH_ASKPASS_REQUIRE": "force", "FOLKMOOT_PASSWORD": password}
        line = f"{shlex.quote(str(helper))} | eval {shlex.quote(command)}"
        yield line, replace(extras, env={**extras.env, **env}, read=[*extras.read, helper])


def left_in(folder: Path, password: str, since: float) -> bool:
    """Whether a name, a link or a file that changed after `since` holds the password."""
    wanted = password.encode()
    for parent, folders, files in os.walk(bytes(folder)):
        for name in folders + files:
            path = os.path.join(parent, name)
            if os.lstat(path).st_ctime < since - 1:
                continue
            link = os.readlink(path) if os.path.islink(path) else b""
            if wanted in name or wanted in link:
                return True
            if not link and os.path.isfile(path) and _holds(path, wanted):
                return True
    return False


def _holds(path: bytes, wanted: bytes) -> bool:
    with open(path, "rb") as file:
        tail = b""
        while chunk := file.read(1 << 20):
            if wanted in tail + chunk:
                return True
            tail = chunk[-len(wanted) :]
    return False
