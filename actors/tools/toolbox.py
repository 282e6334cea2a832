"""The workspace tools by name, the one that runs commands, and how any of them is used."""

import errno
import shutil
from typing import Annotated

from msgspec import Meta

from ...storage.errors import Error, StoreError, explain
from .base import Bench, Result, Tool
from .files import EditFile, ReadFile, WriteFile
from .finding import ListFiles, SearchFiles
from .view import SandboxError

MAX_COMMAND = 100_000


class RunCommand(Tool, frozen=True):
    """Run a shell command in the workspace, with no input. `timeout` is seconds. There is no
    network unless you set `network`, which waits for a person's approval."""

    NAME = "run_command"
    RIGHT = "run"
    command: str
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 120
    network: bool = False

    def run(self, bench: Bench) -> Result:
        if "\0" in self.command or len(self.command.encode()) > MAX_COMMAND:
            raise Error(f"A command has no NUL and at most {MAX_COMMAND:,} bytes.")
        shell = shutil.which("bash", path="/usr/bin:/bin") or "/bin/sh"
        done = bench.site.run(
            [shell, "-c", self.command], self.timeout, bench.job, bench.extras, bench.limit
        )
        note = f"\n[Stopped: it timed out after {self.timeout:g} s.]" if done.timed_out else ""
        return Result(done.exit_code == 0, done.output + note, done.exit_code)


TOOLS: dict[str, type[Tool]] = {
    tool.NAME: tool for tool in (ListFiles, SearchFiles, ReadFile, WriteFile, EditFile, RunCommand)
}


def use(tool: Tool, bench: Bench) -> Result:
    """A mistake by the tool's user is a result. A fault of the machine is raised."""
    try:
        return tool.run(bench)
    except (StoreError, SandboxError):
        raise
    except Error as error:
        return Result(False, str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        path = getattr(tool, "path", "")
        return Result(False, f"{error.strerror}: {path}" if path else explain(error))
