"""Each sandbox, for root and for an ordinary user, against files and servers of the test's own."""

import json
import os
import socket
import subprocess
import sys
import venv

import pytest
from folkmoot.actors.network.hosts import Network
from folkmoot.actors.sandbox import confine, landlock
from folkmoot.actors.sandbox.extras import Extras
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox
from support.bench import new_job
from support.files import write
from support.sandboxes import EACH, USERS, folder_of

SECRET = "planted-secret"
# Each is a line of Python. It runs in the sandbox, and either works or raises.
PROBE = """
import json, os, socket, sys
from socket import AF_UNIX, SOCK_DGRAM
def attempt(line):
    try:
        exec(line)
    except (OSError, AssertionError):
        return False
    return True
print(json.dumps([line for line in sys.argv[1:] if attempt(line)]))
"""


@pytest.fixture(params=EACH)
def kind(request):
    return request.param


@pytest.fixture(params=USERS)
def place(request, monkeypatch):
    with folder_of(request.param, monkeypatch) as folder:
        files = {"user/.secret": SECRET, "home/store/data": SECRET, "repo/own.py": SECRET}
        write(folder, files | {"home/w/ours/a": "", "home/w/theirs/test_a.py": SECRET})
        write(folder, {"repo/node_modules/lent": "lent", "shared/open": ""})
        yield folder


def working(place, kind, lines, read=(), network=None):
    sandbox = Sandbox(kind=kind, read=tuple(map(str, read))) if kind else Sandbox(enabled=False)
    setup = RunSettings(
        repo=str(place / "repo"), sandbox=sandbox, dependency_dirs=("node_modules",)
    )
    site = SandboxWorkspace(setup, place / "home/w/ours", place / "home")
    argv = [sys.executable, "-c", PROBE, *lines]
    done = site.run(argv, 60, new_job(), Extras(network=network))
    assert done.exit_code == 0, done.output
    return json.loads(done.output)


def test_only_the_workspace_and_what_is_lent_can_be_reached(place, kind):
    allowed = [
        "open('made', 'w').write('x'); os.mkdir('d'); os.rename('made', 'd/made')",
        "open(os.environ['TMPDIR'] + '/t', 'w')",
        "assert open('node_modules/lent').read() == 'lent'",
        "import multiprocessing; multiprocessing.Lock()",
        "socket.socketpair()",
    ]
    hidden = ("user/.secret", "home/store/data", "repo/own.py", "home/w/theirs/test_a.py")
    denied = [
        *(f"open('{place / name}').read()" for name in hidden),
        f"os.listdir('{place}/home/w')",
        f"os.symlink('{place}/user/.secret', 'link'); open('link').read()",
        f"os.link('{place}/user/.secret', 'hard')",
        f"os.truncate('{place}/user/.secret', 0)",
        f"open('{place}/user/new', 'w')",
        f"os.remove('{place}/user/.secret')",
        "open('node_modules/lent', 'a')",
    ]
    assert working(place, kind, allowed + denied) == allowed
    assert sorted(os.listdir(place / "home/w/ours")) == ["a", "d", "link"]
    for made in ("link", "d/made"):
        os.remove(place / "home/w/ours" / made)
    assert working(place, "", denied) == denied  # So each was denied by the sandbox.


def test_the_home_stays_hidden_within_a_readable_folder(place, kind):
    lines = [f"open('{place}/{name}').read()" for name in ("shared/open", "home/store/data")]
    assert working(place, kind, lines, read=[place]) == lines[:1]


@pytest.mark.parametrize("oldest", [False, True])
def test_no_server_or_process_outside_can_be_reached(place, kind, oldest, monkeypatch):
    if oldest:
        monkeypatch.setattr(landlock, "version", lambda: confine.OLDEST)
    bystander = subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"PLANTED": SECRET})
    with (
        bystander,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(str(place / "user/socket"), family=socket.AF_UNIX),
        socket.create_server(f"\0{place}", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(str(place / "user/datagrams"))
        lines = [
            f"socket.create_connection({tcp.getsockname()})",
            f"s = socket.socket(type=SOCK_DGRAM); s.connect(('127.0.0.1', {tcp.getsockname()[1]}))"
            if kind == "landlock"  # Bubblewrap has a loopback of its own.
            else "assert 0",
            f"socket.socket(AF_UNIX).connect('{place}/user/socket')",
            f"socket.socket(AF_UNIX).connect('\\0{place}')",
            f"socket.socketpair(type=SOCK_DGRAM)[0].sendto(b'', '{place}/user/datagrams')",
            f"assert '{SECRET}' in open('/proc/{bystander.pid}/environ').read()",
            f"os.kill({bystander.pid}, 0)",
        ]
        signals = kind == "landlock" and any("signal" in gap for gap in landlock.gaps())
        assert working(place, kind, lines) == lines[-1:] * signals
        assert working(place, kind, lines[:1], network=Network(("unfiltered",))) == lines[:1]
        shown = working(place, kind, lines[2:3], read=[place / "user/socket"])
        assert bool(shown) == (kind != "landlock" or landlock.version() >= confine.SOCKETS)
        assert set(lines) - set(working(place, "", lines)) <= {"assert 0"}


def test_a_udp_socket_can_be_bound_and_reaches_nothing(place, kind):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.setblocking(False)
        address = server.getsockname()
        lines = [
            "socket.socket(type=SOCK_DGRAM).bind(('127.0.0.1', 0))",  # Gradle needs that.
            f"socket.socket(type=SOCK_DGRAM).sendto(b'x', {address})",
            f"socket.socket(type=SOCK_DGRAM).sendmsg([b''], [], 0, {address})",
            "s = socket.socket(type=SOCK_DGRAM); s.sendto(b'x', socket.MSG_MORE, "
            f"{address}); s.sendto(b'x', {address})",
            f"s = socket.socket(type=SOCK_DGRAM); s.connect({address}); s.send(b'x')",
        ]
        assert lines[0] in working(place, kind, lines)
        with pytest.raises(BlockingIOError):
            server.recv(1)
        working(place, "", lines[1:2])
        assert server.recv(1) == b"x"  # So it was the sandbox that stopped them.


def test_doctor_names_the_sandbox_and_its_gaps_where_bubblewrap_is_forbidden(fm, tmp_path):
    if why := landlock.unavailable():
        pytest.skip(why)
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\necho 'setting up uid map: denied' >&2; exit 1"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    fm.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    said = fm.text("doctor", "--repo", fm.repo, "--model", "local", status=1)[0]
    assert "ok  sandbox   landlock, since bubblewrap does not work here (setting up uid" in said
    assert "denied, not absent" in said and "ok  tests     pytest" in said
    # One that passes the probe, and fails at a real command.
    (tmp_path / "bin/bwrap").write_text('#!/bin/sh\ncase "$*" in *--chdir*) exit 1;; esac')
    said = fm.text("doctor", "--repo", fm.repo, "--model", "local", status=1)[0]
    assert "A command does not run under bubblewrap" in said


def test_a_command_runs_in_a_persons_folder_that_has_a_virtual_environment(fm, kind):
    fm.env["FOLKMOOT_SANDBOX_KIND"] = kind
    environment = fm.repo / ".venv"
    venv.create(environment, symlinks=True)
    if not (environment / "lib64").exists():
        (environment / "lib64").symlink_to("lib")
    line = json.dumps({"command": "ls .venv/lib64/ && python -c 'import sys; print(sys.prefix)'"})
    result = fm("tool", "run_command", "--dir", fm.repo, "--args", line)
    assert str(environment) in result["output"]
