"""One run of pytest, or of a command, over a tree in a throw-away workspace."""

import inspect
import json
import os
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...storage import trees
from ...storage.errors import Error
from ...storage.store import Store
from ...storage.text import shown
from ...storage.workspaces import Workspaces
from ..kernel.effects import Job
from ..settings import Setup
from ..tools import process, python
from ..tools.sandbox import Extras, Site
from . import junit, launcher
from .junit import Case

MAX_REPORT = 128 << 20
GRACE = 15  # Seconds that pytest gets, once time is up, to write its report.
OPTIONS = (
    *("--rootdir=.", "--maxfail=0", "--continue-on-collection-errors", "--tb=short", "-q"),
    *("--color=no", "--junit-prefix=", "-o", "junit_logging=no"),
)


@dataclass(frozen=True)
class Report:
    cases: dict[str, Case] | None  # None if pytest wrote no report.
    output: str
    timed_out: bool
    ran: dict[str, list[int]]  # The lines of each traced file.


@dataclass(frozen=True)
class Runner:
    store: Store
    workspaces: Workspaces
    home: Path
    setup: Setup
    job: Job

    def pytest(
        self, tree: str, files: Sequence[str] = (), seconds: int = 0, trace: Sequence[str] = ()
    ) -> Report:
        """With no `files`, pytest finds the tests as the repository's settings say."""
        setup, seconds = self.setup, seconds or self.setup.tests.timeout
        source = inspect.getsource(launcher)
        interpreter = python.interpreter(setup)
        with tempfile.TemporaryDirectory() as name, self.workspaces.lease(tree) as workspace:
            scratch, site = Path(name), Site(setup, workspace.path, self.home)
            arguments = [*OPTIONS, f"--junitxml={scratch / 'report'}", *(f"./{f}" for f in files)]
            (scratch / "arguments").write_text(json.dumps([arguments, trace]))
            original = "" if setup.sandbox.enabled else setup.repo
            argv = [str(interpreter), "-c", source, name, str(seconds), original]
            done = site.run(argv, seconds + GRACE, self.job, self._extras(scratch))
            notes = set(os.listdir(scratch))
            if launcher.NO_PYTEST in notes:
                raise Error(
                    f"{interpreter} cannot import pytest.",
                    "Install it there, or name another Python in sandbox.python.",
                )
            if launcher.ORIGINAL in notes:
                raise Error(
                    f"The tests imported {shown(_read(scratch / launcher.ORIGINAL))} from your "
                    "own directory, so they would not test the branch.",
                    "Use the sandbox, or install the project so that it is found through sys.path.",
                )
            prefix = f"{site.seen_as}/"
            report = _read(scratch / "report").replace(prefix.encode(), b"")
            ran = _read(scratch / launcher.RAN)
        cases = junit.parse(report, map(shown, trees.files(self.store, tree)))
        late = done.timed_out or launcher.LATE in notes
        try:
            lines = msgspec.json.decode(ran, type=dict[str, list[int]])
        except msgspec.DecodeError:
            lines = {}
        return Report(cases, done.output.replace(prefix, ""), late, lines)

    def command(self, tree: str, command: str) -> process.Outcome:
        with self.workspaces.lease(tree) as workspace:
            site = Site(self.setup, workspace.path, self.home)
            argv = ["/bin/sh", "-c", command]
            return site.run(argv, self.setup.tests.timeout, self.job, self._extras(), 2000)

    def _extras(self, *writable: Path) -> Extras:
        tests = self.setup.tests
        passed = {name: os.environ[name] for name in tests.pass_env if name in os.environ}
        bound = [Path(self.setup.repo, os.path.expanduser(path)) for path in tests.bind]
        for path in bound:
            if not path.exists():
                raise Error(f"There is no {path}.", "Check tests.bind.")
        env = {**passed, **tests.env, "FOLKMOOT_SLOT": str(self.job.slot)}
        return Extras(env, bound, writable, tests.network)


def _read(path: Path) -> bytes:
    """Nothing, unless it is a plain file: the code under test can write where it is."""
    if not os.path.lexists(path) or not stat.S_ISREG(path.lstat().st_mode):
        return b""
    with path.open("rb") as file:
        return file.read(MAX_REPORT)
