"""Parsing with tree-sitter, and contracts by it: taking bodies out, and laying stubs."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import tree_sitter
import tree_sitter_go
import tree_sitter_java
import tree_sitter_python
import tree_sitter_rust
import tree_sitter_typescript
from tree_sitter import Node

from ...storage.text import headline

MAX_SOURCE = 1 << 20


@dataclass(frozen=True)
class Grammar:
    load: Callable[[], object]
    stub: bytes  # A body.
    typed: bool = False  # A test builds only if the signatures that it calls are there.


_THROW = b'{ throw new Error("not implemented"); }'
# The TSX grammar reads JavaScript too. Only plain TypeScript has `<T>value` casts.
_SCRIPT = Grammar(tree_sitter_typescript.language_tsx, _THROW)
_TYPESCRIPT = Grammar(tree_sitter_typescript.language_typescript, _THROW)
RUST = Grammar(tree_sitter_rust.language, b"{ unimplemented!() }", typed=True)
_GRAMMARS = {
    **dict.fromkeys(("js", "jsx", "mjs", "cjs", "tsx"), _SCRIPT),
    **dict.fromkeys(("ts", "mts", "cts"), _TYPESCRIPT),
    "go": Grammar(tree_sitter_go.language, b'{ panic("not implemented") }', typed=True),
    "rs": RUST,
}
_FUNCTIONS = {
    *("function_declaration", "generator_function_declaration", "function_signature"),
    *("function_expression", "arrow_function", "method_definition", "method_signature"),
    *("method_declaration", "func_literal", "function_item", "function_signature_item"),
}
_ABSTRACT = {"interface_declaration", "type_alias_declaration", "trait_item", "foreign_mod_item"}
_HEADING = {"package_clause", "import_declaration"}  # Go allows these only at the top.
Edit = tuple[int, int, bytes]  # The start and end of some bytes, and what replaces them.


def grammar_of(path: str) -> Grammar | None:
    return _GRAMMARS.get(path.rpartition(".")[2])


PYTHON = Grammar(tree_sitter_python.language, b"...")
JAVA = Grammar(
    tree_sitter_java.language, b'{ throw new UnsupportedOperationException("not implemented"); }'
)


def any_grammar_of(path: str) -> Grammar | None:
    """Return a file's grammar, even in a language whose contracts are not made with one."""
    others = {"py": PYTHON, "pyi": PYTHON, "java": JAVA}
    return grammar_of(path) or others.get(path.rpartition(".")[2])


@functools.cache
def language(grammar: Grammar) -> tree_sitter.Language:
    return tree_sitter.Language(grammar.load())


def parse(grammar: Grammar, data: bytes) -> Node:
    return tree_sitter.Parser(language(grammar)).parse(data).root_node


def timer_for(data: bytes) -> Callable[[], bool]:
    """Return a function that says whether this thread has used more CPU than `data` deserves.

    Sound code takes a tenth of that. Code with many errors could take minutes.
    """
    deadline = time.thread_time() + 0.1 + 3 * len(data) / MAX_SOURCE
    return lambda: time.thread_time() > deadline


def parse_within_limits(grammar: Grammar, data: bytes) -> Node | None:
    """Parse a file that may hold anything. Return None if it is too large or takes too long."""
    if len(data) > MAX_SOURCE:
        return None
    is_late = timer_for(data)

    def gives_up(_: int, has_error: bool) -> bool:
        return has_error and is_late()

    parser = tree_sitter.Parser(language(grammar))
    try:
        tree = parser.parse(lambda at, _: data[at : at + 4096], progress_callback=gives_up)
    except ValueError:
        return None
    return tree.root_node


def walk(root: Node, into: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Yield the named nodes in the order of the source, entering those that `into` accepts."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if into(node):
            pending += reversed(node.named_children)


def tokens(root: Node, keep: Callable[[Node], bool] = lambda _: True) -> list[bytes]:
    """Return the source without its comments and its layout."""
    leaves: list[bytes] = []
    pending = [root]
    while pending:
        node = pending.pop()
        if "comment" in node.type or not keep(node):
            continue
        if node.children and "string" not in node.type:
            pending += reversed(node.children)
        else:
            leaves.append(_text(node))
    return leaves


def without_logic(grammar: Grammar, text: str) -> str:
    """Return `text` with a stub for every function's body. Raises SyntaxError."""
    data = text.strip().encode() + b"\n"
    root = parse(grammar, data)
    if root.has_error:
        data = data.strip() + b";\n"
        completed = parse(grammar, data)
        if completed.has_error:
            wrong = next((node for node in walk(root) if node.is_error), root)
            raise SyntaxError(f"near `{headline(_text(wrong).decode(errors='replace'), 80)}`")
        root = completed
    edits: list[Edit] = []
    for node in walk(root, lambda node: node.type not in _FUNCTIONS | _ABSTRACT):
        if node.type in _FUNCTIONS and (body := node.child_by_field_name("body")):
            edits.append((body.start_byte, body.end_byte, grammar.stub))
        elif node.type in _FUNCTIONS:
            end = node.start_byte + len(_text(node).removesuffix(b";"))
            edits.append((end, node.end_byte, b" " + grammar.stub))
    return edited(data, edits).decode().strip()


def add_stubs(grammar: Grammar, present: bytes, stubs: bytes) -> bytes:
    """Return `present` with what `stubs` add. What exists stays, unless its signature changes."""
    if not present:
        return stubs + b"\n"
    known = dict(_declared(parse(grammar, present)))
    edits: list[Edit] = []
    added = [b""]
    for name, node in _declared(parse(grammar, stubs)):
        if (old := known.get(name)) is None:
            block = node.parent and node.parent.parent
            wrapped = _signature(block) + b" {%s}" % _text(node) if block else _text(node)
            added.append(wrapped)
        elif grammar.typed and _signature(old).split() != _signature(node).split():
            edits.append((old.start_byte, old.end_byte, _text(node)))
    return edited(present, edits) + b"\n\n".join(added) + b"\n"


def _declared(root: Node) -> Iterator[tuple[bytes, Node]]:
    """Yield the top-level statements, and the members of Rust's `impl` blocks, by name."""
    for node in root.named_children:
        if node.type == "impl_item" and (body := node.child_by_field_name("body")):
            owner = b"".join(_signature(node).split())
            yield from ((owner + name, member) for name, member in _declared(body))
        elif node.type not in _HEADING and "comment" not in node.type:
            names = (inner.child_by_field_name("name") for inner in walk(node))
            receiver = _text(node.child_by_field_name("receiver")).split()[-1:]
            if name := next(filter(None, names), None):
                yield b"".join(receiver).strip(b"(*)") + b"." + _text(name), node


def _signature(node: Node) -> bytes:
    body = node.type in _FUNCTIONS | {"impl_item"} and node.child_by_field_name("body")
    return _text(node)[: body.start_byte - node.start_byte] if body else _text(node)


def _text(node: Node | None) -> bytes:
    return (node and node.text) or b""


def edited(data: bytes, edits: list[Edit]) -> bytes:
    pieces = list[bytes]()
    at = 0
    for start, end, text in sorted(edits):
        pieces += [data[at:start], text]
        at = end
    return b"".join([*pieces, data[at:]])
