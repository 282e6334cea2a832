"""A real Gitea on loopback, under a sub-path, with no use of the network."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx2

from support.files import git
from support.service import eventually

SETTINGS = """RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = true
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[packages]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[api]
MAX_RESPONSE_ITEMS = 2
[log]
LEVEL = Warn
"""


class Gitea:
    """`ann` owns the repositories, and `bob` is a stranger to them."""

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="gitea-"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/forge"
        (self._folder / "app.ini").write_text(SETTINGS.format(port=port, url=self.url))
        self._options = {"cwd": self._folder, "env": {"PATH": "/usr/bin:/bin"}}
        self._options["env"] |= {"HOME": str(self._folder), "GITEA_WORK_DIR": str(self._folder)}
        if os.getuid() == 0:  # Gitea does not run as root.
            nobody = pwd.getpwnam("nobody")
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "app.ini"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._command = [shutil.which("gitea"), "--config", self._folder / "app.ini"]
        self._run("migrate")
        self.tokens = {name: self._add_user(name) for name in ("ann", "bob")}
        self._numbers = itertools.count()
        self._process = subprocess.Popen([*self._command, "web"], **self._options)
        self._http = httpx2.Client(base_url=f"{self.url}/api/v1", timeout=90)
        try:
            eventually(self._answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, *arguments):
        command = [*self._command, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _add_user(self, name):
        said = self._run(
            *("admin", "user", "create", "--username", name, "--email", f"{name}@example.com"),
            *("--random-password", "--must-change-password=false", "--access-token"),
        )
        return next(word for word in said.split() if len(word) == 40)

    def token(self, name, scopes):
        """Another token of a user, with fewer rights."""
        label = f"token-{next(self._numbers)}"
        arguments = ("--username", name, "--token-name", label, "--scopes", scopes, "--raw")
        return self._run("admin", "user", "generate-access-token", *arguments).split()[-1]

    def _answers(self):
        assert self._process.poll() is None
        try:
            return self._http.get("/version").is_success
        except httpx2.TransportError:
            return False

    def send(self, method, path, by="ann", **fields):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        return self._http.request(method, path, json=fields or None, headers=headers)

    def call(self, method, path, by="ann", **fields):
        response = self.send(method, path, by, **fields)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def environment(self, by="ann"):
        return {"GITEA_URL": self.url, "GITEA_TOKEN": self.tokens[by]}

    def git_url(self, repository, by="ann"):
        return f"{self.url}/{repository}.git".replace("://", f"://{by}:{self.tokens[by]}@")

    def publish(self, folder, *, private=False):
        """Make the folder's branch `trunk` a new repository, its `origin`. Return OWNER/NAME."""
        name = f"project-{next(self._numbers)}"
        self.call("POST", "/user/repos", name=name, private=private, default_branch="trunk")
        repository = f"ann/{name}"
        git(folder, "remote", "add", "origin", f"{self.url}/{repository}.git")
        git(folder, "push", "-q", self.git_url(repository), "trunk")
        self.await_branch(repository, "trunk")
        return repository

    def await_branch(self, repository, branch):
        eventually(lambda: not self.call("GET", f"/repos/{repository}")["empty"])
        eventually(lambda: self.send("GET", f"/repos/{repository}/branches/{branch}").is_success)

    def tip(self, repository, ref):
        return git("/", "ls-remote", self.git_url(repository), ref).partition("\t")[0]
