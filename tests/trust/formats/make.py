"""Writes the two stores of today's format, once, for every later version to open.

`N.mdb.xz` has a meeting to decide. `N-full.mdb.xz` has a record in every table, and work that a
kill cut short. Each is made in a namespace of its own, so that it holds nothing of this machine.
The model's replies are scripted.
"""

import json
import lzma
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from folkmoot.storage.content import trees
from folkmoot.storage.db.database import DATA, FORMAT, raw
from folkmoot.storage.db.store import Store
from folkmoot.storage.delivering import delivery
from support import schema
from support.board import KEEP, Project, finish, frame, part, plan, saying
from support.command import Folkmoot, clear_environment
from support.files import commit, git, write
from support.load import LISTENER
from support.script import (
    RIGHT,
    SUBMIT,
    TESTS,
    WRONG,
    Script,
    call,
    fork,
    forking,
    hand_in,
    online,
    opening,
    passing,
    put,
    shell,
    spec,
)
from support.service import Service, eventually

HERE = Path(__file__).resolve().parent
PLACE = Path("/srv")
CRASHER = """from folkmoot.actors import Agent


class Plugin(Agent):
    def on_message(self, envelope):
        raise ValueError("On purpose.")
"""
FAILING_HOOK = '[[hooks]]\nevents = ["meeting.opened"]\ncommand = "false"\n'
HALF = "\n\ndef half(n):\n    return n / 2\n"
OLD_PROJECT = {
    "calc.py": "def double(n):\n    return n\n" + HALF,
    "tests/test_calc.py": "import calc\n\n\ndef test_same():\n    assert calc.double(3) == 3\n",
    "tests/test_half.py": "import calc\n\n\ndef test_half():\n    assert calc.half(4) == 2\n",
}


def add_waiting_work(service):
    """A meeting, an approval, two tasks and a goal that all wait, and a few smaller records."""
    write(service.fm.repo, {"README": "A calculator.\n", "docs/名.md": "Sums.\n"})
    run = service.begin(forking().say("b2", put("calc.py", RIGHT), SUBMIT))
    service.api.post(f"/api/meetings/{service.meeting(run)}/notes", text="Looks right.")
    service.request(service.begin(opening().say("main", online("true")).code("main", RIGHT)))
    service.attach("listener", LISTENER)
    service.api.ask("listener", "One.")
    service.outsider("outsider")
    board = Project(service, saying({"g1-commander": [frame(confidence=0.2, questions=["Why?"])]}))
    board.add("first", type="data", assignee="outsider")
    board.add("second", type="data", depends_on=["first"])
    board.post("first", "outputs", title="Notes", content="Some notes.")
    service.api.post("/api/goals", text="Explain it.", project=board.id)
    board.until("g1", "waiting_human")
    service.api.post("/api/mail", to="outsider", title="Hello", text="A mail.")
    service.api.post("/api/lessons", text="Sums come first.")
    service.api.post(
        "/api/schedules", id="yearly", project=board.id, cron="0 3 1 1 *", title="Tidy", type="data"
    )
    service.api.post("/api/users", name="viewer", level="viewer")


def usual_store(fm):
    service = Service(fm)
    add_waiting_work(service)
    service.stop()
    fm("gc")
    fm("backup", PLACE / "backup")
    return (PLACE / "backup/store" / DATA).read_bytes()


def add_applied_run(service):
    """A run that gets a grant, is questioned in its meeting, and is accepted and applied."""
    repo = write(PLACE / "applied", {"folkmoot.toml": "[tests]\nparallel = 1\n"})
    service.api.post("/api/trust", repo=str(repo))
    milestone = call("todo", items=[{"text": "Write it.", "state": "DONE"}])
    script = opening().say("main", online("echo once"))
    script.say("main", put("calc.py", RIGHT), milestone, SUBMIT)
    script.say("pm/ask-1", call("answer", text="The requirement says so."))
    run = service.begin(script, {"tests": {"faults": 2}}, repo=str(repo))
    service.answer(service.request(run), "allow", scope="always", patterns=["echo once"])
    meeting = f"/api/meetings/{service.meeting(run)}"
    service.settled(run)
    service.api.post(f"{meeting}/questions", agent="pm", text="Why double?")
    service.decide(run, "accept")
    service.api.post(f"/api/runs/{run}/apply")


def add_board_work(service):
    """A merged code task, a worker's finished task, a goal with a plan, and an inbox line."""
    code = Project(service, passing())
    code.add("double", type="code")
    service.decide(code.until("double", "waiting_human")["run"], "accept")
    code.until("double", "done")
    research = Project(service, saying({"notes-researcher": [finish()]}))
    research.add("notes", type="data", risk="low", assignee="researcher")
    research.until("notes", "done")
    replies = [frame(), plan(part("prices", 1, assignee="outsider")), KEEP]
    goals = Project(service, saying({"g2-commander": replies}))
    service.api.post("/api/goals", id="g2", text="Explain the shop.", project=goals.id)
    service.event("task.claimed", lambda event: event["data"]["task"] == "g2.prices")
    line = {"id": "filed", "project": goals.id, "title": "Count", "assignee": "outsider"}
    write(service.fm.home, {"inbox.jsonl": json.dumps(line) + "\n"})
    service.event("task.*", lambda event: event["data"].get("task") == "filed")
    service.api.post("/api/notifications/seen")


def add_small_records(service):
    """A scratch copy, a dead letter, a new card, a browser's session, a snapshot and a trial."""
    meeting = service.event("meeting.opened")["data"]["meeting"]
    note = {"path": "note.txt", "content": "A note."}
    service.api.post(f"/api/meetings/{meeting}/tools/write_file", branch="b1", args=note)
    commands = f"/api/meetings/{meeting}/scratch/b1/commands"
    service.api.post(commands, command="cat note.txt")
    eventually(lambda: service.api.get(commands)["last"])
    service.attach("crasher", CRASHER)
    service.api.send("crasher", "Go.")
    eventually(lambda: service.agents()["crasher"]["dead_letters"])
    service.api.post("/api/cards", agent="listener", card="plugin")
    service.http.post("/sign-in", json={"secret": service.token}).raise_for_status()
    service.api.post("/api/snapshots", dir=str(service.fm.repo))
    exercise = {"id": "double", "requirement": "Double.", "module": "calc", "function": "double"}
    exercise["cases"] = [{"args": [2], "returns": 4}]
    script = Script().say("solo/main", put("calc.py", RIGHT), SUBMIT)
    choices = {"flags": {"model": script.save(PLACE / "solo.jsonl")}}
    service.api.post("/api/trials", exercise=exercise, strategy="solo", choices=choices, wait=60)


def add_records_of_a_git_repository(service):
    """A replayed commit, and trust in a git filter and in a coding agent's settings."""
    repo = write(PLACE / "history", OLD_PROJECT)
    commit(repo)
    write(repo, {"calc.py": RIGHT + HALF, "tests/test_calc.py": TESTS})
    replay = {"repo": str(repo), "commit": commit(repo)}
    eventually(lambda: service.api.post("/api/history/replays", **replay)["done"])
    service.api.post("/api/history/verifications", **replay)
    git(repo, "config", "filter.plain.clean", "cat")
    write(repo, {".gitattributes": "*.py filter=plain\n", ".mcp.json": '{"mcpServers": {}}\n'})
    service.api.post("/api/trust", repo=str(repo))


def add_interrupted_run(service):
    """A run on a repository with tests, killed in a repair's command after one failed verdict."""
    repo = write(PLACE / "interrupted", OLD_PROJECT)
    script = Script().say("pm", spec(supersedes=["test_same"]))
    script.say("tester", put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five"))
    script.code("main", WRONG + HALF).say("main", fork("b1", "b2"))
    script.say("b1", shell("sleep 600")).say("b2", shell("sleep 600"))
    run = service.begin(script, repo=str(repo), requirement="Make double() double.")

    def both_wait():
        agents = service.api.get(f"/api/runs/{run}")["agents"]
        return sum("sleep 600" in agent["doing"] for agent in agents) == 2

    eventually(both_wait)
    service.api.post(f"/api/runs/{run}/steer", text="Keep half() as it is.")
    service.stop(signal.SIGKILL)


def add_interrupted_apply(store):
    """The journal of an `apply` that wrote its file and never committed."""

    def kill(_txn):
        raise KeyboardInterrupt  # Like a kill, it runs none of the clean-up.

    folder = PLACE / "folkmoot-interrupted-apply"
    folder.mkdir()
    step = trees.Change(b"new.txt", None, trees.put_bytes(store, b"New."))
    with suppress(KeyboardInterrupt):
        delivery.carry_out(store, folder, [step], kill)


def full_store(fm):
    fm.env |= {"FOLKMOOT_TRACING_ENABLED": "true", "OTEL_TRACES_SAMPLER": "always_off"}
    service = Service(fm, FAILING_HOOK)
    add_waiting_work(service)
    add_applied_run(service)
    add_board_work(service)
    add_small_records(service)
    add_records_of_a_git_repository(service)
    add_interrupted_run(service)
    copy = PLACE / "copy"
    copy.mkdir()
    with closing(Store(fm.home / "store")) as store:
        add_interrupted_apply(store)
        with store.read() as txn:
            empty = [name for name in schema.tables() if not any(raw(txn, f"{name}:".encode()))]
        if empty:
            sys.exit(f"These tables are empty: {', '.join(empty)}. Give each a record in make.py.")
        store.copy(copy)
    return (copy / DATA).read_bytes()


STORES = {f"{FORMAT}.mdb.xz": usual_store, f"{FORMAT}-full.mdb.xz": full_store}


def make_missing_stores():
    missing = [name for name in STORES if not (HERE / name).exists()]
    if not missing:
        sys.exit(f"The stores of format {FORMAT} are there already, and must stay as they are.")
    mounts = ["--dev-bind", "/", "/", "--tmpfs", PLACE, "--bind", sys.prefix, PLACE / "venv"]
    for name in missing:
        command = ["bwrap", *mounts, PLACE / "venv/bin/python", __file__, name]
        if status := subprocess.run(command).returncode:
            sys.exit(status)


def make_in_namespace(name):
    clear_environment()
    os.environ["LOGNAME"] = "owner"
    with Folkmoot(PLACE, PLACE / "repo") as fm:
        fm.program = sys.executable, "-m", "folkmoot.runtime.cli"
        packed = lzma.compress(STORES[name](fm))
    with (HERE / name).open("xb") as file:
        file.write(packed)


if __name__ == "__main__":
    if sys.argv[1:]:
        make_in_namespace(sys.argv[1])
    else:
        make_missing_stores()
