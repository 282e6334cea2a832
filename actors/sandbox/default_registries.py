"""The registry that a tool uses when nothing is set, as that tool itself gives it.

Where a tool is missing or cannot say, there is none, and a person is asked about each host.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

TIMEOUT = 30
_NO_DOWNLOADS = {"GOTOOLCHAIN": "local", "COREPACK_ENABLE_NETWORK": "0"}  # Of the tool itself.
_ASK_PIP = (
    "from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)"
)


def of_pip() -> tuple[str, ...]:
    """Return pip's index, and then the host of its files."""
    for python in (sys.executable, f"{sys.base_prefix}/bin/python3"):
        if urls := _urls_from(python, "-I", "-c", _ASK_PIP):
            return urls
    return ()


def of_npm() -> tuple[str, ...]:
    return _urls_from("npm", "config", "get", "registry")


def of_yarn() -> tuple[str, ...]:
    return _urls_from("yarn", "config", "get", "registry")


def of_go(variable: str) -> tuple[str, ...]:
    return _urls_from("go", "env", variable)


@functools.cache
def _urls_from(program: str, *arguments: str) -> tuple[str, ...]:
    """Return the URLs that a program prints, run outside every repository and without the person's
    variables and home."""
    if not (path := shutil.which(program)):
        return ()
    with (
        suppress(OSError, subprocess.SubprocessError),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        env = {"PATH": os.environ.get("PATH", ""), "HOME": home, **_NO_DOWNLOADS}
        answer = subprocess.run(
            [path, *arguments], cwd="/", env=env, capture_output=True, timeout=TIMEOUT, check=True
        )
        words = answer.stdout.decode(errors="replace").split()
        return tuple(word if "://" in word else f"https://{word}" for word in words)
    return ()
