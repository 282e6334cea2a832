"""Getting a repository ready: finding its test runner, trying it, and writing its settings."""

import json
import re
from pathlib import Path
from string import Template

import msgspec
from msgspec.structs import replace

from ...actors import stacks
from ...actors.kernel.effects import Job
from ...actors.testing.baseline import baseline
from ...actors.testing.runner import Runner
from ...actors.tools import sandbox
from ...storage.errors import Error
from .. import cards, settings, toml
from ..settings import Choices
from .base import Caller, Operation
from .preparing import configure, lent, starting_point


class Initialised(msgspec.Struct, frozen=True):
    file: str
    written: bool  # One that is there already stays as it is.
    runner: str
    isolation: str
    passed: int
    others: int  # Failed or skipped.
    problem: str  # Why the tests cannot run.
    advice: str


class Init(Operation[Initialised], frozen=True):
    """Find a repository's test runner, try its tests in the sandbox, and write a folkmoot.toml."""

    ROUTE = "POST /api/init"
    NEEDS = "manage"
    repo: str
    choices: Choices = Choices()

    def perform(self, caller: Caller) -> Initialised:
        repo, runtime = caller.folder(self.repo), caller.runtime
        setup = configure(caller, repo, self.choices).setup
        isolation, start = sandbox.require(setup), starting_point(caller, repo)
        tests = replace(setup.tests, baseline=True)
        setup = replace(setup, lent=lent(setup, start.ignored), tests=tests)
        runner = Runner(caller.store, runtime.workspaces, runtime.home, setup, Job(caller.me))
        passed, others, problem = 0, 0, ""
        try:
            found = baseline(runner, start.tree)
            passed, others = len(found.passed), len(found.others)
        except Error as error:
            problem = error.message
        tried = "they could not run" if problem else f"{passed} of {passed + others} passed"
        text = Template(toml.read_text(cards.CONFIGS / "init.toml")).substitute(
            tried=f"When `folkmoot init` tried its tests, {tried}.",
            runner=f'{"# " * (not passed)}runner = "{runner.stack.name}"',
            setup=json.dumps(runner.stack.setup),
            files=json.dumps(runner.stack.files),
        )
        path = repo / settings.FILE
        if written := not (path.exists() or path.is_symlink()):
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        name, advice = (
            runner.stack.name,
            "" if passed else _advice(repo, runner.stack.name, problem),
        )
        return Initialised(str(path), written, name, isolation, passed, others, problem, advice)


def _advice(repo: Path, runner: str, problem: str) -> str:
    manifest = repo / "package.json"
    text = toml.read_text(manifest) if runner == "node" and manifest.is_file() else ""
    if foreign := re.search(r"\b(jest|mocha|ava|jasmine)\b", text):
        return f"It uses {foreign[0]}, for which you set tests.command and tests.files."
    others = ", ".join(name for name in stacks.detect(repo) if name != runner)
    also = f" tests.runner could also be: {others}." * bool(others)
    said = "Install its dependencies, or mend [tests]." if problem else "No test passed."
    return said + also
