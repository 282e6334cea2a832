"""One run of the tests, or of a command, over a tree in a throw-away workspace."""

import os
import posixpath
import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ....storage.content import trees
from ....storage.errors import Error
from ....storage.files.checkout import remove
from ....storage.test_repository.repository import GitState
from ....storage.text import path_text
from ...sandbox import process, programs, python
from ...sandbox.workspace import SandboxWorkspace
from ...settings import detection, runner_profiles
from ...tools.executor import execute
from ...tools.workspace_request import ExecutionContext, WorkspaceRequest
from . import clean_tree, junit, jvm, native, observing, own_python, reported
from .cases import Cases, has_failures
from .inside import exchange
from .observing import Observe
from .python_launch import PythonLaunch
from .report import Report
from .sandboxed import (
    GIT_TRACE,
    MAX_REPORT,
    TOO_LARGE,
    extras_for,
    sandbox_for,
    size_of,
    stopped,
    text_of,
    with_relative_paths,
)

MAX_COMMAND_OUTPUT = 8 << 20
# A runner may take a path such as `app/[id]/page.test.js` for a pattern, and then not find it.
_PATTERN_LIKE = re.compile(r"[][(){}*?]")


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
        left_out = own_python.unused_plugins(runner.store, runner.settings, self.tree)
        report, git_trace = self._run_without(left_out, runner, state)
        if own_python.may_have_lacked(left_out, report):
            return self._run_without([], runner, state)
        return report, git_trace

    def _run_without(
        self, plugins: Sequence[str], runner: "Runner", state: GitState
    ) -> tuple[Report, str]:
        with tempfile.TemporaryDirectory() as name, runner.workspaces.lease(self.tree) as workspace:
            scratch = Path(name)
            sandbox = sandbox_for(runner, workspace.path, state)
            if runner.profile.format == "python":
                report = _run_python(self, runner, PythonLaunch(sandbox, scratch, plugins))
            else:
                report = _run_by_command(
                    self, runner, sandbox, scratch, _file_arguments(self, runner.profile)
                )
            if runner.profile.format == "go" and report.cases:
                report.cases.update(_ends_of_packages(self, runner, sandbox, scratch, report.cases))
            return report, text_of(scratch / GIT_TRACE)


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
            sandbox = sandbox_for(context, workspace.path, state)
            argv = ["/bin/sh", "-c", self.command]
            extras = extras_for(context, scratch)
            outcome = sandbox.run(
                argv, context.settings.tests.timeout, context.job, extras, MAX_COMMAND_OUTPUT
            )
            relative = process.Outcome(
                outcome.exit_code, with_relative_paths(sandbox, outcome.output), outcome.timed_out
            )
            return relative, text_of(scratch / GIT_TRACE)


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
        return execute(self, self.request(tree, files, seconds, observe))

    def request(
        self, tree: str, files: Sequence[str], seconds: int, observe: Observe | None
    ) -> RunTests:
        if any(_PATTERN_LIKE.search(path) for path in files):
            files = ()
        return RunTests(tree, files, seconds or self.settings.tests.timeout, observe)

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
        helper.parent.mkdir(exist_ok=True)
        helper.write_bytes((runner_profiles.FILES / helper.name).read_bytes())
    if profile.report:
        written = _remove(sandbox.folder, profile.report)
    if profile.outputs:
        for path in trees.files(runner.store, request.tree):
            if runner_profiles.matches(profile.outputs, path):
                _remove(sandbox.folder, os.fsdecode(path))
    argv = ["/bin/sh", "-c", profile.command, "sh", *arguments]
    began = time.monotonic()
    extras = extras_for(runner, scratch, **env)
    is_jvm = profile.format in jvm.FORMATS  # Its compiler's errors are in the output alone.
    limit = MAX_COMMAND_OUTPUT if is_jvm else process.MAX_OUTPUT
    outcome = sandbox.run(argv, request.seconds, runner.job, extras, limit)
    if outcome.exceeded:
        return stopped(outcome.exceeded)
    seconds = time.monotonic() - began
    if is_jvm:
        return replace(
            _jvm_report(runner, request.tree, sandbox, written, outcome), seconds=seconds
        )
    inside = not profile.report or written.resolve().is_relative_to(sandbox.folder.resolve())
    if inside and size_of(written) > MAX_REPORT:
        return TOO_LARGE
    report = with_relative_paths(sandbox, text_of(written)) if inside else ""
    cases = None if outcome.timed_out else _read_cases(runner, request.tree, report)
    output = report[-process.MAX_OUTPUT :] if profile.format in ("go", "cargo") else outcome.output
    return Report(
        cases=cases,
        output=with_relative_paths(sandbox, output),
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
    output = with_relative_paths(sandbox, outcome.output)
    tail = output[-process.MAX_OUTPUT :]
    if outcome.timed_out:
        return Report(None, tail, outcome.exit_code, timed_out=True)
    is_maven = runner.profile.format == "maven"
    files = _surefire_reports(sandbox.folder) if is_maven else {"": written}
    if sum(map(size_of, files.values())) > MAX_REPORT:
        return TOO_LARGE
    texts = {name: with_relative_paths(sandbox, text_of(file)) for name, file in files.items()}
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


def _run_python(request: RunTests, runner: Runner, launch: PythonLaunch) -> Report:
    sandbox = launch.sandbox
    scratch = launch.scratch
    argv = launch.prepare(launch.request(request.files, request.seconds, request.observe))
    observing.aim_marks(sandbox.folder, (request.observe or Observe()).marked, scratch)
    extras = extras_for(runner, scratch)
    began = time.monotonic()
    outcome = sandbox.run(argv, request.seconds + launch.grace, runner.job, extras)
    return launch.report(outcome, time.monotonic() - began)


def _remove(workspace: Path, name: str) -> Path:
    """Remove any report or build output that a branch brought with it, and return the path."""
    path = workspace / name
    if path.parent.resolve().is_relative_to(workspace.resolve()):
        remove(bytes(path))
    return path
