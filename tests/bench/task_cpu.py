"""A service's CPU time for a trivial board task, beside the last release's.

    python tests/bench/task_cpu.py [THE RELEASE'S folkmoot]

Without that argument it exports the release from git, and installs it with its own dependencies.
An owner files each task over HTTP, and the agent of docs/dispatch.md carries it to done.
"""

import os
import subprocess
import sys
import tempfile
import threading
import venv
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

from folkmoot.runtime.client import Client
from measuring import PROGRAM, by_turns, row, served

RELEASE = "7e90c07178430f2255f7d3e24d7e63d410ef4ace"
TASKS = 40  # For each try, one after another.
WARM_UP = 10
# No task comes at a person's pace here, so the agent would be told to slow down.
SETTINGS = "[service]\nrate = 100000\n"


def install_release(work):
    """Return the release's `folkmoot` command."""
    archive = work / "release.tar.gz"
    repository = Path(__file__).parents[2]
    export = ["git", "-C", repository, "archive", "--prefix=release/", "-o", archive, RELEASE]
    subprocess.run(export, check=True)
    venv.create(work / "release", with_pip=True)
    subprocess.run([work / "release/bin/pip", "install", "-q", archive], check=True)
    return work / "release/bin/folkmoot"


def cpu_seconds(pid):
    """Return the CPU time of a process and of its children, ended or not."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own_and_ended = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return own_and_ended + sum(cpu_seconds(child) for child in children.split())


def work_on_tasks(agent, handed_in):
    """Carry out each task that is offered, until a plain message comes."""
    for message in agent.messages():
        if message.topic == "text":
            return
        if message.topic == "offer":
            task = f"/api/projects/-/tasks/{message.data['task']}"
            agent.post(f"{task}/claim")
            agent.post(f"{task}/status", status="working")
            agent.post(f"{task}/outputs", title="Result", content="It is four.")
            agent.post(f"{task}/status", status="review")
            handed_in.put(task)


@contextmanager
def measurer(program, home):
    """Start a service and its agent, and yield a function that gives the milliseconds of a task."""
    home.mkdir()
    (home / "folkmoot.toml").write_text(SETTINGS)
    with served(home, program) as service, Client(service.url, service.token) as owner:
        token = owner.post("/api/agents", id="bot")["token"]
        handed_in = SimpleQueue()
        agent = threading.Thread(
            target=work_on_tasks, args=(Client(service.url, token), handed_in), daemon=True
        )
        agent.start()

        def carry_out(tasks):
            for _ in range(tasks):
                owner.post("/api/projects/-/tasks", title="Add two and two", risk="low")
                task = owner.get(handed_in.get(timeout=60), wait=60)
                assert task["status"] == "done", task

        def measure(_):
            before = cpu_seconds(service.pid)
            carry_out(TASKS)
            return 1000 * (cpu_seconds(service.pid) - before) / TASKS

        carry_out(WARM_UP)
        yield measure
        owner.send("bot", "That is all.")
        agent.join()


def task_cpu(work, release=None):
    with (
        measurer(PROGRAM, work / "tasks") as today,
        measurer(release or install_release(work), work / "released-tasks") as released,
    ):
        ours, theirs = by_turns(today, released)
    row("Service CPU for a trivial task", ours, "the last release", theirs, "ms", ours / theirs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        task_cpu(Path(folder), *sys.argv[1:])
