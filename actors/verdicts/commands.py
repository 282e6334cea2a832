"""Checks that are commands: `tests.verify`, `tests.lint`, and those that a spec gives."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass

from ...storage.text import clip, counted
from ..sandbox.process import Outcome
from .runners.runner import Runner

MAX_OUTPUT = 2000
PROMPT = "$ "  # Begins the id of a command among failed tests.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# A finding has a position, after its file or, as ESLint prints it, below its file.
_POSITION = re.compile(r"(?<=\w)(:\d+)+(?=\W|$)|(?<=\w)\(\d+,\d+\)|^\s+\d+:\d+")
_FILE = re.compile(r"(\[warn\] |[Ww]ould reformat:? )?[\w./@\[\]-]+\.\w+")


@dataclass(frozen=True)
class CommandResult:
    ok: bool
    message: str = ""  # For the coder.
    note: str = ""  # For people.
    cannot_run: bool = False  # It is a linter that fails at the start too, and so shows nothing.
    by_blind_tests: bool = False  # It fails only with those in place, and may quote them.
    # What it then reports that it does not without them, as keys of `findings`.
    added_findings: frozenset[str] = frozenset()


def check(
    runner: Runner, command: str, start: str, delivered: str, without_blind_tests: str
) -> CommandResult:
    """Run `command` on the `delivered` tree.

    Where it fails without the tester's files too, the coder gets that output, which quotes no blind
    test.
    """
    runner.job.progress = f"running {command}"
    with_tests = runner.command(delivered, command)
    whole = _result(runner, command, start, with_tests)
    if whole.ok or delivered == without_blind_tests:
        return whole
    without_tests = runner.command(without_blind_tests, command)
    alone = _result(runner, command, start, without_tests)
    if not alone.ok:
        return alone
    known = findings(without_tests)
    added = (
        key for key, lines in findings(with_tests).items() if len(lines) > len(known.get(key, ()))
    )
    return CommandResult(False, whole.message, by_blind_tests=True, added_findings=frozenset(added))


def fault_of_tests(
    runner: Runner,
    command: str,
    result: CommandResult,
    *,
    tests_on_start: str,
    files: Collection[str],
    tests: Collection[str],
) -> str | None:
    """Return the command's output on the starting code, if the tester's `files` are at fault.

    They are if all that it reports is in them, and is the same whatever the code. A failure for
    lack of the implementation is gone on a branch that has one, or is the failure of a test.
    """
    names = [posixpath.basename(path) for path in files]
    added = result.added_findings
    if not all(any(name in finding for name in names) for finding in added):
        return None
    outcome = runner.command(tests_on_start, command)
    if not outcome.exit_code or outcome.timed_out or any(test in outcome.output for test in tests):
        return None
    output = clip(outcome.output.strip(), MAX_OUTPUT)
    if not added:
        return output if output == result.message else None
    on_start = findings(outcome)
    if not added <= on_start.keys():
        return None
    if output == outcome.output.strip():
        return output
    lines = (line for key in on_start if key in added for line in on_start[key])
    return clip("\n".join(lines), MAX_OUTPUT)


def lacking_program(runner: Runner, start: str, command: str) -> str:
    """Return the program that `command` begins with, if the sandbox has none of that name."""
    program = re.match(r"\s*(\w[\w.+-]*)(?!\S)", command)
    if program and runner.command(start, f"command -v {program[1]}").exit_code:
        return program[1]
    return ""


def _result(runner: Runner, command: str, start: str, outcome: Outcome) -> CommandResult:
    """Judge a command's outcome. A linter fails only for findings that it lacked at `start`."""
    if not outcome.exit_code:
        return CommandResult(True)
    output = "It timed out." if outcome.timed_out else clip(outcome.output.strip(), MAX_OUTPUT)
    if outcome.timed_out or command not in runner.settings.tests.lint:
        return CommandResult(False, output)
    before = runner.command(start, command)
    if before.exit_code != outcome.exit_code:
        return CommandResult(False, output)
    old = findings(before)
    current = findings(outcome)
    if not old and not current:
        return CommandResult(
            True,
            note=f"`{command}` does not count: it fails at the start too. {output}",
            cannot_run=True,
        )
    new = [line for key, lines in current.items() for line in lines[len(old.get(key, ())) :]]
    if new or not current:
        return CommandResult(False, clip("\n".join(new), MAX_OUTPUT) or output)
    count = counted(sum(map(len, current.values())), "finding")
    return CommandResult(True, note=f"`{command}` has {count} that it had at the start.")


def findings(outcome: Outcome) -> dict[str, list[str]]:
    """Return the lines that report something, by what they say apart from their positions."""
    by_text: dict[str, list[str]] = {}
    file = ""
    for line in _COLOUR.sub("", outcome.output).splitlines():
        if _POSITION.search(line):
            heading = file if line[:1].isspace() else ""
            key = re.sub(r"\bline \d+|\s+", " ", _POSITION.sub("", f"{heading}{line}"))
            by_text.setdefault(key, []).append(f"{heading}{line}")
        elif _FILE.fullmatch(line.strip()):
            file = line.strip()
            by_text.setdefault(file, []).append(file)
    return by_text
