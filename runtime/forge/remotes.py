"""The remotes of the user's repository, as repositories on a forge."""

from dataclasses import dataclass
from pathlib import Path

from ...storage.errors import Error
from ...storage.files import git
from ...storage.text import without_passwords
from . import tokens
from .addresses import Repository, remote_urls, repository_at


@dataclass(frozen=True)
class Remotes:
    """A repository's remotes, and what its current branch follows."""

    folder: Path
    prefix: bytes  # From the repository's top to the folder.
    urls: dict[str, str]
    branch: str  # Empty if HEAD is detached.
    followed_remote: str
    followed_branch: str

    @classmethod
    def of(cls, folder: Path) -> "Remotes":
        repository = git.repository(folder) if folder.is_dir() else None
        if not repository:
            raise Error(f"{folder} is not in a git repository.", "Use a clone of the repository.")

        def ask(*args: str) -> str:
            return git.run(folder, *args).stdout.decode(errors="replace").strip()

        branch = ask("branch", "--show-current")
        return cls(
            folder=folder,
            prefix=repository.prefix,
            urls=remote_urls(folder),
            branch=branch,
            followed_remote=ask("config", "--get", f"branch.{branch}.remote"),
            followed_branch=ask("config", "--get", f"branch.{branch}.merge").removeprefix(
                "refs/heads/"
            ),
        )

    def default(self) -> str:
        """Return the remote to push to: `origin`, the current branch's, or the only one."""
        for name in ("origin", self.followed_remote):
            if name in self.urls:
                return name
        if not self.urls:
            raise Error(f"{self.folder} has no git remote.", "Add one: git remote add origin URL")
        if len(self.urls) > 1:
            names = ", ".join(self.urls)
            raise Error(f"There are several remotes: {names}.", "Choose one with --remote.")
        return next(iter(self.urls))

    def repository(self, name: str) -> Repository:
        if name not in self.urls:
            names = ", ".join(self.urls) or "none"
            raise Error(f"There is no git remote {name}.", f"The remotes are: {names}.")
        repository = repository_at(self.urls[name], tokens.known_sites())
        if not repository:
            url = without_passwords(self.urls[name])
            raise Error(f"The remote {name} is {url}, which is no repository on GitHub or Gitea.")
        return repository

    def includes(self, repository: Repository) -> bool:
        sites = [repository.site]
        named = (repository_at(url, sites) for url in self.urls.values())
        return any(each and each.is_same(repository) for each in named)
