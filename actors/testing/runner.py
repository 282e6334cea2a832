"""One run of the tests, or of a command, over a tree in a throw-away workspace."""

import json
import os
import posixpath
import re
import shlex
import shutil
import stat
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from ...storage import history, trees
from ...storage.checkout import remove
from ...storage.errors import Error
from ...storage.history import GitState
from ...storage.text import shown
from .. import detection, stacks
from ..tools import process, programs, python
from ..tools.executor import Order, Place, execute
from ..tools.limits import Exceeded
from ..tools.sites import Extras, Site, caches_of, for_tests
from . import clean_tree, junit, native, reported
from .cases import Cases, has_failures
from .inside import exchange
from .report import Report

T = TypeVar("T")
SIDE = "tests"
MAX_REPORT = 128 << 20
MAX_COMMAND_OUTPUT = 8 << 20
GIT_TRACE = "git-trace"  # A file in which git lists its commands.
GRACE = 15  # Seconds that pytest gets, once time is up, to write its report.
# A runner may take a path such as `app/[id]/page.test.js` for a pattern, and then not find it.
_PATTERN_LIKE = re.compile(r"[][(){}*?]")
# The branch's files come first on the import path, and must not stand in for the test runner.
_BOOT = f"""import os, sys
whole = list(sys.path)
branch = ["", *os.environ["PYTHONPATH"].split(os.pathsep)]
sys.path[:] = [sys.argv[1], *(entry for entry in whole if entry not in branch)]
from {exchange.PACKAGE}.launcher import main
main([*whole, sys.argv[1]])"""


class Watch(msgspec.Struct, frozen=True):
    """What to look for cheats in."""

    added: dict[str, list[int]]  # The lines that the branch wrote, by file.
    blind: list[str]
    uses_any: bool  # Whether the tests use `mock.ANY` themselves.


class Observe(msgspec.Struct, frozen=True):
    """Run Python's tests in one process, without coverage, so that they can be observed."""

    only: Sequence[str] = ()  # Test functions. The runner may run more.
    trace: Sequence[str] = ()  # Files whose lines are recorded.
    watch: Watch | None = None


class RunTests(Order[Report], frozen=True):
    files: Sequence[str]
    seconds: int
    observe: Observe | None

    def do(self, place: Place) -> Report:
        runner = Runner.at(place)
        report, git_trace = self._once(runner, "uncommitted")
        if not clean_tree.asks_for_changes(git_trace):
            return report
        return clean_tree.judged_tests(report, lambda state: self._once(runner, state)[0])

    def _once(self, runner: "Runner", state: GitState) -> tuple[Report, str]:
        """The report, and git's trace."""
        with tempfile.TemporaryDirectory() as name, runner.workspaces.lease(self.tree) as workspace:
            scratch = Path(name)
            site = _site(runner, workspace.path, state)
            if runner.stack.format == "python":
                report = _by_python(self, runner, site, scratch)
            else:
                report = _by_command(self, runner, site, scratch, _chosen(self, runner.stack))
            if runner.stack.format == "go" and report.cases:
                report.cases.update(_ends_of_packages(self, runner, site, scratch, report.cases))
            return report, _read(scratch / GIT_TRACE)


class Verify(Order[process.Outcome], frozen=True):
    command: str

    def do(self, place: Place) -> process.Outcome:
        done, git_trace = self._once(place, "uncommitted")
        if not clean_tree.asks_for_changes(git_trace):
            return done
        return clean_tree.judged_command(done, lambda state: self._once(place, state)[0])

    def _once(self, place: Place, state: GitState) -> tuple[process.Outcome, str]:
        """The outcome, and git's trace."""
        with tempfile.TemporaryDirectory() as name, place.workspaces.lease(self.tree) as workspace:
            scratch = Path(name)
            site = _site(place, workspace.path, state)
            argv = ["/bin/sh", "-c", self.command]
            extras = _extras(place, scratch)
            done = site.run(argv, place.setup.tests.timeout, place.job, extras, MAX_COMMAND_OUTPUT)
            outcome = process.Outcome(done.exit_code, _relative(site, done.output), done.timed_out)
            return outcome, _read(scratch / GIT_TRACE)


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
        self, tree: str, files: Sequence[str] = (), seconds: int = 0, observe: Observe | None = None
    ) -> Report:
        """With no `files`, the runner finds the tests as the repository's settings say."""
        if any(_PATTERN_LIKE.search(path) for path in files):
            files = ()
        return execute(self, RunTests(tree, files, seconds or self.setup.tests.timeout, observe))

    def command(self, tree: str, command: str) -> process.Outcome:
        return execute(self, Verify(tree, command))

    def probe(self) -> str:
        """What would run the tests. Raises if it is not there."""
        return execute(self, Probe(trees.EMPTY))

    def toolchain(self) -> str:
        stack = self.stack
        if stack.format == "python":
            if stack.name == "pytest" and (report := self.run(trees.EMPTY)).cases is None:
                raise Error(f"pytest does not start: {report.output.strip()[-300:]}")
            return f"{stack.name}, under {python.interpreter(self.setup)}"
        if not stack.command:
            tool = detection.unknown_tool(Path(self.setup.repo))
            raise Error(
                f"The test runner is unknown{f': Folkmoot has none for {tool}' if tool else ''}.",
                "Set tests.files, and a tests.command that writes a JUnit report.",
            )
        if absent := [name for name in stack.programs if not programs.find(name)]:
            raise Error(
                f"The tests need {absent[0]}, which is not on the PATH.",
                "Install it, or set another tests.runner.",
            )
        found = (f"with {programs.find(name)}" for name in stack.programs)
        return ", ".join([self.setup.tests.command or stack.name, *found])


_OVERSIZED = f"The tests wrote a report of more than {MAX_REPORT >> 20} MiB."
_TOO_LARGE = Report(None, _OVERSIZED, lack=_OVERSIZED)


def _stopped(exceeded: Exceeded) -> Report:
    said = f"The test run was stopped: {exceeded.reason}."
    return Report(None, said, lack=said)


def _chosen(order: RunTests, stack: stacks.Stack) -> list[str]:
    paths = map(posixpath.dirname, order.files) if stack.by_folder else order.files
    return [f"./{path}" for path in dict.fromkeys(paths)]


def _ends_of_packages(
    order: RunTests, runner: Runner, site: Site, scratch: Path, cases: Cases
) -> Cases:
    """A failed test hides the failure of its Go package's `TestMain`, so the others run again."""
    ends = Cases()
    if not has_failures(cases):
        return ends
    files = filter(runner.stack.is_test, trees.files(runner.store, order.tree))
    for arguments in native.go_reruns(cases, map(shown, files), _source(runner, order.tree)):
        again = _by_command(order, runner, site, scratch, arguments).cases or {}
        ends |= {test: case for test, case in again.items() if case.group}
    return ends


def _by_command(
    order: RunTests, runner: Runner, site: Site, scratch: Path, arguments: list[str]
) -> Report:
    runner.toolchain()
    stack = runner.stack
    written = scratch / exchange.REPORT
    env = {"REPORT": str(written)}
    if stack.helper:
        env["HELPER"] = str(helper := scratch / stack.helper)
        helper.write_bytes((stacks.FILES / stack.helper).read_bytes())
    if stack.report:
        written = _emptied(site.folder, stack.report)
    argv = ["/bin/sh", "-c", stack.command, "sh", *arguments]
    began = time.monotonic()
    extras = _extras(runner, scratch, **env)
    done = site.run(argv, order.seconds, runner.job, extras)
    if done.exceeded:
        return _stopped(done.exceeded)
    seconds = time.monotonic() - began
    inside = not stack.report or written.resolve().is_relative_to(site.folder.resolve())
    if inside and _size(written) > MAX_REPORT:
        return _TOO_LARGE
    report = _relative(site, _read(written)) if inside else ""
    cases = None if done.timed_out else _cases(runner, order.tree, report)
    output = report[-process.MAX_OUTPUT :] if stack.format in ("go", "cargo") else done.output
    return Report(
        cases=cases,
        output=_relative(site, output),
        exit_code=done.exit_code,
        discounted=stack.format == "json",
        timed_out=done.timed_out,
        seconds=seconds,
    )


def _source(runner: Runner, tree: str) -> native.Source:
    def read(path: str) -> str:
        return (trees.read(runner.store, tree, path.encode()) or b"").decode(errors="replace")

    return read


def _cases(runner: Runner, tree: str, report: str) -> Cases | None:
    source = _source(runner, tree)
    stack = runner.stack
    if stack.format == "json":
        return reported.read(report)
    paths = list(map(shown, trees.files(runner.store, tree)))
    if stack.format == "junit":
        return junit.read(report.encode(), paths)
    tests = [path for path in paths if stack.is_test(path.encode())]
    if stack.format == "go":
        return native.go(report, tests, source)
    return native.cargo(report, set(paths), set(tests), source)


def _by_python(order: RunTests, runner: Runner, site: Site, scratch: Path) -> Report:
    setup = runner.setup
    package = Path(exchange.__file__).parent
    shutil.copytree(package, scratch / exchange.PACKAGE, ignore=shutil.ignore_patterns("*.pyc"))
    observe = order.observe or Observe()
    orders = {
        "runner": runner.stack.name,
        "arguments": shlex.split(runner.stack.arguments),
        "files": [f"./{path}" for path in order.files],
        "seconds": order.seconds,
        "original": "" if site.kind == "bubblewrap" else setup.repo,
        "original_top": str(site.original_top),
        "in_sub_folder": site.original_top != Path(setup.repo),
        "observed": order.observe is not None,
        **msgspec.to_builtins(observe),
    }
    (scratch / exchange.ORDERS).write_text(json.dumps(orders))
    interpreter = python.interpreter(setup)
    argv = [str(interpreter), "-c", _BOOT, str(scratch)]
    grace = GRACE if runner.stack.name == "pytest" else 0
    began = time.monotonic()
    done = site.run(argv, order.seconds + grace, runner.job, _extras(runner, scratch))
    if done.exceeded:
        return _stopped(done.exceeded)
    notes = set(os.listdir(scratch))
    if exchange.NO_PYTEST in notes:
        raise Error(
            f"{interpreter} cannot import pytest.",
            "Install it there, or name another Python in sandbox.python.",
        )
    if exchange.ORIGINAL in notes:
        raise Error(
            f"The tests imported {_read(scratch / exchange.ORIGINAL)} from your "
            "own directory, so they would not test the branch.",
            "Use bubblewrap, or install the project so that it is found through sys.path.",
        )
    if _size(scratch / exchange.REPORT) > MAX_REPORT:
        return _TOO_LARGE
    return Report(
        cases=reported.read(_relative(site, _read(scratch / exchange.REPORT))),
        output=_relative(site, done.output),
        exit_code=done.exit_code,
        discounted=True,
        timed_out=done.timed_out or exchange.TIMED_OUT in notes,
        seconds=time.monotonic() - began,
        canary_passed=exchange.CANARY_PASSED in notes,
        ran=_read_map(scratch / exchange.LINES, dict[str, list[int]]),
        findings=_read_map(scratch / exchange.FINDINGS, dict[str, str]),
    )


def _site(place: Place, workspace: Path, state: GitState) -> Site:
    setup = place.setup
    if not setup.head:
        return Site(setup, workspace, place.home, SIDE)
    copy = caches_of(setup, place.home) / "history.git"
    found = history.copy_of(place.store, Path(setup.repo), setup.head, setup.surroundings, copy)
    return Site(setup, workspace, place.home, SIDE, state, found)


def _extras(place: Place, scratch: Path, **env: str) -> Extras:
    return for_tests(place.setup, place.job, scratch, GIT_TRACE=str(scratch / GIT_TRACE), **env)


def _relative(site: Site, text: str) -> str:
    """With paths written from the top of the workspace."""
    return re.sub(f"(file://)?{re.escape(str(site.seen_as))}/", "", text)


def _emptied(workspace: Path, name: str) -> Path:
    """A branch may bring a report of its own making."""
    if (path := workspace / name).parent.resolve().is_relative_to(workspace.resolve()):
        remove(bytes(path))
    return path


def _size(path: Path) -> int:
    """Nothing, unless it is a plain file: the code under test can write where it is."""
    status = path.lstat() if os.path.lexists(path) else None
    return status.st_size if status and stat.S_ISREG(status.st_mode) else 0


def _read(path: Path) -> str:
    if not 0 < (size := _size(path)) <= MAX_REPORT:
        return ""
    with path.open("rb") as file:
        return file.read(size).decode(errors="replace")


def _read_map(path: Path, kind: type[dict[str, T]]) -> dict[str, T]:
    try:
        return msgspec.json.decode(_read(path), type=kind)
    except (msgspec.DecodeError, RecursionError):
        return {}
