"""Reading a JUnit report into cases, each named `path::Class::function[parameters]`."""

import re
from collections.abc import Iterable
from typing import Any, Literal, cast
from xml.etree.ElementTree import ParseError

import junitparser
import msgspec

from ...storage.text import clip

Outcome = Literal["passed", "failed", "error", "skipped", "missing"]
MAX_DETAIL = 20_000


class Case(msgspec.Struct, frozen=True):
    """A file that could not be collected is one case, named by its path alone."""

    outcome: Outcome
    message: str = ""
    detail: str = ""  # A traceback. It quotes source, so no agent is ever shown it.


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """`test` without its parameters."""
    file, separator, rest = test.partition("::")
    return file + separator + rest.partition("[")[0]


def parse(report: bytes, paths: Iterable[str]) -> dict[str, Case] | None:
    """None if `report` is not one. `paths` are the files that the tests may be in."""
    dotted = {path.removesuffix(".py").replace("/", "."): path for path in paths}
    try:
        suites = cast(Any, junitparser.JUnitXml).fromstring(report)
    except (ParseError, SyntaxError, junitparser.JUnitXmlError):
        return None
    cases: dict[str, Case] = {}
    for test in (test for suite in suites for test in suite if test.name):
        name, case = _name(test.classname or "", test.name, dotted), _case(test.result)
        # A test that also fails in its teardown is listed twice.
        if name not in cases or cases[name].outcome == "passed":
            cases[name] = case
    return cases


def _name(group: str, name: str, dotted: dict[str, str]) -> str:
    if not group:
        return dotted.get(name, name)
    parts = group.split(".")
    for end in range(len(parts), 0, -1):
        if path := dotted.get(".".join(parts[:end])):
            return "::".join([path, *parts[end:], name])
    return f"{group}::{name}"


def _case(results: list[Any]) -> Case:
    if not results:
        return Case("passed")
    first = results[0]
    message, detail = (clip(text or "", MAX_DETAIL) for text in (first.message, first.text))
    if isinstance(first, junitparser.Skipped):
        return Case("skipped", message)
    if isinstance(first, junitparser.Failure):
        return Case("failed", message, detail)
    return from_output(detail, message)


def from_output(output: str, otherwise: str = "") -> Case:
    """An error, as pytest prints it. Its message is the last exception named."""
    raised: list[str] = re.findall(r"^E {3}([\w.]+: .*)$", output, re.MULTILINE)
    marked: list[str] = re.findall(r"^E +(\S.*)$", output, re.MULTILINE)
    return Case("error", (raised or marked or [otherwise])[-1], output)


def frames(case: Case) -> list[tuple[str, int]]:
    """The file and line of each frame, outermost first."""
    pattern = r'^(?:(\S[^\n:]*):(\d+): in \S+|(?:E +)? *File "([^"\n]+)", line (\d+))'
    found: list[tuple[str, str, str, str]] = re.findall(pattern, case.detail, re.MULTILINE)
    return [(a or c, int(b or d)) for a, b, c, d in found]


def exception_of(case: Case) -> str:
    if case.message.startswith("assert"):
        return "AssertionError"
    named = re.match(r"[\w.]*(Error|Exception|Warning|Exit|Failed)\b", case.message)
    return named[0] if named else ""
