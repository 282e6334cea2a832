"""Noticing code that holds the values that feedback showed, as a table of answers would.

That proves nothing, so it fails no branch. It asks for cases that the coder has never heard of.
"""

import re
from collections.abc import Iterable

from .records import Failure, Revealed
from .work import BranchWork

MAX_REVEALED = 200
_VALUE = re.compile(r"""(?<![\w.])(\d+(?:\.\d+)?)(?!\w)|'([^'\n]*)'|"([^"\n]*)"|`([^`\n]*)`""")
_COMMENT = re.compile(r"(?m)^\s*(#|//).*")
_EVERYDAY = {"", " ", "0", "1", "2"}


def values_in(text: str) -> set[str]:
    """Return the numbers and strings in `text`, apart from comments and everyday values."""
    matches: list[tuple[str, ...]] = _VALUE.findall(_COMMENT.sub("", text))
    return {"".join(groups) for groups in matches} - _EVERYDAY


def revealed(
    earlier: list[Revealed], failures: Iterable[Failure], work: BranchWork, tests: str
) -> list[Revealed]:
    """Return `earlier`, plus the values of `tests` that `failures` show and `work` lacks."""
    entries = list(earlier)
    known = values_in(work.added_code) | _EVERYDAY
    for failure in (failure for failure in failures if failure.criterion):
        case = failure.test.partition("[")[2]
        in_feedback = values_in(failure.message) | set(re.split(r"[-\]]", case))
        in_feedback |= set(re.findall(r"\d+", failure.test.partition("::")[2]))
        values = sorted(value for value in in_feedback - known if _occurs(value, tests))
        if values and not any((e.test, e.values) == (failure.test, values) for e in entries):
            entries.append(Revealed(failure.criterion, values, failure.test, work.tree))
    return entries[-MAX_REVEALED:]


def copied(revealed_values: list[Revealed], code: str, public: str) -> list[int]:
    """Return the criteria whose revealed values are in `code`.

    A single value that `public` has too is no sign.
    """
    written = values_in(code)
    taken: dict[int, set[str]] = {}
    for entry in revealed_values:
        taken.setdefault(entry.criterion, set()).update(written.intersection(entry.values))
    return sorted(
        criterion
        for criterion, values in taken.items()
        if len(values) > 1 or any(not _occurs(value, public) for value in values)
    )


def _occurs(value: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))
