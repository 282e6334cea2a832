import fcntl
import json
import os
import tracemalloc

import pytest
from folkmoot.actors.sandbox import landlock
from folkmoot.actors.sandbox.sandboxes import KINDS
from support.bench import use_tool


@pytest.fixture(params=[*(pytest.param(k, marks=pytest.mark.sandbox(k)) for k in KINDS), ""])
def run(request, store, repo):
    def command(line, **args):
        arguments = json.dumps({"command": line, **args})
        return use_tool(store, repo, "run_command", arguments, request.param)

    return command


# It holds the lock on `held` for as long as it lives.
HOLDER = (
    "python -c \"import fcntl, time; f = open('held', 'w'); fcntl.flock(f, fcntl.LOCK_EX);"
    " open('ready', 'w').write('.'); time.sleep(3000)\""
)


def wait_for_its_end(repo):
    with open(repo / "held") as held:
        fcntl.flock(held, fcntl.LOCK_EX)


def test_it_returns_when_the_shell_exits_and_no_child_outlives_it(run, repo):
    os.mkfifo(repo / "ready")
    result = run(f"{HOLDER} & cat ready; echo hi")
    assert (result.ok, result.output) == (True, ".hi\n")
    wait_for_its_end(repo)


def test_no_command_outlives_a_killed_runtime(fm, repo, kind):
    os.mkfifo(repo / "ready")
    process = fm.start(
        "tool",
        "run_command",
        "--dir",
        repo,
        "--args",
        json.dumps({"command": f"setsid {HOLDER} & wait"}),
    )
    assert (repo / "ready").read_text() == "."
    process.kill()
    wait_for_its_end(repo)


def test_it_stops_at_its_time_limit(run):
    result = run("echo begun; sleep 3000", timeout=0.5)
    assert not result.ok and "timed out" in result.output


@pytest.mark.parametrize(
    "line", ["read x", "read x </dev/tty", "$EDITOR f", "git init -q; git commit"]
)
def test_a_prompt_or_an_editor_fails_at_once(run, line):
    result = run(line, timeout=3000)
    assert not result.ok and "timed out" not in result.output


def test_a_pager_does_not_wait(run):
    assert run("seq 200 | $PAGER").output.split()[-1] == "200"


def test_a_gigabyte_of_binary_output_keeps_its_head_and_tail_in_bounded_memory(run):
    tracemalloc.start()
    result = run(r"printf 'head\377'; head -c 1000000000 /dev/zero; echo tail")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.output.startswith("head\ufffd") and result.output.endswith("tail\n")
    assert "[... 999976010 bytes cut ...]" in result.output and peak < 5 << 20


def test_no_key_or_token_is_in_the_environment(run, monkeypatch):
    for name in ("OPENAI_API_KEY", "FOLKMOOT_TOKEN", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "planted-secret")
    output = run("env").output
    assert "PATH=" in output and "planted-secret" not in output


@pytest.mark.sandbox
def test_a_home_inside_the_folder_is_hidden_or_else_refused(fm, repo):
    fm.env["FOLKMOOT_HOME"] = str(repo / "home")
    arguments = "tool", "run_command", "--dir", repo, "--args", '{"command": "ls -A home"}'
    assert fm(*arguments)["output"] == "" and (repo / "home/store/data.mdb").exists()
    fm.env["FOLKMOOT_SANDBOX_KIND"] = "landlock"
    assert landlock.unavailable() or "cannot hide" in fm.error(*arguments)
