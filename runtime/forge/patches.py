"""Making a commit in the user's clone from a patch, for work that began on a git URL."""

from ...storage.errors import Error
from ...storage.files import git
from .publishing import Destination
from .transfer import transfer


def commit_patch(to: Destination, start: str, patch: bytes, message: str) -> str:
    """Commit `patch` on top of `start`, on no branch. The folder and its index stay as they are."""
    if not git.has_commit(to.folder, start):
        raise Error(
            f"{to.folder} lacks the commit {start[:10]} that the run began on.",
            "Run the command in a clone of the run's repository, after `git fetch`.",
        )
    identity = git.AS_FOLKMOOT
    if git.run(to.folder, "var", "GIT_COMMITTER_IDENT").returncode == 0:
        own = git.settings(to.folder, r"^user\.(name|email)$")
        identity = [part for each in own for part in ("-c", f"{each.key}={each.value}")]
    with transfer(to.forge, to.folder) as scratch:
        scratch.git("read-tree", start)
        scratch.git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        committing = ("commit-tree", "--no-gpg-sign", "-p", start, scratch.text("write-tree"))
        return scratch.git(*identity, *committing, stdin=message.encode()).decode().strip()
