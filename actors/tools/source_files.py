"""Telling a repository's main code from the rest, by the usual names."""

import re

_TEST = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|\w+_tests)/|(^|/)(test_[^/]*|tests?\.\w+)$"
    r"|[._](test|spec)(-d)?\.\w+$|[a-z]Tests?\.java$"
)
_INCIDENTAL = re.compile(
    r"(^|/)(\.[^/]+|vendor|third_party|node_modules|dist|docs?|examples?|bench\w*|testdata|fixtures"
    r"|migrations)/|\.min\.js$|\.pb\.go$|_pb2\.py$"
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_incidental(path: str) -> bool:
    """Whether a file is borrowed, generated, or only an example."""
    return bool(_INCIDENTAL.search(path))


def is_secondary(path: str) -> bool:
    return is_test(path) or is_incidental(path)
