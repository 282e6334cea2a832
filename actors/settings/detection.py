"""Finding how a repository's owners test and lint it. Nothing of the repository is run."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error
from . import runner_profiles
from .run import Tests

MAX_MANIFEST = 1 << 20
MAX_LOOKED = 10_000
MAX_STEPS = 20
# Where a project writes down its commands.
_RECIPES = ("tox.ini", "Makefile", "justfile", "noxfile.py", ".github/workflows/*.y*ml")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "pytest.ini", "pytest.toml", "requirements*.txt")
# Build tools whose tests need a `tests.command`, by their manifests.
_UNKNOWN = {
    "pom.xml": "Maven",
    "build.gradle*": "Gradle",
    "build.sbt": "sbt",
    "Gemfile": "Ruby",
    "composer.json": "PHP",
    "mix.exs": "Elixir",
    "*.sln": ".NET",
    "*.csproj": ".NET",
    "Package.swift": "Swift",
    "CMakeLists.txt": "CMake",
    "deno.json*": "Deno",
}
_UNKNOWN_SCRIPT = r"\b(mocha|ava|jasmine|tap|tape|karma|uvu|bun test)\b"
# A linter, the files that may set it up, the text that shows that they do, and its command.
_PYTHON_LINTERS = (
    ("ruff.toml .ruff.toml", r"\[tool\.ruff\b", "ruff check --output-format=concise --no-fix ."),
    (".flake8", r"\[flake8\]", "flake8 --extend-exclude=.venv,venv"),
    ("mypy.ini .mypy.ini", r"\[(tool\.)?mypy\]", "mypy"),
    ("pyrightconfig.json", r"\[tool\.pyright\]", "pyright"),
)
_SELECTING = ("-m", "-k", "--ignore", "--deselect", "--doctest-glob")
_TAKE_A_PATH = ("--cov", "--cov-config", "-c", "-p", "--rootdir", "--basetemp", "--junitxml")
_LINT_SCRIPTS = ("lint", "typecheck", "type-check", "check-types", "test:types")


def fill_in(tests: Tests, repo: Path, has_pytest: bool = True) -> Tests:
    """`tests` with its runner and its invocation filled in."""
    if not tests.runner:
        runner = "other" if tests.command else _runner(repo, has_pytest)
        tests = replace(tests, runner=runner)
    if not tests.invocation and not tests.command:
        invocation, checks = _owners_way(repo, runner_profiles.shipped(tests.runner))
        lint = tuple(dict.fromkeys((*tests.lint, *checks)))
        tests = replace(tests, invocation=invocation, lint=lint)
    profile = runner_profiles.of(tests)
    if tests.command and not profile.files:
        raise Error(
            "A test runner of your own needs both tests.command and tests.files.",
            f"Or set tests.runner to one of: {', '.join(runner_profiles.NAMES[:-1])}.",
        )
    if tests.setup and not profile.manifests:
        raise Error("tests.setup needs tests.manifests: the files that name the dependencies.")
    for key, patterns in (("files", profile.files), ("support", profile.support)):
        try:
            runner_profiles.matches(patterns, b"")
        except ValueError as error:
            raise Error(f"tests.{key} has a pattern that cannot be read: {error}") from error
    return tests


def _runner(repo: Path, has_pytest: bool) -> str:
    fitting = fitting_runners(repo)
    if unknown_tool(repo) and fitting[:1] in ([], ["node"]):
        return "other"
    if fitting and fitting[0] != "pytest":
        return fitting[0]
    if "pytest" in _text(repo, *_PYTHON_SETTINGS, *_RECIPES) or (repo / "conftest.py").exists():
        return "pytest"
    if "django" in _text(repo, "manage.py").lower():
        return "django"
    if "-m unittest" in _text(repo, *_PYTHON_SETTINGS, *_RECIPES, "README*", "CONTRIBUTING*"):
        return "unittest"
    written_for_unittest = "unittest" in _text(repo, "test*.py", "*/test*.py")
    return "unittest" if written_for_unittest and not has_pytest else "pytest"


def fitting_runners(repo: Path) -> list[str]:
    """The runners whose manifests are there. One whose language is not near the top comes last."""
    fitting = [name for name in runner_profiles.NAMES if _fits(repo, runner_profiles.shipped(name))]
    if len(fitting) < 2:
        return fitting
    names: list[str] = []
    for folder, folders, files in os.walk(repo):
        folders[:] = [f for f in folders if not f.startswith((".", "node_modules", "venv"))]
        if len(Path(folder).relative_to(repo).parts) >= 3 or len(names) > MAX_LOOKED:
            folders.clear()
        names += files

    def lacks_sources(runner: str) -> bool:
        return not any(name.endswith(runner_profiles.shipped(runner).sources) for name in names)

    return sorted(fitting, key=lacks_sources)


def _fits(repo: Path, profile: runner_profiles.RunnerProfile) -> bool:
    return any(
        (repo / file).is_file() and text in _text(repo, file)
        for file, text in profile.detect.items()
    )


def unknown_tool(repo: Path) -> str:
    """The name of the repository's test or build tool, if Folkmoot has no runner for it."""
    script = re.search(_UNKNOWN_SCRIPT, _scripts(repo).get("test", ""))
    if script:
        return script[0]
    if (repo / "package.json").exists():
        return ""
    return next((tool for pattern, tool in _UNKNOWN.items() if any(repo.glob(pattern))), "")


def _owners_way(repo: Path, profile: runner_profiles.RunnerProfile) -> tuple[str, list[str]]:
    """The line with which they start the runner, and the other steps of their test command."""
    if profile.name == "pytest":
        return _pytest_line(repo), []
    if profile.name == "unittest":
        found = re.search(r"-m (unittest(?: [\w./ =-]*)?)$", _text(repo, *_RECIPES), re.MULTILINE)
        return (found[1] if found else ""), []
    if profile.format != "json":
        return "", []
    scripts = _scripts(repo)
    invocation = ""
    others: list[str] = []
    for step in (*_steps(scripts, "pretest"), *_steps(scripts, "test")):
        start = re.search(rf"((?:\w+=\S+ +)*)(?<![\w/.-]){profile.program}", step)
        if start and not invocation:
            line = step[start.start() :]
            invocation = re.sub(r" --(watch\w*|test-reporter[\w-]*[= ]\S+)(?!\S)", "", line)
        elif not re.match(r"(echo|exit|cd|rm|rimraf)\b", step):
            others.append(step)
    return invocation, others


def _steps(scripts: dict[str, str], name: str, depth: int = 0) -> list[str]:
    """The commands of a script in `package.json`, with those of the scripts that it calls."""
    steps: list[str] = []
    for step in filter(None, map(str.strip, scripts.get(name, "").split("&&")[:MAX_STEPS])):
        called = re.fullmatch(r"(?:npm|pnpm|yarn)(?: run)? ([\w:-]+)", step)
        if called and called[1] in scripts and depth < 2:
            steps += _steps(scripts, called[1], depth + 1)
        else:
            steps.append(step)
    return steps[:MAX_STEPS]


def _test_recipe(repo: Path) -> str:
    """The commands of `make test`, or else of tox."""
    if target := re.search(r"(?m)^test:.*\n((?:\t.*\n?)+)", _text(repo, "Makefile")):
        return target[1]
    if section := re.search(r"(?m)^\[testenv\]\n((?:(?!\[).*\n?)+)", _text(repo, "tox.ini")):
        return section[1].partition("commands")[2]
    return ""


def _pytest_line(repo: Path) -> str:
    """What `make test`, or else tox, selects. Other options may need plugins, so are dropped."""
    lines: list[str] = re.findall(r"\bpy\.?test (.*)", _test_recipe(repo))
    if len(lines) != 1 or lines[0].endswith("\\"):
        return ""
    line = _without_tox_variables(repo, lines[0])
    words: list[str] = re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", line)
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if re.search(r"[${}]", word):
            continue
        if before in _SELECTING:
            kept += [before, word]
        elif word == "--doctest-modules" or ("=" in word and word.partition("=")[0] in _SELECTING):
            kept.append(word)
        elif re.fullmatch(r"\w[\w./-]*", word) and before not in _TAKE_A_PATH:
            kept += [word] if (repo / word).exists() else []
    return " ".join(["pytest", *kept]) if kept else ""


def _without_tox_variables(repo: Path, line: str) -> str:
    """With paths from the top of the repository, where tox would name the installed package."""
    sources = "src/" if (repo / "src").is_dir() else ""
    line = re.sub(r"\{env_?site_?packages_?dir\}(/|\{/\})", sources, line)
    line = re.sub(r"\{(toxinidir|tox_root)\}(/|\{/\})", "", line)
    return re.sub(r"\{posargs:([^{}]*)\}", r"\1", line)


def lint_commands(repo: Path, runner: str) -> list[str]:
    """The lint and type commands that the repository is set up for."""
    if runner == "go":
        return ["go vet ./..."]
    if runner == "cargo":
        uses_clippy = "clippy" in _text(repo, "Cargo.toml", *_RECIPES)
        return ["cargo clippy --offline --message-format short"] if uses_clippy else []
    if runner_profiles.shipped(runner).format == "python":
        return _python_linters(repo)
    scripts = _scripts(repo)
    commands = [step for name in _LINT_SCRIPTS for step in _steps(scripts, name)]
    if (repo / "tsconfig.json").is_file() and not any("tsc" in line for line in commands):
        commands.append("tsc --noEmit")
    return commands


def _python_linters(repo: Path) -> list[str]:
    shared = _text(repo, "pyproject.toml", "setup.cfg", "tox.ini")
    commands = [
        command
        for files, heading, command in _PYTHON_LINTERS
        if re.search(heading, shared) or any((repo / name).is_file() for name in files.split())
    ]
    names_its_files = re.search(r"(?m)^(files|packages) *=", shared + _text(repo, "*mypy.ini"))
    return ["mypy ." if line == "mypy" and not names_its_files else line for line in commands]


def _scripts(repo: Path) -> dict[str, str]:
    try:
        manifest = msgspec.json.decode(_text(repo, "package.json"), type=dict[str, Any])
        return msgspec.convert(manifest.get("scripts", {}), dict[str, str])
    except (msgspec.DecodeError, RecursionError):
        return {}  # The runner will say what is wrong with it.


def _text(repo: Path, *patterns: str) -> str:
    texts: list[str] = []
    for path in (path for pattern in patterns for path in sorted(repo.glob(pattern))[:50]):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                texts.append(file.read(MAX_MANIFEST))
    return "\n".join(texts)
