"""Going past each limit at which input is refused.

A file is a sparse 5 GiB and a stream has no end, so whatever reads all of one breaks the cap.
"""

import itertools
import os
import socket
import subprocess
import tempfile
from contextlib import nullcontext
from unittest.mock import patch

import anyio
from folkmoot.actors import Agent
from folkmoot.actors.agents import knowledge
from folkmoot.actors.agents.control_tools.commander_tools import Propose
from folkmoot.actors.agents.control_tools.reports import Module
from folkmoot.actors.board import mail
from folkmoot.actors.board.planning import plans
from folkmoot.actors.board.planning.state import GoalState
from folkmoot.actors.board.tasks.records import Hierarchy, TaskMetadata, TaskProgress
from folkmoot.actors.board.transaction import BoardTransaction
from folkmoot.actors.kernel.envelope import UntypedBody
from folkmoot.actors.kernel.instructions import Delete, Join, Put, Send
from folkmoot.actors.kernel.records import ACTORS
from folkmoot.actors.meetings import chair
from folkmoot.actors.meetings.records import MEETINGS, AddNote, Ask, Meeting
from folkmoot.actors.plugins import keeping
from folkmoot.actors.plugins.channel import Found
from folkmoot.actors.runs import controls
from folkmoot.actors.runs.messages import AddSteer
from folkmoot.actors.runs.outcome import questions
from folkmoot.actors.runs.records import WORKING, ControlState, QuestionState, Run
from folkmoot.actors.runs.spec import versions
from folkmoot.actors.safety import shell
from folkmoot.actors.sandbox import process
from folkmoot.actors.sandbox.json_lines import Lines
from folkmoot.actors.settings.run import RunSettings
from folkmoot.runtime.config.settings import Service, Settings
from folkmoot.runtime.harness import Harness
from folkmoot.runtime.http import reading
from folkmoot.runtime.http.guard import Guard
from folkmoot.runtime.http.sessions import Sessions
from folkmoot.runtime.operations.board import task_lines as inbox_lines
from folkmoot.runtime.operations.verify.starting import StartVerification
from folkmoot.runtime.service import task_file
from folkmoot.runtime.service.metrics import Metrics
from folkmoot.storage.content import transfer, trees
from folkmoot.storage.files import git
from folkmoot.storage.files.scan import scan
from kinds import KINDS
from limits_world import WORDS, envelope_of, x
from litestar import Request as HttpRequest
from msgspec.structs import replace
from support.bench import new_job


def deep_subtasks(w):
    parent = w.task()
    for _ in range(11):
        parent = w.task(parent=parent)


def long_thread(w):
    id = w.op("SendMail", to="bot", text="First.").id
    w.commit(*(Put(mail.THREADS, f"{id}|{n}", id) for n in range(999)))
    w.op("SendMail", in_reply_to=id, text="More.")


def full_mailbox(w):
    w.op("AddAgent", id="deaf")
    w.commit(*(Send("deaf", UntypedBody("text", {})) for _ in range(1000)))
    w.op("SendMessage", to="deaf", text="More.")


def many_groups(w):
    with w.store.read() as txn:
        bot = ACTORS.get(txn, "bot")
    w.runtime.kernel.submit(bot, [Join(f"#g{n}") for n in range(1000)])
    w.op("JoinGroup", "bot", group="#more")


def large_pull(w):
    taken = w.op("TakeSnapshot", dir=str(w.sparse(size=17 << 20)))
    w.op("PullContent", ref=f"{taken.snapshot}#f")


def long_inbox_line(w):
    with (w.sparse() / "f").open("rb") as file:
        inbox_lines.parse(next(task_file._lines(file)), {})


def large_report(w):
    return w.runner(runner="other", command="truncate -s 5G $REPORT", files=("t",)).run(trees.EMPTY)


def talking(w, *argv):
    with process.started(argv, w.folder(), os.environ, new_job(), talks=True) as running:
        anyio.run((lines := Lines(running)).receive)
    return lines.stray


def many_documents(w):
    page = trees.put_bytes(w.store, b"x" * (4 << 20))
    tree = trees.put_listing(w.store, {b"%d.md" % n: page for n in range(2000)})
    knowledge.document_passages(w.store, tree, RunSettings(repo=""), w.runtime.home, lambda: None)


def chain_of_links(w):
    folder = w.folder({"0": "Reached."})
    for n in range(1, 60):
        (folder / f"{n}").symlink_to(f"{n - 1}")
    return sum(
        w.tool("read_file", folder, path=f"{n}", plain=True) == "Reached." for n in range(1, 60)
    )


def plugin_that(act):
    class Greedy(Agent):
        def on_message(self, envelope):
            act(self)

        def heard(self, *_):
            pass

    with Harness(Greedy) as harness:
        harness.tell()


def large_plugin(w):
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.truncate((512 << 20) + 1)
        keeping.keep(w.store, "a:B", Found({"a.so": file.name}))


def endless_body(w):
    async def receive():
        return {"type": "http.request", "body": b" " * 65536, "more_body": True}

    class Route:
        def resolve_request_max_body_size(self):
            return None

    scope = {"type": "http", "headers": [], "route_handler": Route()}
    anyio.run(reading._body, HttpRequest(scope, receive))


def large_eval(w):
    name, read, sample = KINDS["eval"]
    with (path := w.folder({name: sample.encode("ascii", "replace")}) / name).open("a") as file:
        file.writelines(["\n" * 2**20] * 63)
    assert read(path.parent, path)
    w.read_huge("eval")


def many_files(w):
    """Links are quicker to make than files, and a file takes only so many."""
    folder = w.folder()
    for outer in range(1001):
        (inner := folder / f"{outer}").mkdir()
        (inner / "f").touch()
        at = os.open(inner, os.O_DIRECTORY)
        for n in range(999):
            os.link("f", f"{n}", src_dir_fd=at, dst_dir_fd=at)
        os.close(at)
    try:
        scan(w.store, folder)
    finally:
        subprocess.run(["rm", "-r", folder], check=True)


def large_change(w):
    chunks = [w.store.put(b"%d" % n * (trees.CHUNK // 3)) for n in range(100, 999)]
    file = trees.Entry("file", w.store.save(chunks), 5 << 30)
    transfer.changed_objects(w.store, "", trees.put_listing(w.store, {b"f": file}))


def endless_fetch(w):
    """Ten minutes are too long to wait, so this runs a thousand times as fast."""
    run = subprocess.run

    def hurried(*arguments, timeout=None, **options):
        return run(*arguments, timeout=timeout and timeout / 1000, **options)

    with socket.create_server(("127.0.0.1", 0)) as mute, patch("subprocess.run", hurried):
        git.fetch(f"git://127.0.0.1:{mute.getsockname()[1]}/mute", w.folder())


def many_plans(w):
    id = w.task_with(goal_state=GoalState(framed=True, plan_count=100))
    with w.store.read() as txn:
        goal = (board := BoardTransaction.read_only(w.store, txn)).task(id)
        plans.propose(board, goal, goal.goal_state, Propose("Again.", []))


def many_questions(w):
    meeting = Meeting(id="m", run="", reason="", materials="", snapshot="", invited=[], opened=0)
    w.commit(Put(MEETINGS, "m", meeting))
    try:
        run = Run(questions=QuestionState(count=1000))
        return [*questions.on_ask(w.store, run, Ask("m", "pm", "Why?"), None)]
    finally:
        w.commit(Delete(MEETINGS, "m"))


def admitted(w, rate, at_once):
    """How many of 300 requests get past the guard."""
    settings, passed = Settings(service=Service(rate=rate)), []
    guard = Guard(Sessions(w.runtime, w.me, "token"), settings, Metrics(w.runtime))
    headers = [(b"host", b"localhost"), (b"authorization", b"Bearer token")]
    scope = {"type": "http", "method": "GET", "path": "/api/me", "headers": headers}
    scope["client"] = ("127.0.0.1", 1)

    async def app(*_):
        passed.append(1)
        if at_once:
            await anyio.sleep_forever()

    async def send(_):
        pass

    async def main():
        async with anyio.create_task_group() as group:
            for _ in range(300):
                group.start_soon(guard.around(app), dict(scope), None, send)
            await anyio.wait_all_tasks_blocked()
            group.cancel_scope.cancel()

    with patch("time.monotonic", lambda: 1.0) if not at_once else nullcontext():
        anyio.run(main)
    return len(passed)


def skill(head="", body=""):
    return f"---\nname: café\ndescription: Brew.{head}\n---\n{body}"


A_LONG_THREAD = TaskMetadata(number=1, filed_by="board", created=0, updated=0, entry_count=10_000)
A_RUN = Run(state=next(iter(WORKING)))
STAGES = "".join(f"[[stages]]\nname = 's{n}'\nneeds = 'docs'\n" for n in range(21))
# By the manual's row and its figure. What comes back, or is raised, must give that figure.
PAST = {
    "A requirement": {"200,000": lambda w: w.op("StartRun", requirement=x(200_001), repo="/")},
    "A settings file, card, requirement file or other file that a command reads": {
        f"1 MiB ({kind})": lambda w, kind=kind: w.read_huge(kind)
        for kind in ("settings", "card", "requirement", "pipeline", "template", "protocol", "skill")
    },
    "A `.gitignore`, or another file of ignore rules": {
        "1 MiB": lambda w: scan(w.store, w.sparse(".gitignore"))
    },
    "A line of a replay file": {"32,000,000": lambda w: w.read_huge("replay")},
    "A key in TOML": {"32": lambda w: w.read("settings", "a." * 500_000 + "a = 1")},
    "A card's prompt": {"30,000": lambda w: w.read("card", f"role='pm'\nprompt='{x(30_001)}'")},
    "A spec": {
        "200": lambda w: w.spec(criteria=["It does."] * 201),
        "100,000": lambda w: w.spec(contract=[Module("a.py", "a=1\n" * 1_000_000)]),
        "100": lambda w: w.spec(contract=[Module("a.py", "a = " + "1+" * 500 + "1")]),
    },
    "Versions of a spec": {
        "200": lambda w: [*versions.open_version(Run(versions=[None] * 200), w.store, "", "")]
    },
    "A steer": {
        "5,000": lambda w: w.op("SteerRun", run="r", text=x(5001)),
        "100": lambda w: [
            *controls.on_add_steer(
                replace(A_RUN, controls=ControlState(steers=[None] * 100)), AddSteer("a"), None
            )
        ],
    },
    "A meeting's prompt, or an objection to a spec": {
        "20,000": lambda w: w.op("DecideMeeting", meeting="m", decision="fork", prompt=x(20_001)),
        "20,000 (objection)": lambda w: w.op("ResumeRun", run="r", objection=x(20_001)),
    },
    "A meeting's note": {
        "10,000": lambda w: envelope_of(AddNote("m", x(10_001))).open(AddNote),
        "1,000": lambda w: [
            *chair._add_note(chair.State(notes={"m": 1000}), AddNote("m", "a"), None)
        ],
    },
    "A meeting's question": {
        "10,000": lambda w: w.op("AskInMeeting", meeting="m", agent="pm", text=x(10_001)),
        "1,000": many_questions,
    },
    "A file for `read_file`, `edit_file` and `write_file`": {
        "16 MiB": lambda w: w.tool("read_file", w.sparse(), path="f"),
        "16 MiB (edit)": lambda w: w.tool("edit_file", w.sparse(), path="f", old="a", new="b"),
        "16 MiB (write)": lambda w: w.tool("write_file", w.sparse(), path="f", content=""),
        "40": chain_of_links,
    },
    "A tool's arguments": {
        "4 MiB": lambda w: w.tool("write_file", path="f", content=x(4 << 20)),
    },
    "A list of hosts": {
        "100": lambda w: w.tool("run_command", command="true", hosts=[f"h{n}" for n in range(101)]),
    },
    "A command": {
        "100,000": lambda w: (
            shell.parts(line := "a;" * 2**20) or w.tool("run_command", command=line)
        ),
        "3,600": lambda w: w.tool("run_command", command="true", timeout=3601),
    },
    "A test report": {"128 MiB": large_report},
    "From an ACP agent or an MCP server": {
        "32 MiB": lambda w: talking(w, "cat", "/dev/zero"),
        "200": lambda w: len(talking(w, "yes")) - 1,
    },
    "A file for `eval`": {
        "64 MiB": large_eval,
        "10,000": lambda w: w.read(
            "eval",
            KINDS["eval"].sample.replace("[{", "[" + '{"args":[],"returns":1},' * 10**4 + "{"),
        ),
    },
    "The supervisor's documents": {"64 MiB": many_documents},
    "A search of the decision log": {"2,000": lambda w: w.op("SearchArchive", text=x(2001))},
    "A task's definition": {
        "300": lambda w: w.task(title=x(301)),
        "20,000": lambda w: w.task(description=x(20_001)),
        "50": lambda w: w.task(must_haves=["a"] * 51),
        "2,000": lambda w: w.task(verify=[x(2001)]),
        "100": lambda w: w.task(depends_on=["a"] * 101),
    },
    "A task": {
        "40": lambda w: w.task(id=x(41)),
        "10,000": lambda w: w.on_task("AddComment", {"meta": A_LONG_THREAD}, text="More."),
        "200": lambda w: w.on_task(
            "AddOutput",
            {"progress": TaskProgress(outputs=dict.fromkeys(WORDS[:200], 1))},
            title="More",
            content="a",
        ),
        "1,000": lambda w: w.task(
            parent=w.task_with(hierarchy=Hierarchy(child_counts={"pending": 1000}))
        ),
        "10": deep_subtasks,
    },
    "A goal": {
        "12": lambda w: w.op("StartGoal", text="Do.", id=x(13)),
        "50": lambda w: w.op("StartGoal", text="Do.", must_haves=["a"] * 51),
        "10,000": lambda w: w.op("TellCommander", goal="g", text=x(10_001)),
    },
    "A lesson": {"500": lambda w: w.op("AddLesson", text=x(501))},
    "A skill": {
        "200,000": lambda w: w.read("skill", skill(body=x(200_000))),
        "10,000": lambda w: w.read("skill", skill(f"\nmore: {x(10_000)}")),
        "1,024": lambda w: w.read("skill", skill(x(1024))),
    },
    "A pipeline": {"20": lambda w: w.read("pipeline", STAGES)},
    "A protocol's lists": {
        "30": lambda w: w.read("protocol", f"checklist = {WORDS[:31]}"),
        "500": lambda w: w.read("protocol", f"forbid = ['{x(501)}']"),
    },
    "A mail": {
        "20,000": lambda w: w.op("SendMail", to="bot", text=x(20_001)),
        "1,000": long_thread,
    },
    "A line of the task file": {"1 MiB": long_inbox_line},
    "A message": {
        "256 KiB": lambda w: w.op("SendMessage", to="bot", text=x(256 << 10)),
        "2,000": lambda w: w.op("SendMessage", to="bot", ref=x(2001)),
        "150": lambda w: w.op("SendMessage", to=x(151)),
    },
    "A verification": {
        "16": lambda w: w.op("StartVerification", repo="/", heads=WORDS[:17]),
        "64 MiB": lambda w: StartVerification("/", patch=bytes((64 << 20) + 1))._patch(),
    },
    "A mailbox": {"1,000": full_mailbox},
    "An agent's groups": {"1,000": many_groups},
    "A file or an output that is pulled": {"16 MiB": large_pull},
    "A plugin": {
        "200": lambda w: plugin_that(lambda p: [p.cancel("a") for _ in itertools.count()]),
        "100": lambda w: plugin_that(
            lambda p: [p.ask_model("a", then=p.heard) for _ in itertools.count()]
        ),
        "4 MiB": lambda w: plugin_that(lambda p: p.state.update(a=x(4 << 20))),
    },
    "A plugin's own code": {
        "20,000": lambda w: keeping.files_of(Found({str(n): "/none" for n in range(20_001)})),
        "512 MiB": large_plugin,
    },
    "An HTTP body": {
        "8 MiB": endless_body,
        "32": lambda w: reading._fields(b'{"a":' * 10**6, "The body"),
    },
    "A long poll": {"60": lambda w: w.op("Receive", wait=61)},
    "A page of a list": {"1,000": lambda w: w.op("ListTasks", project="-", limit=1001)},
    "A snapshot": {"1,000,000": many_files},
    "What a command changes on a worker of the cluster": {"1 GiB": large_change},
    "A fetch from a git URL, with its submodules": {"600": endless_fetch},
    "A goal's plans": {"100": many_plans},
    "One caller's requests": {
        "100": lambda w: admitted(w, rate=10_000, at_once=True),
        "5": lambda w: round(admitted(w, rate=4, at_once=False) / 4),
    },
    "The store's quota": {"250": lambda w: w.read("settings", "store.quota_gb = 251")},
}
