"""Which paths git ignores. `git check-ignore` gives every answer.

It is asked in a person's folder itself, with an empty repository standing in if that has none.
An agent's workspace lacks the rules around the folder that it stands for, so there git is asked in
a copy of its folders and `.gitignore` files, which has those rules too.
"""

import bisect
import os
import select
import stat
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import xxhash

from ..content import trees
from ..errors import Error
from ..text import path_text
from . import git

MAX_RULES = 1 << 20
PATIENCE = 60  # Seconds, for one answer.
BATCH = 8192  # Bytes of questions. They fit in a pipe, so writing never waits for git.
Names = Mapping[bytes, bool]  # Each path, and whether it is a folder.
Gitignores = Collection[tuple[bytes, bytes]]  # The folders above those paths that have one.


def read(path: bytes, *, follow_links: bool = False) -> bytes:
    """Return the rules in a file, or nothing if there is no such file.

    Any other failure raises, since going on without the rules would store what they exclude.
    """
    try:
        status = os.stat(path, follow_symlinks=follow_links)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    if not stat.S_ISREG(status.st_mode):
        return b""
    if status.st_size > MAX_RULES:
        raise Error(f"{path_text(path)} is larger than {MAX_RULES >> 20} MiB.")
    with open(path, "rb") as file:
        return file.read()


@dataclass(frozen=True)
class OuterRules:
    """The rules that apply to a folder from outside it."""

    personal: bytes = b""  # The global ignore file.
    repository: git.Repository | None = None
    exclude: bytes = b""  # The repository's `info/exclude`.
    above: tuple[tuple[bytes, bytes], ...] = ()  # Each folder above it, and its `.gitignore`.
    fallback: bytes = b""  # Stands in for the folder's `.gitignore` while it has none.
    ignore_case: bool = False


NO_RULES = OuterRules()


def outer_rules(folder: Path) -> OuterRules:
    """Return the ignore rules that apply to `folder` from outside it.

    A folder that its repository ignores as a whole was still chosen, so it counts as in none.
    """
    if not folder.is_dir():
        return NO_RULES
    repository = git.repository(folder)
    configured = git.settings(folder, r"^core\.(excludesfile|ignorecase)$", "--type=path")
    settings = {setting.key: setting.value for setting in configured}
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    personal_file = settings.get("core.excludesfile", f"{config_home}/git/ignore")
    top = repository.top if repository else folder
    try:
        personal = read(bytes(top / personal_file), follow_links=True)
    except PermissionError:  # As with git. A service's account may have no home of its own.
        personal = b""
    if not repository or _is_ignored_whole(repository):
        return OuterRules(personal)
    above = trees.parents(b"/" + repository.prefix)[:-1]
    return OuterRules(
        personal=personal,
        repository=repository,
        exclude=read(bytes(git.path_in_git_folder(folder, "info/exclude")), follow_links=True),
        above=tuple((path[1:], read(bytes(top) + path + b"/.gitignore")) for path in above),
        ignore_case=settings.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1"),
    )


def _is_ignored_whole(repository: git.Repository) -> bool:
    if not repository.prefix:
        return False
    path = b"./" + repository.prefix.removesuffix(b"/")
    ignored = git.run(repository.top, "check-ignore", "--quiet", "--no-index", path).returncode == 0
    return ignored and not git.tracked(repository.top / os.fsdecode(path))


class Checker(ExitStack):
    """One `git check-ignore`, which starts with the first question and ends when this is closed.

    It reads each `.gitignore` once.
    """

    def __init__(
        self,
        root: bytes,
        folder: bytes,
        outer: OuterRules,
        *,
        in_place: bool,
        scratch: Path | None = None,
    ) -> None:
        """`outer` is of `folder`. That and every path are relative to `root`.

        Unless it is asked `in_place`, git sees a copy. That goes into `scratch`, or else among the
        temporary files.
        """
        super().__init__()
        self._folder = Path(os.fsdecode(root + folder))
        self._skip = len(folder) + 1 if folder else 0  # The start of a path that git is not told.
        self._outer = outer
        self._scratch_parent = scratch
        self._in_place = in_place
        self._in_repository = in_place and outer.repository is not None
        self._copied: set[bytes] = set()

    def rules(self) -> "Rules":
        """Return the outer rules alone, to which `Rules.within` adds each folder's."""
        return Rules(self, key=xxhash.xxh3_64_intdigest(repr(self._outer).encode()))

    def tracks(self, path: bytes) -> bool:
        """Whether git tracks `path`, or anything in it."""
        name = path[self._skip :]
        return self._tracks_prefix(name + b"\0") or self.tracks_inside(path)

    def tracks_inside(self, path: bytes) -> bool:
        return self._tracks_prefix(path[self._skip :] + b"/")

    def _tracks_prefix(self, start: bytes) -> bool:
        at = bisect.bisect_left(self._tracked, start)
        return at < len(self._tracked) and self._tracked[at].startswith(start)

    @cached_property
    def _tracked(self) -> list[bytes]:
        """The tracked paths in order, each with a closing NUL."""
        return [name + b"\0" for name in git.tracked(self._folder)] if self._in_repository else []

    def ignored(self, paths: Names, gitignores: Gitignores) -> set[bytes]:
        """Return the `paths` that a rule excludes, tracked or not."""
        decided = zip(paths, self.patterns(paths, gitignores), strict=True)
        return {path for path, pattern in decided if pattern and not pattern.startswith(b"!")}

    def patterns(self, paths: Names, gitignores: Gitignores) -> list[bytes]:
        """For each path, the pattern that decides it. That is empty if none does."""
        if not gitignores and self._outer == NO_RULES:
            return [b""] * len(paths)
        if paths and not self._in_place:
            self._copy(paths, gitignores)
        patterns: list[bytes] = []
        batch: list[bytes] = []
        size = 0
        for path in paths:
            question = b"./" + path[self._skip :] + b"\0"  # A leading colon would mean something.
            batch.append(question)
            size += len(question)
            if size >= BATCH:
                patterns += self._ask(batch)
                batch = []
                size = 0
        if batch:
            patterns += self._ask(batch)
        return patterns

    def _ask(self, questions: list[bytes]) -> list[bytes]:
        process = self._process
        assert process.stdin and process.stdout
        answers = b""
        waiting = select.poll()
        waiting.register(process.stdout, select.POLLIN)
        try:
            process.stdin.write(b"".join(questions))
        except BrokenPipeError:
            raise self._failure() from None
        # An answer is a file, a line number, a pattern and the path.
        missing_fields = 4 * len(questions)
        while missing_fields > 0:
            if not waiting.poll(PATIENCE * 1000):
                raise Error(f"Git took over {PATIENCE} s on the ignore rules of {self._folder}.")
            more = process.stdout.read(1 << 16)
            if not more:
                raise self._failure()
            answers += more
            missing_fields -= more.count(b"\0")
        return answers.split(b"\0")[2::4]

    def _failure(self) -> Error:
        self._process.wait()
        self._stderr.seek(0)
        last_line = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return Error(f"Git cannot say what is ignored in {self._folder}: {last_line}")

    @cached_property
    def _stderr(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    @cached_property
    def _process(self) -> "subprocess.Popen[bytes]":
        options: list[str | bytes] = []
        if not self._in_repository:
            work_tree = b"." if self._in_place else self._scratch + b"work"
            options += [b"--git-dir=" + self._scratch + b"git", b"--work-tree=" + work_tree]
            options += ["-c", b"core.excludesFile=" + self._scratch + b"personal"]
            options += ["-c", f"core.ignoreCase={self._outer.ignore_case}"]
        asking = ("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
        process = subprocess.Popen(
            [*git.COMMAND, *options, *asking],
            cwd=self._folder if self._in_place else self._copy_of_folder,
            env=git.environment(),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,  # Ctrl-C must let a step finish. Git ends when its input does.
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    @cached_property
    def _scratch(self) -> bytes:
        """The path of an empty repository with the outer rules, with a closing slash."""
        name = self.enter_context(tempfile.TemporaryDirectory(dir=self._scratch_parent))
        scratch = os.fsencode(name) + b"/"
        for folder in (b"git", b"git/objects", b"git/refs", b"git/info"):
            os.mkdir(scratch + folder)
        _write(scratch + b"git/HEAD", b"ref: refs/heads/main\n")
        _write(scratch + b"git/info/exclude", self._outer.exclude)
        _write(scratch + b"personal", self._outer.personal)
        return scratch

    @cached_property
    def _copy_of_folder(self) -> bytes:
        """The path at which the folder's copy is made, with a closing slash."""
        top = self._scratch + b"work/"
        prefix = self._outer.repository.prefix if self._outer.repository else b""
        os.makedirs(top + prefix)
        for folder, gitignore in self._outer.above:
            _write(top + trees.join(folder, b".gitignore"), gitignore)
        _write(top + prefix + b".gitignore", self._outer.fallback)
        return top + prefix

    def _copy(self, paths: Names, gitignores: Gitignores) -> None:
        """Copy what git looks at: which paths are folders, and the `.gitignore` files above."""
        for folder, gitignore in gitignores:
            if folder not in self._copied:
                self._copied.add(folder)
                copy = self._copy_of_folder + folder[self._skip :]
                os.makedirs(copy, exist_ok=True)
                _write(copy + b"/.gitignore", gitignore)
        for path, is_folder in paths.items():
            if is_folder:
                os.makedirs(self._copy_of_folder + path[self._skip :], exist_ok=True)


def _write(path: bytes, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


@dataclass(frozen=True)
class Rules:
    """The rules in force in one folder."""

    checker: Checker
    gitignores: tuple[tuple[bytes, bytes], ...] = ()  # By folder, outermost first.
    key: int = 0  # Equal for equal rules.

    def within(self, root: bytes, folder: bytes) -> "Rules":
        """Return these rules with the `.gitignore` of `folder` added, if it has one."""
        gitignore = read(root + trees.join(folder, b".gitignore"))
        if not gitignore:
            return self
        key = xxhash.xxh3_64_intdigest(b"%d %d " % (self.key, len(folder)) + gitignore)
        return Rules(self.checker, (*self.gitignores, (folder, gitignore)), key)

    def keeps_by_name(self, path: bytes) -> bool:
        """Whether a line such as `!.env` keeps this file. One with a wildcard does not count."""
        (pattern,) = self.checker.patterns({path: False}, self.gitignores)
        name = pattern.removeprefix(b"!").rpartition(b"/")[2]
        return pattern.startswith(b"!") and name == path.rpartition(b"/")[2]
