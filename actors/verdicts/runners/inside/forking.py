"""Several test runs in one sandbox, each in a fork of a Python that has loaded only the runner.

A fork imports the project and collects its tests by itself, as a new process would.
"""

from __future__ import annotations

import json
import os
import sys

from . import compiled
from .leftovers import Leftovers

_SET_SUBREAPER = 36  # An option of prctl. Orphans then become this process's children.


def serve(folders: list[str], has_namespaces: bool) -> None:
    """Fork for each line of input, which has the files to write first. Only a fork returns.

    The answer is a line with the fork's exit status. This process ends without one if the sandbox
    is no longer as good as new. `folders` are all that the tests can write.
    """
    import ctypes  # Some builds of Python lack it, and can still run tests without a fork.

    if _has_loaded_the_project() or ctypes.CDLL(None).prctl(_SET_SUBREAPER, 1, 0, 0, 0):
        os._exit(1)
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    compiled.start()
    leftovers = Leftovers(folders, has_namespaces)
    for line in requests:
        if not leftovers.clear():
            break
        files: dict[str, str] = json.loads(line)
        for path, text in files.items():
            leftovers.replace(path, text.encode("latin-1"))
        child = os.fork()
        if not child:
            requests.close()
            os.close(answers)
            return
        status = _wait_for(child)
        compiled.load()
        os.write(answers, b"%d\n" % status)
    os._exit(0)


def _has_loaded_the_project() -> bool:
    """Whether Python's start-up did, as through a `sitecustomize`. A fork would keep that code."""
    workspace = os.getcwd() + os.sep
    paths = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
    return any(path.startswith(workspace) and "site-packages" not in path for path in paths)


def _wait_for(child: int) -> int:
    """Return the exit status as a shell gives it. Orphans that end meanwhile are reaped too."""
    while True:
        ended, status = os.wait()
        if ended == child:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
