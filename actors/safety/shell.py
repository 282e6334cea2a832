"""Taking a shell line apart, so that a pattern is matched against all that it would do."""

import functools
import re

import tree_sitter
import tree_sitter_bash

from ..tools.toolbox import MAX_COMMAND

# These only arrange other commands. Anything else is a part that must be matched itself.
_ARRANGES = frozenset(
    ("program", "list", "pipeline", "subshell", "compound_statement", "redirected_statement")
)
_NESTS = ("command_substitution", "process_substitution")
_HARMLESS = re.compile(r"[\d&]?>>?\s*/dev/null|\d?>&\d|#.*")


@functools.cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def _parsed(data: bytes) -> tree_sitter.Node | None:
    """Return the syntax tree, or None at the first error: recovering from many takes minutes."""
    if len(data) > MAX_COMMAND:
        return None
    try:
        tree = tree_sitter.Parser(_language()).parse(
            lambda at, _: data[at : at + 4096], progress_callback=lambda _, failed: failed
        )
    except ValueError:
        return None
    return None if tree.root_node.has_error else tree.root_node


def parts(line: str) -> list[str] | None:
    """Return every command, redirection and assignment in `line`, nested ones too, or None if it
    does not parse."""
    data = line.encode()
    root = _parsed(data)
    if not root:
        return None
    texts: list[str] = []
    characters_left = 20 * len(line)
    pending = [(root, True)]
    while pending:
        node, is_statement = pending.pop()
        holds_statements = node.type in _NESTS or (is_statement and node.type in _ARRANGES)
        acts = is_statement or node.type == "command" or node.type.endswith("_redirect")
        if acts and not holds_statements:
            words = node.children if node.type == "command" else [node]
            text = b" ".join(data[word.start_byte : word.end_byte] for word in words)
            texts.append(text.decode(errors="replace"))
            characters_left -= len(texts[-1])
            if characters_left < 0:  # Nested past all reason.
                return None
        pending += [(child, holds_statements) for child in reversed(node.named_children)]
    return [text for text in texts if not _HARMLESS.fullmatch(text)]
