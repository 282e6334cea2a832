"""A scheduler and two workers, over TLS, each in a network namespace with no route outside."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.command import PROGRAM, branches
from support.files import write
from support.script import GIVE_UP, RIGHT, SUBMIT, TESTS, WRONG, fork, opening, put, shell
from support.service import eventually

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("ip", "openssl")]
HUB = "10.77.0.1"
SCHEDULER = f"tls://{HUB}:8786"
EVENTS = """import json, sys, distributed
files = {"tls_ca_file": sys.argv[2], "tls_client_cert": sys.argv[2]}
with distributed.Client(sys.argv[1], security=distributed.Security(**files)) as client:
    print(json.dumps([event for _, event in client.get_events("folkmoot")]))
"""

# Gives a worker a command that stalls, and cancels it on a line of input.
STALLER = """import sys, threading
from pathlib import Path
from folkmoot.actors.agents.shell_request import ShellRequest
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.effects import Cancelled, Job
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.settings.run import Cluster, RunSettings
from folkmoot.actors.tools.executor import execute
from folkmoot.actors.tools.toolbox import RunCommand
from folkmoot.actors.tools.workspace_request import ExecutionContext
from folkmoot.storage.db.store import Store
scheduler, pem, home, line = sys.argv[1:]
settings = RunSettings(repo="/repo", cluster=Cluster(scheduler, pem, pem))
while True:
    job = Job(Registration("coder", "", Card("coder")))
    threading.Thread(target=lambda: (input(), job.cancel())).start()
    request = ShellRequest("", RunCommand(line, 3000), "coder", "coder", 100, None, [], "")
    try:
        store = Store(Path(home))
        execute(ExecutionContext(store, None, Path(home), settings, job), request)
    except Cancelled:
        store.close()
        print("cancelled", flush=True)
        input()
"""


class Hosts:
    def __init__(self, stack, folder):
        self._stack, self.pem, self._folder = stack, folder / "cluster.pem", folder
        self.hub, *self.names = (f"folkmoot-{os.getpid()}-{name}" for name in "hab")
        for name in (self.hub, *self.names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            self._ip(name, "link set lo up")
        self._ip(self.hub, "link add hub up type bridge", f"address add {HUB}/24 dev hub")
        for n, name in enumerate(self.names):
            self._ip(self.hub, f"link add v{n} master hub up type veth peer name own netns {name}")
            self._ip(name, f"address add 10.77.0.{n + 2}/24 dev own", "link set own up")
        request = [
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj",
            "/CN=test",
            "-keyout",
            "-",
            "-out",
            "-",
        ]
        self.pem.write_bytes(
            subprocess.check_output(["openssl", *request], stderr=subprocess.DEVNULL)
        )
        self._dask(self.hub, "scheduler", "--host", HUB, "--protocol", "tls")
        self.workers = [
            self._dask(name, "worker", SCHEDULER, "--host", f"10.77.0.{n + 2}", "--no-nanny")
            for n, name in enumerate(self.names)
        ]

    def _ip(self, name, *commands):
        for command in commands:
            subprocess.run(["ip", "-n", name, *command.split()], check=True)

    def within(self, name):
        return "ip", "netns", "exec", name

    def _dask(self, name, *arguments):
        (scratch := self._folder / name).mkdir()
        files = ("--tls-ca-file", self.pem, "--tls-cert", self.pem, "--no-dashboard")
        command = [*self.within(name), Path(sys.executable).with_name("dask"), *arguments, *files]
        env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(scratch), "WHERE": name}
        log = self._stack.enter_context((self._folder / f"{name}.log").open("w"))
        process = self._stack.enter_context(subprocess.Popen(command, env=env, stderr=log))
        self._stack.callback(process.kill)
        return process

    def events(self):
        command = [*self.within(self.hub), sys.executable, "-c", EVENTS, SCHEDULER, self.pem]
        return json.loads(subprocess.check_output(command))


@pytest.fixture
def hosts(tmp_path):
    if os.geteuid():
        pytest.skip("Only root can make network namespaces.")
    with contextlib.ExitStack() as stack:
        yield Hosts(stack, tmp_path)


# The first worker to test the right code stays in that test until it is killed.
STALLS = """

def test_stalls():
    import os, time
    if double(5) == 10 and os.environ.get("WHERE") and not os.path.exists(os.environ["GO_ON"]):
        open("stalled", "w").close()
        time.sleep(3000)
"""


def test_workers_give_the_local_results_fetch_only_changes_and_may_be_killed(fm, hosts, tmp_path):
    ballast = random.Random(0).randbytes(3 << 20)
    write(fm.repo, {"data/ballast": ballast, "requirements.txt": "extra"})
    (flags := tmp_path / "flags").mkdir()
    script = opening(TESTS + STALLS, ("test_two", "test_five", "test_stalls"))
    script.code("main", WRONG).say("main", fork("b1", "b2")).say("b2", GIVE_UP)
    script.say("b1", shell(f"printf '{RIGHT}' >calc.py; rm -f gone"), put("gone", ""))
    script.say("b1", shell("rm gone; python -c 'import extra' || echo local"), SUBMIT)
    settings = f"""[tests]\npass_env = ["WHERE"]\nbind = ["{flags}"]
setup = 'touch "$DEPS/$(cat requirements.txt).py"'\n"""
    fm.settings(settings)
    local = fm.evidence(fm.run(script))

    fm.settings(
        f"{settings}[cluster]\nscheduler = '{SCHEDULER}'\nca = '{hosts.pem}'\ncert = '{hosts.pem}'"
    )
    fm.env["FOLKMOOT_TESTS_ENV"] = json.dumps(
        json.loads(fm.env["FOLKMOOT_TESTS_ENV"]) | {"GO_ON": str(flags / "go-on")}
    )
    process = fm.start(
        *fm.run_arguments(script), "--json", program=(*hosts.within(hosts.hub), PROGRAM)
    )

    def stalled():
        assert process.poll() is None, process.communicate()
        for name, worker in zip(hosts.names, hosts.workers, strict=True):
            with contextlib.suppress(FileNotFoundError):  # Folders come and go meanwhile.
                for file in (tmp_path / name).glob("**/workspaces/*/calc.py"):
                    if file.read_text() == RIGHT and (file.parent / "stalled").exists():
                        return worker
        return None

    eventually(stalled).send_signal(signal.SIGKILL)
    (flags / "go-on").touch()
    run = json.loads(fm.finish(process)[0])
    remote = fm.evidence(run)
    for name, branch in local.items():
        for fact in ("passes", "tests", "failures", "files"):
            assert remote[name][fact] == branch[fact]
    assert remote["b1"]["passes"]
    assert "local" in fm.heard(local["b1"]["snapshot"])
    assert "local" not in fm.heard(branches(run)["b1"]["snapshot"])
    events = hosts.events()
    assert {"RunTests", "ShellRequest"} <= {event.get("order") for event in events}
    assert len(ballast) < sum(event.get("bytes", 0) for event in events) < 2 * len(ballast) + 50_000
    a_command_ends_when_it_is_cancelled_or_its_runtime_dies(fm, hosts)


def a_command_ends_when_it_is_cancelled_or_its_runtime_dies(fm, hosts):
    """On the cluster of the test above, since one takes seconds to start."""
    stall = ["sleep", f"2999.{os.getpid()}"]

    def stalling():
        return any(p.info["cmdline"] == stall for p in psutil.process_iter(["cmdline"]))

    arguments = SCHEDULER, hosts.pem, fm.folder / "staller", " ".join(stall)
    program = *hosts.within(hosts.hub), sys.executable, "-c", STALLER
    runtime = fm.start(*arguments, program=program, stdin=subprocess.PIPE)
    eventually(stalling)
    print(file=runtime.stdin, flush=True)
    assert runtime.stdout.readline() == "cancelled\n"
    eventually(lambda: not stalling())
    print(file=runtime.stdin, flush=True)
    eventually(stalling)
    runtime.kill()
    eventually(lambda: not stalling())


def test_a_cluster_that_is_not_there_pauses_the_run(fm):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        fm.settings(f"[cluster]\nscheduler = '{address}'\nwait = 0.5")
        error = fm.error(*fm.run_arguments(opening()))
    assert f"The cluster at {address} failed" in error and "folkmoot resume" in error
