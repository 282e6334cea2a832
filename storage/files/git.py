"""What Folkmoot asks of git: facts of a repository, fetches, text merges and comparisons.

Nothing here moves a person's HEAD or touches their index or working files.
"""

import functools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..content import trees
from ..content.trees import Change, Entry, Kind
from ..db.store import Store
from ..errors import Error
from ..text import without_passwords

MODES: dict[Kind, bytes] = {"file": b"100644", "exec": b"100755", "link": b"120000"}
KINDS: dict[bytes, Kind] = {mode: kind for kind, mode in MODES.items()}
SUBMODULE = b"160000"  # Its mode.
OLDEST = (2, 33)  # An older git ignores the variables that keep filters from running.
FETCH_TIMEOUT = 600  # Seconds.
_HUNK = rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?"
# Variables that would point git at another repository, or change what it makes of our arguments.
_MISLEADING = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS"),
    *("GIT_DIFF_OPTS", "GIT_FLUSH", "GIT_CONFIG", "GIT_ATTR_SOURCE"),
)
# A repository's settings must not start programs. Before 2.36, "false" would name one.
COMMAND = ("git", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# In a bare repository. A person's settings may forbid one that is not named, or hide a diff.
PLAIN_DIFF = (
    *("--git-dir=.", "-c", f"core.attributesFile={os.devnull}", "-c", "core.quotePath=false"),
    *("diff-tree", "-r"),
)
AS_FOLKMOOT = ("-c", "user.name=Folkmoot", "-c", "user.email=folkmoot@localhost")


@functools.cache
def require() -> str:
    """Return the version of git. Raise if git is missing or too old."""
    oldest = ".".join(map(str, OLDEST))
    advice = f"Install git {oldest} or later."
    try:
        process = subprocess.run(["git", "version"], capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise Error("Git is not installed.", advice) from None
    match = re.match(r"git version ((\d+)\.(\d+)\S*)", process.stdout.decode(errors="replace"))
    if not match:
        raise Error(f"`git version` failed: {_error_text(process)}", advice)
    version, major, minor = match.groups()
    if (int(major), int(minor)) < OLDEST:
        raise Error(f"Git {version} is too old.", advice)
    return version


def _error_text(process: subprocess.CompletedProcess[bytes]) -> str:
    return process.stderr.decode(errors="replace").strip()


def environment(*, online: bool = False) -> dict[str, str]:
    """Return the environment of every git that Folkmoot starts."""
    require()
    env = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
    env["GIT_TERMINAL_PROMPT"] = "0"
    if not online:  # Git fetches an object that it lacks, by a command from the settings.
        env["GIT_ALLOW_PROTOCOL"] = ""
    return env


def run(
    folder: Path,
    *args: str | bytes,
    stdin: bytes = b"",
    limit: float | None = None,
    env: Mapping[str, str] | None = None,
    online: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [*COMMAND, *args],
        cwd=folder,
        env={**environment(online=online), **(env or {})},
        input=stdin,
        capture_output=True,
        timeout=limit,
    )


def output(
    folder: Path, *args: str | bytes, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Run git and return what it printed. Raise if it fails."""
    process = run(folder, *args, stdin=stdin, env=env)
    if process.returncode:
        raise Error(f"git failed: {_error_text(process)}")
    return process.stdout


class Repository(NamedTuple):
    top: Path  # Of its work tree.
    prefix: bytes  # From there to the folder that was asked about, with a closing slash.


class Inaccessible(Error):
    """A repository that git will not read."""


def repository(folder: Path) -> Repository | None:
    """The repository whose work tree holds `folder`."""
    asking = ("rev-parse", "--is-inside-work-tree", "--show-prefix")
    process = run(folder, *asking, env={"LC_ALL": "C"})
    is_in_none = re.search(rb"not a git repository|invalid gitfile", process.stderr)
    if process.returncode and not is_in_none:
        why = " ".join(process.stderr.decode(errors="replace").removeprefix("fatal:").split())
        raise Inaccessible(f"Git cannot read the repository of {folder}: {why}")
    inside, _, prefix = process.stdout.removesuffix(b"\n").partition(b"\n")
    if inside != b"true":
        return None
    folder = folder.resolve()
    return Repository([folder, *folder.parents][prefix.count(b"/")], prefix)


def path_in_git_folder(folder: Path, name: str) -> Path:
    """Where the repository keeps `name`, which a linked worktree may share with the main one."""
    path = output(folder, "rev-parse", "--git-path", name).removesuffix(b"\n")
    return folder / os.fsdecode(path)


class Setting(NamedTuple):
    scope: str  # "system", "global", "local", "worktree" or "command".
    key: str
    value: str


def settings(folder: Path, pattern: str, *options: str) -> list[Setting]:
    """Return the settings whose keys match `pattern`. A later one overrides an earlier one."""
    listed = run(folder, "config", "-z", "--show-scope", *options, "--get-regexp", pattern).stdout
    fields = os.fsdecode(listed).split("\0")[:-1]
    matching: list[Setting] = []
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = setting.partition("\n")
        matching.append(Setting(scope, key, value))
    return matching


def hooks_turned_off(folder: Path) -> dict[str, str]:
    """Return settings against the hooks that a recent git takes from the repository's own."""
    hooks = settings(folder, r"^hook\..*\.event$")
    return {hook.key.removesuffix("event") + "enabled": "false" for hook in hooks}


def overriding(values: Mapping[str, str]) -> dict[str, str]:
    """Return environment variables that give git these settings.

    Unlike `-c`, they take any key, and show in no process list.
    """
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(values))}
    for number, (key, value) in enumerate(values.items(), first):
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return env


def tracked(folder: Path) -> list[bytes]:
    """The paths beneath `folder` that are in the index, in order."""
    return output(folder, "ls-files", "-z").split(b"\0")[:-1]


def ignores(folder: Path, name: str) -> bool:
    """Whether git ignores the file, and does not track it."""
    return run(folder, "check-ignore", "--quiet", "--", name).returncode == 0


def head(folder: Path) -> str:
    """Return the id of HEAD. It is empty outside a repository, and before its first commit."""
    return run(folder, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()


def has_commit(folder: Path, commit: str) -> bool:
    return bool(commit) and run(folder, "cat-file", "-e", f"{commit}^{{commit}}").returncode == 0


def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    return run(folder, "merge-base", "--is-ancestor", older, newer).returncode == 0


def tips(folder: Path, branch: str) -> set[str]:
    """Return the commits that a branch is at, here and as each remote was last fetched."""
    patterns = (f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    return set(output(folder, "for-each-ref", "--format=%(objectname)", *patterns).decode().split())


def quoted(path: bytes) -> bytes:
    return b'"' + b"".join(b"\\%03o" % byte for byte in path) + b'"'


def is_url(name: str) -> bool:
    return bool(re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:", name))


def fetch(url: str, folder: Path) -> None:
    """Make `folder`, which is Folkmoot's own, hold the newest commit of `URL` or `URL#REF`.

    Its submodules come with it.
    """
    address, _, ref = url.partition("#")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    output(folder, "init", "--quiet", "--template=")
    # A submodule's URL can be relative to this one. Git stores it, so it gets no password.
    values = {"remote.origin.url": without_passwords(address)}
    if host := re.match(r"\w+://[^/@]*@[^/]*/", address):
        values[f"url.{host[0]}.insteadOf"] = without_passwords(host[0])
    if address.startswith("file://") and not settings(folder, r"^protocol\.(file\.)?allow$"):
        values["protocol.file.allow"] = "always"
    deadline = time.monotonic() + FETCH_TIMEOUT

    def step(what: str, *args: str) -> None:
        limit = deadline - time.monotonic()
        try:
            process = run(folder, *args, limit=limit, env=overriding(values), online=True)
        except subprocess.TimeoutExpired:
            raise Error(
                f"Fetching {without_passwords(url)} took more than {FETCH_TIMEOUT} s."
            ) from None
        if process.returncode:
            stderr = _error_text(process)
            first = re.search(r"(?m)^(fatal|error): .*", stderr)
            why = first[0] if first else stderr.partition("\n")[0]
            raise Error(without_passwords(f"{what} cannot be fetched: {why}"))

    fetching = ("fetch", "--quiet", "--depth=1", "--no-recurse-submodules")
    step(url, *fetching, "--", address, ref or "HEAD")
    step(url, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", "FETCH_HEAD")
    tidying = ("clean", "--quiet", "-ffdx")  # Git leaves the files of a submodule that is gone.
    step(url, *tidying)
    if (folder / ".gitmodules").exists():
        what = f"A submodule of {url}"
        options = ("--init", "--recursive", "--depth=1", "--checkout", "--force")
        step(what, "submodule", "--quiet", "sync", "--recursive")
        step(what, "submodule", "--quiet", "update", *options)
        step(what, "submodule", "--quiet", "foreach", "--recursive", "git", *tidying)


class MergedText(NamedTuple):
    text: bytes
    conflict: bool  # Whether it holds conflict markers.


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> MergedText | None:
    """Merge three versions of a text. Return None for binary content."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("yours", ours), ("base", base), ("folkmoot", theirs)):
            Path(folder, name).write_bytes(data)
        process = run(Path(folder), "merge-file", "--stdout", "yours", "base", "folkmoot")
    if not 0 <= process.returncode <= 127:  # Up to there, it is the number of conflicts.
        return None
    return MergedText(process.stdout, conflict=process.returncode > 0)


def patch(store: Store, changes: Sequence[Change], *, binary: bool = False) -> bytes:
    """`changes` as a unified diff. With `binary`, `git apply` can make every one of them."""
    options = ["-p", "--binary"] if binary else ["-p"]
    return _compare(store, changes, *options)


@functools.lru_cache(maxsize=256)  # A verdict asks several times, and each answer takes three gits.
def hunks(store: Store, change: Change) -> Sequence[tuple[range, range]]:
    """The lines of one file that are replaced, and those that replace them, counted from 0."""

    def lines(first: bytes, count: bytes) -> range:
        # Git counts from 1, but for an empty range it names the line before.
        start = int(first) if count == b"0" else int(first) - 1
        return range(start, start + int(count or 1))

    heads = re.findall(_HUNK, _compare(store, [change], "-U0", "--text", "--histogram"))
    return [(lines(*head[:2]), lines(*head[2:])) for head in heads]


def line_counts(store: Store, changes: Sequence[Change]) -> tuple[int, int]:
    """How many lines `changes` add and remove. Renaming a file changes none."""
    counts = _compare(store, changes, "--numstat", "--find-renames")
    rows = [line.split(b"\t") for line in counts.splitlines()]
    added = sum(int(row[0]) for row in rows if row[0].isdigit())  # A binary file has a dash.
    removed = sum(int(row[1]) for row in rows if row[1].isdigit())
    return added, removed


def added_lines(store: Store, change: Change) -> set[int]:
    """The numbers of the lines that are new in one file."""
    if not trees.leaf(change.old) and change.new:
        data = trees.content(store, change.new)
        return set(range(1, data.count(b"\n", 0, -1) + 2)) if data else set()
    return {index + 1 for _, new in hunks(store, change) for index in new}


def renames(store: Store, gone: trees.Listing, added: trees.Listing) -> dict[bytes, bytes]:
    """The new path of each file that git takes to be renamed. Empty files are all alike."""
    sizes = [file.size for file in gone.values() if file.size]
    if not sizes:
        return {}
    # Git pairs no files of which one is over twice as long as the other.
    fitting = range((min(sizes) + 1) // 2, 2 * max(sizes) + 1)
    changes = [Change(path, None, file) for path, file in added.items() if file.size in fitting]
    if not changes:
        return {}
    changes += [Change(path, file, None) for path, file in gone.items() if file.size]
    options = ("--find-renames", "--diff-filter=R", "--name-status", "-z")
    fields = _compare(store, changes, *options).split(b"\0")
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _compare(store: Store, changes: Sequence[Change], *options: str) -> bytes:
    """Commit both sides of `changes` in a temporary repository, and return git's diff."""
    if not changes:
        return b""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        output(folder, "init", "--quiet", "--bare", "--template=")
        script = [
            *_commit(store, b"old", [(change.path, change.old) for change in changes]),
            *_commit(store, b"new", [(change.path, change.new) for change in changes]),
        ]
        importing = ("fast-import", "--quiet", "--date-format=now")
        output(folder, "--git-dir=.", *importing, stdin=b"".join(script))
        return output(folder, *PLAIN_DIFF, *options, "old", "new")


def init_with_commit(folder: Path, message: str) -> None:
    """Make a folder of Folkmoot's own a repository, with all its files as the first commit."""
    output(folder, "init", "--quiet", "--template=")
    output(folder, "add", "--all")
    output(folder, *AS_FOLKMOOT, "commit", "--quiet", "--no-gpg-sign", "--message", message)


def _commit(
    store: Store, branch: bytes, files: Sequence[tuple[bytes, Entry | None]]
) -> Iterator[bytes]:
    """One commit in the language of `git fast-import`."""
    yield b"commit refs/heads/%s\ncommitter <> now\n" % branch
    yield _data(b"")
    for path, entry in files:
        if file := trees.leaf(entry):
            yield b"M %s inline %s\n" % (MODES[file.kind], quoted(path))
            yield _data(trees.content(store, file))


def _data(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)
