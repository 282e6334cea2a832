"""Which of a change's statements the tests ran, by the marks that they made."""

from collections.abc import Collection, Iterator
from itertools import groupby

from msgspec.structs import replace

from ..findings import ChangeFacts, Finding
from .work import MarkedCode

MAX_LISTED = 1000
DISTURBED = "Coverage is not measured: the tests do not pass once the statements are marked."


def with_coverage(facts: ChangeFacts, marked: MarkedCode, made: Collection[int]) -> ChangeFacts:
    not_run = [mark for number, mark in marked.marks.items() if number not in made]
    return replace(
        facts,
        statements=len(marked.marks),
        ran=len(marked.marks) - len(not_run),
        not_run=list(dict.fromkeys(f"{mark.path}:{mark.line}" for mark in not_run))[:MAX_LISTED],
        coverage_problem=marked.problem,
    )


def findings(marked: MarkedCode, made: Collection[int], is_shown: bool) -> Iterator[Finding]:
    """Yield a finding for each stretch of statements that no test ran, and one if none ran.

    To load a file is not to test its functions. `is_shown` says that some test's result depends on
    the change all the same.
    """
    marks = marked.marks
    in_functions = [number for number, mark in marks.items() if mark.in_function]
    if marks and not is_shown and not any(number in made for number in in_functions or marks):
        yield Finding("untested", "unverified", "Add a test that runs the changed code.")
    in_order = sorted(marks, key=lambda number: (marks[number].path, marks[number].line))
    for (path, has_run), numbers in groupby(in_order, lambda n: (marks[n].path, n in made)):
        lines = [marks[number].line for number in numbers]
        if not has_run:
            is_one = lines[0] == lines[-1]
            which = "this line" if is_one else f"the changed lines from here to {lines[-1]}"
            yield Finding("not_run", "note", f"No test runs {which}.", path=path, line=lines[0])
