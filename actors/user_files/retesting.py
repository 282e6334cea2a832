"""The command with which a person tests their own folder."""

import shlex
from contextlib import suppress

from ...storage.errors import Error
from ..sandbox import python
from ..settings import runner_profiles
from ..settings.run import RunSettings

_USUAL_COMMANDS = {
    "pytest": "pytest",
    "unittest": "unittest",
    "django": "manage.py test",
    "go": "go test ./...",
    "cargo": "cargo test --workspace",
}


def test_command(settings: RunSettings, branch: str = "") -> str:
    """Return a shell command that runs the tests and `tests.verify`. Empty if there are neither.

    With `branch`, it first puts the person's uncommitted work aside and checks that out.
    """
    commands = [
        command for command in (_suite_command(settings), *settings.tests.verify) if command
    ]
    if not commands:
        return ""
    steps = [grouped(command) for command in commands]
    if branch:
        switch = f"git switch --no-overwrite-ignore {shlex.quote(branch)}"
        steps = ["git stash --include-untracked", switch, *steps]
    return " && ".join([f"cd {shlex.quote(settings.repo)}", *steps])


def grouped(command: str) -> str:
    """Put a compound command in brackets, so that it is one step in a chain of `&&`."""
    is_compound = any(character in command for character in ";|&\n")
    return f"({command})" if is_compound else command


def _suite_command(settings: RunSettings) -> str:
    tests = settings.tests
    if tests.command:
        return f"REPORT=$(mktemp) sh -c {shlex.quote(tests.command)}"
    profile = runner_profiles.of(tests)
    line = tests.invocation or profile.invocation or _USUAL_COMMANDS.get(profile.name, "")
    if profile.format == "json":
        return f'PATH="$PWD/node_modules/.bin:$PATH" {line}'
    if profile.format == "python":
        interpreter = "python"
        with suppress(Error):  # The one that the run had may be gone.
            interpreter = shlex.quote(str(python.interpreter(settings)))
        module = "" if profile.name == "django" else "-m "
        runner = _USUAL_COMMANDS[profile.name]
        return f"{interpreter} {module}{runner} {profile.arguments.strip()}".strip()
    return line
