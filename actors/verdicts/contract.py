"""The interface contract: signatures with no logic, and the stubs made from them."""

import ast
import posixpath
import textwrap

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ..agents.control_tools.reports import Module
from ..parsing import java, source, syntax
from ..settings.runner_profiles import RunnerProfile

MAX_DEPTH = 100  # Writing Python out is recursive.


def tidy(module: Module, profile: RunnerProfile) -> Module:
    """Return `module` with a plain path, and with every function's body taken out."""
    path = posixpath.normpath(module.path.strip())
    if path.startswith("/") or {"..", ".git"} & set(path.split("/")) or not path.isprintable():
        raise Error(f"The contract's path {module.path!r} must be relative to the repository.")
    endings = (*profile.sources, ".pyi") if ".py" in profile.sources else profile.sources
    if not path.endswith(endings) or max(map(len, path.encode().split(b"/"))) > 255:
        kinds = " or ".join(profile.sources[:4])
        raise Error(f"The contract's path {module.path!r} must name a {kinds} file.")
    try:
        if grammar := syntax.grammar_of(path):
            return Module(path, syntax.without_logic(grammar, textwrap.dedent(module.signatures)))
        if path.endswith(".java"):
            return Module(path, java.without_logic(textwrap.dedent(module.signatures)))
    except SyntaxError as error:
        raise Error(f"The contract for {path} is wrong {error.msg}.", profile.for_pm) from error
    return _tidy_python(path, module) if is_python(path) else Module(path, module.signatures)


def is_python(path: str) -> bool:
    return path.endswith((".py", ".pyi"))


def _tidy_python(path: str, module: Module) -> Module:
    try:
        tree = source.parse(_complete_signature(textwrap.dedent(module.signatures)))
    except SyntaxError as error:
        raise Error(
            f"The contract for {path} is not Python ({error.msg}).",
            "Write each signature like this: def name(argument: int) -> str: ...",
        ) from error
    if not source.bound_names(tree):
        raise Error(
            f"The contract for {path} defines nothing.",
            "Write each signature like this: def name(argument: int) -> str: ...",
        )
    tree = _with_bodies(tree, "...")
    if source.depth(tree) > MAX_DEPTH:
        raise Error(f"The contract for {path} is nested more than {MAX_DEPTH} deep.")
    try:
        return Module(path, ast.unparse(tree))
    except ValueError as error:
        raise Error(f"The contract for {path} cannot be written out: {error}.") from error


def _complete_signature(text: str) -> str:
    """Add the `: ...` to a lone signature, which means the same without it."""
    line = text.strip()
    if "\n" in line or not line.startswith(("def ", "async def ")):
        return text
    for ending in ("", " ...", ": ..."):
        if source.parse_or_empty((line + ending).encode()).body:
            return line + ending
    return text


def _with_bodies(tree: ast.Module, body: str) -> ast.Module:
    """Keep only the declarations of `tree`, and give every function this `body`."""
    declaring = source.Function | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign
    tree.body = [node for node in tree.body if isinstance(node, declaring | ast.AnnAssign)]
    for node in ast.walk(tree):
        if isinstance(node, source.Function):
            kept = node.body[:1] if ast.get_docstring(node) else []
            node.body = kept + source.parse(body).body
    return tree


def with_stubs(store: Store, tree: str, contract: list[Module]) -> str:
    """Return `tree` with a stub for each name that the contract adds. What exists stays."""
    for module in contract:
        path = module.path.encode()
        entry = trees.lookup(store, tree, path)
        if entry and entry.kind in ("dir", "link"):
            continue
        present = trees.read(store, tree, path) or b""
        if grammar := syntax.grammar_of(module.path):
            joined = syntax.add_stubs(grammar, present, module.signatures.encode())
        elif module.path.endswith(".java"):
            joined = java.add_stubs(present, module.signatures.encode())
        else:
            joined = (
                _add_python_stubs(present, module.signatures) if is_python(module.path) else present
            )
        if joined.strip() != present.strip():
            tree = trees.update(store, tree, {path: trees.put_bytes(store, joined)})
    return tree


def _add_python_stubs(present: bytes, signatures: str) -> bytes:
    known = source.bound_names(source.parse_or_empty(present))
    stubs = _with_bodies(source.parse(signatures), "raise NotImplementedError")
    stubs.body = [
        node
        for node in stubs.body
        if source.bound_names(node) - known and getattr(node, "module", "") != "__future__"
    ]
    return (
        b"\n\n".join(filter(None, [present, ast.unparse(_quote_annotations(stubs)).encode()]))
        + b"\n"
    )


def _quote_annotations(tree: ast.Module) -> ast.Module:
    """Quote the annotations, since a contract need not import the types that it names."""
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            if isinstance(annotation := getattr(node, field, None), ast.expr):
                setattr(node, field, ast.Constant(ast.unparse(annotation)))
    return tree


def imports(contract: list[Module]) -> list[str]:
    """Return the lines with which a test would usually import what the contract defines."""
    lines: list[str] = []
    for module in (module for module in contract if is_python(module.path)):
        name = module.path.removeprefix("src/").rpartition(".")[0].removesuffix("/__init__")
        body = source.parse_or_empty(module.signatures.encode()).body
        names = [node.name for node in body if isinstance(node, source.Function | ast.ClassDef)]
        if names and all(map(str.isidentifier, name.split("/"))):
            lines.append(f"from {name.replace('/', '.')} import {', '.join(names)}")
    return lines
