"""The faults that could be planted on a file's changed lines, as tree-sitter reads them."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from ..parsing.outlines import field_of, text_of
from .faults import SHOWN, Fault, describe
from .languages import Language
from .statements import ChangedCode, Place, line_of

_OPERATIONS = (
    *("binary_expression", "augmented_assignment_expression", "update_expression"),
    *("assignment_statement", "inc_statement", "dec_statement", "compound_assignment_expr"),
)
_NUMBERS = ("number", "int_literal", "integer_literal", "float_literal")
_STRINGS = ("string", "template_string", "interpreted_string_literal", "string_literal")
_FUNCTIONS = ("function_declaration", "method_declaration", "func_literal")
_DECIMAL = re.compile(r"(0|[1-9]\d{0,14})((?:\.\d+)?(?:_?[iuf]\w+|n)?)")


def faults(code: ChangedCode, place: Place) -> Iterator[Fault]:
    """Yield the faults that alter the node at `place`."""
    node = place.node
    parent = place.parent
    language = code.language
    if parent is None or line_of(node) not in code.file.added_lines:
        return

    def fault(text: str, shown_in: Node = node) -> Fault:
        return _fault(code.file.data, node, text, shown_in)

    if not node.is_named:
        if parent.type in _OPERATIONS and _can_swap(language, node.type, parent):
            yield fault(f" {language.swaps[node.type]} ", parent)
        elif parent.type == "unary_expression" and node.type in ("!", "-"):
            yield fault(" ", parent)
        elif parent.type == "boolean_literal":
            yield fault(_opposite(node))
    elif node.type in ("true", "false"):
        yield fault(_opposite(node))
    elif node.type in _NUMBERS and place.field != "field":
        if number := _DECIMAL.fullmatch(text_of(node)):
            yield fault(f"{int(number[1]) + 1}{number[2]}")
    elif node.type in _STRINGS and not _is_plain_text(language, parent):
        yield fault(re.sub("[\"'`]", r"\g<0>X", text_of(node), count=1))
    elif _is_removable(language, place):
        yield fault("{}")
    is_condition = place.field == "condition" and parent.type in ("if_statement", "if_expression")
    if is_condition and not node.type.startswith("let_"):
        text = text_of(node)
        yield fault(f"(!{text})" if node.type == "parenthesized_expression" else f"!({text})")


def _fault(data: bytes, node: Node, text: str, shown_in: Node) -> Fault:
    """Return the fault that puts `text` in the place of `node`, a part of `shown_in`."""
    start = max(shown_in.start_byte, node.start_byte - SHOWN // 2)
    end = min(shown_in.end_byte, node.end_byte + SHOWN)
    opening = "…" if start > shown_in.start_byte else ""
    before = opening + data[start : node.start_byte].decode(errors="ignore")
    after = data[node.end_byte : end].decode(errors="ignore")
    description = describe(before + text_of(node) + after, before + text + after)
    return Fault(line_of(node), node.start_byte, node.end_byte, text.encode(), description)


def _opposite(node: Node) -> str:
    return "false" if node.type == "true" else "true"


def _can_swap(language: Language, operator: str, operation: Node) -> bool:
    """Whether `operator` has another that stands a chance of compiling in its place."""
    operands = operation.named_children
    if operator in ("+", "+="):
        return not any(operand.type in _STRINGS for operand in operands)
    if operator == "??":  # It does not mix with `&&`.
        neighbours = filter(None, [operation.parent, *operands])
        return all(field_of(neighbour, "operator") != "??" for neighbour in neighbours)
    return operator in language.swaps


def _is_plain_text(language: Language, parent: Node) -> bool:
    """Whether a string in `parent` is a message or names a module. No spec would settle those."""
    holder = parent
    while holder.type in ("binary_expression", "arguments", "argument_list") and holder.parent:
        holder = holder.parent
    function = field_of(holder, "function") or field_of(holder, "constructor")
    return bool(re.fullmatch(language.plain_text, function))


def _is_removable(language: Language, place: Place) -> bool:
    node = place.node
    if not place.statement or place.statement.node != node or place.statement.form == "result":
        return False
    if node.type == "expression_statement":
        return bool(re.fullmatch(language.removable, node.named_children[0].type))
    if node.type == "return_statement" and _ends_a_go_function(place):
        return False
    return node.type.endswith("_statement") and bool(re.fullmatch(language.removable, node.type))


def _ends_a_go_function(place: Place) -> bool:
    if not place.parent or place.parent.type != "statement_list":
        return False
    block = place.parent.parent
    return bool(block and block.parent and block.parent.type in _FUNCTIONS)
