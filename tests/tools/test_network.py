"""The proxy, from inside each sandbox. Every server is the test's own, on loopback."""

import json
import socket
import subprocess
import sys

import pytest
from folkmoot.actors.network.hosts import Network, Refusals
from folkmoot.actors.sandbox import confine, landlock
from folkmoot.actors.sandbox.view import SandboxError
from support.marks import heavy
from support.sandboxes import EACH, USERS, Server, folder_of, run_in

# Each argument is an expression. It prints their values, with null for one that raises.
PROBE = """
import ctypes, http.client, json, os, socket, sys, urllib.request
def get(url, data=None):
    return urllib.request.urlopen(url, data).read().decode()
def talk(host, port, proxied=False):
    proxy = os.environ["HTTPS_PROXY"].removeprefix("http://") if proxied else f"{host}:{port}"
    link = http.client.HTTPConnection(proxy)
    if proxied:
        link.set_tunnel(host, port)
    link.request("GET", "/")
    return link.getresponse().read().decode()
def own_server(address):
    with socket.create_server((address, 0)) as server:
        port = server.getsockname()[1]
        socket.create_connection(("127.0.0.1", port), 30).send(b"own")
        return server.accept()[0].recv(3).decode()
def value(line):
    try:
        return eval(line)
    except (OSError, http.client.HTTPException):
        return None
print(json.dumps([value(line) for line in sys.argv[1:]]))
"""


@pytest.fixture(params=EACH)
def kind(request):
    return request.param


@pytest.fixture(params=USERS)
def folder(request, monkeypatch):
    with folder_of(request.param, monkeypatch) as made:
        yield made


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Every name leads to 127.0.0.2, with no name server. Holds those that were looked up."""
    looked_up = []
    look_up = socket.getaddrinfo

    def fake(name, *rest, **options):
        name = name.decode() if isinstance(name, bytes) else name
        if name.endswith(".example"):
            looked_up.append(name)
            name = "127.0.0.2"
        return look_up(name, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", fake)
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return looked_up


def values(folder, kind, network, *lines):
    done = run_in(folder, kind, [sys.executable, "-c", PROBE, *lines], network)
    assert done.exit_code == 0, done.output
    return json.loads(done.output)


@pytest.mark.parametrize("oldest", [False, True])
def test_only_the_named_hosts_can_be_reached(folder, kind, names, oldest, monkeypatch):
    if oldest:
        monkeypatch.setattr(landlock, "version", lambda: confine.OLDEST)
    refusals = Refusals()
    with Server() as named, Server() as other, Server("127.0.0.1") as local:
        with Server("127.0.0.1") as service:
            network = Network((named.host, local.host), ask=refusals.note)
            allowed = [
                f"get('{named.url}/a?b', b'sent')",
                f"talk('127.0.0.2', {named.server_port}, proxied=True)",
                f"talk('localhost', {local.server_port})",
            ]
            fast = f"socket.MSG_FASTOPEN, ('127.0.0.1', {service.server_port})"
            refused = [
                f"get('{other.url}')",
                f"talk('127.0.0.2', {other.server_port}, proxied=True)",
                f"talk('127.0.0.2', {other.server_port})",
                f"talk('127.0.0.1', {service.server_port})",
                f"talk('0.0.0.0', {service.server_port})",
                f"talk('[::ffff:127.0.0.1]', {service.server_port})",
                f"talk('127.0.0.1', {service.server_port}, proxied=True)",
                f"socket.socket().sendto(b'GET / HTTP/1.0\\r\\n\\r\\n', {fast})",
                f"socket.socket(proto=262).connect(('127.0.0.1', {service.server_port})) or 1",
                "get('http://secret.example')",
            ]
            got = values(folder, kind, network, *allowed, *refused)
        assert got == ["hello"] * len(allowed) + [None] * len(refused)
        assert not other.requests and not service.requests
        assert (named.requests[0].path, named.requests[0].body) == ("/a?b", b"sent")
    assert refusals.hosts == [other.host, service.host, "secret.example"]
    assert names == []  # A look-up would have carried the name out.


def test_a_command_reaches_its_own_servers_with_no_grant(folder, kind):
    hide = "ctypes.CDLL(None).prctl(4, 0)"  # As programs that hold keys do.
    lines = "own_server('127.0.0.1')", "own_server('')", hide, "own_server('')"
    assert values(folder, kind, None, *lines) == ["own", "own", 0, "own"]


@pytest.mark.sandbox("landlock")
def test_under_landlock_a_commands_server_stays_on_loopback_and_frees_its_port(folder):
    device = "socket.socket().getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).decode()"
    untie = "socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'') or 1"
    free = "socket.create_server(('127.0.0.1', 0)).getsockname()"
    again = f"bool(socket.create_server({free}))"
    assert values(folder, "landlock", None, device, untie, again) == ["lo\0", None, True]


@pytest.mark.sandbox("landlock")
def test_landlock_within_landlock_knows_that_it_cannot_hold_a_command_to_hosts():
    assert landlock.filters_hosts()
    outer = landlock._confined((landlock.version(), [], [("/", confine.READ)]))
    ask = "from folkmoot.actors.sandbox import landlock; print(landlock.filters_hosts())"
    assert subprocess.check_output([*outer, sys.executable, "-c", ask]) == b"False\n"


def test_a_granted_name_that_leads_to_a_private_address_is_asked_about_again(tmp_path, kind):
    refusals = Refusals()
    with Server() as server:
        name = f"inside.example:{server.server_port}"
        line = f"get('http://{name}')"
        for granted in (name, "*"):
            assert values(tmp_path, kind, Network((granted,), ask=refusals.note), line) == [None]
        assert refusals.hosts == [server.host] * 2 and not server.requests
        assert values(tmp_path, kind, Network((name, server.host)), line) == ["hello"]
        assert values(tmp_path, kind, Network(configured=(name,)), line) == ["hello"]
        assert server.requests[0].headers["Host"] == name


def test_the_users_own_proxy_is_used_and_its_password_stays_outside(tmp_path, kind, monkeypatch):
    with Server("127.0.0.1") as theirs:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, theirs.url.replace("//", "//kim:secret@"))
        lines = ["get('http://named.example/a')", "get('http://other.example')"]
        lines += ["talk('named.example', 443, proxied=True)", "str(os.environ)"]
        got = values(tmp_path, kind, Network(configured=("named.example",)), *lines)
    assert got[:3] == ["hello", None, "hello"] and "secret" not in got[3]
    assert [r.path for r in theirs.requests[:2]] == ["http://named.example/a", "named.example:443"]
    assert theirs.requests[1].headers["Proxy-Authorization"] == "Basic a2ltOnNlY3JldA=="


def test_rubbish_does_not_stop_the_proxy(tmp_path, kind):
    proxy = "('127.0.0.1', int(os.environ['HTTP_PROXY'].rpartition(':')[2]))"
    heads = [b"\0\xff", b"GET / HTTP/1.1\r\nHost: a", b"CONNECT a", b"CONNECT a:0 HTTP/1.1"]
    heads += [b"CONNECT *:443 HTTP/1.1", b"GET http://[ HTTP/1.0", b"a" * 70_000]
    send = "(s := socket.create_connection({})).sendall({!r}) or s.recv(99) and None"
    lines = [send.format(proxy, head + b"\r\n\r\n") + " or None" for head in heads]
    refusals = Refusals()
    with Server() as server:
        network = Network((server.host,), ask=refusals.note)
        assert values(tmp_path, kind, network, *lines, f"get('{server.url}')")[-1] == "hello"
    assert refusals.hosts == []


@pytest.mark.sandbox("landlock")
def test_a_sandbox_that_cannot_hold_a_command_to_hosts_does_not_open_them_all(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(landlock, "filters_hosts", lambda: False)
    with pytest.raises(SandboxError, match=r"cannot hold a command to named\.example"):
        run_in(tmp_path, "landlock", ["true"], Network(("named.example",)))


CLIENTS = {
    "curl": ("", "curl -sS $0/ $1/"),
    "node": (
        """const http = require('http'), own = http.createServer((_, r) => r.end('hello'));
        const show = async (url) => process.stdout.write(await (await fetch(url)).text());
        own.listen(0, async () => {
          await show(`http://localhost:${own.address().port}`); await show(process.argv[2]);
          process.exit();
        });""",
        "cp source a.cjs; node a.cjs $1",
    ),
    "java": (
        """class A { public static void main(String[] urls) throws Exception {
          for (var url : urls) java.net.URI.create(url).toURL().openStream().transferTo(System.out);
        } }""",
        "cp source A.java; java A.java $0 $1",
    ),
}


@pytest.mark.parametrize("program", ["curl", *heavy("node", "java")])
@pytest.mark.needs(*CLIENTS)
def test_real_clients_find_their_way(tmp_path, kind, program):
    source, line = CLIENTS[program]
    (tmp_path / "work").mkdir()
    (tmp_path / "work/source").write_text(source)
    with Server() as remote, Server("127.0.0.1") as local:
        url = remote.url.replace("127.0.0.2", "remote.example")
        network = Network(configured=(url.removeprefix("http://"), local.host))
        done = run_in(tmp_path, kind, ["sh", "-c", line, url, local.url], network, [program])
    assert done.output.endswith("hellohello"), done.output
