"""Putting a report out: the page or the JSON, the files that flags name, and the exit status."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ...storage.errors import Error, explain
from ..operations.verify.junit import junit
from ..operations.verify.markdown import markdown
from ..operations.verify.records import Outcome, Verification
from ..operations.verify.sarif import sarif
from . import report_drawing
from .terminal import Terminal

EXIT_STATUSES: dict[Outcome, int] = {"verified": 0, "refuted": 3, "unverified": 4}
STANDARD_OUTPUT = "-"
_FORMATS = {"markdown": markdown, "junit": junit, "sarif": sarif}
ReportFiles = dict[str, str]  # A path for each format that is asked for.


def report_options(function: Callable[..., int]) -> Callable[..., int]:
    """Give a command the flags for report files, which it gets as `files` once they are checked.

    This goes below `command`.
    """

    @click.option("--markdown", metavar="FILE", help="Write the report for a pull request.")
    @click.option("--junit", metavar="FILE", help="Write the report as JUnit XML.")
    @click.option("--sarif", metavar="FILE", help="Write the findings as SARIF 2.1.0.")
    @functools.wraps(function)
    def wrapper(terminal: Terminal, **arguments: Any) -> int:
        given = {name: arguments.pop(name) for name in _FORMATS}
        files = {name: os.path.expanduser(path) for name, path in given.items() if path is not None}
        _require_writable(terminal, files)
        return function(terminal, files=files, **arguments)

    return wrapper


def _require_writable(terminal: Terminal, files: ReportFiles) -> None:
    """Nothing is created yet, since a new file in the folder would be a part of the change."""
    if terminal.as_json and STANDARD_OUTPUT in files.values():
        raise Error("--json takes the standard output.", "Name a file in the place of the dash.")
    if len(set(map(os.path.realpath, files.values()))) < len(files):
        raise Error("Two reports would be written to the same file.")
    for name, path in files.items():
        if path != STANDARD_OUTPUT and (why := _why_unwritable(path)):
            raise Error(f"--{name} cannot write to {path!r}: {why}.")


def _why_unwritable(name: str) -> str:
    path = Path(name)
    try:
        if not name or name.endswith("/") or path.is_dir():
            return "it is a folder"
        # A change could bring such a link, to have one of your files overwritten.
        if path.is_symlink() and not name.startswith("/dev/"):
            return "it is a link"
        if not path.parent.is_dir():
            return f"there is no folder {path.parent}"
        return "" if os.access(path if path.exists() else path.parent, os.W_OK) else "no permission"
    except OSError as error:
        return error.strerror or explain(error)


def show_report(terminal: Terminal, report: Verification, files: ReportFiles) -> int:
    """Write the files, print the report, and return the exit status for its verdict."""
    for name, path in files.items():
        with click.open_file(path, "wb") as file:
            file.write(_FORMATS[name](report).encode())
    if STANDARD_OUTPUT not in files.values():
        terminal.result(report, *report_drawing.page(report))
    return EXIT_STATUSES[report.verdict]
