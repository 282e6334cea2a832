"""A git repository of its own for a workspace, with the history of the user's.

It borrows objects from a copy in Folkmoot's home. That copy holds only what led up to the commits
that runs started from: no other branch, no stash, and nothing that was delivered.
"""

import os
import shutil
import threading
from pathlib import Path

from .errors import Error
from .git import output

_copying = threading.Lock()


def lend(repo: Path, head: str, copy: Path, workspace: Path) -> None:
    """Make `workspace` a repository that is on `head`, and that tracks the files that it has."""
    own = workspace / ".git"
    hashes = ("--object-format=sha256",) if len(head) == 64 else ()
    output(workspace, "init", "--quiet", "--template=", "--initial-branch=main", *hashes)
    try:
        with _copying:
            facts = _copied(repo, head, copy, hashes)
    except (Error, OSError):  # The user's repository is gone, or is on another machine.
        _plainly(workspace, "add", "--all")
        return
    (own / "objects/info/alternates").write_bytes(bytes(copy / "objects") + b"\n")
    for name in ("packed-refs", "shallow"):
        if (facts / name).exists():
            shutil.copyfile(facts / name, own / name)
    try:
        _plainly(workspace, "read-tree", head.encode() + b":" + (facts / "prefix").read_bytes())
    except Error:  # The folder is not in that commit.
        _plainly(workspace, "read-tree", "--empty")
    paths = _plainly(workspace, "ls-files", "-z", "--others", "--deleted", "--exclude-standard")
    _plainly(
        workspace, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths
    )


def _plainly(workspace: Path, *arguments: str | bytes, stdin: bytes = b"") -> bytes:
    """Without the user's settings, whose filters a branch's attributes could start."""
    unset = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    return output(workspace, *arguments, stdin=stdin, env=unset | {"GIT_CONFIG_COUNT": "0"})


def _copied(repo: Path, head: str, copy: Path, hashes: tuple[str, ...]) -> Path:
    """Copy what `copy` lacks. Returns a folder with the refs and other facts of `head`."""
    facts = copy / "heads" / head
    if (facts / "prefix").exists():
        return facts
    facts.mkdir(mode=0o700, parents=True, exist_ok=True)
    output(copy, "init", "--quiet", "--bare", "--template=", *hashes)
    form = "--format=%(objectname) %(refname)"
    tags = output(repo, "for-each-ref", form, f"--merged={head}", "refs/tags")
    wanted = [head.encode(), *(line.split()[0] for line in tags.splitlines())]
    shallow = _in_git_folder(repo, "shallow")
    if shallow.is_file():
        shutil.copyfile(shallow, facts / "shallow")
        wanted += [b"--shallow " + commit for commit in shallow.read_bytes().split()]
    earlier = (path.parent for path in copy.glob("heads/*/prefix"))
    wanted += [f"^{done.name}".encode() for done in earlier if not (done / "shallow").exists()]
    # Git works in the copy and only reads the user's objects, so it leaves no file among them.
    objects = "".join(f"\\{byte:03o}" for byte in bytes(_in_git_folder(repo, "objects")))
    output(
        copy,
        *("--git-dir=.", "pack-objects", "--revs", "--quiet", "--missing=allow-any"),
        "objects/pack/pack",
        stdin=b"\n".join(wanted) + b"\n",
        env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{objects}"'},
    )
    (facts / "packed-refs").write_bytes(f"{head} refs/heads/main\n".encode() + tags)
    (facts / "prefix").write_bytes(output(repo, "rev-parse", "--show-prefix").removesuffix(b"\n"))
    return facts


def _in_git_folder(repo: Path, name: str) -> Path:
    return repo / os.fsdecode(output(repo, "rev-parse", "--git-path", name).removesuffix(b"\n"))
