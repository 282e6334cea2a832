"""Starts pytest, unittest or Django's runner on the workspace's code."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
import threading

from . import compiled, exchange, forking
from .cheats import CheatWatch

THREAD_GRACE = 15  # Seconds for the threads that are left when the tests are over.
HUNG = 124  # The exit status after that, as the `timeout` program has it.


def main(import_path: list[str]) -> None:
    """Run the tests.

    `import_path` is the tests' own. Until it is set, no file of the branch can be imported.
    """
    request = exchange.read_request()
    if request["runner"] == "pytest":
        try:
            from .pytest_plugin import run
        except ImportError:
            exchange.write(exchange.NO_PYTEST)
            raise
    else:
        from .unittest_hooks import run
    # The runner's own modules stay, so looking for garbage in them is wasted time.
    gc.freeze()
    gc.enable()
    serve = request.get("serve")
    if serve:
        forking.serve(**serve)
        exchange.read_request.cache_clear()
        request = exchange.read_request()

    original = _Original(request["original"], request["original_top"])
    sys.path[:] = [original.redirected(entry) for entry in import_path]
    watch = CheatWatch(**request["watch"]) if request["watch"] else None
    if watch:
        watch.start()
    status = run(request)
    if watch:
        exchange.write(exchange.FINDINGS, json.dumps(watch.stop()))
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {"": ""}).get("__file__")
        if isinstance(path, str) and original.holds(path):
            exchange.write(exchange.ORIGINAL, path)
    if serve:
        compiled.save()
    sys.stdout.flush()
    if request["observed"]:
        os._exit(status)  # Nobody reads the status of such a run, so nothing is waited for.
    _exit_as_python_does(status)


def _exit_as_python_does(status: int) -> None:
    """Exit handlers may still change the status, and a thread may keep the process alive."""
    timer = threading.Timer(THREAD_GRACE, _give_up_on_threads)
    timer.daemon = True
    timer.start()
    atexit.register(timer.cancel)  # The first handler to run, once all threads have ended.
    sys.exit(status)


def _give_up_on_threads() -> None:
    left = (thread for thread in threading.enumerate() if thread.is_alive() and not thread.daemon)
    names = ", ".join(thread.name for thread in left)
    print(f"The tests are over, and a thread keeps Python from ending: {names}", flush=True)
    os._exit(HUNG)


class _Original:
    """The user's own directory, where the sandbox cannot put the workspace in its place."""

    def __init__(self, folder: str, top: str) -> None:
        """`top` is that of the git repository which holds `folder`."""
        self._folder = folder
        self._top = top
        self._workspace = os.getcwd()

    def holds(self, path: str) -> bool:
        """Whether `path` is the user's own file, where the branch has one that should be used."""
        if not path or not self._folder or not _is_inside(path, self._folder):
            return False
        if _is_inside(path, self._workspace) or _is_inside(path, sys.prefix):
            return False
        return not _is_inside(self._in_workspace(path), self._folder)  # A lent file is a link.

    def redirected(self, path: str) -> str:
        return self._in_workspace(path) if self.holds(path) or self._is_beside(path) else path

    def _is_beside(self, path: str) -> bool:
        """Whether `path` is elsewhere in the repository, and has a copy around the workspace."""
        if not path or not self._folder or not _is_inside(path, self._top):
            return False
        if _is_inside(path, self._workspace) or _is_inside(path, self._folder):
            return False
        return os.path.exists(self._in_workspace(path))

    def _in_workspace(self, path: str) -> str:
        relative = os.path.relpath(os.path.realpath(path), self._folder)
        return os.path.normpath(os.path.join(self._workspace, relative))


def _is_inside(path: str, folder: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)
