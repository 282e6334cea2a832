"""What a test checks, as its source shows: assertions, early exits and rows of cases."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from tree_sitter import Node

from . import syntax
from .blocks import Words, words_of
from .outlines import field_of, text_of

_CALLS = ("call", "call_expression", "macro_invocation", "method_invocation")
_ASSERTS = re.compile(
    r"(?:[\w.]+\.)?(?:assert\w*|expect\w*|raises|warns|deprecated_call|fail)\b[\w.]*\s*[(!<]"
    r"|require\.\w+\(|[^\n]{0,200}?\.should\b"
)
_GO_FAILS = re.compile(r"(?:t|b|f|tb)\.(?:Error|Fatal|Fail)\w*\(")
_FUNCTION = re.compile(r"(\w+_)?function(_\w+)?|func_literal|method_\w+n|lambda\w*|closure_\w+")
_CONDITIONS = ("if_statement", "if_expression")
_BODIES = ("block", "statement_block")
_RUN_AT_ONCE = ("assert_statement", "expression_statement", "with_statement", *_CONDITIONS)
_EXITS = re.compile(r"(return|continue|break)_(statement|expression)")
_OPERATIONS = re.compile(r"\w+_operator|(binary|unary|parenthesized)_expression|keyword_argument")
_ARGUMENTS = ("argument_list", "arguments")
_LITERAL = re.compile(r".*(string|integer|float|number|_literal)|true|false|none|null|nil")
_EXACT = re.compile(
    r"==|is|assert_eq|assert(\w*Equals?|Is|IsNone|Same)|to(Be|Equal|StrictEqual|BeNull)"
    r"|(deep|strict|deepStrict|is)?[Ee]qual(s|To|Values)?|eql"
)
_LOOSE = re.compile(r"or|\|\||not|approx|\w*(Almost|Not|Containing|CloseTo)\w*|ANY|any(thing)?")
_ALWAYS_HOLDS = re.compile(
    r"(?i)(self \. )?assert(True| !| \. ok)? (true|1)( .*)?|.* (or|\|\|) (true|1)"
    r"|assert (.+) == \6|expect (.+) \. to(Be|Equal) \7"
)
_COLLECTIONS = ("list", "tuple", "dictionary", "array", "object", "literal_value")
_TABLES = (*_COLLECTIONS, "array_expression", "element_value_array_initializer")
_DECLARATIONS = {  # The fields with the name and with the value.
    **dict.fromkeys(("assignment", "short_var_declaration"), ("left", "right")),
    **dict.fromkeys(("variable_declarator", "var_spec", "const_item"), ("name", "value")),
    "let_declaration": ("pattern", "value"),
}


class Assertion(NamedTuple):
    words: Words
    text: str
    subjects: tuple[Words, ...]  # Its operands that are no plain values.
    values: frozenset[str]  # Its literals.
    is_exact: bool  # It allows one value only.
    conditions: int  # How many it runs under.
    can_fail: bool  # It does not always hold, and nothing swallows its failure.


class Row(NamedTuple):
    """One case in a table."""

    words: Words
    key: Words  # Its first column, which is usually a name or an input.
    text: str


class Step(NamedTuple):
    """A statement of a test's own body. It runs once, and before the next."""

    lines: range
    asserts: bool


def steps_of(test: Node) -> Iterator[Step]:
    body = next((node for node in syntax.walk(test) if node.type in _BODIES), test)
    lists = (node for node in body.named_children if node.type == "statement_list")
    for statement in next(lists, body).named_children:
        lines = range(statement.start_point.row + 1, statement.end_point.row + 2)
        asserts = statement.type in _RUN_AT_ONCE and any(_assertion_nodes(statement))
        yield Step(lines, asserts)


def assertions_in(test: Node) -> list[Assertion]:
    return [_read(node, test) for node in _assertion_nodes(test)]


def _assertion_nodes(root: Node) -> Iterator[Node]:
    return filter(_asserts, syntax.walk(root, into=lambda node: not _asserts(node)))


def _asserts(node: Node) -> bool:
    if node.type not in _CALLS:
        return node.type == "assert_statement"
    head = (node.text or b"")[:300].decode(errors="replace")
    return bool(_ASSERTS.match(head) or _GO_FAILS.match(head))


def _read(node: Node, test: Node) -> Assertion:
    around = list(_ancestors(node, test))
    conditions = [each for each in around if each.type in _CONDITIONS]
    checked = node
    is_go = bool(conditions and _GO_FAILS.match(text_of(node)))
    if is_go:  # There the check is the condition under which the test fails.
        checked = conditions.pop(0).child_by_field_name("condition") or node
    words = words_of(checked)
    if is_go:
        is_exact = not {"!=", "DeepEqual", "Equal"}.isdisjoint(words) and "&&" not in words
        always_holds = words[:1] == ("false",) or words[-2:] == ("&&", "false")
    else:
        is_exact = any(map(_EXACT.fullmatch, words)) and not any(map(_LOOSE.fullmatch, words))
        always_holds = len(words) < 100 and bool(_ALWAYS_HOLDS.fullmatch(" ".join(words)))
    literals = (each for each in syntax.walk(checked) if _LITERAL.fullmatch(each.type))
    return Assertion(
        words=words,
        text=text_of(checked),
        subjects=tuple(words_of(each) for each in _operands(checked) if _has_a_name(each)),
        values=frozenset(word for each in literals for word in words_of(each)),
        is_exact=is_exact,
        conditions=len(conditions),
        can_fail=not always_holds and not any(_swallows(each, node) for each in around),
    )


def _ancestors(node: Node, top: Node) -> Iterator[Node]:
    while node != top and (parent := node.parent):
        node = parent
        yield node


def _has_a_name(node: Node) -> bool:
    return any(each.type == "identifier" for each in syntax.walk(node))


def _operands(checked: Node) -> Iterator[Node]:
    """Yield what an assertion compares, or what it is given."""
    if checked.type in _CALLS:
        inner = syntax.walk(checked, into=lambda node: node.type not in _ARGUMENTS)
        lists = [node for node in inner if node.type in (*_ARGUMENTS, "token_tree")]
        pending = [argument for node in lists for argument in node.named_children]
    else:
        pending = checked.named_children[:1] if checked.type == "assert_statement" else [checked]
    for node in pending:
        if _OPERATIONS.fullmatch(node.type):
            pending += node.named_children
        else:
            yield node


def _swallows(holder: Node, assertion: Node) -> bool:
    """Whether `holder` catches the failure of an assertion inside it, and carries on."""
    if holder.type == "with_statement":
        return bool(re.match(r"with [\w.]*suppress\((Assertion|Base|Exception)", text_of(holder)))
    body = holder.child_by_field_name("body") if holder.type == "try_statement" else None
    if not body or assertion.start_byte >= body.end_byte:
        return False
    for handler in holder.named_children:
        catches = handler.type == "catch_clause" or re.match(
            r"except( *:|[^:]*\b(AssertionError|(Base)?Exception)\b)", text_of(handler)
        )
        passes_on = {"raise", "throw"}.intersection(words_of(handler))
        if catches and not passes_on and not any(_assertion_nodes(handler)):
            return True
    return False


def early_exits(test: Node) -> int:
    """Count the ways out of a test that come before an assertion, and follow no failure."""
    count = 0
    for node in syntax.walk(test):
        if not _EXITS.fullmatch(node.type):
            continue
        functions = (each for each in _ancestors(node, test) if _FUNCTION.fullmatch(each.type))
        later = (
            each.start_byte >= node.end_byte for each in _assertion_nodes(next(functions, test))
        )
        before = node.prev_named_sibling
        follows_a_failure = before is not None and _GO_FAILS.match(text_of(before))
        if any(later) and not follows_a_failure:
            count += 1
    return count


def rows_in(parts: Sequence[Node]) -> list[Row]:
    """Return the cases that a test is run for. `parts` are the test and all that it names."""
    nodes = [node for part in parts for node in syntax.walk(part)]
    sources = [source for node in nodes if (source := _source_of_cases(node))]
    names = {word for source in sources for word in words_of(source)}
    for node in nodes:
        if node.type in _DECLARATIONS:
            name_field, value_field = _DECLARATIONS[node.type]
            value = node.child_by_field_name(value_field)
            if value and field_of(node, name_field) in names:
                sources.append(value)
    tables = (
        node
        for source in sources
        for node in syntax.walk(source, into=lambda node: node.type not in _TABLES)
        if node.type in _TABLES
    )
    rows = (row for table in tables for row in table.named_children if "comment" not in row.type)
    return [Row(words_of(row), _first_column(row), text_of(row)) for row in rows]


def _source_of_cases(node: Node) -> Node | None:
    if node.type in ("decorator", "annotation", "range_clause"):
        return node
    if node.type in ("for_statement", "for_in_statement", "for_expression"):
        return node.child_by_field_name("right") or node.child_by_field_name("value")
    callee = field_of(node, "function") if node.type == "call_expression" else ""
    if callee.endswith(".forEach"):
        return node.child_by_field_name("function")
    return node.child_by_field_name("arguments") if callee.endswith((".each", ".for")) else None


def _first_column(row: Node) -> Words:
    first = takewhile(lambda token: token != b",", syntax.tokens(row))
    return tuple(token.decode(errors="replace").strip("'\"`") for token in first)
