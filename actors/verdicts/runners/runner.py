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
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from ....storage.content import trees
from ....storage.errors import Error
from ....storage.files.checkout import remove
from ....storage.test_repository.repository import GitState
from ....storage.text import path_text
from ...sandbox import process, programs, python, repositories
from ...sandbox.extras import Extras, for_tests
from ...sandbox.limits import Exceeded
from ...sandbox.workspace import SandboxWorkspace
from ...settings import detection, runner_profiles
from ...tools.executor import execute
from ...tools.workspace_request import ExecutionContext, WorkspaceRequest
from . import clean_tree, junit, jvm, native, observing, own_python, reported
from .cases import Cases, has_failures
from .inside import exchange
from .observing import Observe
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
_BOOT = f"""import gc, os, sys
gc.disable()
whole = list(sys.path)
branch = ["", *os.environ["PYTHONPATH"].split(os.pathsep)]
sys.path[:] = [sys.argv[1], *(entry for entry in whole if entry not in branch)]
from {exchange.PACKAGE}.launcher import main
main([*whole, sys.argv[1]])"""


class RunTests(WorkspaceRequest[Report], frozen=True):
    """Run a tree's tests."""

    files: Sequence[str]
    seconds: int
    observe: Observe | None

    def carry_out(self, context: ExecutionContext) -> Report:
        runner = Runner.at(context)
        report, git_trace = self._run_once(runner, "uncommitted")
        if not clean_tree.asks_for_changes(git_trace):
            return report
        return clean_tree.judged_tests(report, lambda state: self._run_once(runner, state)[0])

    def _run_once(self, runner: "Runner", state: GitState) -> tuple[Report, str]:
        """Return the report, and git's trace."""
        with tempfile.TemporaryDirectory() as name, runner.workspaces.lease(self.tree) as workspace:
            scratch = Path(name)
            sandbox = _sandbox_for(runner, workspace.path, state)
            if runner.profile.format == "python":
                report = _run_python(self, runner, sandbox, scratch)
            else:
                report = _run_by_command(
                    self, runner, sandbox, scratch, _file_arguments(self, runner.profile)
                )
            if runner.profile.format == "go" and report.cases:
                report.cases.update(_ends_of_packages(self, runner, sandbox, scratch, report.cases))
            return report, _read(scratch / GIT_TRACE)


class Verify(WorkspaceRequest[process.Outcome], frozen=True):
    """Run a shell command over a tree."""

    command: str

    def carry_out(self, context: ExecutionContext) -> process.Outcome:
        outcome, git_trace = self._run_once(context, "uncommitted")
        if not clean_tree.asks_for_changes(git_trace):
            return outcome
        return clean_tree.judged_command(outcome, lambda state: self._run_once(context, state)[0])

    def _run_once(self, context: ExecutionContext, state: GitState) -> tuple[process.Outcome, str]:
        """Return the outcome, and git's trace."""
        with (
            tempfile.TemporaryDirectory() as name,
            context.workspaces.lease(self.tree) as workspace,
        ):
            scratch = Path(name)
            sandbox = _sandbox_for(context, workspace.path, state)
            argv = ["/bin/sh", "-c", self.command]
            extras = _extras(context, scratch)
            outcome = sandbox.run(
                argv, context.settings.tests.timeout, context.job, extras, MAX_COMMAND_OUTPUT
            )
            relative = process.Outcome(
                outcome.exit_code, _with_relative_paths(sandbox, outcome.output), outcome.timed_out
            )
            return relative, _read(scratch / GIT_TRACE)


class Probe(WorkspaceRequest[str], frozen=True):
    """Find the programs that would run the tests."""

    def carry_out(self, context: ExecutionContext) -> str:
        return Runner.at(context).toolchain()


@dataclass(frozen=True)
class Runner(ExecutionContext):
    """Runs tests and commands over trees, here or on a worker of the cluster."""

    @classmethod
    def at(cls, context: ExecutionContext) -> "Runner":
        return cls(context.store, context.workspaces, context.home, context.settings, context.job)

    @cached_property
    def profile(self) -> runner_profiles.RunnerProfile:
        return runner_profiles.of(self.settings.tests)

    def run(
        self, tree: str, files: Sequence[str] = (), seconds: int = 0, observe: Observe | None = None
    ) -> Report:
        """Run the tests in `files` or, with none, those that the repository's settings select."""
        if any(_PATTERN_LIKE.search(path) for path in files):
            files = ()
        return execute(self, RunTests(tree, files, seconds or self.settings.tests.timeout, observe))

    def command(self, tree: str, command: str) -> process.Outcome:
        return execute(self, Verify(tree, command))

    def probe(self) -> str:
        """Return a description of what would run the tests. Raises if that is not there."""
        return execute(self, Probe(trees.EMPTY))

    def toolchain(self) -> str:
        """Do what `probe` does, on this machine."""
        profile = self.profile
        if profile.format == "python":
            if profile.name == "pytest" and (report := self.run(trees.EMPTY)).cases is None:
                raise Error(f"pytest does not start: {report.output.strip()[-300:]}")
            return f"{profile.name}, under {python.interpreter(self.settings)}"
        if not profile.command:
            tool = detection.unknown_tool(Path(self.settings.repo))
            raise Error(
                f"The test runner is unknown{f': Folkmoot has none for {tool}' if tool else ''}.",
                "Set tests.files, and a tests.command that writes a JUnit report.",
            )
        if absent := [name for name in profile.programs if not programs.find(name)]:
            raise Error(
                f"The tests need {absent[0]}, which is not on the PATH.",
                "Install it, or set another tests.runner.",
            )
        locations = (f"with {programs.find(name)}" for name in profile.programs)
        return ", ".join([self.settings.tests.command or profile.name, *locations])


_OVERSIZED = f"The tests wrote a report of more than {MAX_REPORT >> 20} MiB."
_TOO_LARGE = Report(None, _OVERSIZED, why_no_cases=_OVERSIZED)


def _stopped(exceeded: Exceeded) -> Report:
    reason = f"The test run was stopped: {exceeded.reason}."
    return Report(None, reason, why_no_cases=reason)


def _file_arguments(request: RunTests, profile: runner_profiles.RunnerProfile) -> list[str]:
    if profile.format in jvm.FORMATS:
        return jvm.selecting(profile.format, request.files)
    paths = map(posixpath.dirname, request.files) if profile.by_folder else request.files
    return [f"./{path}" for path in dict.fromkeys(paths)]


def _ends_of_packages(
    request: RunTests, runner: Runner, sandbox: SandboxWorkspace, scratch: Path, cases: Cases
) -> Cases:
    """Return the failures of Go's `TestMain`s. A failed test hides one, so the others run again."""
    ends = Cases()
    if not has_failures(cases):
        return ends
    files = filter(runner.profile.is_test, trees.files(runner.store, request.tree))
    for arguments in native.go_reruns(
        cases, map(path_text, files), _source_reader(runner, request.tree)
    ):
        again = _run_by_command(request, runner, sandbox, scratch, arguments).cases or {}
        ends |= {test: case for test, case in again.items() if case.group}
    return ends


def _run_by_command(
    request: RunTests,
    runner: Runner,
    sandbox: SandboxWorkspace,
    scratch: Path,
    arguments: list[str],
) -> Report:
    runner.toolchain()
    profile = runner.profile
    written = scratch / exchange.REPORT
    observe = request.observe or Observe()
    observing.aim_marks(sandbox.folder, observe.marked, scratch)
    env = {"REPORT": str(written), observing.ONLY: observing.selection(profile, observe.only)}
    if profile.helper:
        helper = scratch / profile.helper
        env["HELPER"] = str(helper)
        helper.write_bytes((runner_profiles.FILES / profile.helper).read_bytes())
    if profile.report:
        written = _remove(sandbox.folder, profile.report)
    if profile.outputs:
        for path in trees.files(runner.store, request.tree):
            if runner_profiles.matches(profile.outputs, path):
                _remove(sandbox.folder, os.fsdecode(path))
    argv = ["/bin/sh", "-c", profile.command, "sh", *arguments]
    began = time.monotonic()
    extras = _extras(runner, scratch, **env)
    is_jvm = profile.format in jvm.FORMATS  # Its compiler's errors are in the output alone.
    limit = MAX_COMMAND_OUTPUT if is_jvm else process.MAX_OUTPUT
    outcome = sandbox.run(argv, request.seconds, runner.job, extras, limit)
    if outcome.exceeded:
        return _stopped(outcome.exceeded)
    seconds = time.monotonic() - began
    if is_jvm:
        return replace(
            _jvm_report(runner, request.tree, sandbox, written, outcome), seconds=seconds
        )
    inside = not profile.report or written.resolve().is_relative_to(sandbox.folder.resolve())
    if inside and _size(written) > MAX_REPORT:
        return _TOO_LARGE
    report = _with_relative_paths(sandbox, _read(written)) if inside else ""
    cases = None if outcome.timed_out else _read_cases(runner, request.tree, report)
    output = report[-process.MAX_OUTPUT :] if profile.format in ("go", "cargo") else outcome.output
    return Report(
        cases=cases,
        output=_with_relative_paths(sandbox, output),
        exit_code=outcome.exit_code,
        discounted=profile.format == "json",
        timed_out=outcome.timed_out,
        seconds=seconds,
        marks=observing.read_marks(scratch),
    )


def _jvm_report(
    runner: Runner, tree: str, sandbox: SandboxWorkspace, written: Path, outcome: process.Outcome
) -> Report:
    """Read what Maven or Gradle left. A failed build is reported beside the tests that ran."""
    output = _with_relative_paths(sandbox, outcome.output)
    tail = output[-process.MAX_OUTPUT :]
    if outcome.timed_out:
        return Report(None, tail, outcome.exit_code, timed_out=True)
    is_maven = runner.profile.format == "maven"
    files = _surefire_reports(sandbox.folder) if is_maven else {"": written}
    if sum(map(_size, files.values())) > MAX_REPORT:
        return _TOO_LARGE
    texts = {name: _with_relative_paths(sandbox, _read(file)) for name, file in files.items()}
    results = jvm.surefire_results(texts) if is_maven else jvm.gradle_results(texts[""])
    paths = list(map(path_text, trees.files(runner.store, tree)))
    cases = jvm.read(results, paths, _source_reader(runner, tree))
    if outcome.exit_code:
        cases |= jvm.build_failures(output)
    return Report(cases, tail, outcome.exit_code, discounted=not outcome.exit_code)


def _surefire_reports(workspace: Path) -> dict[str, Path]:
    """Return the reports of every module, by their paths in the workspace. No link is followed."""
    files = (Path(folder, name) for folder, _, names in os.walk(workspace) for name in names)
    named = {str(file.relative_to(workspace)): file for file in files if file.suffix == ".xml"}
    return {
        name: file
        for name, file in named.items()
        if runner_profiles.matches(jvm.SUREFIRE_REPORTS, os.fsencode(name))
    }


def _source_reader(runner: Runner, tree: str) -> native.Source:
    def read(path: str) -> str:
        return (trees.read(runner.store, tree, path.encode()) or b"").decode(errors="replace")

    return read


def _read_cases(runner: Runner, tree: str, report: str) -> Cases | None:
    source = _source_reader(runner, tree)
    profile = runner.profile
    if profile.format == "json":
        return reported.read(report)
    paths = list(map(path_text, trees.files(runner.store, tree)))
    if profile.format == "junit":
        return junit.read(report.encode(), paths)
    tests = [path for path in paths if profile.is_test(path.encode())]
    if profile.format == "go":
        return native.go(report, tests, source)
    return native.cargo(report, set(paths), set(tests), source)


def _run_python(
    request: RunTests, runner: Runner, sandbox: SandboxWorkspace, scratch: Path
) -> Report:
    settings = runner.settings
    arguments = shlex.split(runner.profile.arguments)
    if runner.profile.name == "pytest" and own_python.is_used(settings):
        own_python.compile_pytest()
        for plugin in own_python.unused_plugins(runner.store, settings, request.tree):
            arguments = ["-p", f"no:{plugin}", *arguments]
    shutil.copytree(Path(exchange.__file__).parent, scratch / exchange.PACKAGE)
    observe = request.observe or Observe()
    observing.aim_marks(sandbox.folder, observe.marked, scratch)
    instructions = {
        "runner": runner.profile.name,
        "arguments": arguments,
        "files": [f"./{path}" for path in request.files],
        "seconds": request.seconds,
        "original": "" if sandbox.kind == "bubblewrap" else settings.repo,
        "original_top": str(sandbox.original_top),
        "in_sub_folder": sandbox.original_top != Path(settings.repo),
        "observed": request.observe is not None and not observe.as_usual,
        **msgspec.to_builtins(observe),
    }
    (scratch / exchange.REQUEST).write_text(json.dumps(instructions))
    interpreter = python.interpreter(settings)
    argv = [str(interpreter), "-c", _BOOT, str(scratch)]
    grace = GRACE if runner.profile.name == "pytest" else 0
    began = time.monotonic()
    outcome = sandbox.run(argv, request.seconds + grace, runner.job, _extras(runner, scratch))
    if outcome.exceeded:
        return _stopped(outcome.exceeded)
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
        cases=reported.read(_with_relative_paths(sandbox, _read(scratch / exchange.REPORT))),
        output=_with_relative_paths(sandbox, outcome.output),
        exit_code=outcome.exit_code,
        discounted=True,
        timed_out=outcome.timed_out or exchange.TIMED_OUT in notes,
        seconds=time.monotonic() - began,
        canary_passed=exchange.CANARY_PASSED in notes,
        marks=observing.read_marks(scratch),
        findings=_read_map(scratch / exchange.FINDINGS, dict[str, str]),
    )


def _sandbox_for(context: ExecutionContext, workspace: Path, state: GitState) -> SandboxWorkspace:
    settings = context.settings
    git = repositories.for_tests(context.store, settings, context.home, state)
    return SandboxWorkspace(settings, workspace, context.home, SIDE, git)


def _extras(context: ExecutionContext, scratch: Path, **env: str) -> Extras:
    return for_tests(
        context.settings, context.job, scratch, GIT_TRACE=str(scratch / GIT_TRACE), **env
    )


def _with_relative_paths(sandbox: SandboxWorkspace, text: str) -> str:
    """Return `text` with paths written from the top of the workspace."""
    return re.sub(f"(file://)?{re.escape(str(sandbox.seen_as))}/", "", text)


def _remove(workspace: Path, name: str) -> Path:
    """Remove any report or build output that a branch brought with it, and return the path."""
    path = workspace / name
    if path.parent.resolve().is_relative_to(workspace.resolve()):
        remove(bytes(path))
    return path


def _size(path: Path) -> int:
    """Return a plain file's size, and 0 for anything else: the code under test can write there."""
    status = path.lstat() if os.path.lexists(path) else None
    return status.st_size if status and stat.S_ISREG(status.st_mode) else 0


def _read(path: Path) -> str:
    size = _size(path)
    if not 0 < size <= MAX_REPORT:
        return ""
    with path.open("rb") as file:
        return file.read(size).decode(errors="replace")


def _read_map(path: Path, kind: type[dict[str, T]]) -> dict[str, T]:
    try:
        return msgspec.json.decode(_read(path), type=kind)
    except (msgspec.DecodeError, RecursionError):
        return {}
