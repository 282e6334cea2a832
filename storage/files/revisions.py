"""Finding the commits that a person names, and the one that a change began on."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import Error
from . import git

_USUAL_BASES = ("origin/HEAD", "main", "master", "origin/main", "origin/master")


def _find(folder: Path, ref: str) -> str:
    """Return the id of the commit that `ref` names, or "" if it names none."""
    if ref.startswith(("-", "^")) or not ref.isprintable():
        return ""
    # In two steps, since `:/TEXT` would take a suffix for a part of its text.
    named = git.run(folder, "rev-parse", "--verify", "--quiet", ref)
    if named.returncode:
        return ""
    commit = named.stdout.strip() + b"^{commit}"
    return git.run(folder, "rev-parse", "--verify", "--quiet", commit).stdout.decode().strip()


def commit_of(folder: Path, ref: str) -> str:
    """Return the id of the commit that `ref` names."""
    if commit := _find(folder, ref):
        return commit
    hint = "Name a git branch, a tag or a commit. One of a remote must be fetched first."
    if _find(folder, f"origin/{ref}"):
        hint = f"Did you mean origin/{ref}?"
    raise Error(f"There is no commit {ref[:200]!r} in {folder}.", hint)


def default_base(folder: Path) -> str:
    """Return the remote's default branch, or else main or master, or else HEAD."""
    ref = next((ref for ref in _USUAL_BASES if _find(folder, ref)), "HEAD")
    if ref != "origin/HEAD":
        return ref
    return git.output(folder, "rev-parse", "--abbrev-ref", ref).decode(errors="replace").strip()


def merge_base(folder: Path, base: str, heads: Sequence[str]) -> str:
    """Return the newest commit that the ref `base` and all the refs in `heads` descend from."""
    commits = [commit_of(folder, ref) for ref in (base, *heads)]
    if found := git.run(folder, "merge-base", "--octopus", *commits).stdout.strip():
        return found.decode()
    problem = f"{base} and {', '.join(heads)} have no commit in common"
    if git.output(folder, "rev-parse", "--is-shallow-repository").strip() == b"true":
        raise Error(
            f"{problem} in this shallow clone.",
            "Run `git fetch --unshallow`. In CI, check out with a depth of 0.",
        )
    raise Error(f"{problem}.", "Name the base that the change began on, with --base.")
