"""Getting a repository ready: finding its test runner, trying it, and writing its settings."""

import json
from pathlib import Path
from string import Template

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
from ..base import Caller, Operation
from ..launch.preparing import configure, in_repository, starting_point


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
        repo, runtime = caller.folder(self.repo), caller.runtime
        run_settings = configure(caller, repo, self.choices).settings
        isolation, start = sandboxes.require(run_settings), starting_point(caller, repo)
        run_settings = in_repository(caller, run_settings, start)
        run_settings = replace(run_settings, tests=replace(run_settings.tests, baseline=True))
        runner = Runner(
            caller.store, runtime.workspaces, runtime.home, run_settings, Job(caller.me)
        )
        profile = runner.profile
        found = Baseline()
        problem = ""
        try:
            found = baseline(runner, start.tree)
        except Error as error:
            problem = error.message
        lint, usable = _tried_linters(runner, start.tree)
        passed, others = len(found.passed), len(found.others)
        tried = "they could not run" if problem else f"{passed} of {passed + others} passed"
        text = Template(toml.read_text(cards.CONFIGS / "init.toml")).substitute(
            tried=f"When `folkmoot init` tried its tests, {tried}.",
            runner=_line("runner", profile.name, in_force=bool(passed)),
            lint=_line("lint", usable or ["make lint"], in_force=bool(usable)),
            setup=json.dumps(profile.setup),
            files=json.dumps(profile.files),
        )
        path = repo / settings.FILE
        if written := not (path.exists() or path.is_symlink()):
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        advice = "" if passed else _advice(repo, runner, problem)
        if not written and set(usable) - set(run_settings.tests.lint):
            line = _line("lint", usable, in_force=True)
            advice = (
                f"{advice} To hold branches to these linters, set under [tests]: {line}".strip()
            )
        is_python = profile.format == "python"
        return Initialised(
            file=str(path),
            written=written,
            runner=profile.name if is_python or profile.command else "unknown",
            isolation=isolation,
            passed=passed,
            others=others,
            problem=problem,
            advice=advice,
            environment=str(python.interpreter(run_settings)) if is_python and not problem else "",
            not_counted=not_counted(found),
            lint=lint,
        )


def _line(key: str, value: object, in_force: bool) -> str:
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return line if in_force else f"# {line}"


def _tried_linters(runner: Runner, tree: str) -> tuple[dict[str, str], list[str]]:
    """How each one fared, and those that can run in the sandbox."""
    run_settings = runner.settings
    fared: dict[str, str] = {}
    usable: list[str] = []
    found = detection.lint_commands(Path(run_settings.repo), runner.profile.name)
    for command in dict.fromkeys([*run_settings.tests.lint, *found]):
        done = runner.command(tree, command)
        count = sum(map(len, commands.findings(done).values()))
        if done.timed_out or (done.exit_code and not count):
            fared[command] = f"It cannot run here. {headline(done.output, 200)}"
            continue
        usable.append(command)
        fared[command] = "It finds nothing."
        if done.exit_code:
            fared[command] = f"It has {counted(count, 'finding')}, which no branch is blamed for."
    return fared, usable


def _advice(repo: Path, runner: Runner, problem: str) -> str:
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
