"""Test runs on altered copies of one tree. They measure tests, and never judge a branch.

Python's share a sandbox for as long as it stays as good as new, and are forks of one process.
"""

import json
import os
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ....storage.content import trees
from ...sandbox.process import Outcome
from . import clean_tree, observing, own_python
from .inside import exchange
from .observing import Observe
from .python_launch import PythonLaunch
from .report import Report
from .runner import Runner, RunTests
from .sandboxed import GIT_TRACE, extras_for, sandbox_for, stopped, text_of

Edits = Mapping[str, bytes]  # The new content of some files, by their paths.
MAX_ANSWER = 16  # Bytes.


class Series:
    """Runs the tests of `tree`, each time with other edits. Close it afterwards.

    Several threads may call `run` at once.
    """

    def __init__(self, runner: Runner, tree: str) -> None:
        self._runner = runner
        self._tree = tree
        self._forks = runner.profile.format == "python" and not runner.settings.cluster.scheduler
        self._idle: list[_ForkServer] = []
        self._lock = threading.Lock()

    def run(self, edits: Edits, files: Sequence[str], seconds: int, observe: Observe) -> Report:
        if self._forks:
            request = self._runner.request(self._tree, files, seconds, observe)
            if report := self._runner.job.step(request, lambda: self._run_forked(edits, request)):
                return report
            self._forks = False
        # A test may fail for want of a clean git tree, which only runs to the end can show.
        to_the_end = structs.replace(observe, stop_at=())
        return self._runner.run(self._edited(edits), files, seconds, to_the_end)

    def close(self) -> None:
        with ExitStack() as stack:
            while self._idle:
                stack.callback(self._idle.pop().close)

    def _edited(self, edits: Edits) -> str:
        store = self._runner.store
        entries: dict[bytes, trees.Entry | None] = {}
        for path, data in edits.items():
            old = trees.lookup(store, self._tree, path.encode())
            entries[path.encode()] = trees.put_bytes(store, data, old.kind if old else "file")
        return trees.update(store, self._tree, entries)

    def _run_forked(self, edits: Edits, request: RunTests) -> Report | None:
        """Return None if only a run of its own can give the answer."""
        with self._lock:
            used = self._idle.pop() if self._idle else None
        report = self._run_on(used, edits, request) if used else None
        return report or self._run_on(_ForkServer(self._runner, request), edits, request)

    def _run_on(self, server: "_ForkServer", edits: Edits, request: RunTests) -> Report | None:
        with ExitStack() as on_failure:
            on_failure.callback(server.close)
            report = server.run(edits, request)
            if report:
                on_failure.pop_all()
                self._idle.append(server)
            return report


class _ForkServer:
    """A sandbox in which `inside/forking.py` waits for requests."""

    def __init__(self, runner: Runner, first: RunTests) -> None:
        with ExitStack() as stack:
            self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            workspace = stack.enter_context(runner.workspaces.lease(first.tree))
            sandbox = sandbox_for(runner, workspace.path, "uncommitted")
            left_out = own_python.unused_plugins(runner.store, runner.settings, first.tree)
            self._launch = PythonLaunch(sandbox, self._scratch, left_out)
            extras = extras_for(runner, self._scratch)
            folders = [sandbox.seen_top, self._scratch]
            if sandbox.can_mount:
                folders += [Path("/tmp"), Path("/dev/shm")]
            else:
                home = self._scratch / "home"
                home.mkdir()
                extras = replace(extras, env={"HOME": str(home), "TMPDIR": str(home), **extras.env})
            serve = {"folders": list(map(str, folders)), "has_namespaces": sandbox.can_mount}
            argv = self._launch.prepare({"runner": runner.profile.name, "serve": serve})
            self._running = stack.enter_context(
                sandbox.started(argv, runner.job, extras, talks=True)
            )
            self.close = stack.pop_all().close

    def run(self, edits: Edits, request: RunTests) -> Report | None:
        """Return None if this sandbox cannot give the answer that a fresh run would."""
        running = self._running
        if running.ended(within=0):
            return None
        launch = self._launch
        marked = request.observe.marked if request.observe else ()
        files = {
            path: observing.aimed(data, self._scratch) if path in marked else data
            for path, data in edits.items()
        }
        asked = launch.request(request.files, request.seconds, request.observe)
        files[str(self._scratch / exchange.REQUEST)] = json.dumps(asked).encode()
        line = json.dumps({path: data.decode("latin-1") for path, data in files.items()})
        time_limit = request.seconds + launch.grace
        began = time.monotonic()
        answer = self._ask(line, time_limit)
        seconds = time.monotonic() - began
        output = running.news().data.decode(errors="replace")
        if clean_tree.asks_for_changes(text_of(self._scratch / GIT_TRACE)):
            return None  # That takes further runs, in other git repositories.
        if answer.isdigit():
            report = launch.report(Outcome(int(answer), output), seconds)
            return None if own_python.may_have_lacked(launch.left_out, report) else report
        running.stop()
        if seconds >= time_limit:
            return Report(None, output, timed_out=True, seconds=seconds)
        if running.exceeded and running.exceeded.resource != "disk":
            return stopped(running.exceeded)
        return None

    def _ask(self, line: str, time_limit: float) -> bytes:
        """Return the answer, or nothing if the server ends. It is ended when time is up."""
        running = self._running
        alarm = threading.Timer(time_limit, running.kill)
        alarm.daemon = True
        alarm.start()
        try:
            with suppress(BrokenPipeError):
                running.input.write(f"{line}\n".encode())
                return os.read(running.output.fileno(), MAX_ANSWER).strip()
            return b""
        finally:
            alarm.cancel()
