"""The results of a test run, each named `path::Class::function[parameters]` or `path::title`."""

import re
from typing import Literal

import msgspec

Outcome = Literal["passed", "failed", "error", "skipped", "missing"]
MAX_DETAIL = 20_000


class Case(msgspec.Struct, frozen=True):
    """A file that could not be built or loaded is one case, named by its path alone."""

    outcome: Outcome
    message: str = ""
    detail: str = ""  # A traceback. It quotes source, so no agent is ever shown it.


Cases = dict[str, Case]


def add(cases: Cases, name: str, case: Case) -> None:
    """A name can come twice, and then passes only if both did."""
    if name not in cases or cases[name].outcome == "passed":
        cases[name] = case


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """`test` without its parameters."""
    file, separator, rest = test.partition("::")
    return file + separator + rest.partition("[")[0]


def goes_by(test: str, name: str) -> bool:
    """Whether `name` is `test` without its file, or without the groups that it is in."""
    return f"::{test}".endswith((f"::{name}", f" > {name}"))


def from_output(output: str, otherwise: str = "") -> Case:
    """An error, as pytest prints it. Its message is the last exception named."""
    raised: list[str] = re.findall(r"^E {3}([\w.]+: .*)$", output, re.MULTILINE)
    marked: list[str] = re.findall(r"^E +(\S.*)$", output, re.MULTILINE)
    return Case("error", (raised or marked or [otherwise])[-1], output)


def frames_of(case: Case) -> list[tuple[str, int]]:
    """The file and line of each frame, outermost first. Only Python prints them that way round."""
    pattern = r'^(?:(\S[^\n:]*):(\d{1,9}): in \S+|(?:E +)? *File "([^"\n]+)", line (\d{1,9}))'
    found: list[tuple[str, str, str, str]] = re.findall(pattern, case.detail, re.MULTILINE)
    others = re.findall(
        r"(?<![\w./@-])(?:\./)?([\w./@-]{1,300}\.(?!py:)\w+):(\d{1,9})", case.detail
    )
    python = [(a or c, int(b or d)) for a, b, c, d in found]
    return python or [(path, int(line)) for path, line in reversed(others)]


def exception_of(case: Case) -> str:
    if case.message.startswith("assert"):
        return "AssertionError"
    named = re.match(r"[\w.]*(Error|Exception|Warning|Exit|Failed)\b", case.message)
    return named[0] if named else ""
