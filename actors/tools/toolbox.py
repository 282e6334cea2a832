"""The workspace tools by name, the one that runs commands, and how any of them is used."""

import errno
import shutil
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from ...storage.errors import Error, StoreError, explain
from ...storage.files.checkout import remove
from ..network import hosts
from ..network.hosts import Network
from ..sandbox import registries
from ..sandbox.extras import Extras
from ..sandbox.limits import OverLimit
from ..sandbox.view import SandboxError
from ..settings.run import RunSettings
from .base import Result, Tool, ToolContext
from .file_search import ListFiles, SearchFiles
from .files import EditFile, ReadFile, WriteFile

MAX_COMMAND = 100_000


class RunCommand(Tool, frozen=True):
    """Run a shell command in the workspace, with no input. You can hand in later in the same
    reply: that goes through only if every call before it succeeds, a command by exit status 0. A
    pipe hides that status, and long output is cut anyway. `timeout` is seconds. There is no
    network unless you name `hosts`, such as example.com or localhost:5432, or set `network` for
    the package registries and the command's own URLs. Either waits for a person's approval."""

    NAME = "run_command"
    RIGHT = "run"
    command: str
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 120
    network: bool = False
    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        hosts.parse_all(self.hosts)

    def wanted_hosts(self, settings: RunSettings) -> tuple[str, ...]:
        """Return the hosts that the call names, and those that `network` stands for."""
        named = hosts.parse_all(self.hosts)
        if not self.network:
            return named
        named += hosts.of_urls([self.command])
        if not named or registries.is_used_by(self.command):
            named += registries.of(settings, self.command).hosts
        return tuple(dict.fromkeys(named))

    def for_person(self, settings: RunSettings) -> Network | None:
        """Return the network for a call that a person makes, which is its own approval."""
        named = self.wanted_hosts(settings)
        granted = (hosts.ANY_PUBLIC,) if self.network else ()
        return Network(granted, configured=named) if named or granted else None

    def run(self, context: ToolContext) -> Result:
        if "\0" in self.command or len(self.command.encode()) > MAX_COMMAND:
            raise Error(f"A command has no NUL and at most {MAX_COMMAND:,} bytes.")
        shell = shutil.which("bash", path="/usr/bin:/bin") or "/bin/sh"
        argv = [shell, "-c", self.command]
        with _with_registries(context.extras, context.sandbox.settings, self.command) as extras:
            outcome = context.sandbox.run(argv, self.timeout, context.job, extras, context.limit)
        result = Result.of(outcome, self.timeout)
        salvage = context.sandbox.salvage
        if salvage.failed:
            result = msgspec.structs.replace(result, ok=False)
        return result.noted(salvage.note) if salvage.was_needed else result


@contextmanager
def _with_registries(extras: Extras, settings: RunSettings, command: str) -> Generator[Extras]:
    """Yield `extras` with the user's registries, if the command has the network."""
    if not extras.network:
        yield extras
        return
    folder = Path(tempfile.mkdtemp(prefix="folkmoot-"))
    try:
        env = {**registries.of(settings, command).write(folder), **extras.env}
        yield replace(extras, env=env, write=[*extras.write, folder])
    finally:
        remove(bytes(folder))


TOOLS: dict[str, type[Tool]] = {
    tool.NAME: tool for tool in (ListFiles, SearchFiles, ReadFile, WriteFile, EditFile, RunCommand)
}


def use(tool: Tool, context: ToolContext) -> Result:
    """Run `tool`. A mistake by its user is a result, and a fault of the machine is raised."""
    try:
        return tool.run(context)
    except (StoreError, SandboxError):
        raise
    except OverLimit as error:
        return Result(False, str(error), exceeded=error.exceeded.resource)
    except Error as error:
        return Result(False, str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        path = getattr(tool, "path", "")
        return Result(False, f"{error.strerror}: {path}" if path else explain(error))
