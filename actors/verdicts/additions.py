"""Telling an edit that only adds tests to a file from one that could weaken those in it.

It goes by indentation, so that it works for every language. In doubt it says no.
"""

import re
from collections.abc import Collection, Sequence

from ...storage.files.hunks import Hunk

_IMPORT = re.compile(rb"\s*(import|from|use|(const|let|var) .*require\()\b")
# What may hold a new test. Anything else that encloses an addition is an existing test or helper.
_GROUP = re.compile(
    rb"\s*((public|final|abstract|static|inner) +)*(class|describe|suite|context|mod|import|from)\b"
)
_DECLARATION = re.compile(
    rb"\s*([@#)\]}\"]|//|/\*|\*|\w+,?$|\w+ *(:[^=]*)?=[^=]"
    rb"|(def|async|class|import|from|func|fn|use|mod|const|let|var|type|function|test|it|describe"
    rb"|suite|context|void|fun|public|private|static)\b)"
)
_DECORATOR = re.compile(rb"\s*(@|#\[)")
# What acts on the tests around it.
_HOOK = re.compile(
    rb"autouse|pytest_|pytestmark|collect_ignore|__test__|load_tests|set[uU]p|tear[dD]own"
    rb"|def (assert|fail|run\b|__)|TestMain|func init\b|\.only\b"
    rb"|@(Before|After|Rule|ClassRule|RegisterExtension|Override)|static *\{"
)
_NAME = re.compile(rb"\s*(?:async )?(?:(?:def|class|function|const|let|var|fun) +(\w+)|(\w+) *=)")
_JAVA_METHOD = re.compile(rb"\s*(?=(?:void|public|private|static)\b)[^=(]* (\w+)\(")
_WORD = re.compile(rb"\w+")


def hunks_only_add(
    old: Sequence[bytes], hunks: Sequence[Hunk], taken: Collection[bytes] = ()
) -> bool:
    """Whether `hunks` only add to the file whose lines are `old`.

    `taken` are further names that an addition must not define.
    """
    names = {*taken, *_WORD.findall(b"".join(old))}
    return all(_hunk_only_adds(old, hunk, names) for hunk in hunks)


def _hunk_only_adds(old: Sequence[bytes], hunk: Hunk, names: set[bytes]) -> bool:
    removed = _non_blank(old[hunk.start : hunk.stop])
    added = _non_blank(hunk.lines)
    if added[: len(removed)] == removed:  # The last line had no line end.
        added = added[len(removed) :]
        removed = []
    if removed:
        return _extends_imports(removed, added, names)
    if not added:
        return True
    before = _non_blank(old[: hunk.stop])
    after = _non_blank(old[hunk.stop :])
    depth = _indent(added[0])
    outermost = [line for line in added if _indent(line) <= depth]
    takes_a_body = bool(after) and _indent(after[0]) > _indent(outermost[-1])
    decorates = any(map(_DECORATOR.match, (*before[-1:], added[-1])))
    if takes_a_body or decorates or not all(map(_GROUP.match, _enclosing(before, depth))):
        return False
    return all(_declares_a_new_name(line, names) for line in outermost)


def _extends_imports(removed: list[bytes], added: list[bytes], names: set[bytes]) -> bool:
    """Whether each import is still there, perhaps with more names."""
    if not all(map(_IMPORT.match, (*removed, *added))):
        return False
    others = list(added)
    for line in removed:
        words = set(_WORD.findall(line))
        longer = next((new for new in others if words <= set(_WORD.findall(new))), None)
        if longer is None:
            return False
        others.remove(longer)
    return all(_declares_a_new_name(line, names) for line in others)


def _declares_a_new_name(line: bytes, names: set[bytes]) -> bool:
    if _HOOK.search(line) or not _DECLARATION.match(line):
        return False
    if line.startswith(b"from "):
        return names.isdisjoint(_WORD.findall(line.partition(b" import ")[2]))
    if method := _JAVA_METHOD.match(line):  # It could hide a static import, or overload a helper.
        return method[1] not in names
    name = _NAME.match(line)
    return not name or (name[1] or name[2]) not in names


def _enclosing(before: list[bytes], depth: int) -> list[bytes]:
    """Return the lines of `before` that open a block around a line indented by `depth`."""
    headings: list[bytes] = []
    for line in reversed(before):
        if _indent(line) < depth:
            headings.append(line)
            depth = _indent(line)
    return headings


def _non_blank(lines: Sequence[bytes]) -> list[bytes]:
    return [line.rstrip() for line in lines if line.strip()]


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())
