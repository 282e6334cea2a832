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
    """It stops at the first error, since recovering from many takes minutes."""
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
    """Every command, redirection and assignment, nested ones too. None if it does not parse."""
    if not (root := _parsed(data := line.encode())):
        return None
    found: list[str] = []
    pending, room = [(root, True)], 20 * len(line)
    while pending:
        node, stands = pending.pop()
        opens = node.type in _NESTS or (stands and node.type in _ARRANGES)
        if not opens and (stands or node.type == "command" or node.type.endswith("_redirect")):
            words = node.children if node.type == "command" else [node]
            text = b" ".join(data[word.start_byte : word.end_byte] for word in words)
            found.append(text.decode(errors="replace"))
            if (room := room - len(found[-1])) < 0:  # Nested past all reason.
                return None
        pending += [(child, opens) for child in reversed(node.named_children)]
    return [part for part in found if not _HARMLESS.fullmatch(part)]
