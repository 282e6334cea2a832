"""What Folkmoot asks of git: tracked names, fetches, text merges, patches and new branches.

Nothing here moves a person's HEAD or touches their index or working files.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from . import trees
from .errors import Error
from .store import Store
from .trees import Change, Entry, Kind

MODES: dict[Kind, bytes] = {"file": b"100644", "exec": b"100755", "link": b"120000"}
FETCH = 600
_HUNK = rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?"
_MISLEADING = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    "GIT_DIFF_OPTS",
)
FALLBACK_AUTHOR = b"Folkmoot <folkmoot@localhost>"


def _git(
    folder: Path,
    *args: str | bytes,
    stdin: bytes = b"",
    limit: int | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    # A repository's settings must not start programs, and the caller's must not redirect us.
    command = ["git", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", *args]
    env = {k: v for k, v in {**os.environ, **(env or {})}.items() if k not in _MISLEADING}
    env["GIT_TERMINAL_PROMPT"] = "0"
    if args[0] != "fetch":  # Git fetches an object that it lacks, by a command from the settings.
        env["GIT_ALLOW_PROTOCOL"] = ""
    return subprocess.run(
        command, cwd=folder, env=env, input=stdin, capture_output=True, timeout=limit
    )


def output(
    folder: Path, *args: str | bytes, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    done = _git(folder, *args, stdin=stdin, env=env)
    if done.returncode:
        raise Error(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def tracked(folder: Path) -> list[bytes]:
    """Nothing, outside a repository."""
    return _git(folder, "ls-files", "-z").stdout.split(b"\0")[:-1]


def head(folder: Path) -> str:
    """Empty outside a repository, and before its first commit."""
    return _git(folder, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()


def is_url(name: str) -> bool:
    return bool(re.match(r"(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:", name))


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", url)


def fetch(url: str, folder: Path) -> None:
    """Make `folder`, which is Folkmoot's own, hold the newest commit of `URL` or `URL#REF`."""
    place, _, ref = url.partition("#")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    output(folder, "init", "--quiet", "--template=")
    try:
        done = _git(
            folder, "fetch", "--quiet", "--depth=1", "--", place, ref or "HEAD", limit=FETCH
        )
    except subprocess.TimeoutExpired:
        raise Error(f"Fetching {without_password(url)} took more than {FETCH} s.") from None
    if done.returncode:
        said = without_password(done.stderr.decode(errors="replace").strip().partition("\n")[0])
        raise Error(f"{without_password(url)} cannot be fetched: {said}")
    output(folder, "checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool] | None:
    """The merged text and whether it holds conflict markers, or None for binary content."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("yours", ours), ("base", base), ("folkmoot", theirs)):
            Path(folder, name).write_bytes(data)
        done = _git(Path(folder), "merge-file", "--stdout", "yours", "base", "folkmoot")
    return (done.stdout, done.returncode > 0) if 0 <= done.returncode <= 127 else None


def patch(store: Store, changes: Sequence[Change], *, binary: bool = False) -> bytes:
    """`changes` as a unified diff. With `binary`, `git apply` can make every one of them."""
    return _compare(store, changes, "-p", *(["--binary"] if binary else []))


def hunks(store: Store, change: Change) -> list[tuple[range, range]]:
    """The lines of one file that are replaced, and those that replace them, counted from 0."""

    def lines(first: bytes, count: bytes) -> range:
        start = int(first) - (count != b"0")
        return range(start, start + int(count or 1))

    heads = re.findall(_HUNK, _compare(store, [change], "-U0", "--text", "--histogram"))
    return [(lines(*head[:2]), lines(*head[2:])) for head in heads]


def line_counts(store: Store, changes: Sequence[Change]) -> tuple[int, int]:
    """How many lines `changes` add and remove."""
    rows = [line.split(b"\t") for line in _compare(store, changes, "--numstat").splitlines()]
    added, removed = (sum(int(row[n]) for row in rows if row[n].isdigit()) for n in (0, 1))
    return added, removed


def added_lines(store: Store, change: Change) -> set[int]:
    """The numbers of the lines that are new in one file."""
    if not trees.leaf(change.old) and change.new:
        data = trees.content(store, change.new)
        return set(range(1, data.count(b"\n", 0, -1) + 2)) if data else set()
    return {index + 1 for _, new in hunks(store, change) for index in new}


def _compare(store: Store, changes: Sequence[Change], *options: str) -> bytes:
    if not changes:
        return b""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        output(folder, "init", "--quiet", "--bare", "--template=")
        script: list[bytes] = []
        for ref, side in (
            (b"old", [(change.path, change.old) for change in changes]),
            (b"new", [(change.path, change.new) for change in changes]),
        ):
            script += _commit(store, ref, FALLBACK_AUTHOR, "", "", side)
        # A person's settings may forbid a bare repository that is not named, or hide a diff.
        here = ("--git-dir=.", "-c", f"core.attributesFile={os.devnull}")
        _import(folder, script, *here)
        quoting = ("-c", "core.quotePath=false")
        return output(folder, *here, *quoting, "diff-tree", "-r", *options, "old", "new")


def committed(store: Store, folder: Path, commit: str, paths: Iterable[bytes]) -> trees.Listing:
    """Those of `paths`, which are relative to `folder`, that are files in `commit`."""
    wanted = set(paths)
    kinds: dict[bytes, Kind] = {mode: kind for kind, mode in MODES.items()}
    found: trees.Listing = {}
    for line in output(folder, "ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
        about, _, path = line.partition(b"\t")
        mode, _, blob = about.split()
        if path in wanted and (kind := kinds.get(mode)):
            found[path] = trees.put_bytes(store, output(folder, "cat-file", "blob", blob), kind)
    return found


def new_branch(
    store: Store,
    folder: Path,
    name: str,
    parent: str,
    message: str,
    edits: dict[bytes, Entry | None],
) -> str:
    """Commit `edits` on top of `parent` as the new branch `name`, and return the commit."""
    ref = f"refs/heads/{name}"
    if name.startswith("-") or name == "HEAD" or _git(folder, "check-ref-format", ref).returncode:
        raise Error(f"{name!r} is not a valid name for a git branch.")
    if not _git(folder, "rev-parse", "--verify", "--quiet", ref).returncode:
        raise Error(f"The git branch {name} already exists.", "Choose another name.")
    prefix = output(folder, "rev-parse", "--show-prefix").removesuffix(b"\n")
    author = _git(folder, "var", "GIT_COMMITTER_IDENT").stdout.rsplit(b" ", 2)[0]
    placed = [(prefix + path, entry) for path, entry in edits.items()]
    script = _commit(store, name.encode(), author or FALLBACK_AUTHOR, parent, message, placed)
    _import(folder, script, *_without_hooks(folder))
    return output(folder, "rev-parse", ref).decode().strip()


def start(folder: Path, message: str) -> None:
    """Make a folder of Folkmoot's own a repository, with all its files as the first commit."""
    output(folder, "init", "--quiet", "--template=")
    output(folder, "add", "--all")
    name, address = FALLBACK_AUTHOR.rstrip(b">").split(b" <")
    as_ours = ("-c", b"user.name=" + name, "-c", b"user.email=" + address)
    output(folder, *as_ours, "commit", "--quiet", "--no-gpg-sign", "--message", message)


def _without_hooks(folder: Path) -> list[bytes]:
    """A recent git takes hooks from its settings too, wherever `core.hooksPath` points.

    Unlike `-c`, this option takes a name with any character. The variable that it names is 0.
    """
    keys = _git(folder, "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$").stdout
    return [
        b"--config-env=%s.enabled=GIT_TERMINAL_PROMPT" % key.removesuffix(b".event")
        for key in keys.split(b"\0")[:-1]
    ]


def _import(folder: Path, script: Iterable[bytes], *options: str | bytes) -> None:
    output(folder, *options, "fast-import", "--quiet", "--date-format=now", stdin=b"".join(script))


def _commit(
    store: Store,
    branch: bytes,
    author: bytes,
    parent: str,
    message: str,
    edits: Sequence[tuple[bytes, Entry | None]],
) -> Iterator[bytes]:
    """One commit in the language of `git fast-import`."""
    yield b"commit refs/heads/%s\ncommitter %s now\n" % (branch, author)
    yield _data(message.encode())
    if parent:
        yield b"from %s\n" % parent.encode()
    for path, entry in sorted(edits, key=lambda edit: trees.leaf(edit[1]) is not None):
        quoted = b'"' + b"".join(b"\\%03o" % byte for byte in path) + b'"'
        if file := trees.leaf(entry):
            yield b"M %s inline %s\n" % (MODES[file.kind], quoted)
            yield _data(trees.content(store, file))
        else:
            yield b"D %s\n" % quoted


def _data(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)
