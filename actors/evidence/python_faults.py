"""The statements on a Python file's changed lines, and small deliberate faults in them."""

import ast
import copy
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Any

from .faults import Fault, describe

_PAIRS: list[tuple[type[ast.AST], type[ast.AST]]] = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Add),
    (ast.Div, ast.Mult),
    (ast.FloorDiv, ast.Mult),
    (ast.Mod, ast.FloorDiv),
    (ast.Pow, ast.Mult),
    (ast.BitAnd, ast.BitOr),
    (ast.LShift, ast.RShift),
    (ast.And, ast.Or),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
]
_SWAPS: dict[type[ast.AST], Any] = {new: old for old, new in _PAIRS} | dict(_PAIRS)
# Changing these changes no behaviour that a spec would settle.
_LEFT_ALONE = ("annotation", "returns", "type_params", "decorator_list", "exc", "msg", "pattern")


def head_lines(statement: ast.stmt) -> range:
    """Return the numbers of a statement's lines, without those of any body that it has."""
    body = [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.stmt)]
    if isinstance(statement, ast.Match):
        last = statement.subject.end_lineno
    elif body:
        last = min(node.lineno for node in body) - 1
    else:
        last = statement.end_lineno
    return range(statement.lineno, max(last or 0, statement.lineno) + 1)


def statements(module: ast.Module, changed: Collection[int]) -> list[ast.stmt]:
    """Return the statements that do something, and that lie on the lines `changed`."""
    return [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.stmt) and not _does_nothing(node)
        if any(line in changed for line in head_lines(node))
    ]


def _does_nothing(node: ast.stmt) -> bool:
    only_declares = isinstance(node, ast.AnnAssign) and node.value is None
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return only_declares or is_constant or isinstance(node, ast.Global | ast.Nonlocal)


def line_starts(source: bytes) -> list[int]:
    return [0, *accumulate(map(len, source.splitlines(keepends=True)))]


def faults(statement: ast.stmt, changed: Collection[int], starts: Sequence[int]) -> Iterator[Fault]:
    """Yield the faults that could be planted in `statement`, on the lines `changed`.

    `starts` are the file's `line_starts`.
    """
    for node in _alterable_nodes(statement):
        if node.lineno in changed:
            yield from (_fault(node, text, starts) for text in _variants(node))
    if isinstance(statement, ast.If):
        yield _fault(statement.test, f"not ({ast.unparse(statement.test)})", starts)


def _fault(node: ast.expr | ast.stmt, text: str, starts: Sequence[int]) -> Fault:
    return Fault(
        line=node.lineno,
        start=starts[node.lineno - 1] + node.col_offset,
        end=starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0),
        text=(f"({text})" if isinstance(node, ast.expr) else text).encode(),
        description=describe(ast.unparse(node), text),
    )


def _alterable_nodes(statement: ast.stmt) -> Iterator[ast.expr | ast.stmt]:
    """Yield `statement` and its expressions, without the statements of its body."""
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, ast.expr | ast.stmt):
            yield node
        if isinstance(node, ast.JoinedStr):  # Older Pythons misplace what is inside.
            continue
        left_alone = [getattr(node, name, None) for name in _LEFT_ALONE]
        left_alone += getattr(node, "decorator_list", [])
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt) and child not in left_alone:
                pending.append(child)


def _variants(node: ast.expr | ast.stmt) -> Iterator[str]:
    """Yield the source of each wrong form that `node` could take."""
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign() if type(node.op) in _SWAPS:
            swapped = copy.copy(node)
            swapped.op = _SWAPS[type(node.op)]()
            yield ast.unparse(swapped)
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                others = [*ops[:index], _SWAPS[type(op)](), *ops[index + 1 :]]
                yield ast.unparse(ast.Compare(node.left, others, node.comparators))
        case ast.UnaryOp(op=ast.Not() | ast.USub()):
            yield ast.unparse(node.operand)
        case ast.Constant(value=bool() as value):
            yield repr(not value)
        case ast.Constant(value=int() | float() as value):
            yield repr(value + 1)
        case ast.Constant(value=str() as value):
            yield repr(f"X{value}")
        case ast.Return(value=value) if value and not isinstance(value, ast.Constant):
            yield "return None"
        case ast.Raise() | ast.Break() | ast.Continue() | ast.Expr(value=ast.Call()):
            yield "pass"
        case _:
            pass
