"""Listing and searching a workspace. Both see what a snapshot would: nothing ignored."""

import fnmatch
import posixpath

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.text import path_text
from .base import Result, Tool, ToolContext
from .files import BOM, is_binary
from .patterns import compile_pattern

MAX_SEARCHED = 4 << 20


def overview(store: Store, tree: str, limit: int, folder: bytes = b"") -> str:
    """List the names under `folder`, breadth first, as deep as `limit` characters allow."""
    names: list[bytes] = []
    pending = [(folder, tree)]
    used = 0
    for path, subtree in pending:
        inside = {trees.join(path, n): e for n, e in trees.listing(store, subtree).items()}
        size = sum(len(name) + 2 for name in inside)
        if path != folder and (used + size > limit or not inside):
            names.append(path + b"/")
            continue
        used += size
        names += [name for name, entry in inside.items() if entry.kind != "dir"]
        pending += [(name, entry.ref) for name, entry in inside.items() if entry.kind == "dir"]
    return _join_up_to([path_text(name) for name in sorted(names)], limit) or "(no files)"


def _join_up_to(lines: list[str], limit: int) -> str:
    used = 0
    for count, line in enumerate(lines):
        used += len(line) + 1
        if used > limit:
            return "\n".join([*lines[:count], "[Cut. Narrow it down.]"])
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
    """Find the lines that match a regular expression, under `path`, in names like `glob`."""

    NAME = "search_files"
    RIGHT = "read"
    pattern: str
    path: str = "."
    glob: str = "*"

    def run(self, context: ToolContext) -> Result:
        pattern = compile_pattern(b"(?m)" + self.pattern.encode())
        folder, entry = _look_up(context, self.path)
        files = {b"": entry} if entry.kind != "dir" else trees.files(context.store, entry.ref)
        glob = self.glob.removeprefix("**/")
        matches: list[str] = []
        for relative, file in files.items():
            context.job.check()
            name = path_text(trees.join(folder, relative) if relative else folder)
            fits = fnmatch.fnmatch(name, glob) or fnmatch.fnmatch(name, f"*/{glob}")
            if not fits or file.kind == "link" or file.size > MAX_SEARCHED:
                continue
            data = trees.content(context.store, file).removeprefix(BOM).replace(b"\r\n", b"\n")
            if is_binary(data) or not pattern.search(data):
                continue
            for number, line in enumerate(data.split(b"\n"), 1):
                if len(matches) < context.limit // 8 and pattern.search(line):
                    matches.append(f"{name}:{number}: {line[:300].decode(errors='replace')}")
        return Result(True, _join_up_to(matches, context.limit // 2) or "No matches.")
