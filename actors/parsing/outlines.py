"""What a source file offers and imports, and the reading of it from a syntax tree."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tree_sitter import Node

from ...storage.text import headline


class Import(NamedTuple):
    module: str  # As the source writes it.
    names: list[str]  # Those that are taken from it.


class Target(NamedTuple):
    """A file of the repository that an import leads to."""

    path: str
    names: list[str]  # Those that are taken from it.


class Resolver(Protocol):
    """Follows the imports of one language."""

    def targets(self, importer: str, imported: Import) -> Iterator[Target]:
        """Yield the repository's files that `imported` leads to, from the file `importer`."""
        ...


@dataclass
class Outline:
    public: dict[str, str] = field(default_factory=dict[str, str])  # Each name's signature.
    imports: list[Import] = field(default_factory=list[Import])
    importable: set[str] | None = None  # Every name, public or not. None if that is not known.


def first_existing(candidates: Iterable[str], paths: Collection[str]) -> str:
    return next((path for path in map(posixpath.normpath, candidates) if path in paths), "")


def text_of(node: Node | None) -> str:
    return ((node and node.text) or b"").decode(errors="replace")


def field_of(node: Node, name: str) -> str:
    return text_of(node.child_by_field_name(name))


def head_of(node: Node) -> str:
    """Return a declaration without its body."""
    return headline(text_of(node).removesuffix(field_of(node, "body")), 200)
