"""Reading source that a model wrote, which may be anything."""

import ast
import re
import warnings

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.store import Store
from ...storage.text import path_text
from ..settings.parsers import python_module
from . import syntax

Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse(source: str | bytes) -> ast.Module:
    """Parse Python. Whatever is wrong with it, only SyntaxError is raised."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return python_module(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from error


def parse_or_empty(source: bytes | None) -> ast.Module:
    """Parse Python. An empty module stands for one that does not parse."""
    try:
        return parse(source or b"")
    except SyntaxError:
        return ast.Module([], [])


def without_comments(source: bytes) -> object:
    """Return Python in a form that comments, docstrings and layout make no difference to."""
    try:
        module = parse(source)
        for node in ast.walk(module):
            if isinstance(node, ast.Module | ast.ClassDef | Function):
                node.body = [statement for statement in node.body if not _is_text(statement)]
        return ast.dump(module)
    except (SyntaxError, RecursionError):
        return source


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def changes_code(store: Store, change: Change) -> bool:
    """Whether a change to a file goes beyond its comments and its layout."""
    old = trees.leaf(change.old)
    new = trees.leaf(change.new)
    if not old or not new or old.kind != new.kind or max(old.size, new.size) > trees.CHUNK:
        return True
    before = trees.content(store, old)
    after = trees.content(store, new)
    if change.path.endswith((b".py", b".pyi")):
        return without_comments(before) != without_comments(after)
    if grammar := syntax.grammar_of(path_text(change.path)):
        tokens_before = syntax.tokens(syntax.parse(grammar, before))
        return tokens_before != syntax.tokens(syntax.parse(grammar, after))
    comment = re.compile(rb"(?m)(^|\s)(#|//|--)\s.*|/\*[\s\S]*?\*/")
    return comment.sub(b"", before).split() != comment.sub(b"", after).split()


def bound_names(node: ast.AST) -> set[str]:
    """Return the names that a statement gives a meaning in its own scope."""
    names = set[str]()
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    return names


def depth(root: ast.AST) -> int:
    count = 0
    level = [root]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        count += 1
    return count
