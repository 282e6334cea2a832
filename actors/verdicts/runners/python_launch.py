"""Starting Python's test runners in a sandbox, and reading what they report."""

import json
import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from ....storage.errors import Error
from ...sandbox import python
from ...sandbox.process import Outcome
from ...sandbox.workspace import SandboxWorkspace
from . import observing, own_python, reported
from .inside import exchange
from .observing import Observe
from .report import Report
from .sandboxed import MAX_REPORT, TOO_LARGE, size_of, stopped, text_of, with_relative_paths

K = TypeVar("K")
V = TypeVar("V")
GRACE = 15  # Seconds that pytest gets, once time is up, to write its report.
# The branch's files come first on the import path, and must not stand in for the test runner.
_BOOT = f"""import gc, os, sys
gc.disable()
whole = list(sys.path)
branch = ["", *os.environ["PYTHONPATH"].split(os.pathsep)]
sys.path[:] = [sys.argv[1], *(entry for entry in whole if entry not in branch)]
from {exchange.PACKAGE}.launcher import main
main([*whole, sys.argv[1]])"""


@dataclass
class PythonLaunch:
    """This machine's end of the exchange with `inside/`, through the folder `scratch`."""

    sandbox: SandboxWorkspace
    scratch: Path
    left_out: Sequence[str]  # Plugins of pytest.

    @property
    def grace(self) -> int:
        return GRACE if self.sandbox.profile.name == "pytest" else 0

    def prepare(self, request: dict[str, object]) -> list[str]:
        """Fill the scratch folder, and return the command that carries out `request`."""
        if own_python.is_used(self.sandbox.settings):
            own_python.compile_pytest()
        shutil.copytree(Path(exchange.__file__).parent, self.scratch / exchange.PACKAGE)
        (self.scratch / exchange.REQUEST).write_text(json.dumps(request))
        return [str(python.interpreter(self.sandbox.settings)), "-c", _BOOT, str(self.scratch)]

    def request(
        self, files: Sequence[str], seconds: int, observe: Observe | None
    ) -> dict[str, object]:
        sandbox = self.sandbox
        repo = sandbox.settings.repo
        return {
            "runner": sandbox.profile.name,
            "arguments": self._arguments,
            "files": [f"./{path}" for path in files],
            "seconds": seconds,
            "original": "" if sandbox.kind == "bubblewrap" else repo,
            "original_top": str(sandbox.original_top),
            "in_sub_folder": sandbox.original_top != Path(repo),
            "observed": observe is not None and not observe.as_usual,
            **msgspec.to_builtins(observe or Observe()),
        }

    @property
    def _arguments(self) -> list[str]:
        arguments = shlex.split(self.sandbox.profile.arguments)
        for plugin in self.left_out:
            arguments = ["-p", f"no:{plugin}", *arguments]
        return arguments

    def report(self, outcome: Outcome, seconds: float) -> Report:
        """Read what a run has left, which took so many `seconds`."""
        if outcome.exceeded:
            return stopped(outcome.exceeded)
        sandbox = self.sandbox
        scratch = self.scratch
        notes = set(os.listdir(scratch))
        if exchange.NO_PYTEST in notes:
            raise Error(
                f"{python.interpreter(sandbox.settings)} cannot import pytest.",
                "Install it there, or name another Python in sandbox.python.",
            )
        if exchange.ORIGINAL in notes:
            raise Error(
                f"The tests imported {text_of(scratch / exchange.ORIGINAL)} from your "
                "own directory, so they would not test the branch.",
                "Use bubblewrap, or install the project so that it is found through sys.path.",
            )
        if size_of(scratch / exchange.REPORT) > MAX_REPORT:
            return TOO_LARGE
        return Report(
            cases=reported.read(with_relative_paths(sandbox, text_of(scratch / exchange.REPORT))),
            output=with_relative_paths(sandbox, outcome.output),
            exit_code=outcome.exit_code,
            discounted=True,
            timed_out=outcome.timed_out or exchange.TIMED_OUT in notes,
            seconds=seconds,
            canary_passed=exchange.CANARY_PASSED in notes,
            marks=observing.read_marks(scratch),
            findings=_read_map(scratch / exchange.FINDINGS, dict[str, str]),
            reached_by=_read_map(scratch / exchange.REACHED_BY, dict[int, list[str]]),
        )


def _read_map(path: Path, kind: type[dict[K, V]]) -> dict[K, V]:
    try:
        return msgspec.json.decode(text_of(path), type=kind)
    except (msgspec.DecodeError, RecursionError):
        return {}
