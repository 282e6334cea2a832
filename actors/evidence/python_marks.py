"""Marking the changed statements in a copy of a Python file. Every line keeps its number.

Unlike a tracer, marks cost next to nothing, leave coverage tools alone, and work in the programs
that a test starts.
"""

import ast
from typing import NamedTuple

from ..parsing import source, syntax
from ..parsing.syntax import Edit
from ..verdicts.runners.inside.exchange import MARK_MADE
from ..verdicts.runners.observing import MARK_PATH
from . import python_faults
from .faults import ChangedFile

# It makes its file once. Tests mock `os`, but hardly `posix`. 65 is O_WRONLY | O_CREAT.
_MARK = (
    "('{made}{n}' in __import__('sys').__dict__ or __import__('sys').__dict__.setdefault("
    "'{made}{n}', __import__('posix').close(__import__('posix').open({path} + '{n}', 65))))"
)
_DECLARES = ast.Import | ast.ImportFrom | ast.ClassDef | ast.Try | ast.TryStar | source.Function


class MarkedFile(NamedTuple):
    data: bytes
    statements: list[ast.stmt]  # In the order of their marks' numbers.
    in_functions: set[ast.stmt]


def marked(file: ChangedFile, first: int) -> MarkedFile:
    """Mark each changed statement that does more than declare. They are numbered from `first`."""
    module = source.parse_or_empty(file.data)
    changed = python_faults.statements(module, file.added_lines)
    wanted = set(filter(_can_mark, changed))
    for function in changed:  # A changed signature has run once its function has.
        if isinstance(function, source.Function) and wanted.isdisjoint(ast.walk(function)):
            body = python_faults.statements(ast.Module(function.body, []), range(1, 1 << 30))
            wanted.update([*filter(_can_mark, body)][:1])
    statements = sorted(wanted, key=lambda node: (node.lineno, node.col_offset))
    starts = python_faults.line_starts(file.data)
    edits: list[Edit] = []
    for number, statement in enumerate(statements, first):
        mark = _MARK.format(n=number, made=MARK_MADE, path=MARK_PATH)
        head = _head(statement)
        start = starts[(head or statement).lineno - 1] + (head or statement).col_offset
        if head:
            end = starts[(head.end_lineno or 1) - 1] + (head.end_col_offset or 0)
            edits += [(start, start, f" ({mark}, (".encode()), (end, end, b"))[1]")]
        else:
            edits.append((start, start, f"{mark}; ".encode()))
    data = syntax.edited(file.data, edits)
    if not source.parse_or_empty(data).body:
        return MarkedFile(file.data, [], set())
    functions = (node for node in ast.walk(module) if isinstance(node, source.Function))
    inner = {node for function in functions for node in ast.walk(function)}
    return MarkedFile(data, statements, wanted & inner)


def _can_mark(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        return not (isinstance(target, ast.Name) and target.id.endswith("__"))  # As `__all__` is.
    return not isinstance(statement, _DECLARES)


def _head(statement: ast.stmt) -> ast.expr | None:
    """Return the expression that a statement with a body starts by working out."""
    match statement:
        case ast.If() | ast.While():
            return statement.test
        case ast.For() | ast.AsyncFor():
            return statement.iter
        case ast.With() | ast.AsyncWith():
            return statement.items[0].context_expr
        case ast.Match():
            return statement.subject
        case _:
            return None
