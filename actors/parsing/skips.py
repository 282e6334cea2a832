"""The skips in a file of tests that depend on no condition, and the edits that remove them.

A mark that expects a failure, such as `xfail`, counts as a skip.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from . import syntax
from .outlines import field_of, text_of

_HINT = re.compile(
    rb"(?i)skip|ignore|disabled|\.only\b|todo|runIf|\bx(it|test|describe|context)\b"
    rb"|xfail|expectedFailure|\.fail(s|ing)\b"
)
_TRUE = re.compile(r"""(["']?)([Tt]rue|[1-9]\d*|not False|!false|(\d+) *===? *\3)\1|True or .*""")
_FALSE = re.compile(r"[Ff]alse|0|None|not True|!true|False and .*")
_BRANCHES = {
    *("if_statement", "conditional_expression", "ternary_expression", "binary_expression"),
    *("except_clause", "catch_clause", "else_clause", "elif_clause", "case_clause"),
    *("switch_statement", "expression_switch_statement", "type_switch_statement"),
}
_BODIES = ("block", "statement_block", "statement_list")
_SCRIPT_FUNCTIONS = ("arrow_function", "function_expression")
_SCRIPT_TEST = re.compile(r"x?(it|test|specify|describe|suite|context)(\.\w+)*|t\.test")
_PYTHON_SKIP = re.compile(
    r"""((\S*pytest\W*\.)?(skip|xfail)|self\.skipTest)\(|raise \S*(SkipTest|skip\.Exception)\b"""
)
_PYTHON_SET_UP = re.compile(r"setUp(Class|Module)?|setup_(method|class|function|module)")


@dataclass(frozen=True)
class Skip:
    """A mark, an option or a call that skips tests."""

    start: int
    end: int
    scope: Node  # The row, test, group or file that it skips.
    replacement: bytes = b""
    is_of_a_row: bool = False
    inverts: bool = False  # The runner reports the test's failure as a pass.

    def covers(self, node: Node) -> bool:
        return self.scope.start_byte < node.end_byte and node.start_byte < self.scope.end_byte


def skips_in(path: str, data: bytes) -> list[Skip]:
    """Return a file's unconditional skips. A file in an unknown language has none."""
    grammar = syntax.any_grammar_of(path)
    root = syntax.parse_within_limits(grammar, data) if grammar and _HINT.search(data) else None
    if not root:
        return []
    readers = {"py": _in_python, "go": _in_go, "rs": _in_rust, "java": _in_java}
    return list(readers.get(path.rpartition(".")[2], _in_script)(root))


def without_skips(data: bytes, skips: Iterable[Skip]) -> bytes:
    """Return `data` without `skips`. Every line keeps its number."""
    edits: list[syntax.Edit] = []
    for skip in sorted(skips, key=lambda skip: skip.start):
        if not edits or edits[-1][1] <= skip.start:
            lines = data.count(b"\n", skip.start, skip.end) - skip.replacement.count(b"\n")
            edits.append((skip.start, skip.end, skip.replacement + b"\n" * lines))
    return syntax.edited(data, edits)


# In any language.


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def _parts(node: Node | None) -> list[Node]:
    return [part for part in node.named_children if "comment" not in part.type] if node else []


def _arguments(call: Node) -> list[Node]:
    return _parts(call.child_by_field_name("arguments"))


def _always_holds(branch: Node) -> bool:
    return bool(_TRUE.fullmatch(field_of(branch, "condition").strip("()")))


def _is_conditional(node: Node) -> bool:
    return any(each.type in _BRANCHES and not _always_holds(each) for each in _ancestors(node))


def _always_run_by(statement: Node) -> Node | None:
    """Return the function or the file that cannot end without coming to `statement`."""
    if _is_conditional(statement):
        return None
    holder = next(n for n in _ancestors(statement) if n.type not in (*_BODIES, "if_statement"))
    earlier = syntax.walk(
        holder,
        lambda node: node == holder or not re.search("function|func_literal", node.type),
    )
    exits = (node for node in earlier if node.type == "return_statement")
    return None if any(node.end_byte <= statement.start_byte for node in exits) else holder


def _with_return(statement: Node) -> int:
    """Return the end of a call that skips, or of a bare `return` after it."""
    after = statement.next_named_sibling
    is_bare = after and after.type == "return_statement" and not _parts(after)
    return after.end_byte if after and is_bare else statement.end_byte


def _with_comma(item: Node) -> int:
    after = item.next_sibling
    return after.end_byte if after and after.type == "," else item.end_byte


# Python.


def _in_python(root: Node) -> Iterator[Skip]:
    aliases: set[str] = set()
    for node in syntax.walk(root):
        if node.type == "decorator" and node.parent:
            if _is_python_mark(_parts(node)[0], aliases) and not _is_conditional(node):
                yield Skip(node.start_byte, node.end_byte, node.parent)
        elif node.type == "keyword_argument" and field_of(node, "name") == "marks":
            row = next(each for each in _ancestors(node) if each.type != "argument_list")
            yield from _python_marks(node.child_by_field_name("value"), row, aliases)
        elif node.type == "assignment" and (value := node.child_by_field_name("right")):
            name = field_of(node, "left")
            if name == "pytestmark":
                yield from _python_marks(value, _class_or_module(node), aliases)
            elif _is_python_mark(value, aliases) and not _is_conditional(node):
                aliases.add(name)
            else:
                aliases.discard(name)
        elif node.type in ("expression_statement", "raise_statement"):
            yield from _python_call(node)


def _python_marks(value: Node | None, scope: Node, aliases: set[str]) -> Iterator[Skip]:
    """Yield the skips in `value`, which is one mark or a list of them."""
    if not value or _is_conditional(value):
        return
    is_of_a_row = scope.type == "call"
    if _is_python_mark(value, aliases):
        yield Skip(value.start_byte, value.end_byte, scope, b"[]", is_of_a_row)
    for item in _parts(value) if value.type in ("list", "tuple") else ():
        if _is_python_mark(item, aliases):
            yield Skip(item.start_byte, _with_comma(item), scope, b"", is_of_a_row)


def _is_python_mark(node: Node, aliases: set[str]) -> bool:
    callee = field_of(node, "function") if node.type == "call" else text_of(node)
    if node.type not in ("call", "attribute", "identifier"):
        return False
    owner, _, name = callee.rpartition(".")
    arguments = _arguments(node)
    conditions = [
        field_of(each, "value") if each.type == "keyword_argument" else text_of(each)
        for each in arguments
        if each.type != "keyword_argument" or field_of(each, "name") == "condition"
    ]
    if name == "expectedFailure" or (name == "xfail" and owner.endswith("mark")):
        return True  # Whether its condition holds shows in the test's result.
    if name == "skip" and not owner:
        return all(each.type in ("string", "keyword_argument") for each in arguments)
    if name == "skip":
        return owner.endswith("mark") or "unittest" in owner
    if name in ("skipif", "skipIf") and node.type == "call":
        return not conditions or bool(_TRUE.fullmatch(conditions[0]))
    if name == "skipUnless" and conditions:
        return bool(_FALSE.fullmatch(conditions[0]))
    return text_of(node) in aliases


def _python_call(statement: Node) -> Iterator[Skip]:
    scope = _always_run_by(statement) if _PYTHON_SKIP.match(text_of(statement)) else None
    if not scope:
        return
    name = field_of(scope, "name")
    if _PYTHON_SET_UP.fullmatch(name):
        scope = _class_or_module(scope)
    elif scope.type != "module" and not name.startswith("test"):
        return  # A helper may be called under a condition.
    yield Skip(statement.start_byte, _with_return(statement), scope, b"pass")


def _class_or_module(node: Node) -> Node:
    return next(n for n in _ancestors(node) if n.type == "class_definition" or not n.parent)


# Go, Rust and Java.


def _in_go(root: Node) -> Iterator[Skip]:
    for node in syntax.walk(root):
        if node.type == "comment" and re.fullmatch(r"//(go:| \+)build ignore\s*", text_of(node)):
            yield Skip(node.start_byte, node.end_byte, root)
        elif node.type == "keyed_element" and re.fullmatch(r"[Ss]kip:\s*true", text_of(node)):
            yield Skip(node.start_byte, _with_comma(node), node.parent or node, is_of_a_row=True)
        elif node.type == "expression_statement":
            call = re.match(r"(\w+)(\.T\(\))?\.Skip(f|Now)?\(", text_of(node))
            test = _always_run_by(node) if call else None
            if call and test and _is_go_test(test) and (call[2] or call[1] == _parameter(test)):
                # Its arguments may be all that uses an import.
                never = b"if false { %s }" % (node.text or b"")
                yield Skip(node.start_byte, _with_return(node), test, never)


def _is_go_test(function: Node) -> bool:
    return function.type == "func_literal" or field_of(function, "name").startswith(
        ("Test", "Fuzz")
    )


def _parameter(function: Node) -> str:
    """Return the name of a function's first parameter."""
    written = field_of(function, "parameters") or field_of(function, "parameter")
    name = re.search(r"\w+", written)
    return name[0] if name else ""


def _in_rust(root: Node) -> Iterator[Skip]:
    for node in syntax.walk(root):
        if node.type == "attribute_item" and re.match(r"#\[\s*ignore\b", text_of(node)):
            test = node
            while test.type != "function_item" and test.next_named_sibling:
                test = test.next_named_sibling
            yield Skip(node.start_byte, node.end_byte, test)


def _in_java(root: Node) -> Iterator[Skip]:
    for node in syntax.walk(root):
        is_annotation = node.type in ("annotation", "marker_annotation")
        if is_annotation and field_of(node, "name").rpartition(".")[2] in ("Disabled", "Ignore"):
            scope = next(each for each in _ancestors(node) if each.type != "modifiers")
            yield Skip(node.start_byte, node.end_byte, scope)


# JavaScript and TypeScript.


def _in_script(root: Node) -> Iterator[Skip]:
    for call in syntax.walk(root):
        arguments = _arguments(call) if call.type == "call_expression" else []
        bodies = [each for each in arguments[1:] if each.type in _SCRIPT_FUNCTIONS]
        is_a_test = bodies and _SCRIPT_TEST.fullmatch(re.split(r"[(`]", text_of(call))[0].strip())
        if is_a_test and not _is_conditional(call):
            yield from _script_modifiers(call, root)
            yield from _script_options(call)
            yield from _script_calls(call, bodies[0])


def _script_modifiers(call: Node, root: Node) -> Iterator[Skip]:
    """Yield the skips in what is called, as in `xit` and `it.skip.each(rows)`."""
    node = call.child_by_field_name("function")
    while node:
        inner = node.child_by_field_name("object") or node.child_by_field_name("function")
        name = field_of(node, "property")
        if node.type == "identifier" and text_of(node).startswith("x"):
            yield Skip(node.start_byte, node.end_byte, call, (node.text or b"")[1:])
        elif inner and name in ("skip", "todo", "only"):
            yield Skip(inner.end_byte, node.end_byte, root if name == "only" else call)
        elif inner and name in ("fails", "failing"):
            yield Skip(inner.end_byte, node.end_byte, call, inverts=True)
        elif inner and (owner := inner.child_by_field_name("object")) and _arguments(node):
            constant = {"skipIf": _TRUE, "runIf": _FALSE}.get(field_of(inner, "property"))
            if constant and constant.fullmatch(text_of(_arguments(node)[0])):
                yield Skip(owner.end_byte, node.end_byte, call)
        node = inner


def _script_options(call: Node) -> Iterator[Skip]:
    for options in _arguments(call):
        for pair in _parts(options) if options.type == "object" else ():
            value = pair.child_by_field_name("value")
            is_on = value and (value.type == "string" or _TRUE.fullmatch(text_of(value)))
            if is_on and field_of(pair, "key").strip("'\"") in ("skip", "todo"):
                whole = options if len(_parts(options)) == 1 else pair
                yield Skip(whole.start_byte, _with_comma(whole), call)


def _script_calls(call: Node, body: Node) -> Iterator[Skip]:
    own = re.compile(rf"""(return )?(this|{_parameter(body)})\.(skip|todo)\(\s*["'`)]""")
    for statement in syntax.walk(body, lambda n: n == body or n.type not in _SCRIPT_FUNCTIONS):
        is_a_skip = statement.type.endswith("_statement") and own.match(text_of(statement))
        if is_a_skip and _always_run_by(statement) == body:
            yield Skip(statement.start_byte, _with_return(statement), call, b";")
