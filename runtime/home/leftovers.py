"""Files in the store that a snapshot would leave out today: secret ones, and what git ignores."""

import os
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ...actors.board.records import PROJECTS
from ...actors.board.tasks.records import TASKS
from ...actors.kernel.documents import Document
from ...actors.runs.records import RUNS
from ...actors.tools.base import Result
from ...storage.content import trees
from ...storage.content.contexts import Link
from ...storage.content.snapshots import SNAPSHOTS
from ...storage.content.trees import Entry
from ...storage.db.store import Store
from ...storage.files import git, secret_files
from ...storage.files.checkout import remove
from ...storage.files.ignore import Checker, Rules, outer_rules
from ...storage.text import path_text
from ...storage.upkeep import purge
from ...storage.upkeep.purge import File

Why = Literal["secret", "ignored"]
SHORTEST_LINE = 8  # A shorter line of a secret file is not looked for elsewhere.
REMOVED = "[removed]"


class Leftover(msgspec.Struct, frozen=True, order=True):
    folder: str
    path: str
    why: Why
    has_copy: bool = False  # After its removal, the store has the same content by another name.


class _Start(NamedTuple):
    """A tree that came from a person's folder."""

    folder: str
    head: str
    tree: str


class _Version(NamedTuple):
    """One content that a file of a person's folder has had."""

    folder: str
    path: bytes
    entry: Entry


class Leftovers:
    """Searches the store when it is made, and then lists or removes what it found."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions: dict[_Version, Why] = {}
        starts = _start_trees(store)
        kept: set[File] = set()  # A tree does not say whose it is, so these stay in all.
        for folder in sorted({start.folder for start in starts}):
            of_folder = {start: later for start, later in starts.items() if start.folder == folder}
            kept |= self._search(folder, of_folder)
        self._versions = {
            version: why
            for version, why in self._versions.items()
            if (version.path, version.entry.ref) not in kept
        }

    def listed(self) -> list[Leftover]:
        return sorted(
            {Leftover(v.folder, path_text(v.path), why) for v, why in self._versions.items()}
        )

    def remove(self, home: Path) -> list[Leftover]:
        """Remove the files from every tree, and secret lines from messages. Return the files."""
        longest_first = sorted(self._secret_lines(), key=len, reverse=True)
        remove(bytes(home / "workspaces"))
        files = {(version.path, version.entry.ref) for version in self._versions}
        purge.remove_files(self._store, files, partial(_without_lines, longest_first))
        copied = {
            (folder, path_text(path))
            for folder, path, entry in self._versions
            if entry.size and self._store.has(entry.ref)
        }
        return [
            replace(leftover, has_copy=(leftover.folder, leftover.path) in copied)
            for leftover in self.listed()
        ]

    def _secret_lines(self) -> set[str]:
        return {
            line.strip()
            for (_, _, entry), why in self._versions.items()
            if why == "secret" and entry.size <= trees.CHUNK
            for line in trees.content(self._store, entry).decode(errors="replace").splitlines()
            if len(line.strip()) >= SHORTEST_LINE
        }

    def _search(self, folder: str, starts: dict[_Start, set[str]]) -> set[File]:
        """Note the leftovers in the trees that came from `folder`. Return the files that stay."""
        store = self._store
        kept: set[File] = set()
        # A project's main line holds what agents added, which came from no person's folder.
        added = {
            (change.path, change.new.ref)
            for start, later_trees in starts.items()
            for tree in later_trees
            for change in trees.diff(store, start.tree, tree)
            if change.new and not change.old
        }
        with _FolderRules(store, Path(folder)) as rules:
            for start, later_trees in starts.items():
                committed = rules.committed(start.head)
                for path, entry in trees.files(store, start.tree).items():
                    is_local = path not in committed and (path, entry.ref) not in added
                    why = rules.why_left_out(path, entry) if is_local else None
                    if not why:
                        kept.add((path, entry.ref))
                        continue
                    for tree in (start.tree, *later_trees):  # An agent may have edited it.
                        if version := trees.leaf(trees.lookup(store, tree, path)):
                            self._versions[_Version(folder, path, version)] = why
        return kept


def _without_lines(lines: list[str], data: bytes) -> bytes:
    """Take `lines` out of an object, if it is an agent's message or a person's tool's result."""

    def without(text: str) -> str:
        for line in lines:
            text = text.replace(line, REMOVED)
        return text

    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        link = msgspec.msgpack.decode(data, type=Link)
        if (text := without(link.message.text)) != link.message.text:
            return msgspec.msgpack.encode(replace(link, message=replace(link.message, text=text)))
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        document = msgspec.msgpack.decode(data, type=Document)
        result = msgspec.json.decode(document.content, type=Result)
        if document.area == "desk" and (output := without(result.output)) != result.output:
            content = msgspec.json.encode(replace(result, output=output))
            return msgspec.msgpack.encode(replace(document, content=content))
    return data


def _start_trees(store: Store) -> dict[_Start, set[str]]:
    """Return each tree that came from a person's folder, with the trees that were made from it.

    Runs on a git URL are left out, since all that it gave was committed.
    """
    starts: dict[_Start, set[str]] = {}
    with store.read() as txn:
        of_run: dict[str, list[set[str]]] = {}
        for id, run in RUNS.items(txn):
            if not run.settings.origin:
                tops = {run.start_of(version.number) for version in run.versions}
                of_run[id] = [
                    starts.setdefault(_Start(run.settings.repo, run.meta.head, tree), set())
                    for tree in tops | {run.test_inputs.start}
                ]
        for _, snapshot in SNAPSHOTS.items(txn):
            if snapshot.run in of_run:
                for made in of_run[snapshot.run]:
                    made.add(snapshot.tree)
            elif snapshot.kind == "root" and not snapshot.run:
                starts.setdefault(_Start(snapshot.reason, "", snapshot.tree), set())
        projects = {id: project for id, project in PROJECTS.items(txn) if project.path}
        for project in projects.values():
            if line := project.line:
                starts.setdefault(_Start(project.path, line.head, line.origin), set())
        for _, task in TASKS.items(txn):
            if (project := projects.get(task.project)) and task.code.base:
                start = _Start(
                    project.path, project.line.head if project.line else "", task.code.base
                )
                starts.setdefault(start, set()).add(task.code.tree or task.code.base)
    return starts


class _FolderRules(ExitStack):
    """What a folder's repositories and rules would leave out now. The folder may be gone."""

    def __init__(self, store: Store, folder: Path) -> None:
        super().__init__()
        self._store = store
        self._folder = folder
        self._root = bytes(folder) + b"/"
        self._rules: dict[bytes, Rules] = {}
        self._reasons: dict[tuple[bytes, Entry], Why | None] = {}

    def committed(self, head: str) -> set[bytes]:
        if not (self._folder.is_dir() and git.has_commit(self._folder, head)):
            return set()
        listed = git.output(self._folder, "ls-tree", "-r", "-z", "--name-only", head)
        return set(listed.split(b"\0"))

    def why_left_out(self, path: bytes, entry: Entry) -> Why | None:
        if (path, entry) not in self._reasons:
            self._reasons[path, entry] = self._decide(path, entry)
        return self._reasons[path, entry]

    def _decide(self, path: bytes, entry: Entry) -> Why | None:
        rules = self._rules_in(path.rpartition(b"/")[0])
        if rules.checker.tracks(path):
            return None
        # Git refuses to say anything of a path that now lies behind a link.
        can_ask = not any(os.path.islink(self._root + folder) for folder in trees.parents(path))
        start = next(trees.chunks(self._store, entry))
        if entry.kind != "link" and secret_files.is_secret(path, start):
            return None if can_ask and rules.keeps_by_name(path) else "secret"
        is_ignored = can_ask and rules.checker.ignored({path: False}, rules.gitignores)
        return "ignored" if is_ignored else None

    def _rules_in(self, folder: bytes) -> Rules:
        if folder not in self._rules:
            if folder and not os.path.lexists(self._root + folder + b"/.git"):
                rules = self._rules_in(folder.rpartition(b"/")[0])
            else:
                outer = outer_rules(self._folder / os.fsdecode(folder))
                checker = Checker(self._root, folder, outer, in_place=True)
                rules = self.enter_context(checker).rules()
            self._rules[folder] = rules.within(self._root, folder)
        return self._rules[folder]
