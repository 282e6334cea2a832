"""Test runs that are observed: choosing their tests, and learning which statements they ran."""

import json
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...settings.runner_profiles import RunnerProfile
from .cases import file_of, function_of

ONLY = "FOLKMOOT_ONLY"  # The variable with which a runner's command chooses its tests.
MAX_ONLY = 100_000  # Bytes. Linux takes little more in one variable.
# In a marked file, this stands for a string: a path, to which each mark adds its number.
MARK_PATH = "FOLKMOOT_MARK_PATH"
_MARK = "mark-"


class Watch(msgspec.Struct, frozen=True):
    """What to look for cheats in."""

    added: dict[str, list[int]]  # The lines that the branch wrote, by file.
    blind: list[str]
    uses_any: bool  # Whether the tests use `mock.ANY` themselves.


class Observe(msgspec.Struct, frozen=True):
    """Observe a test run. Python's tests then run in one process, without coverage."""

    only: Sequence[str] = ()  # Tests, or in Python their functions. The runner may run more.
    watch: Watch | None = None
    marked: Sequence[str] = ()  # Files that hold marks.
    as_usual: bool = False  # Whether Python's tests keep their workers and their coverage tool.
    notes_reach: bool = False  # Whether pytest is to say which tests make each mark.
    stop_at: Sequence[str] = ()  # In Python, the first of these tests to fail ends the run.


def selection(profile: RunnerProfile, tests: Sequence[str]) -> str:
    """Return what makes the runner's command run only `tests`, or "" to run all.

    Cargo takes arguments. The others take a regular expression for a test's groups and title.
    """
    if not tests:
        return ""
    text = _cargo_arguments(tests) if profile.format == "cargo" else _pattern(profile, tests)
    return text if len(text.encode()) <= MAX_ONLY else ""


def _cargo_arguments(tests: Sequence[str]) -> str:
    files = sorted(set(map(file_of, tests)))
    targets = [f"--test={posixpath.basename(file).removesuffix('.rs')}" for file in files]
    return " ".join([*targets, "--", "--exact", *map(_name, tests)])


def _pattern(profile: RunnerProfile, tests: Sequence[str]) -> str:
    names = map(_name, map(function_of, tests) if profile.format == "go" else tests)
    if profile.name == "node":  # Before version 22, it matches only a title.
        names = (name.rpartition(" > ")[2] for name in names)
    escaped = (re.sub(r"[][\x00-\x1f\\^$.*+?(){}|/]", _escape, name) for name in names)
    # Runners put a space between a group and a title, and old Vitest puts one in front too.
    return f"^ ?({'|'.join(dict.fromkeys(escaped)).replace(' > ', '( >)? ')})$"


def _name(test: str) -> str:
    return re.sub(r" #\d+$", "", test.partition("::")[2])


def _escape(character: re.Match[str]) -> str:
    return f"\\x{ord(character[0]):02x}"


def aim_marks(workspace: Path, files: Sequence[str], scratch: Path) -> None:
    """Have the marks in `files` land in `scratch`. A test could clear a variable that named it."""
    for name in files:
        path = workspace / name
        path.write_bytes(aimed(path.read_bytes(), scratch))


def aimed(marked: bytes, scratch: Path) -> bytes:
    literal = json.dumps(str(scratch / _MARK), ensure_ascii=False)
    return marked.replace(MARK_PATH.encode(), literal.encode())


def read_marks(scratch: Path) -> set[int]:
    matches = (re.fullmatch(rf"{_MARK}([0-9]{{1,9}})", name) for name in os.listdir(scratch))
    return {int(match[1]) for match in matches if match}
