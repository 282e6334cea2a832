"""Checks that are commands: `tests.verify`, `tests.lint`, and those that a spec gives."""

import re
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
class Checked:
    ok: bool
    message: str = ""  # For the coder.
    note: str = ""  # For people.
    void: bool = False  # It is a linter that cannot run, and so shows nothing.
    by_blind_tests: bool = False  # It fails only with those in place, and may quote them.


def check(runner: Runner, command: str, start: str, delivered: str, unblinded: str) -> Checked:
    """`unblinded` is the delivered tree without the tester's files.

    Where the command fails there too, the coder gets that output, which quotes no blind test.
    """
    runner.job.progress = f"running {command}"
    whole = _check(runner, command, start, delivered)
    if whole.ok or delivered == unblinded:
        return whole
    alone = _check(runner, command, start, unblinded)
    return Checked(False, whole.message, by_blind_tests=True) if alone.ok else alone


def lacking_program(runner: Runner, start: str, command: str) -> str:
    """The program that `command` begins with, if the sandbox has none of that name."""
    program = re.match(r"\s*(\w[\w.+-]*)(?!\S)", command)
    if program and runner.command(start, f"command -v {program[1]}").exit_code:
        return program[1]
    return ""


def _check(runner: Runner, command: str, start: str, tree: str) -> Checked:
    done = runner.command(tree, command)
    if not done.exit_code:
        return Checked(True)
    output = "It timed out." if done.timed_out else clip(done.output.strip(), MAX_OUTPUT)
    if done.timed_out or command not in runner.settings.tests.lint:
        return Checked(False, output)
    before = runner.command(start, command)
    if before.exit_code != done.exit_code:
        return Checked(False, output)
    old, now = findings(before), findings(done)
    if not old and not now:
        return Checked(
            True, note=f"`{command}` does not count: it fails at the start too. {output}", void=True
        )
    new = [line for key, lines in now.items() for line in lines[len(old.get(key, ())) :]]
    if new or not now:
        return Checked(False, clip("\n".join(new), MAX_OUTPUT) or output)
    count = counted(sum(map(len, now.values())), "finding")
    return Checked(True, note=f"`{command}` has {count} that it had at the start.")


def findings(done: Outcome) -> dict[str, list[str]]:
    """The lines that report something, by what they say apart from their positions."""
    found: dict[str, list[str]] = {}
    file = ""
    for line in _COLOUR.sub("", done.output).splitlines():
        if _POSITION.search(line):
            place = file if line[:1].isspace() else ""
            key = re.sub(r"\bline \d+|\s+", " ", _POSITION.sub("", f"{place}{line}"))
            found.setdefault(key, []).append(f"{place}{line}")
        elif _FILE.fullmatch(line.strip()):
            file = line.strip()
            found.setdefault(file, []).append(file)
    return found
