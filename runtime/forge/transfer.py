"""Fetching from a forge and pushing to it, apart from the settings of the user's repository.

Those settings may be a stranger's. They could start a program, or send the token elsewhere.
"""

import base64
import os
import shutil
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ...storage.errors import Error
from ...storage.files import git
from .addresses import Repository, is_loopback
from .api import Forge


@contextmanager
def transfer(forge: Forge, folder: Path) -> "Generator[Transfer]":
    """Give a `Transfer` for the repository that holds `folder`."""
    with tempfile.TemporaryDirectory(prefix="folkmoot-transfer-") as scratch:
        yield Transfer(forge, folder, Path(scratch))


class Transfer:
    """A temporary bare repository that shares the objects of the user's, and nothing else."""

    def __init__(self, forge: Forge, folder: Path, scratch: Path) -> None:
        self._forge = forge
        self._scratch = scratch
        algorithm = git.output(folder, "rev-parse", "--show-object-format").decode().strip()
        git.output(
            scratch, "init", "--quiet", "--bare", "--template=", f"--object-format={algorithm}"
        )
        shallow = git.path_in_git_folder(folder, "shallow")
        if shallow.is_file():
            shutil.copyfile(shallow, scratch / "shallow")
        self._env = {
            "GIT_DIR": str(scratch),
            "GIT_OBJECT_DIRECTORY": str(git.path_in_git_folder(folder, "objects").absolute()),
            "GIT_ASKPASS": "",
        }
        # Without refs git would not say what it has, and the forge would send the whole history.
        newest = ("--sort=-committerdate", "--count=100", "refs/heads", "refs/remotes")
        tips = git.output(folder, "for-each-ref", "--format=%(objectname)", *newest).split()
        tips += git.head(folder).encode().split()
        commands = b"".join(b"create refs/have/%s %s\n" % (tip, tip) for tip in set(tips))
        git.output(scratch, "update-ref", "--stdin", stdin=commands, env=self._env)

    def git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git.output(self._scratch, *args, stdin=stdin, env=self._env)

    def text(self, *args: str) -> str:
        return self.git(*args).decode(errors="replace").strip()

    def merge_base(self, one: str, other: str) -> str:
        """Return the newest commit in both histories, or "" if there is none."""
        return (
            git.run(self._scratch, "merge-base", one, other, env=self._env).stdout.decode().strip()
        )

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.merge_base(older, newer) == older

    def fetch(self, repository: Repository, source: str) -> str:
        """Get the objects of a ref or a commit, and return the commit's id."""
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        self._online(f"fetch {source} from", repository, ("fetch", *options), f"+{source}:refs/got")
        commit = self.text("rev-parse", "--verify", "refs/got^{commit}")
        self.git("update-ref", f"refs/have/{commit}", commit)
        return commit

    def fetch_branch(self, repository: Repository, branch: str) -> str:
        """Fetch a branch, and return its commit. That is "" if there is no such branch."""
        ref = f"refs/heads/{branch}"
        listed = self._online("read the branches of", repository, ("ls-remote",), ref)
        return self.fetch(repository, ref) if ref in listed.split() else ""

    def push(self, repository: Repository, commit: str, branch: str, replacing: str) -> None:
        """Set a branch to `commit`, if it is still at `replacing`. With "", it must not exist."""
        ref = f"refs/heads/{branch}"
        options = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        command = ("push", *options, f"--force-with-lease={ref}:{replacing}")
        self._online(f"push {branch} to", repository, command, f"{commit}:{ref}")

    def _online(
        self, action: str, repository: Repository, command: tuple[str, ...], ref: str
    ) -> str:
        url = f"{repository.url}.git"
        try:
            process = git.run(
                self._scratch,
                *command,
                "--",
                url,
                ref,
                limit=git.FETCH_TIMEOUT,
                env=self._env | git.overriding(self._settings(url)),
                online=True,
            )
        except subprocess.TimeoutExpired:
            raise Error(
                f"Cannot {action} {repository.url}: it took more than {git.FETCH_TIMEOUT} s."
            ) from None
        if process.returncode:
            why = self._forge.masked(process.stderr.decode(errors="replace"))
            if "could not read Username" in why:  # Git's words for a 401.
                why = "the forge wants a token that has access to the code."
            raise Error(f"Cannot {action} {repository.url}: {why}")
        return os.fsdecode(process.stdout)

    def _settings(self, url: str) -> dict[str, str]:
        """A setting for the whole URL outranks any that the user has for less of it."""
        account = self._forge.account
        settings = {"credential.helper": "", f"http.{url}.followRedirects": "false"}
        if is_loopback(account.site):
            settings[f"http.{url}.proxy"] = ""
        if account.token:
            login = base64.b64encode(f"x-access-token:{account.token}".encode()).decode()
            settings[f"http.{url}.extraHeader"] = f"Authorization: Basic {login}"
            settings[f"http.{url}.sslVerify"] = "true"
        return settings
