"""Finding where symbols are defined, and showing those definitions whole."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...storage.text import counted
from ..parsing.definitions import Definition, definitions
from .excerpts import TextFile, excerpt
from .patterns import compile_pattern
from .source_files import is_secondary

MAX_SYMBOLS = 20
MAX_FOUND = 200  # Definitions of one symbol, after which it is looked for no further.
MAX_BODIES = 5  # For one symbol. Of further definitions only the place is given.
MAX_PLACES = 20


class Found(NamedTuple):
    text: str
    missing: list[str]  # The symbols that nothing defines.


class _Hit(NamedTuple):
    file: TextFile
    definition: Definition
    members: list[Definition]

    @property
    def place(self) -> str:
        return f"{self.file.path}:{self.definition.lines} {self.definition.name}"


def names_in(text: str) -> list[str]:
    """Return the symbols that `text` lists, with a dot between the parts of each."""
    names: list[str] = re.findall(r"[\w$]+(?:\.[\w$]+)*", text.replace("::", ".").replace("#", "."))
    return list(dict.fromkeys(names))[:MAX_SYMBOLS]


def find(files: Iterable[TextFile], symbols: list[str], limit: int) -> Found:
    """Return the definitions of `symbols`, in about `limit` characters."""
    hits = _hits(files, symbols)
    defined = [symbol for symbol in symbols if hits[symbol]]
    room = limit * 3 // 4  # The rest is for the places of those that do not fit.
    # The short ones go first, so that what they leave of their shares goes to the long ones.
    shortest_first = sorted(defined, key=lambda symbol: len(_shown(hits[symbol], room)))
    parts: dict[str, str] = {}
    for count, symbol in enumerate(shortest_first):
        parts[symbol] = _shown(hits[symbol], room // (len(defined) - count))
        room = max(room - len(parts[symbol]), 0)
    text = "\n".join(parts[symbol] for symbol in defined)
    return Found(text, [symbol for symbol in symbols if not hits[symbol]])


def _hits(files: Iterable[TextFile], symbols: list[str]) -> dict[str, list[_Hit]]:
    hits: dict[str, list[_Hit]] = {symbol: [] for symbol in symbols}
    mentions = {symbol: compile_pattern(_mention_of(symbol)) for symbol in symbols}
    for file in files:
        wanted = [s for s in symbols if len(hits[s]) < MAX_FOUND and mentions[s].search(file.data)]
        defined = definitions(file.path, file.data) if wanted else []
        for symbol in wanted:
            for definition in defined:
                if _is_called(symbol, file.path, definition):
                    members = [other for other in defined if other.owner == definition.name]
                    hits[symbol].append(_Hit(file, definition, members))
                if len(hits[symbol]) == MAX_FOUND:
                    break
    return hits


def _mention_of(symbol: str) -> bytes:
    """Return a pattern that any file matches which defines `symbol`. Parsing is far slower."""
    name = re.escape(symbol.rpartition(".")[2])
    return rf"(?:^|\W){name}(?:\W|$)".encode()


def _is_called(symbol: str, path: str, definition: Definition) -> bool:
    """Whether `symbol` names the definition. It may start with a class, a module or a package."""
    *qualifiers, name = symbol.split(".")
    if name != definition.short_name:
        return False
    return set(qualifiers) <= {*re.split(r"[/.]", path), *definition.owner.split(".")}


def _shown(hits: list[_Hit], limit: int) -> str:
    """Return the bodies of the first of one symbol's definitions, and the places of the others."""
    hits = sorted(hits, key=lambda hit: (is_secondary(hit.file.path), hit.definition.is_variable))
    text = ""
    elsewhere: list[str] = []
    for count, hit in enumerate(hits):
        definition = hit.definition
        if count < MAX_BODIES:
            body = excerpt(hit.file.data, definition.first, definition.last, limit - len(text))
            if body.last == definition.last and not body.ends_in_mid_line:
                text += f"{hit.place}\n{body.text}"
                continue
        if count == 0:
            text += _abridged(hit, limit)
        else:
            elsewhere.append(hit.place)
    if len(elsewhere) > MAX_PLACES:
        elsewhere[MAX_PLACES:] = [counted(len(elsewhere) - MAX_PLACES, "other")]
    if elsewhere:
        text += f"[Also defined at: {', '.join(elsewhere)}]"
    return text.rstrip("\n")


def _abridged(hit: _Hit, limit: int) -> str:
    """Return the start of a definition that is too long, and the places of its members."""
    definition = hit.definition
    members = ", ".join(f"{member.short_name} {member.lines}" for member in hit.members)
    start = excerpt(hit.file.data, definition.first, definition.last, limit // 2)
    listed = f" Its members: {members[: limit // 2]}" if members else ""
    return f"{hit.place}\n{start.text}[Cut after line {start.last}.{listed}]\n"
