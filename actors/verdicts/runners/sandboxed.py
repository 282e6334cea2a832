"""The sandbox of a test run, and reading the files that the run leaves."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from ....storage.test_repository.repository import GitState
from ...sandbox import extras, repositories
from ...sandbox.limits import Exceeded
from ...sandbox.workspace import SandboxWorkspace
from ...tools.workspace_request import ExecutionContext
from .report import Report

SIDE = "tests"
MAX_REPORT = 128 << 20
GIT_TRACE = "git-trace"  # A file in which git lists its commands.
_OVERSIZED = f"The tests wrote a report of more than {MAX_REPORT >> 20} MiB."
TOO_LARGE = Report(None, _OVERSIZED, why_no_cases=_OVERSIZED)


def sandbox_for(context: ExecutionContext, workspace: Path, state: GitState) -> SandboxWorkspace:
    settings = context.settings
    git = repositories.for_tests(context.store, settings, context.home, state)
    return SandboxWorkspace(settings, workspace, context.home, SIDE, git)


def extras_for(context: ExecutionContext, scratch: Path, **env: str) -> extras.Extras:
    return extras.for_tests(
        context.settings, context.job, scratch, GIT_TRACE=str(scratch / GIT_TRACE), **env
    )


def stopped(exceeded: Exceeded) -> Report:
    reason = f"The test run was stopped: {exceeded.reason}."
    return Report(None, reason, why_no_cases=reason)


def with_relative_paths(sandbox: SandboxWorkspace, text: str) -> str:
    """Return `text` with paths written from the top of the workspace."""
    return re.sub(f"(file://)?{re.escape(str(sandbox.seen_as))}/", "", text)


def size_of(path: Path) -> int:
    """Return a plain file's size, and 0 for anything else: the code under test can write there."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            return status.st_size
    return 0


def text_of(path: Path) -> str:
    """Return a plain file's text. A program that still runs may put a link or a pipe there."""
    size = size_of(path)
    if not 0 < size <= MAX_REPORT:
        return ""
    with (
        suppress(OSError),
        open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file,
    ):
        return (file.read(size) or b"").decode(errors="replace")
    return ""
