"""What a source file offers and imports, and the reading of it from a syntax tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from ...storage.text import headline

Targets = Iterator[tuple[str, list[str]]]  # Files of the repository, and the names taken from each.


@dataclass
class Outline:
    public: dict[str, str] = field(default_factory=dict[str, str])  # Each name's signature.
    # Each module as it is written, with the names that are taken from it.
    imports: list[tuple[str, list[str]]] = field(default_factory=list[tuple[str, list[str]]])
    names: set[str] | None = None  # All that can be imported from it, where that is known.


def text_of(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="replace")


def field_of(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def head_of(node: Node) -> str:
    """A declaration without its body."""
    return headline(text_of(node).removesuffix(field_of(node, "body")), 200)
