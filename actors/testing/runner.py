"""One run of the tests, or of a command, over a tree in a throw-away workspace."""

import inspect
import json
import os
import posixpath
import re
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from ...storage import trees
from ...storage.checkout import remove
from ...storage.errors import Error
from ...storage.text import shown
from .. import stacks
from ..tools import process, programs, python
from ..tools.executor import Order, Place, execute
from ..tools.sites import Site, for_tests
from . import junit, launcher, native
from .cases import Cases

SIDE = "tests"
MAX_REPORT = 128 << 20
GRACE = 15  # Seconds that pytest gets, once time is up, to write its report.
OPTIONS = (
    *("--rootdir=.", "--maxfail=0", "--continue-on-collection-errors", "--tb=short", "-q"),
    *("--color=no", "--junit-prefix=", "-o", "junit_logging=no"),
)


@dataclass(frozen=True)
class Report:
    cases: Cases | None  # None if the runner wrote no report.
    output: str
    timed_out: bool
    ran: dict[str, list[int]] = field(default_factory=dict[str, list[int]])  # By traced file.
    lack: str = "The test run ended without a report."  # Why there are no cases.


_OVERSIZED = f"The tests wrote a report of more than {MAX_REPORT >> 20} MiB."
_TOO_LARGE = Report(None, _OVERSIZED, False, lack=_OVERSIZED)


class RunTests(Order[Report], frozen=True):
    files: Sequence[str]
    seconds: int
    trace: Sequence[str]

    def do(self, place: Place) -> Report:
        runner = Runner.at(place)
        if runner.stack.format == "pytest":
            return runner.by_pytest(self.tree, self.files, self.seconds, self.trace)
        return runner.by_command(self.tree, self.files, self.seconds)


class Verify(Order[process.Outcome], frozen=True):
    command: str

    def do(self, place: Place) -> process.Outcome:
        setup, job = place.setup, place.job
        with place.workspaces.lease(self.tree) as workspace:
            site, argv = (
                Site(setup, workspace.path, place.home, SIDE),
                ["/bin/sh", "-c", self.command],
            )
            return site.run(argv, setup.tests.timeout, job, for_tests(setup, job), 2000)


class Probe(Order[str], frozen=True):
    def do(self, place: Place) -> str:
        return Runner.at(place).toolchain()


@dataclass(frozen=True)
class Runner(Place):
    @classmethod
    def at(cls, place: Place) -> "Runner":
        return cls(place.store, place.workspaces, place.home, place.setup, place.job)

    @cached_property
    def stack(self) -> stacks.Stack:
        return stacks.of(self.setup.tests)

    def run(
        self, tree: str, files: Sequence[str] = (), seconds: int = 0, trace: Sequence[str] = ()
    ) -> Report:
        """With no `files`, the runner finds the tests as the repository's settings say."""
        return execute(self, RunTests(tree, files, seconds or self.setup.tests.timeout, trace))

    def command(self, tree: str, command: str) -> process.Outcome:
        return execute(self, Verify(tree, command))

    def probe(self) -> str:
        """What would run the tests. Raises if it is not there."""
        return execute(self, Probe(trees.EMPTY))

    def toolchain(self) -> str:
        if self.stack.format == "pytest":
            if (report := self.run(trees.EMPTY)).cases is None:
                raise Error(f"pytest does not start: {report.output.strip()[-300:]}")
            return f"pytest, under {python.interpreter(self.setup)}"
        if absent := [name for name in self.stack.programs if not programs.find(name)]:
            raise Error(
                f"The tests need {absent[0]}, which is not on the PATH.",
                "Install it, or set another tests.runner.",
            )
        found = (f"with {programs.find(name)}" for name in self.stack.programs)
        return ", ".join([self.setup.tests.command or self.stack.name, *found])

    def by_command(self, tree: str, files: Sequence[str], seconds: int) -> Report:
        self.toolchain()
        stack = self.stack
        chosen = dict.fromkeys(map(posixpath.dirname, files) if stack.by_folder else files)
        with tempfile.TemporaryDirectory() as name, self.workspaces.lease(tree) as workspace:
            scratch, site = Path(name), Site(self.setup, workspace.path, self.home, SIDE)
            written, env = scratch / "report", {"REPORT": str(scratch / "report")}
            if stack.helper:
                env["HELPER"] = str(helper := scratch / stack.helper)
                helper.write_bytes((stacks.FILES / stack.helper).read_bytes())
            if stack.report:
                written = _emptied(workspace.path, stack.report)
            argv = ["/bin/sh", "-c", stack.command, "sh", *(f"./{path}" for path in chosen)]
            done = site.run(
                argv, seconds, self.job, for_tests(self.setup, self.job, scratch, **env)
            )
            inside = not stack.report or written.resolve().is_relative_to(workspace.path.resolve())
            if inside and _size(written) > MAX_REPORT:
                return _TOO_LARGE
            data = _read(written) if inside else b""
        here = re.compile(f"(file://)?{re.escape(str(site.seen_as))}/")
        report = here.sub("", data.decode(errors="replace"))
        cases = None if done.timed_out else self._read_report(tree, report)
        said = done.output if stack.format == "junit" else report[-process.MAX_OUTPUT :]
        return Report(cases, here.sub("", said), done.timed_out)

    def _read_report(self, tree: str, report: str) -> Cases | None:
        def source(path: str) -> str:
            return (trees.read(self.store, tree, path.encode()) or b"").decode(errors="replace")

        paths = list(map(shown, trees.files(self.store, tree)))
        if self.stack.format == "junit":
            return junit.read(report.encode(), paths)
        tests = [path for path in paths if self.stack.is_test(path.encode())]
        if self.stack.format == "go":
            return native.go(report, tests, source)
        return native.cargo(report, set(paths), tests, source)

    def by_pytest(
        self, tree: str, files: Sequence[str], seconds: int, trace: Sequence[str]
    ) -> Report:
        setup = self.setup
        source = inspect.getsource(launcher)
        interpreter = python.interpreter(setup)
        with tempfile.TemporaryDirectory() as name, self.workspaces.lease(tree) as workspace:
            scratch, site = Path(name), Site(self.setup, workspace.path, self.home, SIDE)
            arguments = [*OPTIONS, f"--junitxml={scratch / 'report'}", *(f"./{f}" for f in files)]
            (scratch / "arguments").write_text(json.dumps([arguments, trace]))
            original = "" if site.kind == "bubblewrap" else setup.repo
            argv = [str(interpreter), "-c", source, name, str(seconds), original]
            done = site.run(argv, seconds + GRACE, self.job, for_tests(setup, self.job, scratch))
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
                    "Use bubblewrap, or install the project so that it is found through sys.path.",
                )
            if _size(scratch / "report") > MAX_REPORT:
                return _TOO_LARGE
            prefix = f"{site.seen_as}/"
            report = _read(scratch / "report").replace(prefix.encode(), b"")
            ran = _read(scratch / launcher.RAN)
        cases = junit.read(report, list(map(shown, trees.files(self.store, tree))))
        late = done.timed_out or launcher.LATE in notes
        try:
            lines = msgspec.json.decode(ran, type=dict[str, list[int]])
        except msgspec.DecodeError:
            lines = {}
        return Report(cases, done.output.replace(prefix, ""), late, lines)


def _emptied(workspace: Path, name: str) -> Path:
    """A branch may bring a report of its own making."""
    if (path := workspace / name).parent.resolve().is_relative_to(workspace.resolve()):
        remove(bytes(path))
    return path


def _size(path: Path) -> int:
    """Nothing, unless it is a plain file: the code under test can write where it is."""
    status = path.lstat() if os.path.lexists(path) else None
    return status.st_size if status and stat.S_ISREG(status.st_mode) else 0


def _read(path: Path) -> bytes:
    if not 0 < (size := _size(path)) <= MAX_REPORT:
        return b""
    with path.open("rb") as file:
        return file.read(size)
