"""Test runners: how a kind of repository is known, tested and written for."""

import functools
import re
import shlex
import tomllib
from importlib import resources
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error
from ...storage.files.patterns import matches
from .run import Tests

NAMES = (
    *("pytest", "unittest", "django", "cargo", "go", "maven", "gradle"),
    *("vitest", "jest", "mocha", "node", "other"),
)
FILES = resources.files("folkmoot.configs") / "runners"
_SHELL_WORD = re.compile(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""")  # With its quotes.
Format = Literal["python", "json", "junit", "go", "cargo", "maven", "gradle"]


class RunnerProfile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """All that Folkmoot knows of one test runner. Each is a file in `configs/runners/`."""

    name: str
    detect: dict[str, str] = {}  # The runner fits if a file of such a name holds its text.
    sources: tuple[str, ...] = ("",)  # How the code's files end.
    command: str = ""  # For sh. It gets the files to run as arguments, or none for all.
    by_folder: bool = False  # Whether the command gets those files' folders instead.
    # A profile with no `command` builds one from the next four.
    invocation: str = ""  # The usual line that starts the runner.
    program: str = ""  # A regular expression for the runner's name in such a line.
    options: str = ""  # What is added after that name.
    overrides: str = ""  # What is added after the owners' own options, and so wins over them.
    arguments: str = ""  # What the owners' line passes to the runner.
    format: Format = "junit"  # Of its report.
    report: str = ""  # A file of the workspace, in the place of $REPORT.
    helper: str = ""  # The shipped file of this name is copied here, and found at $HELPER.
    # Patterns, as in .gitignore.
    files: tuple[str, ...] = ()  # Files that hold tests.
    support: tuple[str, ...] = ()  # Files that serve the tests.
    steering: tuple[str, ...] = ()  # Files that configure the runner.
    outputs: tuple[str, ...] = ()  # What a build leaves. It is removed before the tests run.
    folder: str = ""  # For new tests, unless the repository has a habit.
    canary: str = ""  # A test that fails, called $name.
    canary_file: str = "$name$suffix"  # The suffix is that of the test file beside it.
    # Regular expressions, for the runner's messages.
    quotes: tuple[str, ...] = ()  # Where a message quotes a test.
    broken: tuple[str, ...] = ()  # The errors of a test file that no code could mend.
    undefined: str = ""  # The name that a test uses, and that nothing defines.
    by_hand: str = ""  # How a person runs all the tests, if `invocation` does not say.
    by_hand_for_file: str = ""  # How a person runs one file, if not by adding its path.
    for_pm: str = ""  # Advice in the pm's prompt.
    for_tester: str = ""  # Advice in the tester's prompt.
    programs: tuple[str, ...] = ()  # The executables that it needs.
    homes: dict[str, str] = {}  # Variables that name the toolchain's folders, and their defaults.
    read: tuple[str, ...] = ()  # Further paths that it may read, which may use those variables.
    # $CACHE is kept for a repository and $BUILD for a workspace, each apart for each role.
    env: dict[str, str] = {}
    scratch: tuple[str, ...] = ()  # Folders among the dependencies that it insists on writing.
    opened: tuple[str, ...] = ()  # Others there, to whose files it insists on adding its own.
    setup: str = ""  # A command that installs the dependencies. It is only suggested.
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
    """Return the runner's profile, with what the settings change of it."""
    profile = shipped(tests.runner or NAMES[0])
    profile = replace(
        profile,
        report=tests.report or profile.report,
        files=tests.files or profile.files,
        folder=tests.folder or profile.folder,
        canary=tests.canary or profile.canary,
        manifests=tests.manifests or profile.manifests,
        support=(*profile.support, *tests.support),
    )
    if tests.command:
        return replace(profile, command=tests.command, format="junit", by_folder=False)
    line = tests.invocation or profile.invocation
    return _with_invocation(profile, line) if line else profile


def _with_invocation(profile: RunnerProfile, line: str) -> RunnerProfile:
    """Return the profile whose command is `line`, with the options that make the runner report."""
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
    command = f'{line[: program.end()]} {profile.options} {arguments} {profile.overrides} "$@"'
    # A wrapper such as `./mvnw` takes the place of the runner's own program.
    replaced = {name for name in profile.programs if re.fullmatch(profile.program, name)}
    programs = [name for name in profile.programs if name not in replaced - {program[0]}]
    return replace(profile, arguments=arguments, command=command, programs=tuple(programs))


class CommandsByHand(NamedTuple):
    """How an agent runs the tests in a shell. Each is "" if that is not known."""

    all_tests: str
    one_file: str


def commands_by_hand(tests: Tests) -> CommandsByHand:
    if tests.command:
        line = f"REPORT=$TMPDIR/report.xml sh -c {shlex.quote(tests.command)}"
        return CommandsByHand(line, f"{line} sh FILE" if "$@" in tests.command else "")
    profile = of(tests)
    line = tests.invocation or profile.invocation
    if profile.by_hand:
        line = f"{profile.by_hand} {profile.arguments.strip()}".strip()
    if not line:
        return CommandsByHand("", "")
    for_file = profile.by_hand_for_file.replace("$line", line)
    return CommandsByHand(line, for_file or _for_one_file(line, profile.arguments))


def _for_one_file(line: str, arguments: str) -> str:
    """Return `line` with FILE in the place of the paths that end its `arguments`."""
    words: list[str] = _SHELL_WORD.findall(line)
    for _ in _SHELL_WORD.findall(arguments):
        may_be_a_value = words[-2].startswith("-") and "=" not in words[-2]
        is_pattern = "*" in words[-1] or words[-1].rstrip("/") in ("test", "tests")
        if words[-1].startswith("-") or (may_be_a_value and not is_pattern):
            break
        words.pop()
    return " ".join([*words, "FILE"])
