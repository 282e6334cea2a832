"""Choosing the reader for a source file, by its language."""

from . import go, javascript, python, rust, syntax
from .outlines import Outline

SUFFIXES = (".py", ".go", ".rs", *javascript.SUFFIXES)


def outline(path: str, data: bytes) -> Outline:
    grammar = syntax.grammar_of(path)
    if not grammar:
        return python.outline(data)
    read = {"go": go.outline, "rs": rust.outline}.get(path.rpartition(".")[2], javascript.outline)
    root = syntax.parse(grammar, data)
    result = read(root)
    if root.has_error:
        result.importable = None
    return result
