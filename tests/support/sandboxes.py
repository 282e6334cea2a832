"""Running commands in each sandbox, as this user and as an ordinary one, and servers for them."""

import http.server
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from folkmoot.actors.sandbox import confine, loopback
from folkmoot.actors.sandbox.extras import Extras
from folkmoot.actors.sandbox.sandboxes import KINDS
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox

from .bench import new_job

EACH = [pytest.param(kind, marks=pytest.mark.sandbox(kind)) for kind in KINDS]
USERS = ["this user", "an ordinary user"]
NOBODY = 65534


@contextmanager
def folder_of(user, monkeypatch):
    """A folder that belongs wholly to the user who runs the commands."""
    other = user == "an ordinary user"
    if other and os.geteuid():
        pytest.skip("Only root can become another user, and this one is ordinary.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if other:
            shutil.copy(confine.__file__, folder)
            shutil.copy(loopback.__file__, folder)
            monkeypatch.setattr(confine, "__file__", str(folder / "confine.py"))
            monkeypatch.setattr(sys, "executable", "/usr/bin/python3")  # Root's may be private.
            _become_nobody(monkeypatch, folder)
        yield folder


def _become_nobody(monkeypatch, folder):
    popen = subprocess.Popen

    def as_nobody(argv, **options):
        for owned in (folder, options.get("env", {}).get("TMPDIR", "/tmp")):
            for path in () if owned == "/tmp" else (owned, *Path(owned).rglob("*")):
                os.lchown(path, NOBODY, NOBODY)
        return popen(argv, **options, user=NOBODY, group=NOBODY, extra_groups=[])

    monkeypatch.setattr(subprocess, "Popen", as_nobody)


def run_in(folder, kind, argv, network=None, programs=(), **settings):
    """In `folder`/work. With no `kind` there is no sandbox."""
    (folder / "work").mkdir(exist_ok=True)
    sandbox = Sandbox(kind=kind or "auto", enabled=bool(kind), **settings)
    site = SandboxWorkspace(
        RunSettings(repo=str(folder / "work"), sandbox=sandbox), folder / "work", folder / "home"
    )
    found = [Path(shutil.which(name)) for name in programs]
    return site.run(argv, 120, new_job(), Extras(network=network, programs=found))


class Server(http.server.ThreadingHTTPServer):
    """Serves `files`, or else "hello", and remembers each request. To a sandbox, any loopback
    address but 127.0.0.1 is another machine."""

    def __init__(self, address="127.0.0.2", files=None):
        super().__init__((address, 0), _Handler)
        self.host = f"{address}:{self.server_port}".replace("127.0.0.1:", "localhost:")
        self.url = f"http://{address}:{self.server_port}"
        self.files = files
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        """Without looking its own name up."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=sent)
        )
        if self.command == "CONNECT":  # As a proxy, whose tunnel leads back here.
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = False
            return
        files = self.server.files
        body = b"hello" if files is None else files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass
