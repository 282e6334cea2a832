"""The public names that a change adds, alters and removes, and the files that it breaks."""

import posixpath
import re
import textwrap
from collections.abc import Iterator
from itertools import groupby

from ...storage.content import trees
from ...storage.content.trees import Change, Entry
from ...storage.db.store import Store
from ...storage.text import clip, path_text
from ..agents.control_tools.reports import Module
from ..parsing import languages, syntax_errors
from ..parsing.signatures import Signature, signatures
from ..settings.runner_profiles import RunnerProfile
from .findings import Finding
from .sides import Sides

MAX_FILES = 200
MAX_TEXT = 8000  # Characters of one file's signatures.
_PRIVATE_PATH = re.compile(r"(^|/)(_(?!_init__)|internal/)")


def new_signatures(store: Store, start: str, tree: str, profile: RunnerProfile) -> list[Module]:
    """Return the public signatures that `tree` adds to `start`, or alters, by file.

    They hold no body, value, comment, docstring or test, so a pm and a tester may see them.
    """
    sides = Sides(profile, [*trees.files(store, start), *trees.files(store, tree)])
    modules: list[Module] = []
    for change in _source_changes(store, start, tree, sides):
        path = path_text(change.path)
        old = set(_signatures(store, path, change.old))
        new = [each for each in _signatures(store, path, change.new) if each not in old]
        if new:
            modules.append(Module(path, clip(_written_out(path, new), MAX_TEXT)))
    return modules


def removed_names(store: Store, start: str, tree: str, sides: Sides) -> Iterator[Finding]:
    """Yield a finding for each public name that `tree` has lost."""
    changes = _source_changes(store, start, tree, sides)
    kept: dict[str, set[str]] = {}
    for change in changes:
        path = path_text(change.path)
        names = kept.setdefault(_namespace(path), set())
        names.update(each.name for each in _signatures(store, path, change.new))
        names.update(f"{name}.*" for name in _imported(store, path, change.new))
    for change in changes:
        path = path_text(change.path)
        # The names of a file that does not parse are unknown.
        if _PRIVATE_PATH.search(path) or _syntax_error(store, change):
            continue
        names = kept[_namespace(path)]
        old = {each.name: each.text for each in _signatures(store, path, change.old)}
        if path.endswith("__init__.py"):
            old = dict.fromkeys(_imported(store, path, change.old, own_only=True), "") | old
        lost = [name for name in old if names.isdisjoint((name, f"{name.partition('.')[0]}.*"))]
        for name in lost:
            if name.rpartition(".")[0] not in lost and not name.startswith("_"):
                message = f"The public name `{name}` is removed."
                yield Finding("removed_name", "note", message, path=path, old=old[name])


def broken_files(store: Store, start: str, tree: str, sides: Sides) -> Iterator[Finding]:
    """Yield a finding for each file of code into which `tree` brings a syntax error."""
    for change in _source_changes(store, start, tree, sides):
        if problem := _syntax_error(store, change):
            path = path_text(change.path)
            message = f"A file of code does not parse: {problem.message}."
            yield Finding("syntax_error", "unverified", message, path=path, line=problem.line)


def _syntax_error(store: Store, change: Change) -> syntax_errors.Problem | None:
    before = _content(store, change.old)
    after = _content(store, change.new)
    problem = syntax_errors.brought_in(path_text(change.path), before, after)
    return problem if problem and problem.is_certain else None


def _namespace(path: str) -> str:
    """Return where a name may move without its users noticing. In Go that is the package."""
    return posixpath.dirname(path) if path.endswith(".go") else path


def _source_changes(store: Store, start: str, tree: str, sides: Sides) -> list[Change]:
    return [
        change
        for change in trees.diff(store, start, tree)
        if path_text(change.path).endswith(sides.profile.sources)
        if not sides.belongs_to_tests(change.path)
    ][:MAX_FILES]


def _content(store: Store, entry: Entry | None) -> bytes:
    file = trees.leaf(entry)
    is_readable = file and file.kind != "link" and file.size <= trees.CHUNK
    return trees.content(store, file) if file and is_readable else b""


def _signatures(store: Store, path: str, entry: Entry | None) -> list[Signature]:
    return signatures(path, _content(store, entry))


def _imported(store: Store, path: str, entry: Entry | None, own_only: bool = False) -> list[str]:
    """Return the names that a file takes from others, and so may pass on."""
    if not path.endswith((".py", ".rs")):
        return []
    imports = languages.outline(path, _content(store, entry)).imports
    wanted = (each for each in imports if each.module.startswith(".") or not own_only)
    return [name for each in wanted for name in each.names if name != "*"]


def _written_out(path: str, new: list[Signature]) -> str:
    """Return signatures as source, with each member inside its owner."""
    is_python = path.endswith((".py", ".pyi"))
    heads = {each.owner + (" ..." if is_python else " {}") for each in new}
    blocks: list[str] = []
    for owner, members in groupby(new, lambda each: each.owner):
        texts = dict.fromkeys(each.text for each in members if each.text not in heads)
        text = "\n".join(texts)
        if owner and text:
            body = textwrap.indent(text, "    ")
            text = f"{owner}\n{body}" if is_python else f"{owner} {{\n{body}\n}}"
        blocks.append(text)
    return "\n".join(filter(None, blocks))
