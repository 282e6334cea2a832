"""Reading Python source that a model wrote, which may be anything."""

import ast
import warnings

Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse(source: str | bytes) -> ast.Module:
    """Raises only SyntaxError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "too deeply nested") from error


def parsed(source: bytes | None) -> ast.Module:
    """An empty module stands for one that does not parse."""
    try:
        return parse(source or b"")
    except SyntaxError:
        return ast.Module([], [])


def functions(node: ast.Module | ast.ClassDef, prefix: str = "") -> dict[str, Function]:
    """Functions and methods, named as pytest names them."""
    found: dict[str, Function] = {}
    for child in node.body:
        if isinstance(child, Function):
            found[prefix + child.name] = child
        elif isinstance(child, ast.ClassDef):
            found |= functions(child, f"{prefix}{child.name}::")
    return found


def bound(node: ast.AST) -> set[str]:
    """The names that a statement gives a meaning in its own scope."""
    names, pending = set[str](), [node]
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
    count, level = 0, [root]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        count += 1
    return count
