"""Calling Python hooks. Each has a process, which is replaced when its code changes on disk."""

from pathlib import Path
from typing import Any

from ...storage.files.statcache import Stamp, stamp
from ..settings.run import Hook
from . import keeping
from .channel import Notify
from .process import Process
from .processes import Processes, value_of

TIMEOUT = 10  # Seconds for one call of a hook of any kind.


class Callbacks:
    """The processes of the Python hooks. A hook gets one call at a time."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._running: dict[Hook, Process] = {}
        self._stamps: dict[Hook, dict[Path, Stamp | None]] = {}  # Of the modules that it loaded.

    def call(self, hook: Hook, event: dict[str, Any]) -> None:
        name = f"hook/{hook.call.rpartition(':')[2]}/{hash(hook) & 0xFFFFFFFF:08x}"
        with self._processes.in_use(name):
            process = self._current_process(hook) or self._processes.start(name, transient=True)
            self._running[hook] = process
            if not process.code:
                self._load(hook, process)
            process.allow(TIMEOUT, "It")
            value_of(process.request(Notify(event)))

    def _current_process(self, hook: Hook) -> Process | None:
        """Return the hook's process, if that is alive and has the code that is on disk."""
        process = self._running.get(hook)
        if not process or not process.code or process.is_stopped or process.cause:
            return None
        stamps = self._stamps[hook]
        return process if stamps == {path: _stamp_of(path) for path in stamps} else None

    def _load(self, hook: Hook, process: Process) -> None:
        found = self._processes.find(process, hook.call)
        files = keeping.files_of(found).values()
        modules = (path for path in files if path.name.lower().endswith(keeping.MODULE_ENDINGS))
        self._stamps[hook] = {path: _stamp_of(path) for path in modules}
        self._processes.load(process, self._processes.store(hook.call, found), is_hook=True)


def _stamp_of(path: Path) -> Stamp | None:
    try:
        return stamp(path.stat())
    except OSError:
        return None
