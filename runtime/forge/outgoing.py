"""What a push would publish: the work, and nothing of the user's besides."""

from collections.abc import Collection
from typing import NamedTuple

from ...storage.errors import Conflict, Error
from ...storage.files import git
from ...storage.files.secret_files import HEAD, is_secret
from ...storage.text import counted, headline, path_text
from .transfer import Transfer

MAX_NAMED = 5
RECENT_COMMITS = 1000
_LFS_POINTER = b"version https://git-lfs."


class _File(NamedTuple):
    path: bytes
    opening: bytes  # The start of its content.


def is_same_change(remote: Transfer, one: str, other: str) -> bool:
    """Whether two commits have the same files, and so have their parents."""

    def trees_of(commit: str) -> list[str]:
        return remote.text("log", "-2", "--first-parent", "--format=%T", commit, "--").split()

    return bool(one) and trees_of(one) == trees_of(other)


def on_published_start(remote: Transfer, start: str, commit: str, base_tip: str, base: str) -> str:
    """Return `commit` with only the commits after `start` that the base lacks, or else raise.

    The base may have the files of `start` in another commit, as after a squash. The commits are
    then copied onto that one.
    """
    if remote.is_ancestor(start, base_tip):
        return commit
    tree = remote.text("rev-parse", f"{start}^{{tree}}")
    recent = remote.text("log", f"-{RECENT_COMMITS}", "--format=%T %H", base_tip, "--")
    for line in recent.splitlines():
        if line.startswith(tree):
            return _copied(remote, start, commit, onto=line.split()[1])
    unpushed = remote.text("log", "--format=%h %s", f"{base_tip}..{start}", "--").splitlines()
    named = "; ".join(headline(line, 60) for line in unpushed[:MAX_NAMED])
    raise Conflict(
        f"The work builds on {counted(len(unpushed), 'commit')} that {base} on the forge lacks, "
        f"so nothing was pushed: {named}",
        "Push what you mean to publish, and name its branch with --base.",
    )


def _copied(remote: Transfer, start: str, commit: str, onto: str) -> str:
    parent = start
    for each in remote.text("rev-list", "--reverse", f"{start}..{commit}").split():
        content = remote.git("cat-file", "commit", each)
        content = content.replace(f"parent {parent}".encode(), f"parent {onto}".encode(), 1)
        onto = (
            remote.git("hash-object", "-w", "-tcommit", "--stdin", stdin=content).decode().strip()
        )
        parent = each
    return onto


def refuse_unfit_files(
    remote: Transfer,
    start: str,
    commit: str,
    uncommitted: Collection[str],
    allowed: Collection[str],
    prefix: bytes,
) -> None:
    """Raise for a file that must not be pushed unawares, or cannot be pushed.

    `uncommitted` and `allowed` are paths in the folder that `prefix` leads to.
    """
    secret: list[str] = []
    for file in _written_files(remote, start, commit):
        name = path_text(file.path.removeprefix(prefix))
        if file.opening.startswith(_LFS_POINTER):
            raise Error(
                f"{name} is in Git LFS, whose content Folkmoot does not upload.",
                "Use apply --git-branch NAME, push that, and then apply --pr --git-branch NAME.",
            )
        if is_secret(file.path, file.opening):
            secret.append(name)
    reasons = {"has uncommitted work of yours in": uncommitted, "may have a secret in": secret}
    for reason, paths in reasons.items():
        if refused := sorted(set(paths) - set(allowed)):
            raise Conflict(
                f"Nothing was pushed, since the commit {reason}: {', '.join(refused)}",
                "Read it with apply --patch. To go on, name each file with --publish FILE.",
            )


def _written_files(remote: Transfer, start: str, commit: str) -> list[_File]:
    """Every version of a file that one of the commits writes."""
    files: list[_File] = []
    for each in remote.text("rev-list", f"{start}..{commit}").split():
        options = ("-r", "-z", "--no-renames", "--no-commit-id", "--diff-filter=d")
        fields = remote.git("diff-tree", *options, each).split(b"\0")[:-1]
        for about, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, blob, _ = about.split()
            if mode != git.SUBMODULE:
                files.append(_File(path, remote.git("cat-file", "blob", blob.decode())[:HEAD]))
    return files
