"""Test runners: how a kind of repository is known, tested and written for."""

import functools
import os
import tomllib
from importlib import resources
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..storage.errors import Error
from ..storage.ignore import Rules
from .settings import Tests

NAMES = ("pytest", "cargo", "go", "vitest", "node", "other")  # The first that fits is chosen.
FILES = resources.files("folkmoot.configs") / "runners"
MAX_MANIFEST = 1 << 20
MAX_LOOKED = 10_000


class Stack(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: str
    detect: dict[str, str] = {}  # Any of these files, if it holds that text.
    sources: tuple[str, ...] = ("",)  # How the code's files end.
    command: str = ""  # For sh. It gets the files to run as arguments, or none for all.
    by_folder: bool = False  # It gets their folders instead.
    format: Literal["pytest", "junit", "go", "cargo"] = "junit"  # Of what it writes to $REPORT.
    report: str = ""  # A file of the workspace, in the place of $REPORT.
    helper: str = ""  # A shipped file, which it finds at $HELPER.
    # Patterns, as in .gitignore: files that hold tests, that serve them, and that set the runner.
    files: tuple[str, ...] = ()
    support: tuple[str, ...] = ()
    steering: tuple[str, ...] = ()
    folder: str = ""  # For new tests, unless the repository has a habit.
    canary: str = ""  # A test that fails, called $name.
    canary_file: str = "$name$suffix"  # The suffix is that of the test file beside it.
    quotes: tuple[str, ...] = ()  # Regular expressions for where a message quotes a test.
    for_pm: str = ""
    for_tester: str = ""
    programs: tuple[str, ...] = ()
    homes: dict[str, str] = {}  # Variables that name the toolchain's folders, and their defaults.
    read: tuple[str, ...] = ()
    # $CACHE is kept for a repository and $BUILD for a workspace, each apart for each role.
    env: dict[str, str] = {}
    scratch: tuple[str, ...] = ()  # Folders among the dependencies that it insists on writing.
    setup: str = ""  # Only suggested.
    manifests: tuple[str, ...] = ()  # The files that name dependencies.
    installs: tuple[str, ...] = ()  # Folders that set-up makes in the workspace.
    installed: dict[str, str] = {}  # Variables, for set-up and after it. It may fill $DEPS.

    def is_test(self, path: bytes) -> bool:
        return matches(self.files, path)


def matches(patterns: tuple[str, ...], path: bytes) -> bool:
    return _compiled(patterns).ignores(path, is_folder=False)


@functools.cache
def _compiled(patterns: tuple[str, ...]) -> Rules:
    return Rules().within(b"", "\n".join(patterns).encode())


@functools.cache
def shipped(name: str) -> Stack:
    values = tomllib.loads((FILES / f"{name}.toml").read_text("utf-8"))
    return msgspec.convert({"name": name, **values}, Stack)


def of(tests: Tests) -> Stack:
    """The runner, with what the settings change of it."""
    stack = shipped(tests.runner or NAMES[0])
    if tests.command:
        stack = replace(stack, command=tests.command, format="junit", by_folder=False)
    own = {key: getattr(tests, key) for key in ("report", "files", "folder", "canary", "manifests")}
    return replace(stack, **{key: value for key, value in own.items() if value})


def settled(tests: Tests, repo: Path) -> Tests:
    """With its runner named."""
    if not tests.runner:
        tests = replace(tests, runner="other" if tests.command else [*detect(repo), NAMES[0]][0])
    stack = of(tests)
    if not (stack.files and (stack.command or stack.format == "pytest")):
        raise Error(
            "A test runner of your own needs both tests.command and tests.files.",
            f"Or set tests.runner to one of: {', '.join(NAMES[:-1])}.",
        )
    if tests.setup and not stack.manifests:
        raise Error("tests.setup needs tests.manifests: the files that name the dependencies.")
    try:
        stack.is_test(b"")
    except ValueError as error:
        raise Error(f"tests.files has a pattern that cannot be read: {error}") from error
    return tests


def detect(repo: Path) -> list[str]:
    """The runners that fit. One whose language has no file near the top comes last."""

    def holds(path: Path, text: str) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return text.encode() in file.read(MAX_MANIFEST)

    fitting = [n for n in NAMES if any(holds(repo / f, t) for f, t in shipped(n).detect.items())]
    if len(fitting) < 2:
        return fitting
    names: list[str] = []
    for folder, folders, files in os.walk(repo):
        deep = len(Path(folder).relative_to(repo).parts) >= 3 or len(names) > MAX_LOOKED
        folders[:] = [
            f for f in folders if not (deep or f.startswith((".", "node_modules", "venv")))
        ]
        names += files
    return sorted(fitting, key=lambda n: not any(f.endswith(shipped(n).sources) for f in names))
