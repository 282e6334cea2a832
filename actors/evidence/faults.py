"""The statements on a file's changed lines, and small deliberate faults in them."""

import ast
import copy
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ...storage.text import headline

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
_UNSEEN = ("annotation", "returns", "type_params", "decorator_list", "exc", "msg", "pattern")


@dataclass(frozen=True)
class Fault:
    node: ast.expr | ast.stmt
    statement: ast.stmt
    text: str  # What takes the node's place.

    def __str__(self) -> str:
        return f"`{headline(ast.unparse(self.node), 60)}` as `{headline(self.text, 60)}`"

    def planted(self, source: bytes) -> bytes:
        node, lines = self.node, source.splitlines(keepends=True)
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: (node.end_lineno or 1) - 1])) + (node.end_col_offset or 0)
        text = f"({self.text})" if isinstance(node, ast.expr) else self.text
        return source[:start] + text.encode() + source[end:]


def own_lines(statement: ast.stmt) -> range:
    """Of a compound statement, only its head."""
    inner = (n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.stmt))
    body = min((n.lineno for n in inner), default=(statement.end_lineno or 0) + 1)
    last = statement.subject.end_lineno if isinstance(statement, ast.Match) else body - 1
    return range(statement.lineno, max(last or 0, statement.lineno) + 1)


def statements(module: ast.Module, changed: Collection[int]) -> list[ast.stmt]:
    found = (n for n in ast.walk(module) if isinstance(n, ast.stmt) and not _is_inert(n))
    return [node for node in found if any(line in changed for line in own_lines(node))]


def _is_inert(node: ast.stmt) -> bool:
    declares = isinstance(node, ast.AnnAssign) and node.value is None
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return declares or constant or isinstance(node, ast.Global | ast.Nonlocal)


def faults(statement: ast.stmt, changed: Collection[int]) -> Iterator[Fault]:
    for node in _within(statement):
        if node.lineno in changed:
            yield from (Fault(node, statement, text) for text in _variants(node))
    if isinstance(statement, ast.If):
        yield Fault(statement.test, statement, f"not ({ast.unparse(statement.test)})")


def _within(root: ast.stmt) -> Iterator[ast.expr | ast.stmt]:
    pending: list[ast.AST] = [root]
    for node in pending:
        if isinstance(node, ast.expr | ast.stmt):
            yield node
        if not isinstance(node, ast.JoinedStr):  # Older Pythons misplace what is inside.
            unseen = [getattr(node, name, None) for name in _UNSEEN]
            unseen += getattr(node, "decorator_list", [])
            children = (c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.stmt))
            pending += [child for child in children if child not in unseen]


def _variants(node: ast.expr | ast.stmt) -> Iterator[str]:
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign() if type(node.op) in _SWAPS:
            (swapped := copy.copy(node)).op = _SWAPS[type(node.op)]()
            yield ast.unparse(swapped)
        case ast.Compare(ops=ops):
            for place, op in enumerate(ops):
                others = [*ops[:place], _SWAPS[type(op)](), *ops[place + 1 :]]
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
