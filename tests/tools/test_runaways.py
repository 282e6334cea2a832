"""The limits on memory, processes and disk. Each runaway here levels off a little past them."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from folkmoot.actors.sandbox import forks, limits, usage
from folkmoot.actors.settings.run import Sandbox
from support.command import branches
from support.files import write
from support.sandboxes import EACH, USERS, folder_of, run_in
from support.script import RIGHT, call, opening, shell
from support.service import Service

LOW = {"memory_mib": 100, "processes": 40, "disk_mib": 30}
WAIT = "; sleep 100"
HOG = "python -c 'import time; held = b\"x\" * ({} << 20); time.sleep(100)'"
# Until 300 MB are written. Free space is watched, and other tests may be freeing some.
FILL = "for n in $(seq 60); do head -c 5000000 /dev/urandom {}; sleep 0.02; done" + WAIT
RUNAWAYS = {
    "one process": ("memory", HOG.format(150)),
    "orphans together": ("memory", f"for n in 1 2 3; do (setsid {HOG.format(45)} &); done{WAIT}"),
    "forks": ("processes", f"for n in $(seq 60); do (setsid sleep 100 &); done{WAIT}"),
    "threads": (
        "processes",
        "python -c 'import threading, time\n"
        "for _ in range(60): threading.Thread(target=time.sleep, args=[100]).start()'",
    ),
    "many files": ("disk", FILL.format(">$n")),
    "a deleted file": ("disk", "exec 3>gone; rm gone; " + FILL.format(">&3")),
}
SAID = {
    "memory": "100 MiB of memory (sandbox.memory_mib)",
    "processes": "40 processes and threads (sandbox.processes)",
    "disk": "30 MiB to disk (sandbox.disk_mib)",
}


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("sandbox", EACH)
@pytest.mark.parametrize("runaway", RUNAWAYS)
def test_a_runaway_is_stopped_and_the_limit_is_named(user, sandbox, runaway, monkeypatch):
    resource, line = RUNAWAYS[runaway]
    with folder_of(user, monkeypatch) as folder:
        done = run_in(folder, sandbox, ["sh", "-c", line.replace("python", sys.executable)], **LOW)
    assert done.exit_code and done.exceeded.resource == resource
    assert done.output.endswith(f"{SAID[resource]}.]")


@pytest.mark.parametrize("user", USERS)
@pytest.mark.sandbox
def test_files_in_bubblewraps_tmp_count_as_memory(user, monkeypatch):
    line = f"head -c 60000000 /dev/zero | tee /tmp/a >/dev/shm/b{WAIT}"
    with folder_of(user, monkeypatch) as folder:
        assert run_in(folder, "bubblewrap", ["sh", "-c", line], **LOW).exceeded.resource == "memory"


@pytest.mark.sandbox
def test_the_machines_tmp_is_not_taken_for_the_sandboxs_own(tmp_path):
    (tmp_path / "home").mkdir()
    done = run_in(tmp_path, "bubblewrap", ["sleep", "0.5"], read=("/tmp",), **LOW)
    assert (done.exit_code, done.output) == (0, "")


def test_the_limits_hold_with_no_sandbox(tmp_path):
    done = run_in(tmp_path, "", ["sh", "-c", f"({HOG.format(150)} &){WAIT}"], **LOW)
    assert done.exceeded.resource == "memory"


@pytest.mark.parametrize("sandbox", EACH)
def test_what_is_only_reserved_shared_or_already_there_does_not_count(tmp_path, sandbox):
    code = """import mmap, os, time
reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
open("sparse", "w").truncate(1 << 36)
shared = b"x" * (50 << 20)
os.fork(); os.fork()
time.sleep(0.5)"""
    done = run_in(tmp_path, sandbox, [sys.executable, "-c", code], **LOW)
    assert (done.exit_code, done.output) == (0, "")


def test_the_default_is_a_quarter_of_the_memory_and_the_kernel_backs_it_up(tmp_path):
    assert limits.memory_limit(Sandbox()) == usage.machine_memory() // 4
    line = "cat /proc/self/oom_score_adj; grep processes /proc/self/limits"
    score, most = run_in(tmp_path, "", ["sh", "-c", line]).output.splitlines()
    assert score == "1000" and "unlimited" not in most


def has_cgroups():
    own = forks._own_cgroup()
    return os.getuid() == 0 and own and os.access(own, os.W_OK)


@pytest.mark.skipif(not has_cgroups(), reason="It needs root, and cgroups that can be written")
@pytest.mark.parametrize("sandbox", EACH)
def test_roots_fork_bomb_never_gets_past_the_limit(tmp_path, sandbox):
    code = """import os, time
for _ in range(10):
    try:
        if not os.fork():
            os.write(1, b"#")
    except OSError:
        break
time.sleep(100)"""
    done = run_in(tmp_path, sandbox, [sys.executable, "-S", "-c", code], **LOW)
    assert done.exceeded.resource == "processes" and done.output.count("#") < 40
    groups = run_in(tmp_path, "", ["cat", "/proc/self/cgroup"]).output
    (name,) = re.findall(r"folkmoot-\w+", groups)
    assert not (forks._own_cgroup() / name).exists()


def test_on_a_nearly_full_disk_a_command_takes_only_half_of_what_is_free(tmp_path, monkeypatch):
    file = tmp_path / "work/log"
    monkeypatch.setattr(
        usage, "_free", lambda _: 20_000_000 - (file.exists() and file.stat().st_size)
    )
    done = run_in(tmp_path, "", ["sh", "-c", "head -c 12000000 /dev/urandom >log"])
    assert "more than half of the disk's free space" in done.output and done.exit_code


def test_commands_that_take_the_machine_together_lose_the_largest(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 0)
    monkeypatch.setitem(limits._memory_in_use, "another command", 50 << 20)
    done = run_in(tmp_path, "", ["sh", "-c", HOG.format(60)], **LOW)
    assert "the machine was running out of memory" in done.output


def test_an_agent_is_told_the_limit_and_a_full_disk_is_freed(fm, kind):
    fm.settings("[sandbox]\nmemory_mib = 200\ndisk_mib = 30\n[limits]\ndepth = 0\n")
    script = opening().say("main", shell(HOG.format(250)), shell(FILL.format(">$n")), shell("ls"))
    hungry = f"import time\nheld = b'x' * (250 << 20)\ntime.sleep(100)\n{RIGHT}"
    run = fm.run(script.code("main", hungry).code("main", RIGHT))
    main = branches(run)["main"]
    heard = fm.heard(main["snapshot"])
    assert heard.count("more than 200 MiB of memory") >= 2  # Of its command, and of the tests.
    assert "(sandbox.disk_mib).]\n[None of its changes were kept.]" in heard
    assert "\n1\n" not in heard and main["passes"]
    assert fm.evidence(run)["main"]["files"]["added"] == ["calc.py"]


@pytest.mark.sandbox
def test_a_coding_agent_that_meets_a_limit_is_suspended_with_its_name(fm):
    command = json.dumps(["sh", "-c", HOG.format(250)])
    card = f'role = "coder"\n[program]\nprotocol = "command"\ncommand = {command}'
    write(fm.folder, {"card.toml": card})
    fm.settings("[sandbox]\nmemory_mib = 200\n")
    run = fm.run(opening(), "--agent", "card.toml", status=3)
    reason = branches(run)["main"]["reason"]
    assert "200 MiB of memory (sandbox.memory_mib). Its files so far are kept." in reason


@pytest.mark.sandbox
@pytest.mark.parametrize("protocol", ["command", "acp"])
def test_a_coding_agent_that_fills_the_disk_keeps_nothing_of_that_turn(fm, protocol):
    line = FILL.format(">big-$n")
    agent = Path(__file__).parents[1] / "support/acp_agent.py"
    command = [sys.executable, str(agent), "runs"] if protocol == "acp" else ["sh", "-c", line]
    card = f"""role = "coder"
[program]
protocol = "{protocol}"
command = {json.dumps(command)}
read = ["{agent}"]
env.LINE = {json.dumps(line)}"""
    write(fm.folder, {"card.toml": card})
    service = Service(fm, f"cards = ['{fm.folder}/card.toml']\n[sandbox]\ndisk_mib = 30\n")
    run = service.settled(service.begin(opening()))
    assert not list(fm.home.rglob("big-*"))
    main = branches(run)["main"]
    told = "(sandbox.disk_mib). None of this invocation's changes were kept."
    assert told in main["reason"]
    assert told in json.dumps(fm("snapshot", "trace", main["snapshot"]))
    assert not fm.evidence(run)["main"]["files"].get("added")
    assert (fm.home / "store/data.mdb").stat().st_blocks * 512 < 5_000_000


@pytest.mark.sandbox
def test_an_mcp_server_that_fills_the_disk_keeps_nothing_of_that_call(fm):
    server = f"""import subprocess
from mcp.server import MCPServer
server = MCPServer("hog")
@server.tool()
def fill():
    subprocess.run({FILL.format(">big-$n")!r}, shell=True)
server.run()"""
    card = f"""role = "coder"
[[mcp]]
name = "hog"
command = ["{sys.executable}", "./hog.py"]
tools = ["fill"]
writes = true"""
    write(fm.folder, {"hog.py": server, "card.toml": card})
    fm.settings("[sandbox]\ndisk_mib = 30\n")
    script = opening().say("main", call("hog__fill")).code("main", RIGHT)
    run = fm.run(script, "--agent", "card.toml")
    assert SAID["disk"] in fm.heard(branches(run)["main"]["snapshot"])
    assert fm.evidence(run)["main"]["files"]["added"] == ["calc.py"]


def test_a_persons_own_folder_keeps_what_a_stopped_command_wrote(fm, kind):
    fm.env["FOLKMOOT_SANDBOX_DISK_MIB"] = "30"
    arguments = json.dumps({"command": FILL.format(">$n")})
    result = fm("tool", "run_command", "--dir", fm.repo, "--args", arguments, status=1)
    assert result["exceeded"] == "disk" and "1" in os.listdir(fm.repo)


# Each keeps 20 MB, makes 3 GB of garbage, and reserves much more than the limit.
TOOLCHAINS = {
    "node": (
        "a.js",
        """new WebAssembly.Memory({initial: 1, maximum: 65536}); const kept = [];
        for (let n = 0; n < 30000; n++) kept[n % 200] = new Array(12500).fill(n);
        console.log('done');""",
        "node a.js",
    ),
    "go": (
        "a.go",
        """package main
        func main() {
            kept := make([][]byte, 200)
            for n := 0; n < 30000; n++ { kept[n%200] = make([]byte, 100000); kept[n%200][9] = 1 }
            println("done")
        }""",
        "go run a.go",
    ),
    "java": (
        "A.java",
        """class A { public static void main(String[] words) {
          var kept = new byte[200][];
          for (int n = 0; n < 30000; n++) kept[n % 200] = new byte[100000];
          System.out.println("done");
        } }""",
        "java A.java",
    ),
}


@pytest.mark.heavy
@pytest.mark.needs(*TOOLCHAINS)
@pytest.mark.parametrize("sandbox", EACH)
@pytest.mark.parametrize("program", TOOLCHAINS)
def test_real_toolchains_work_under_a_low_limit(tmp_path, sandbox, program):
    name, source, line = TOOLCHAINS[program]
    write(tmp_path, {f"work/{name}": source})
    done = run_in(tmp_path, sandbox, ["sh", "-c", line], programs=[program], memory_mib=512)
    assert done.exit_code == 0 and done.output.endswith("done\n"), done.output
