"""Several test runs in one sandbox, each in a fork of a Python that has loaded only the runner.

A fork imports the project and collects its tests by itself, as a new process would.
"""

from __future__ import annotations

import json
import os
import sys

from . import compiled, exchange
from .leftovers import Leftovers

_SET_SUBREAPER = 36  # An option of prctl. Orphans then become this process's children.


def serve(folders: list[str], has_namespaces: bool) -> None:
    """Fork for each line of input, which has the files to write first. Only a fork returns.

    The answer is a line with the fork's exit status. This process ends without one if the sandbox
    is no longer as good as new. `folders` are all that the tests can write.
    """
    import ctypes  # Some builds of Python lack it, and can still run tests without a fork.

    leftovers = Leftovers(folders, has_namespaces)
    if _has_loaded_the_project(leftovers) or ctypes.CDLL(None).prctl(_SET_SUBREAPER, 1, 0, 0, 0):
        os._exit(1)
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    compiled.start()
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


def _has_loaded_the_project(leftovers: Leftovers) -> bool:
    """Whether Python's start-up or the runner did. A fork would keep that code.

    A path cannot tell, since the project's files also stand in for its installed copy.
    """
    writable = leftovers.inodes()
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__file__", None)
        if name.partition(".")[0] == exchange.PACKAGE or not path or not os.path.exists(path):
            continue
        status = os.stat(path)
        if (status.st_dev, status.st_ino) in writable:
            return True
    return False


def _wait_for(child: int) -> int:
    """Return the exit status as a shell gives it. Orphans that end meanwhile are reaped too."""
    while True:
        ended, status = os.wait()
        if ended == child:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
