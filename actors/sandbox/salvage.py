"""Getting back the work that an agent's command left in git's folder, which is thrown away."""

import os
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 60  # Seconds.
# It checks out the newest branch with commits that HEAD lacks, and then takes back each stash.
_SCRIPT = """rm -f "$(git rev-parse --git-dir)/index.lock"
branch=$(git for-each-ref --no-merged=HEAD --sort=-committerdate --count=1 \\
    --format='%(refname:lstrip=2)' refs/heads)
[ -z "$branch" ] || git switch --quiet "$branch" || exit
while git rev-parse --quiet --verify refs/stash; do
    git stash pop --quiet || { git reset --quiet --merge; exit 1; }
done"""
COMMAND = ("/bin/sh", "-c", _SCRIPT)
_UNDONE = (
    "Git's state lasts for one command: a commit, a stash or a checkout of another commit is "
    "undone, and your work is in the files. So stash, test and pop in one command."
)
_FAILED = (
    "It left work in a stash or on another branch that could not be put back, so your files are "
    "as they were before it. Git's state lasts for one command."
)


@dataclass
class Salvage:
    """How it went after a workspace's last command."""

    was_needed: bool = False
    failed: bool = False

    @property
    def note(self) -> str:
        """What the agent is told."""
        return _FAILED if self.failed else _UNDONE


def is_needed(top: Path) -> bool:
    """Whether a command has moved HEAD, a branch or the stash. Git logs each of those."""
    return os.path.lexists(top / ".git/logs")
