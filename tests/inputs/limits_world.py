"""Going past each limit of the manual. As a program, it does so under a cap on memory and time.

A file is a sparse 5 GiB and a stream has no end, so whatever reads all of one breaks the cap.
"""

import itertools
import json
import os
import resource
import sys
from pathlib import Path

import anyio
from folkmoot.actors import Agent, stacks
from folkmoot.actors.agents import knowledge, prompts
from folkmoot.actors.agents.programs import telling
from folkmoot.actors.agents.reports import Module, Spec
from folkmoot.actors.board import mail
from folkmoot.actors.board.records import TASKS
from folkmoot.actors.kernel.envelope import Envelope, Free, encode, topic_of
from folkmoot.actors.kernel.instructions import Join, Put, Send
from folkmoot.actors.kernel.records import ACTORS
from folkmoot.actors.meetings import chair
from folkmoot.actors.meetings.records import AddNote
from folkmoot.actors.models import calling
from folkmoot.actors.models.base import Request
from folkmoot.actors.runs import pausing, planning
from folkmoot.actors.runs.messages import Correct
from folkmoot.actors.runs.records import WORKING, Run
from folkmoot.actors.safety import shell
from folkmoot.actors.settings import Sandbox, Setup, Tests
from folkmoot.actors.testing import junit, specs
from folkmoot.actors.testing.records import Baseline
from folkmoot.actors.testing.runner import Runner
from folkmoot.actors.tools import process
from folkmoot.actors.tools.lines import Lines
from folkmoot.runtime import cards, inbox, skills
from folkmoot.runtime.harness import Harness
from folkmoot.runtime.http import reading
from folkmoot.runtime.http.sessions import Sessions
from folkmoot.runtime.link import Link
from folkmoot.runtime.operations import comparing
from folkmoot.runtime.operations import lines as inbox_lines
from folkmoot.runtime.operations.catalog import OPERATIONS, build
from folkmoot.storage import search, trees
from folkmoot.storage.errors import Error
from folkmoot.storage.scan import scan
from kinds import KINDS
from litestar import Request as HttpRequest
from msgspec.structs import replace
from support.bench import new_job, use_tool
from support.files import write
from support.script import SUBMIT, Script

MEMORY, SECONDS = 512 << 20, 120
UNCONFINED = Sandbox(enabled=False)


def x(count):
    return "x" * count


class World:
    def __init__(self, root):
        self.link, self._root, self._numbers = Link(root / "home"), root, itertools.count()
        self.runtime = self.link.own().runtime
        self.store = self.runtime.store
        self.me = self.runtime.kernel.person("human://tester", cards.shipped("owner"))
        self.op("AddAgent", id="bot")

    def folder(self, files=()):
        (path := self._root / f"{next(self._numbers)}").mkdir()
        return write(path, dict(files))

    def sparse(self, name="f", size=5 << 30):
        os.truncate((folder := self.folder({name: ""})) / name, size)
        return folder

    def op(self, name, agent="", /, **fields):
        return self.link.call(build(OPERATIONS[name], fields, strict=True), agent)

    def commit(self, *instructions):
        self.runtime.kernel.submit(self.me, list(instructions))

    def read(self, kind, text):
        return KINDS[kind].of(self.folder(), text)

    def read_huge(self, kind):
        name, read, _ = KINDS[kind]
        return read(folder := self.sparse(name), folder / name)

    def tool(self, name, folder=None, **args):
        return use_tool(self.store, folder or self.folder(), name, json.dumps(args), "").output

    def spec(self, **fields):
        spec = replace(Spec("change", "Do.", ["It does."], []), **fields)
        return specs.check(spec, "", stacks.shipped("pytest"), Baseline(), True)[1]

    def task(self, **fields):
        return self.op("AddTask", **{"project": "-", "title": "Do"} | fields).id

    def task_with(self, **fields):
        """As if that had been added one by one."""
        id = self.task()
        with self.store.read() as txn:
            task = TASKS.get(txn, id)
        self.commit(Put(TASKS, id, replace(task, **fields)))
        return id

    def on_task(self, operation, had, **fields):
        return self.op(operation, project="-", task=self.task_with(**had), **fields)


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
    w.commit(*(Send("deaf", Free("text", {})) for _ in range(1000)))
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
        inbox_lines.parse(next(inbox._lines(file)), {})


def large_report(w):
    tests = Tests(runner="other", command="truncate -s 5G $REPORT", files=("t",))
    setup = Setup(repo=str(w.folder()), tests=tests, sandbox=UNCONFINED)
    return Runner(w.store, w.runtime.workspaces, w.runtime.home, setup, new_job()).run(trees.EMPTY)


def talking(w, *argv):
    with process.started(argv, w.folder(), os.environ, new_job(), talks=True) as running:
        anyio.run((lines := Lines(running)).receive)
    return lines.stray


def many_documents(w):
    page = trees.put_bytes(w.store, b"x" * (4 << 20))
    tree = trees.put_listing(w.store, {b"%d.md" % n: page for n in range(2000)})
    knowledge.written(w.store, tree, Setup(repo=""), w.runtime.home, lambda: None)


def chain_of_links(w):
    folder = w.folder({"0": "Reached."})
    for n in range(1, 60):
        (folder / f"{n}").symlink_to(f"{n - 1}")
    return sum(w.tool("read_file", folder, path=f"{n}") == "Reached." for n in range(1, 60))


def plugin_that(act):
    class Greedy(Agent):
        def on_message(self, envelope):
            act(self)

        def heard(self, *_):
            pass

    with Harness(Greedy) as harness:
        harness.tell()


def endless_body(w):
    async def receive():
        return {"type": "http.request", "body": b" " * 65536, "more_body": True}

    class Route:
        def resolve_request_max_body_size(self):
            return None

    scope = {"type": "http", "headers": [], "route_handler": Route()}
    anyio.run(reading._body, HttpRequest(scope, receive))


def many_browsers(w):
    sessions = Sessions(w.runtime, w.me, "token")
    cookies = [sessions.begin("token") for _ in range(55)]
    return sum(bool(sessions.identify({"cookie": f"folkmoot={cookie}"})) for cookie in cookies)


def many_calls(w):
    model = Script().say("main", *[SUBMIT] * 1000).save(w.folder() / "replies.jsonl")
    return len(calling.call(model, Setup(repo=""), Request("", []), new_job()).calls)


def long_guide(w):
    tree = scan(w.store, w.folder({"AGENTS.md": "§" * 100_000})).tree
    return prompts.workspace(w.store, tree).count("§")


def many_mentions(w):
    for n in range(22):
        w.op("AddAgent", id=f"a{n}")
    return len(w.on_task("AddComment", {}, text=" ".join(f"@a{n}" for n in range(22))).mentions)


def long_failure(w):
    report = (
        f'<testsuite><testcase name="a"><failure>{"§" * 10**6}</failure></testcase></testsuite>'
    )
    return junit.read(report.encode(), [])["a"].detail.count("§")


def largest_read(w, reads):
    """In MiB, of files of each size."""
    return max(n for n in range(1, 6) if reads(w.folder({"f.md": b"x" * (n << 20)})))


def shown_whole(w, folder):
    return comparing.file_of(w.store, "", trees.files(w.store, scan(w.store, folder).tree)[b"f.md"])


def envelope_of(body):
    sent = {"id": "a", "time": 0, "sender": "a", "recipient": "b", "kind": body.KIND}
    return Envelope(**sent, topic=topic_of(type(body)), body=encode(body))


def skill(head="", body=""):
    return f"---\nname: café\ndescription: Brew.{head}\n---\n{body}"


A_RUN = Run(state=next(iter(WORKING)))
STAGES = "".join(f"[[stages]]\nname = 's{n}'\nneeds = 'docs'\n" for n in range(21))
WORDS = [f"w{n}" for n in range(300)]
# By the manual's row and its figure. What comes back, or is raised, must give that figure.
PAST = {
    "A requirement": {"200,000": lambda w: w.op("StartRun", requirement=x(200_001), repo="/")},
    "A settings file, card, requirement file or other file that a command reads": {
        f"1 MiB ({kind})": lambda w, kind=kind: w.read_huge(kind)
        for kind in ("settings", "card", "requirement", "pipeline", "template", "protocol", "skill")
    },
    "A `.gitignore`": {"1 MiB": lambda w: scan(w.store, w.sparse(".gitignore"))},
    "A line of a replay file": {"32,000,000": lambda w: w.read_huge("replay")},
    "A key in TOML": {"32": lambda w: w.read("settings", "a." * 500_000 + "a = 1")},
    "A card's prompt": {"30,000": lambda w: w.read("card", f"role='pm'\nprompt='{x(30_001)}'")},
    "A spec": {
        "200": lambda w: w.spec(criteria=["It does."] * 201),
        "100,000": lambda w: w.spec(contract=[Module("a.py", "a=1\n" * 1_000_000)]),
        "100": lambda w: w.spec(contract=[Module("a.py", "a = " + "1+" * 500 + "1")]),
    },
    "Versions of a spec": {
        "200": lambda w: [*planning.open_version(Run(versions=[None] * 200), w.store, "", "")]
    },
    "A steer": {
        "5,000": lambda w: w.op("SteerRun", run="r", text=x(5001)),
        "100": lambda w: [*pausing.steer(replace(A_RUN, steers=[None] * 100), Correct("a"), None)],
    },
    "A meeting's prompt, or an objection to a spec": {
        "20,000": lambda w: w.op("DecideMeeting", meeting="m", decision="fork", prompt=x(20_001)),
        "20,000 (objection)": lambda w: w.op("ResumeRun", run="r", objection=x(20_001)),
    },
    "A meeting's note": {
        "10,000": lambda w: envelope_of(AddNote("m", x(10_001))).open(AddNote),
        "1,000": lambda w: [*chair._note(chair.State(notes={"m": 1000}), AddNote("m", "a"), None)],
    },
    "A meeting's question": {
        "10,000": lambda w: w.op("AskInMeeting", meeting="m", agent="pm", text=x(10_001))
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
        "64 MiB": lambda w: w.read_huge("eval"),
        "10,000": lambda w: w.read(
            "eval",
            KINDS["eval"].sample.replace("[{", "[" + '{"args":[],"returns":1},' * 10**4 + "{"),
        ),
    },
    "The supervisor's documents": {"64 MiB": many_documents},
    "A search of the archive": {"2,000": lambda w: w.op("SearchArchive", text=x(2001))},
    "A task's terms": {
        "300": lambda w: w.task(title=x(301)),
        "20,000": lambda w: w.task(description=x(20_001)),
        "50": lambda w: w.task(must_haves=["a"] * 51),
        "2,000": lambda w: w.task(verify=[x(2001)]),
        "100": lambda w: w.task(depends_on=["a"] * 101),
    },
    "A task": {
        "40": lambda w: w.task(id=x(41)),
        "10,000": lambda w: w.on_task("AddComment", {"entries": 10_000}, text="More."),
        "200": lambda w: w.on_task(
            "AddOutput", {"outputs": dict.fromkeys(WORDS[:200], 1)}, title="More", content="a"
        ),
        "1,000": lambda w: w.task(parent=w.task_with(children={"pending": 1000})),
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
    "A line of the inbox": {"1 MiB": long_inbox_line},
    "A message": {
        "256 KiB": lambda w: w.op("SendMessage", to="bot", text=x(256 << 10)),
        "2,000": lambda w: w.op("SendMessage", to="bot", ref=x(2001)),
        "150": lambda w: w.op("SendMessage", to=x(151)),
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
    "An HTTP body": {
        "8 MiB": endless_body,
        "32": lambda w: reading._fields(b'{"a":' * 10**6),
    },
    "A long poll": {"60": lambda w: w.op("Receive", wait=61)},
    "A page of a list": {"1,000": lambda w: w.op("ListTasks", project="-", limit=1001)},
    "A file in a snapshot": {
        "256 MiB": lambda w: scan(w.store, w.sparse()).skipped,
        "100": lambda w: scan(w.store, w.folder({"d/" * 101 + "f": ""})).skipped,
    },
    "A tool's result": {
        "24,000": lambda w: w.tool("run_command", command="head -c 99M /dev/zero").count("\0")
    },
    "A file for `search_files`, the supervisor or the guardrails on output": {
        "4": lambda w: largest_read(w, lambda f: "f.md" in w.tool("search_files", f, pattern="x"))
    },
    "Words of a search": {"100": lambda w: len(search.rank(WORDS, " ".join(WORDS), 1000))},
    "Tool calls in one reply": {"64": many_calls},
    "The repository's `AGENTS.md`": {"12,000": long_guide},
    "A coding agent's turn": {
        "32": lambda w: len(telling.handed_in(w.folder({telling.REPLY: str([{}] * 99)}), "submit"))
    },
    "A failed test's output": {"20,000": long_failure},
    "Mentions in a comment": {"20": many_mentions},
    "Skills": {
        "500": lambda w: len(skills.found(w.folder({f"skills/{n}/f": "" for n in range(501)}), ""))
    },
    "A file in the workbench": {"2": lambda w: largest_read(w, lambda f: shown_whole(w, f).text)},
    "Browsers signed in as one person": {"50": many_browsers},
}

if __name__ == "__main__":
    # The store's map is read-only, and so does not count as data.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    world = World(Path(sys.argv[1]))
    for row, figures in PAST.items():
        for figure, go_past in figures.items():
            try:
                outcome = str(go_past(world))
            except Error as error:
                outcome = error.message + " " + error.hint
            except Exception as error:
                outcome = type(error).__name__
                print(row, figure, repr(error), file=sys.stderr)
            print(json.dumps([row, figure, outcome[-2000:]]), flush=True)
    world.link.close()
