"""What marks and planted faults need to know of JavaScript, TypeScript, Go and Rust.

Nodes and fields go by their names in tree-sitter's grammars. Patterns are regular expressions.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from tree_sitter import Node

from ..parsing import javascript
from ..parsing.outlines import field_of, text_of
from ..verdicts import rust_tests


@dataclass(frozen=True, kw_only=True)
class Language:
    """The table for one language."""

    # Where the statements are.
    blocks: Collection[str]  # Nodes that hold a list of statements.
    statement: str  # A pattern for the nodes that do something when they run.
    only_declares: Callable[[Node], bool] = lambda _: False  # The exceptions among those.
    bodies: Mapping[str, Collection[str]]  # By node, the fields that may hold a lone statement.
    results: Mapping[str, str]  # By node, the field that may hold an expression for a body.
    is_ignored: Callable[[Node], bool]  # It holds no code to appraise, as types and tests do not.
    is_compile_time: Callable[[Node], bool] = lambda _: False  # No mark can run in it.
    ignored_files: tuple[str, ...] = ()  # Patterns, as in .gitignore.

    # Marks. `$number` is a statement's, `$file` a file's, and `$path` what the number is added to.
    mark: str
    marked_result: tuple[str, str] = ("{ $mark; ", " }")  # What goes around one of `results`.
    heading: str = ""  # It follows a shebang or a package clause.
    ending: str = ""
    marks_loading: bool = False  # Whether the ending makes mark 0. If that is missing, all may be.

    # Faults.
    swaps: Mapping[str, str]
    removable: str  # A pattern for the statements to take out, or for their expressions.
    plain_text: str  # A pattern for functions whose strings are messages or names of modules.
    unbuilt: str  # A pattern for what a test run says if the code does not compile.


_ARITHMETIC = {"+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "++": "--", "--": "++"}
_BITS = {"&": "|", "|": "&", "^": "&", "<<": ">>", ">>": "<<"}
_ASSIGNMENTS = {"+=": "-=", "-=": "+=", "*=": "+=", "/=": "*=", "&=": "|=", "|=": "&="}
_COMPARISONS = {"==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_SWAPS = _ARITHMETIC | _BITS | _ASSIGNMENTS | _COMPARISONS | {"&&": "||", "||": "&&"}
_SCRIPT_TYPES = {
    *("type_annotation", "type_arguments", "type_parameters", "literal_type", "decorator"),
    *("type_alias_declaration", "interface_declaration", "ambient_declaration", "import_statement"),
}


def _script_only_declares(node: Node) -> bool:
    if node.type == "export_statement":
        declaration = node.child_by_field_name("declaration")
        if declaration:
            return declaration.type not in ("lexical_declaration", "variable_declaration")
        return not node.child_by_field_name("value")
    return False


def _script_is_ignored(node: Node) -> bool:
    if node.type == "if_statement":
        return field_of(node, "condition") == "(import.meta.vitest)"
    if node.type == "expression_statement":  # Such as "use strict".
        return node.named_children[0].type == "string"
    if node.type == "export_statement":
        return bool(node.child_by_field_name("source"))
    return node.type in _SCRIPT_TYPES


# The function is hoisted, and takes hold of `fs` before a test can mock it.
_SCRIPT_ENDING = """
;function folkmootMark$file(number) {
  var own = folkmootMark$file;
  if (own[number]) return;
  try {
    if (!own.open) {
      var builtin = globalThis.process.getBuiltinModule;
      var fs = builtin ? builtin("fs") : require("fs");
      own.open = fs.openSync;
      own.close = fs.closeSync;
    }
    own.close(own.open($path + number, "w"));
    own[number] = true;
  } catch (error) {}
}
folkmootMark$file(0);
"""
SCRIPT = Language(
    blocks=("program", "statement_block", "switch_case", "switch_default"),
    statement=r"(?!empty_)\w+_statement|lexical_declaration|variable_declaration",
    only_declares=_script_only_declares,
    bodies={
        "if_statement": ("consequence",),
        "else_clause": ("",),
        **dict.fromkeys(("for_statement", "for_in_statement"), ("body",)),
        **dict.fromkeys(("while_statement", "do_statement"), ("body",)),
    },
    results={"arrow_function": "body"},
    is_ignored=_script_is_ignored,
    ignored_files=("*.d.ts", "*.d.[cm]ts"),
    mark="folkmootMark$file($number)",
    marked_result=("($mark, ", ")"),
    heading="// @ts-nocheck\n",
    ending=_SCRIPT_ENDING,
    marks_loading=True,
    swaps=_SWAPS | {"===": "!==", "!==": "===", "**": "*", "??": "&&"},
    removable=r"(call|await)_expression|(throw|break|continue|return)_statement",
    plain_text=r"require|import|\w*Error|console\.\w+",
    unbuilt=r"\bTS\d{4,5}\b|TypeCheckError|Transform failed|SyntaxError(?!.*JSON)",
)

# With these marks the types are still checked, and every line keeps its number.
TYPED_SCRIPT = replace(
    SCRIPT, heading="", ending=f"\n// @ts-ignore\n{' '.join(_SCRIPT_ENDING.split())}\n"
)

_GO_BREAKABLE = r"(for|select|\w+_switch)_statement"


def _go_only_declares(node: Node) -> bool:
    """A loop's mark goes before its label, and any other after it, where a `goto` arrives."""
    if node.type == "labeled_statement":
        return not re.fullmatch(_GO_BREAKABLE, node.named_children[-1].type)
    if re.fullmatch(_GO_BREAKABLE, node.type):
        return node.parent is not None and node.parent.type == "labeled_statement"
    return False


_GO_ENDING = """
var folkmootOnce$file [$count]folkmootSync.Once

func folkmootMark$file(index int, number string) {
	folkmootOnce$file[index].Do(func() { _ = folkmootOS.WriteFile($path+number, nil, 0600) })
}
"""
GO = Language(
    blocks=("statement_list", "labeled_statement"),
    statement=r"(?!empty_)\w+_statement|(short_)?var_declaration",
    only_declares=_go_only_declares,
    bodies={"if_statement": ("alternative",)},
    results={},
    is_ignored=lambda node: node.type in ("import_declaration", "type_declaration", "struct_type"),
    ignored_files=("vendor/",),
    mark='folkmootMark$file($index, "$number")',
    heading='; import folkmootOS "os"; import folkmootSync "sync"',
    ending=_GO_ENDING,
    swaps=_SWAPS,
    removable=r"call_expression|(defer|break|continue|return)_statement",
    plain_text=r"panic|errors\.\w+|fmt\.Errorf|log\.\w+",
    unbuilt=r"\[(build|setup) failed\]",
)


def _rust_is_compile_time(node: Node) -> bool:
    if node.type == "function_item":
        modifiers = (child for child in node.children if child.type == "function_modifiers")
        return "const" in text_of(next(modifiers, None)).split()
    return node.type in ("const_item", "static_item", "const_block")


def _rust_is_ignored(node: Node) -> bool:
    is_no_code = node.type in ("attribute_item", "inner_attribute_item", "extern_modifier")
    return is_no_code or node.type.endswith("_type") or rust_tests.is_for_tests(node)


# It stands alone, so that it works in any module, and in a crate without the standard library.
_RUST_MARK = (
    "{ extern crate std as folkmoot_std; "
    "static RAN: folkmoot_std::sync::atomic::AtomicBool = "
    "folkmoot_std::sync::atomic::AtomicBool::new(false); "
    "if !RAN.swap(true, folkmoot_std::sync::atomic::Ordering::Relaxed) { "
    'let _written = folkmoot_std::fs::write(concat!($path, "$number"), ""); } }'
)
RUST = Language(
    blocks=("block",),
    statement=r"(?!\w+_item|(use|extern_crate)_declaration|macro_definition|empty_|label)\w+",
    bodies={"else_clause": ("",)},
    results={"match_arm": "value", "closure_expression": "body"},
    is_ignored=_rust_is_ignored,
    is_compile_time=_rust_is_compile_time,
    mark=_RUST_MARK,
    swaps=_SWAPS,
    removable=r"(call|try|break|continue|return)_expression",
    plain_text=r"(?s).*\.expect",
    # Also a build that the time limit cut short.
    unbuilt=r"(?s)\A(?!.*\n +(Finished|Running) ).*(Compiling|could not compile) ",
)
_BY_SUFFIX = {**dict.fromkeys(javascript.SUFFIXES, SCRIPT), ".go": GO, ".rs": RUST}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(f".{path.rpartition('.')[2]}")
