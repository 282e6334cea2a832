"""The command with which a person tests their own folder."""

import shlex
from contextlib import suppress

from ...storage.errors import Error
from ..sandbox import python
from ..settings import runner_profiles
from ..settings.run import RunSettings

_USUAL = {
    "pytest": "pytest",
    "unittest": "unittest",
    "django": "manage.py test",
    "go": "go test ./...",
    "cargo": "cargo test --workspace",
}


def test_command(settings: RunSettings, branch: str = "") -> str:
    """For a shell. It runs the tests and `tests.verify`, and is empty if there are neither.

    With `branch`, it first puts the person's uncommitted work aside and checks that out.
    """
    commands = [command for command in (_tests(settings), *settings.tests.verify) if command]
    if not commands:
        return ""
    steps = [f"({command})" if {*";|&\n"} & {*command} else command for command in commands]
    if branch:
        switch = f"git switch --no-overwrite-ignore {shlex.quote(branch)}"
        steps = ["git stash --include-untracked", switch, *steps]
    return " && ".join([f"cd {shlex.quote(settings.repo)}", *steps])


def _tests(settings: RunSettings) -> str:
    tests = settings.tests
    if tests.command:
        return f"REPORT=$(mktemp) sh -c {shlex.quote(tests.command)}"
    profile = runner_profiles.of(tests)
    line = tests.invocation or profile.invocation or _USUAL.get(profile.name, "")
    if profile.format == "json":
        return f'PATH="$PWD/node_modules/.bin:$PATH" {line}'
    if profile.format == "python":
        interpreter = "python"
        with suppress(Error):  # The one that the run had may be gone.
            interpreter = shlex.quote(str(python.interpreter(settings)))
        module = "" if profile.name == "django" else "-m "
        return f"{interpreter} {module}{_USUAL[profile.name]} {profile.arguments.strip()}".strip()
    return line
