"""Patterns in settings, which are written as in a `.gitignore`."""

import functools
import re
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pathspec

    Specs = list[pathspec.GitIgnoreSpec]

_POSIX_CLASSES = {  # Git has them, and pathspec does not.
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def matches(patterns: tuple[str, ...], path: bytes) -> bool:
    for spec in _compile(patterns):
        verdict = spec.check_file(path.decode(errors="replace")).include
        if verdict is not None:
            return verdict
    return False


@functools.cache
def _compile(patterns: tuple[str, ...]) -> "Specs":
    text = "\n".join(patterns)
    text = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), text)
    return _specs(text.splitlines())


def _specs(lines: list[str]) -> "Specs":
    """Compile `lines` into as few specs as will take them, the last lines first.

    Git passes over a pattern that it cannot read, and RE2 takes only so many.
    """
    import pathspec  # Slow to import, and most commands match nothing.

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return [pathspec.GitIgnoreSpec.from_lines(lines)]
    except Exception:  # pathspec, `re` and RE2 each raise their own.
        half = len(lines) // 2
        return _specs(lines[half:]) + _specs(lines[:half]) if half else []
