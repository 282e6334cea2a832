"""Listing and searching a workspace. Both see what a snapshot would: nothing ignored."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Annotated

from msgspec import Meta

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import clip, path_text
from . import line_search, symbol_search
from .base import Result, Tool, ToolContext
from .excerpts import TextFile
from .files import BOM, is_binary

MAX_SEARCHED = 4 << 20


def overview(
    store: Store,
    tree: str,
    limit: int,
    folder: bytes = b"",
    stays_closed: Callable[[str], bool] = lambda _: False,
) -> str:
    """List the names under `folder`, breadth first, as deep as `limit` characters allow."""
    names: list[bytes] = []
    pending = [(folder, tree)]
    used = 0
    for path, subtree in pending:
        inside = {trees.join(path, n): e for n, e in trees.listing(store, subtree).items()}
        size = sum(len(name) + 2 for name in inside)
        is_closed = used + size > limit or not inside or stays_closed(path_text(path) + "/")
        if path != folder and is_closed:
            names.append(path + b"/")
            continue
        used += size
        names += [name for name, entry in inside.items() if entry.kind != "dir"]
        pending += [(name, entry.ref) for name, entry in inside.items() if entry.kind == "dir"]
    names.sort()
    if used > limit:  # The list will be cut, which should hide no folder.
        names.sort(key=lambda name: not name.endswith(b"/"))
    return _join_up_to([path_text(name) for name in names], limit) or "(no files)"


def _join_up_to(lines: list[str], limit: int) -> str:
    used = 0
    for count, line in enumerate(lines):
        used += len(line) + 1
        if used > limit:
            return "\n".join([*lines[:count], f"[And {len(lines) - count} more.]"])
    return "\n".join(lines)


def _look_up(context: ToolContext, path: str) -> tuple[bytes, trees.Entry]:
    """Return the normalised path of a file or folder in the workspace, and its entry."""
    name = posixpath.normpath(path or ".")
    if name.startswith("/") or name.split("/")[0] == "..":
        raise Error(f"{path} leaves the workspace.", "Use a relative path inside it.")
    if name == ".":
        return b"", trees.Entry("dir", context.tree())
    if entry := trees.lookup(context.store, context.tree(), name.encode()):
        return name.encode(), entry
    raise Error(f"There is no {path}, or it is ignored.")


class ListFiles(Tool, frozen=True):
    """List the files under a folder."""

    NAME = "list_files"
    RIGHT = "read"
    path: str = "."

    def run(self, context: ToolContext) -> Result:
        path, entry = _look_up(context, self.path)
        if entry.kind != "dir":
            return Result(True, path_text(path))
        return Result(True, overview(context.store, entry.ref, context.limit // 3, path))


class SearchFiles(Tool, frozen=True):
    """Find the lines that match the regular expression `pattern`, with `context` lines around, or
    the whole definition of each `symbol`, such as "parse Reader.close". It looks under `path`, in
    names like `glob`."""

    NAME = "search_files"
    RIGHT = "read"
    pattern: str = ""
    symbol: str = ""
    path: str = "."
    glob: str = "*"
    context: Annotated[int, Meta(ge=0, le=100)] = 2

    def run(self, context: ToolContext) -> Result:
        symbols = symbol_search.names_in(self.symbol)
        if not symbols and not self.pattern:
            raise Error("Give a `pattern` or a `symbol`.")
        parts: list[str] = []
        if symbols:
            lookup = symbol_search.find(self._texts(context), symbols, context.limit)
            parts.append(lookup.text)
            if lookup.missing:
                parts.append(f"No definition of {', '.join(lookup.missing)}. As text:")
                words = "|".join(re.escape(name.rpartition(".")[2]) for name in lookup.missing)
                parts.append(self._lines_matching(words, context))
        if self.pattern:
            parts.append(self._lines_matching(self.pattern, context))
        return Result(True, clip("\n".join(filter(None, parts)), context.limit))

    def _lines_matching(self, pattern: str, context: ToolContext) -> str:
        return line_search.find(self._texts(context), pattern, self.context, context.limit // 2)

    def _texts(self, context: ToolContext) -> Iterator[TextFile]:
        """Yield the text files under `path` whose names fit `glob`."""
        folder, entry = _look_up(context, self.path)
        files = {b"": entry} if entry.kind != "dir" else trees.files(context.store, entry.ref)
        glob = self.glob.removeprefix("**/")
        for relative, file in files.items():
            context.job.check()
            name = path_text(trees.join(folder, relative) if relative else folder)
            fits = fnmatch.fnmatch(name, glob) or fnmatch.fnmatch(name, f"*/{glob}")
            if not fits or file.kind == "link" or file.size > MAX_SEARCHED:
                continue
            data = trees.content(context.store, file).removeprefix(BOM).replace(b"\r\n", b"\n")
            if not is_binary(data):
                yield TextFile(name, data)
