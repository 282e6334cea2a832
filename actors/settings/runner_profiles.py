"""Test runners: how a kind of repository is known, tested and written for."""

import functools
import re
import shlex
import tomllib
from importlib import resources
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error
from ...storage.files.patterns import matches
from .run import Tests

NAMES = ("pytest", "unittest", "django", "cargo", "go", "vitest", "jest", "node", "other")
FILES = resources.files("folkmoot.configs") / "runners"


class RunnerProfile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    name: str
    detect: dict[str, str] = {}  # Any of these files, if it holds that text.
    sources: tuple[str, ...] = ("",)  # How the code's files end.
    command: str = ""  # For sh. It gets the files to run as arguments, or none for all.
    by_folder: bool = False  # It gets their folders instead.
    # In the place of `command`: the usual line, where in it the runner is named, and what is added.
    invocation: str = ""
    program: str = ""
    options: str = ""
    arguments: str = ""  # What the owners' line passes to the runner.
    format: Literal["python", "json", "junit", "go", "cargo"] = "junit"  # Of its $REPORT.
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
    broken: tuple[str, ...] = ()  # And for the errors of a test file that no code could mend.
    undefined: str = ""  # And for the name that a test uses, and that nothing defines.
    for_pm: str = ""
    for_tester: str = ""
    programs: tuple[str, ...] = ()
    homes: dict[str, str] = {}  # Variables that name the toolchain's folders, and their defaults.
    read: tuple[str, ...] = ()
    # $CACHE is kept for a repository and $BUILD for a workspace, each apart for each role.
    env: dict[str, str] = {}
    scratch: tuple[str, ...] = ()  # Folders among the dependencies that it insists on writing.
    opened: tuple[str, ...] = ()  # Others there, to whose files it insists on adding its own.
    setup: str = ""  # Only suggested.
    manifests: tuple[str, ...] = ()  # The files that name dependencies.
    installs: tuple[str, ...] = ()  # Folders that set-up makes in the workspace.
    installed: dict[str, str] = {}  # Variables, for set-up and after it. It may fill $DEPS.

    def is_test(self, path: bytes) -> bool:
        return matches(self.files, path)


@functools.cache
def shipped(name: str) -> RunnerProfile:
    values = tomllib.loads((FILES / f"{name}.toml").read_text("utf-8"))
    return msgspec.convert({"name": name, **values}, RunnerProfile)


def of(tests: Tests) -> RunnerProfile:
    """The runner, with what the settings change of it."""
    profile = shipped(tests.runner or NAMES[0])
    own = {key: getattr(tests, key) for key in ("report", "files", "folder", "canary", "manifests")}
    profile = replace(profile, **{key: value for key, value in own.items() if value})
    profile = replace(profile, support=(*profile.support, *tests.support))
    if tests.command:
        return replace(profile, command=tests.command, format="junit", by_folder=False)
    line = tests.invocation or profile.invocation
    return _invoked(profile, line) if line else profile


def _invoked(profile: RunnerProfile, line: str) -> RunnerProfile:
    """The runner as `line` starts it, with the options that make it report to Folkmoot."""
    program = re.search(profile.program, line) if profile.program else None
    if not program:
        raise Error(
            f"tests.invocation does not start {profile.name}: {line}",
            "Set tests.runner too, or use tests.command.",
        )
    try:
        shlex.split(line)
    except ValueError as error:
        raise Error(f"tests.invocation cannot be read: {error}.") from error
    arguments = line[program.end() :]
    command = f'{line[: program.end()]} {profile.options} {arguments} "$@"'
    return replace(profile, arguments=arguments, command=command)
