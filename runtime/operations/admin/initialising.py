"""Getting a repository ready: finding its test runner, trying it, and writing its settings."""

import json
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ....actors.kernel.effects import Job
from ....actors.sandbox import python, sandboxes
from ....actors.settings import detection
from ....actors.verdicts import commands
from ....actors.verdicts.baseline import baseline, not_counted
from ....actors.verdicts.records import Baseline
from ....actors.verdicts.runners.runner import Runner
from ....storage.errors import Error
from ....storage.text import counted, headline
from ...config import cards, settings, toml
from ...config.settings import Overrides
from ...launch.configuring import configure
from ...launch.preparing import make_runner, read_repository
from ..base import Caller, Operation


class Initialised(msgspec.Struct, frozen=True):
    file: str
    written: bool  # One that is there already stays as it is.
    runner: str
    isolation: str
    passed: int
    others: int  # Failed or skipped.
    problem: str  # Why the tests cannot run.
    advice: str
    environment: str = ""  # The Python that runs the tests.
    not_counted: dict[str, str] = {}  # Each test that no branch is held to, and why.
    lint: dict[str, str] = {}  # Each lint or type command that was found, and how it fared.


class Init(Operation[Initialised], frozen=True):
    """Find a repository's test runner, try its tests in the sandbox, and write a folkmoot.toml."""

    ROUTE = "POST /api/init"
    NEEDS = "manage"
    repo: str
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Initialised:
        runtime = caller.runtime
        repo = caller.folder(self.repo)
        configured = configure(runtime, repo, self.choices)
        isolation = sandboxes.require(configured.settings)
        start = read_repository(runtime, configured.settings)
        run_settings = replace(start.settings, tests=replace(start.settings.tests, baseline=True))
        runner = make_runner(runtime, run_settings, Job(caller.me))
        profile = runner.profile

        tests = Baseline()
        problem = ""
        try:
            tests = baseline(runner, start.tree)
        except Error as error:
            problem = error.message
        linters = _try_linters(runner, start.tree)

        text = _settings_text(runner, tests, problem, linters.usable)
        path = repo / settings.FILE
        is_new = not (path.exists() or path.is_symlink())
        if is_new:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        advice = "" if tests.passed else _advice(repo, runner, problem)
        if not is_new and set(linters.usable) - set(run_settings.tests.lint):
            line = _toml_line("lint", linters.usable, in_force=True)
            advice += f" To hold branches to these linters, set under [tests]: {line}"
        is_python = profile.format == "python"
        return Initialised(
            file=str(path),
            written=is_new,
            runner=profile.name if is_python or profile.command else "unknown",
            isolation=isolation,
            passed=len(tests.passed),
            others=len(tests.others),
            problem=problem,
            advice=advice.strip(),
            environment=str(python.interpreter(run_settings)) if is_python and not problem else "",
            not_counted=not_counted(tests),
            lint=linters.outcomes,
        )


def _settings_text(runner: Runner, tests: Baseline, problem: str, linters: list[str]) -> str:
    profile = runner.profile
    passed = len(tests.passed)
    outcome = (
        "they could not run" if problem else f"{passed} of {passed + len(tests.others)} passed"
    )
    return Template(toml.read_text(cards.CONFIGS / "init.toml")).substitute(
        tried=f"When `folkmoot init` tried its tests, {outcome}.",
        runner=_toml_line("runner", profile.name, in_force=bool(passed)),
        lint=_toml_line("lint", linters or ["make lint"], in_force=bool(linters)),
        setup=json.dumps(profile.setup),
        files=json.dumps(profile.files),
    )


def _toml_line(key: str, value: object, *, in_force: bool) -> str:
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return line if in_force else f"# {line}"


class _Linters(NamedTuple):
    outcomes: dict[str, str]  # How each command fared.
    usable: list[str]  # The commands that can run in the sandbox.


def _try_linters(runner: Runner, tree: str) -> _Linters:
    outcomes: dict[str, str] = {}
    usable: list[str] = []
    detected = detection.lint_commands(Path(runner.settings.repo), runner.profile.name)
    for command in dict.fromkeys([*runner.settings.tests.lint, *detected]):
        result = runner.command(tree, command)
        count = sum(map(len, commands.findings(result).values()))
        if result.timed_out or (result.exit_code and not count):
            outcomes[command] = f"It cannot run here. {headline(result.output, 200)}"
            continue
        usable.append(command)
        if result.exit_code:
            outcomes[command] = (
                f"It has {counted(count, 'finding')}, which no branch is blamed for."
            )
        else:
            outcomes[command] = "It finds nothing."
    return _Linters(outcomes, usable)


def _advice(repo: Path, runner: Runner, problem: str) -> str:
    """Say what to do about a repository in which no test passes."""
    profile = runner.profile
    if profile.format != "python" and not profile.command:
        return "Set tests.files, and a tests.command that writes a JUnit report."
    advice = (
        "Install its dependencies, or fix [tests]."
        if problem
        else "No test passes yet, so only new ones will count."
    )
    if others := [name for name in detection.fitting_runners(repo) if name != profile.name]:
        advice += f" tests.runner could also be: {', '.join(others)}."
    return advice
