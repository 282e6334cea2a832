"""Finding how a repository's owners test and lint it. Nothing of the repository is run."""

import os
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error
from ...storage.files.patterns import matches
from . import runner_profiles
from .run import Tests
from .runner_profiles import RunnerProfile

MAX_MANIFEST = 1 << 20
MAX_FILES_SEEN = 10_000
MAX_STEPS = 20
# Where a project writes down its commands.
_COMMAND_FILES = ("tox.ini", "Makefile", "justfile", "noxfile.py", ".github/workflows/*.y*ml")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "pytest.ini", "pytest.toml", "requirements*.txt")
# Build tools whose tests need a `tests.command`, by their manifests.
_UNKNOWN_TOOLS = {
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
_UNKNOWN_SCRIPT = r"\b(ava|jasmine|tap|tape|karma|uvu|bun test)\b"
_STARTS = r"(?<![\w/.-])"  # Where a program's name may begin in a script.
# pytest's options that choose tests, and those whose value may look like a path to tests.
_SELECTING_OPTIONS = ("-m", "-k", "--ignore", "--deselect", "--doctest-glob")
_PATH_OPTIONS = ("--cov", "--cov-config", "-c", "-p", "--rootdir", "--basetemp", "--junitxml")
_LINT_SCRIPTS = ("lint", "typecheck", "type-check", "check-types", "test:types")


class _Linter(NamedTuple):
    own_files: tuple[str, ...]  # Any of these shows that the repository uses it.
    heading: str  # So does a match for this in a settings file that tools share.
    command: str


_PYTHON_LINTERS = (
    _Linter(
        ("ruff.toml", ".ruff.toml"),
        r"\[tool\.ruff\b",
        "ruff check --output-format=concise --no-fix .",
    ),
    _Linter((".flake8",), r"\[flake8\]", "flake8 --extend-exclude=.venv,venv"),
    _Linter(("mypy.ini", ".mypy.ini"), r"\[(tool\.)?mypy\]", "mypy"),
    _Linter(("pyrightconfig.json",), r"\[tool\.pyright\]", "pyright"),
)


class _Wrapper(NamedTuple):
    """A repository's script that runs the version of a build tool that its owners chose."""

    script: str
    properties: str  # The file that names that version.
    home: str  # Where it downloads to, in the user's home.
    home_variable: str  # What names another folder for that.


_WRAPPERS = {
    "maven": _Wrapper("mvnw", ".mvn/wrapper/maven-wrapper.properties", ".m2", "MAVEN_USER_HOME"),
    "gradle": _Wrapper(
        "gradlew", "gradle/wrapper/gradle-wrapper.properties", ".gradle", "GRADLE_USER_HOME"
    ),
}


class _TestCommand(NamedTuple):
    """How a repository's owners run its tests."""

    invocation: str  # The line that starts the runner, or "" if none was found.
    other_steps: tuple[str, ...] = ()  # What else their command runs, such as a linter.


def fill_in(tests: Tests, repo: Path, has_pytest: bool = True) -> Tests:
    """Return `tests` with its runner and its invocation detected, unless they are set."""
    if not tests.runner:
        runner = "other" if tests.command else _detect_runner(repo, has_pytest)
        tests = replace(tests, runner=runner)
    if not tests.invocation and not tests.command:
        command = _detect_test_command(repo, runner_profiles.shipped(tests.runner))
        lint = tuple(dict.fromkeys((*tests.lint, *command.other_steps)))
        tests = replace(tests, invocation=command.invocation, lint=lint)
    _check_usable(tests)
    return tests


def _check_usable(tests: Tests) -> None:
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
            matches(patterns, b"")
        except ValueError as error:
            raise Error(f"tests.{key} has a pattern that cannot be read: {error}") from error


def _detect_runner(repo: Path, has_pytest: bool) -> str:
    fitting = fitting_runners(repo)
    best = fitting[0] if fitting else ""
    if best in ("", "node") and unknown_tool(repo):
        return "other"
    if best in ("", "pytest"):
        return _detect_python_runner(repo, has_pytest)
    return best


def _detect_python_runner(repo: Path, has_pytest: bool) -> str:
    if (
        "pytest" in _read_all(repo, *_PYTHON_SETTINGS, *_COMMAND_FILES)
        or (repo / "conftest.py").exists()
    ):
        return "pytest"
    if "django" in _read_all(repo, "manage.py").lower():
        return "django"
    if "-m unittest" in _read_all(
        repo, *_PYTHON_SETTINGS, *_COMMAND_FILES, "README*", "CONTRIBUTING*"
    ):
        return "unittest"
    written_for_unittest = "unittest" in _read_all(repo, "test*.py", "*/test*.py")
    return "unittest" if written_for_unittest and not has_pytest else "pytest"


def fitting_runners(repo: Path) -> list[str]:
    """Return the runners whose manifests are there. One with no sources near the top comes last."""
    fitting = [name for name in runner_profiles.NAMES if _fits(repo, runner_profiles.shipped(name))]
    if len(fitting) < 2:
        return fitting
    names = _file_names_near_top(repo)
    script = " && ".join(_script_steps(_package_scripts(repo), "test"))

    def is_passed_over(runner: str) -> bool:
        """Whether it is for JavaScript, and the owners' test script does not start it."""
        profile = runner_profiles.shipped(runner)
        return profile.format == "json" and not re.search(_STARTS + profile.program, script)

    def lacks_sources(runner: str) -> bool:
        return not any(name.endswith(runner_profiles.shipped(runner).sources) for name in names)

    return sorted(sorted(fitting, key=is_passed_over), key=lacks_sources)


def _file_names_near_top(repo: Path) -> list[str]:
    names: list[str] = []
    skipped = (".", "node_modules", "venv")
    for folder, subfolders, files in os.walk(repo):
        subfolders[:] = [name for name in subfolders if not name.startswith(skipped)]
        parts = Path(folder).relative_to(repo).parts
        is_near = len(parts) < 3 or "main" in parts[:3]  # Java's sources lie deep in src/main.
        if not is_near or len(names) > MAX_FILES_SEEN:
            subfolders.clear()
        names += files
    return names


def _fits(repo: Path, profile: RunnerProfile) -> bool:
    return any(
        any(map(Path.is_file, repo.glob(file))) and text in _read_all(repo, file)
        for file, text in profile.detect.items()
    )


def unknown_tool(repo: Path) -> str:
    """Return the name of the repository's test or build tool, if Folkmoot has no runner for it."""
    script = re.search(_UNKNOWN_SCRIPT, _package_scripts(repo).get("test", ""))
    if script:
        return script[0]
    if (repo / "package.json").exists():
        return ""
    return next((tool for pattern, tool in _UNKNOWN_TOOLS.items() if any(repo.glob(pattern))), "")


def _detect_test_command(repo: Path, profile: RunnerProfile) -> _TestCommand:
    if profile.name == "pytest":
        return _TestCommand(_pytest_invocation(repo))
    if profile.name == "unittest":
        line = re.search(r"(?m)-m (unittest(?: [\w./ =-]*)?)$", _read_all(repo, *_COMMAND_FILES))
        return _TestCommand(line[1] if line else "")
    if profile.format == "json":  # The runners for JavaScript.
        return _npm_test_command(repo, profile)
    if profile.name in _WRAPPERS:
        return _TestCommand(_wrapper_invocation(repo, profile))
    return _TestCommand("")


def _wrapper_invocation(repo: Path, profile: RunnerProfile) -> str:
    """Return the line that starts the build's wrapper, or "" for the tool on the PATH.

    A wrapper cannot download its version in the sandbox. So it yields to an installed tool until
    the user has run it.
    """
    wrapper = _WRAPPERS[profile.name]
    tool, _, arguments = profile.invocation.partition(" ")
    if not (repo / wrapper.script).is_file():
        return ""
    url = re.search(r"(?m)^distributionUrl.*/(\w[\w.-]*)\.zip", _read_all(repo, wrapper.properties))
    home = Path(os.environ.get(wrapper.home_variable) or Path.home() / wrapper.home)
    # Maven's newer wrappers leave `-bin` out.
    names = [url[1], url[1].removesuffix("-bin")] if url else []
    is_downloaded = any(any(home.glob(f"wrapper/dists/{name}/*/*/")) for name in names)
    if shutil.which(tool) and not is_downloaded:
        return ""
    shell = "" if os.access(repo / wrapper.script, os.X_OK) else "sh "
    return f"{shell}./{wrapper.script} {arguments}"


def _npm_test_command(repo: Path, profile: RunnerProfile) -> _TestCommand:
    scripts = _package_scripts(repo)
    invocation = ""
    other_steps: list[str] = []
    for step in (*_script_steps(scripts, "pretest"), *_script_steps(scripts, "test")):
        start = re.search(rf"((?:\w+=\S+ +)*){_STARTS}{profile.program}", step)
        if start and not invocation:
            line = step[start.start() :]
            invocation = re.sub(r" --(watch\w*|test-reporter[\w-]*[= ]\S+)(?!\S)", "", line)
        elif not re.match(r"(echo|exit|cd|rm|rimraf)\b", step):
            other_steps.append(step)
    return _TestCommand(invocation, tuple(other_steps))


def _script_steps(scripts: dict[str, str], name: str, depth: int = 0) -> list[str]:
    """Return the commands of a script in `package.json`, with those of the scripts it calls."""
    steps: list[str] = []
    for step in filter(None, map(str.strip, scripts.get(name, "").split("&&")[:MAX_STEPS])):
        called = re.fullmatch(r"(?:npm|pnpm|yarn)(?: run)? ([\w:-]+)", step)
        if called and called[1] in scripts and depth < 2:
            steps += _script_steps(scripts, called[1], depth + 1)
        else:
            steps.append(step)
    return steps[:MAX_STEPS]


def _make_or_tox_commands(repo: Path) -> str:
    """Return the commands of `make test`, or else of tox."""
    if target := re.search(r"(?m)^test:.*\n((?:\t.*\n?)+)", _read_all(repo, "Makefile")):
        return target[1]
    if section := re.search(r"(?m)^\[testenv\]\n((?:(?!\[).*\n?)+)", _read_all(repo, "tox.ini")):
        return section[1].partition("commands")[2]
    return ""


def _pytest_invocation(repo: Path) -> str:
    """Return a pytest line that selects the tests which `make test`, or else tox, does.

    Their other options may need plugins, so are dropped.
    """
    lines: list[str] = re.findall(r"\bpy\.?test (.*)", _make_or_tox_commands(repo))
    if len(lines) != 1 or lines[0].endswith("\\"):
        return ""
    line = _without_tox_variables(repo, lines[0])
    words: list[str] = re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", line)
    kept: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        if re.search(r"[${}]", word):
            continue
        if previous in _SELECTING_OPTIONS:
            kept += [previous, word]
        elif _is_selecting_option(word) or _is_test_path(repo, word, previous):
            kept.append(word)
    return " ".join(["pytest", *kept]) if kept else ""


def _is_selecting_option(word: str) -> bool:
    """Whether `word` chooses tests by itself, with no value after it."""
    option, equals, _ = word.partition("=")
    return word == "--doctest-modules" or (bool(equals) and option in _SELECTING_OPTIONS)


def _is_test_path(repo: Path, word: str, previous: str) -> bool:
    if previous in _PATH_OPTIONS or not re.fullmatch(r"\w[\w./-]*", word):
        return False
    return (repo / word).exists()


def _without_tox_variables(repo: Path, line: str) -> str:
    """Return `line` with paths from the top of the repository in place of tox's variables."""
    sources = "src/" if (repo / "src").is_dir() else ""
    line = re.sub(r"\{env_?site_?packages_?dir\}(/|\{/\})", sources, line)
    line = re.sub(r"\{(toxinidir|tox_root)\}(/|\{/\})", "", line)
    return re.sub(r"\{posargs:([^{}]*)\}", r"\1", line)


def lint_commands(repo: Path, runner: str) -> list[str]:
    """Return the lint and type commands that the repository is set up for."""
    if runner == "go":
        return ["go vet ./..."]
    if runner == "cargo":
        uses_clippy = "clippy" in _read_all(repo, "Cargo.toml", *_COMMAND_FILES)
        return ["cargo clippy --offline --message-format short"] if uses_clippy else []
    if runner_profiles.shipped(runner).format == "python":
        return _python_linters(repo)
    scripts = _package_scripts(repo)
    commands = [step for name in _LINT_SCRIPTS for step in _script_steps(scripts, name)]
    if (repo / "tsconfig.json").is_file() and not any("tsc" in line for line in commands):
        commands.append("tsc --noEmit")
    return commands


def _python_linters(repo: Path) -> list[str]:
    shared = _read_all(repo, "pyproject.toml", "setup.cfg", "tox.ini")
    commands = [
        linter.command
        for linter in _PYTHON_LINTERS
        if re.search(linter.heading, shared)
        or any((repo / name).is_file() for name in linter.own_files)
    ]
    mypy_has_targets = re.search(r"(?m)^(files|packages) *=", shared + _read_all(repo, "*mypy.ini"))
    return ["mypy ." if line == "mypy" and not mypy_has_targets else line for line in commands]


def _package_scripts(repo: Path) -> dict[str, str]:
    try:
        manifest = msgspec.json.decode(_read_all(repo, "package.json"), type=dict[str, Any])
        return msgspec.convert(manifest.get("scripts", {}), dict[str, str])
    except (msgspec.DecodeError, RecursionError):
        return {}  # The runner will say what is wrong with it.


def _read_all(repo: Path, *patterns: str) -> str:
    """Return the text of the files that match any of the glob patterns, one after another."""
    texts: list[str] = []
    for path in (path for pattern in patterns for path in sorted(repo.glob(pattern))[:50]):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                texts.append(file.read(MAX_MANIFEST))
    return "\n".join(texts)
