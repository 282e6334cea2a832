"""Whether a test asserts anything. In doubt it is taken to."""

import re
from collections.abc import Mapping
from itertools import takewhile

from .runners.cases import file_of, function_of, title_of

MAX_HELPERS = 50
_ASSERTS = re.compile(
    r"(?i)assert|\bexpect(TypeOf)?\b|\braises?\b|\bthrow|\.rejects\b|\bwarns\b|deprecated_call"
    r"|\bfail\w*\(|\bpanic|\.unwrap|\.should\b|\brequire\.|output:|\?;"
    r"|\bt\.(?!run|parallel|log|helper)\w+\(|\(t[,)]"
)
# A call that may be to a library of assertions, unless the spec shows that it is to the code.
_MAY_ASSERT = re.compile(r"(?i)\b((?:check|verify|snapshot|expect|ensure)\w*)(?:\.\w+)?\(")
_COMMENT = re.compile(r'(?m)^\s*(#(?!\[)|//(?! *Output)).*|"""[\s\S]*?"""| +# .*')
# An assertion that holds whatever the code does.
_EMPTY = re.compile(
    r"(?m)assert (True|1)\b *(,.*)?$|assert .* or True$|assertTrue\([Tt]rue\)"
    r"|assert(\.ok|!)?\(true\)|expect\(true\)\.toBe\w*\((true)?\)"
)
_DEFINITION = r"(?m)^.*\b(?:def|fn|func|fun|function|const|let|var|void) +{}\b"


def body_of(test: str, source: str) -> str | None:
    """Return the lines from the one that names `test`, to the last that is indented below it."""
    title = re.escape(title_of(test))
    at = 0
    for group in re.split("::| > ", function_of(test))[1:-1]:
        heading = re.compile(rf"(class |mod |['\"`]){re.escape(group)}\b").search(source, at)
        at = heading.end() if heading else at
    pattern = re.compile(_DEFINITION.format(title) + rf"|^.*\( *['\"`]{title}['\"`]")
    match = pattern.search(source, at) or pattern.search(source)
    return _block(source, match.start()) if match else None


def _block(source: str, start: int) -> str:
    head, *rest = source[start:].splitlines(keepends=True)
    margin = head.removesuffix(head.lstrip())

    def belongs(line: str) -> bool:
        return not line.strip() or line.removeprefix(margin)[:1] in (" ", "\t", ")")

    return "".join([head, *takewhile(belongs, rest)])


def asserts_nothing(test: str, sources: Mapping[str, str], spec: str = "") -> bool:
    """Whether neither `test` nor any helper that it names makes an assertion.

    `sources` are the test side's files, in which its mixins, fixtures and helpers are.
    """
    own_source = sources.get(file_of(test), "")
    everything = "\n".join([own_source, *sources.values()])
    body = body_of(test, own_source) or body_of(test, everything)
    expects_a_failure = rf"(should_panic|@Test *\(expected)[^{{]* {re.escape(title_of(test))}\b"
    if body is None or re.search(expects_a_failure, own_source):
        return False
    blocks = [body.replace(title_of(test), "", 1)]
    spec_words: set[str] = set(re.findall(r"\w+", spec))
    seen = {title_of(test)}
    for block in blocks:
        text = _EMPTY.sub("", _COMMENT.sub("", block.replace("\r", "")))
        by_library = not spec_words.issuperset(_MAY_ASSERT.findall(text))
        if _ASSERTS.search(text) or by_library or len(blocks) > MAX_HELPERS:
            return False
        names: set[str] = set(re.findall(r"[^\W\d]\w+", text)) - seen
        seen |= names
        helpers = (re.search(_DEFINITION.format(name), everything) for name in sorted(names))
        blocks += [_block(everything, helper.start()) for helper in helpers if helper]
    return True
