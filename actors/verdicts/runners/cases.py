"""The results of a test run, under the runner's own ids.

An id is `path::Class::function[case]`, `path::group > title` or `path::Test/subtest`.
"""

import re
from collections.abc import Collection, Iterable
from typing import Literal

import msgspec

Outcome = Literal["passed", "failed", "error", "skipped", "missing"]
# What a test says when the name that it uses does not exist yet, or is only a stub.
_MISSING_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|NotImplemented|not implemented"
    r"|(?<!'NoneType' object )has no attribute"
    r"|does not have the attribute|unexpected keyword|positional argument"
    r"|is not a (function|constructor)|does not provide an export"
)


class Case(msgspec.Struct, frozen=True):
    """The result of one test.

    A file, folder or class that could not be built or loaded is one case, under its own id.
    """

    outcome: Outcome
    message: str = ""
    detail: str = ""  # A traceback. It quotes source, so no agent is ever shown it.
    in_code: bool = False  # It is written among code or prose, as a doctest is.
    marked: bool = False  # It was skipped by a mark on the test, and not by what it called.
    expected_failure: bool = False  # It ran and failed, and is marked to. That counts as a skip.
    group: bool = False  # It is no test, but a class or a suite whose set-up or end failed.


Cases = dict[str, Case]


def with_unique_ids(results: Iterable[tuple[str, Case]]) -> Cases:
    """Gather `results` by id. Where two tests have one title, the second is `title #2`."""
    cases = Cases()
    counts: dict[str, int] = {}
    for test, case in results:
        counts[test] = counts.get(test, 0) + 1
        cases[test if counts[test] == 1 else f"{test} #{counts[test]}"] = case
    return cases


def tests_in(cases: Cases) -> list[str]:
    """Return the ids of the tests, without the files and groups that failed as a whole."""
    return [test for test, case in cases.items() if "::" in test and not case.group]


def has_failures(cases: Cases) -> bool:
    return any(case.outcome in ("failed", "error") for case in cases.values())


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """Return the id `test` without its case."""
    file, separator, rest = test.partition("::")
    opening = "/" if file.endswith(".go") else "["
    return file + separator + rest.partition(opening)[0]


def title_of(test: str) -> str:
    """Return the name of the function, or the title, without the groups that it is in."""
    last = re.split("::| > ", function_of(test))[-1]
    return re.sub(r" #\d+$", "", last)


def groups_of(test: str) -> list[str]:
    """Return the ids of all that holds `test`, from its outermost folder to the test itself."""
    file = file_of(test)
    inner = r"::|/" if file.endswith(".go") else r"::| > |\[| #\d+$"
    ends = [match.start() for match in re.finditer("/", file)]
    ends += [match.start() for match in re.compile(inner).finditer(test, len(file))]
    return [*(test[:end] for end in ends), test]


def is_within(test: str, groups: Collection[str]) -> bool:
    return any(group in groups for group in groups_of(test))


class Names:
    """Finds tests as an agent names them: by a whole id, or without the file or the groups."""

    def __init__(self, tests: Iterable[str]) -> None:
        self._members: dict[str, list[str]] = {}
        for test in tests:
            for group in groups_of(test):
                self._members.setdefault(group, []).append(test)

    def groups(self, name: str) -> list[str]:
        """Return the ids that `name` stands for. Each is a case, a function, a class or a file."""
        name = name.strip().removeprefix("./").removesuffix("()")
        name = re.sub(r"^([^\s:]+\.[cm]?[jt]sx?) > ", r"\1::", name)  # As Vitest prints an id.
        if name in self._members:
            return [name]
        file, _, title = name.partition("::")
        if title and file in self._members:
            return [group for group in self._ending_in(title) if file_of(group) == file]
        return self._ending_in(name)

    def _ending_in(self, name: str) -> list[str]:
        endings = (f"::{name}", f" > {name}", f"/{name}")
        groups = [group for group in self._members if group.endswith(endings)]
        return groups or [group for group in self._members if _dotted(group).endswith(f".{name}")]

    def tests(self, name: str) -> list[str]:
        return [test for group in self.groups(name) for test in self._members[group]]


def _dotted(test: str) -> str:
    """Return an id as unittest writes it, after a leading dot."""
    file, _, rest = test.partition(".py::")
    return f".{file.replace('/', '.')}.{rest.replace('::', '.')}"


def load_failure(test: str, cases: Cases) -> Case | None:
    """Return why `test` is not among `cases`, if what holds it failed or was skipped as a whole."""
    for group in (".", *groups_of(test)[:-1]):
        if group in cases and cases[group].outcome != "passed":
            return cases[group]
    return None


def from_output(output: str, otherwise: str = "") -> Case:
    """Read an error as Python prints it. Its message is the last exception named."""
    raised: list[str] = re.findall(r"^(?:E {3})?([\w.]+(?:Error|Exception): .*)$", output, re.M)
    marked: list[str] = re.findall(r"^E +([^\s>].*)$", output, re.MULTILINE)
    return Case("error", (raised or marked or [otherwise])[-1], output)


def frames_of(case: Case) -> list[tuple[str, int]]:
    """Return each frame's file and line, outermost first. Only Python prints them in that order."""
    pattern = r'^(?:(\S[^\n:]*):(\d{1,9}): in \S+|(?:E +)? *File "([^"\n]+)", line (\d{1,9}))'
    frames: list[tuple[str, str, str, str]] = re.findall(pattern, case.detail, re.MULTILINE)
    others = re.findall(
        r"(?<![\w./@-])(?:\./)?([\w./@-]{1,300}\.(?!py:)\w+):(\d{1,9})", case.detail
    )
    python = [
        (short_path or path, int(short_line or line))
        for short_path, short_line, path, line in frames
    ]
    return python or [(path, int(line)) for path, line in reversed(others)]


def exception_of(case: Case) -> str:
    if case.message.startswith("assert"):
        return "AssertionError"
    named = re.match(r"[\w.]*(Error|Exception|Warning|Exit|Failed)\b", case.message)
    return named[0] if named else ""


def lacks_a_name(case: Case) -> bool:
    """Whether the case failed for want of a name that does not exist yet, or is only a stub."""
    return bool(_MISSING_NAME.search(case.message))
