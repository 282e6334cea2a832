"""Going past each limit at which the work goes on without the rest."""

import bisect
import sys

from folkmoot.actors.agents import loop, prompts, state
from folkmoot.actors.agents.control_tools.reports import ModuleAccount, Spec
from folkmoot.actors.agents.external import command, reply_file
from folkmoot.actors.agents.external.invocation import Invocation
from folkmoot.actors.agents.external.updates import Updates
from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.agents.tool_call import ToolCalled
from folkmoot.actors.board import index
from folkmoot.actors.board.briefing import learning, lessons
from folkmoot.actors.board.briefing.findings import Finding
from folkmoot.actors.board.main_line import arrivals
from folkmoot.actors.board.records import INDEX
from folkmoot.actors.board.reviews import checks
from folkmoot.actors.board.reviews.records import ReviewProtocol
from folkmoot.actors.board.tasks.entries import ENTRIES, Comment, Output
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.board.transaction import BoardTransaction
from folkmoot.actors.cards import Program, Server
from folkmoot.actors.evidence import changed_files, grading, graph
from folkmoot.actors.evidence.graph import Explanation
from folkmoot.actors.kernel import documents
from folkmoot.actors.kernel.effects import Effect, Job
from folkmoot.actors.kernel.envelope import Event, UntypedBody
from folkmoot.actors.kernel.instructions import Put
from folkmoot.actors.models import calling, catalog, constrained
from folkmoot.actors.models.base import Request, ToolSpec
from folkmoot.actors.parsing.definitions import definitions
from folkmoot.actors.parsing.syntax_errors import brought_in
from folkmoot.actors.plugins import hooks
from folkmoot.actors.runs.branches import assignments
from folkmoot.actors.runs.branches.records import Branch, CoderNotes, Disputed
from folkmoot.actors.runs.outcome import explanations
from folkmoot.actors.runs.records import Run
from folkmoot.actors.runs.spec.records import Version
from folkmoot.actors.safety.approvals import Need
from folkmoot.actors.sandbox import dependencies
from folkmoot.actors.sandbox.extras import Extras
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RUN_SETTINGS, Hook, Models, RunSettings
from folkmoot.actors.tools import mcp_servers
from folkmoot.actors.verdicts import feedback
from folkmoot.actors.verdicts.effects import BranchTested
from folkmoot.actors.verdicts.inputs import VerdictInputs
from folkmoot.actors.verdicts.judging import Judge
from folkmoot.actors.verdicts.records import Baseline, Suite, Verdict
from folkmoot.actors.verdicts.runners import junit
from folkmoot.actors.verdicts.runners.cases import Case
from folkmoot.runtime.config import cards, skills
from folkmoot.runtime.http.sessions import Sessions
from folkmoot.runtime.operations.files import comparing
from folkmoot.runtime.operations.verify import records, sarif
from folkmoot.runtime.operations.verify.markdown import markdown as as_markdown
from folkmoot.runtime.tracing import timing
from folkmoot.runtime.tracing.content import Content
from folkmoot.runtime.web import markdown
from folkmoot.storage.content import search, trees
from folkmoot.storage.content.contexts import ChatMessage
from folkmoot.storage.db.database import numbered
from folkmoot.storage.files import commits
from folkmoot.storage.files.scan import scan
from limits_world import WORDS, envelope_of, x
from msgspec.structs import replace
from support.bench import new_job
from support.files import git as run_git
from support.script import SUBMIT, Script


def most_rendered(make):
    """The largest n for which `make(n)` is rendered."""
    return (
        bisect.bisect(range(30_000), False, key=lambda n: "prose" in markdown.to_html(make(n))) - 1
    )


def many_browsers(w):
    sessions = Sessions(w.runtime, w.me, "token")
    begun = [sessions.begin("token") for _ in range(55)]
    sent = [{"cookie": f"folkmoot={s.cookie}", "folkmoot-session-key": s.key} for s in begun]
    return sum(bool(sessions.identify(headers)) for headers in sent)


def many_calls(w):
    model = Script().say("main", *[SUBMIT] * 1000).save(w.folder() / "replies.jsonl")
    return len(calling.call(model, RunSettings(repo=""), Request("", []), new_job()).calls)


def long_guide(w):
    tree = scan(w.store, w.folder({"AGENTS.md": "§" * 100_000})).tree
    return prompts.describe_workspace(w.store, tree, RunSettings(repo=""), "", 1 << 20).count("§")


def many_mentions(w):
    for n in range(22):
        w.op("AddAgent", id=f"a{n}")
    return len(w.on_task("AddComment", {}, text=" ".join(f"@a{n}" for n in range(22))).mentions)


def many_messages(w):
    task = w.op("AddTask", project="general", title="Talked to")
    for _ in range(101):
        w.op("AddComment", project="general", task=task.id, text="Hello.")
    thread = w.op("ReadThread", project="general", task=task.id, limit=1000).items
    return sum(mark.state == "unread" for entry in thread for mark in entry.read_marks)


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


def longest_list(w):
    """What a server that keeps to the schema is told."""
    tool = ToolSpec("a", "", {"properties": {"list": {"items": {}, "maxItems": 99}}})
    schema = constrained._call_schema(tool)["properties"]["args"]
    return schema["properties"]["list"]["maxItems"]


def program_turn(w, prompt=""):
    program = Program(command=("sh",), name="sh", protocol="command")
    job = new_job()
    return Invocation(
        program, job, "", prompt, "", "", False, None, None, lambda: False, Updates(job, str)
    )


def long_turn(w):
    turn = program_turn(w)
    for _ in range(100_000):
        turn.add_tool_use("read", "a")
    return len(turn.steps)


def long_step(w):
    turn = program_turn(w)
    for _ in range(1000):
        turn.add_text(x(1 << 20))
    return kept(turn.steps[0].text)


def kept(text):
    """To the nearest thousand, since a cut is marked."""
    return round(len(text), -3)


def long_argument(w):
    turn, runner = program_turn(w, "é" * 10**6), w.runner()
    site = SandboxWorkspace(runner.settings, w.folder(), runner.home)
    command.invoke(turn, site, ["sh", "-c", 'printf %s "$0" | wc -c', "{prompt}"], Extras())
    return round(int(turn.steps[0].text), -3)


ENDLESS_SERVER = """import json, sys
for page, line in enumerate(line for line in sys.stdin if "id" in json.loads(line)):
    asked = json.loads(line)
    tools = [{"name": f"t{page}", "inputSchema": {"type": "object"}}]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    hello["serverInfo"] = {"name": "endless", "version": "1"}
    known = {"initialize": hello, "tools/list": {"tools": tools, "nextCursor": f"{page}"}}
    unknown = {"error": {"code": -32601, "message": "No such method."}}
    said = {"result": known[asked["method"]]} if asked["method"] in known else unknown
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **said}), flush=True)
"""


def endless_tools(w):
    server = Server(name="endless", tools=(), command=(sys.executable, "-c", ENDLESS_SERVER))
    return len(mcp_servers.describe(server, w.runner().settings, w.runtime.home, new_job()))


def many_requests(w):
    """A command that wants one more folder at each try."""
    w.commit(Put(RUN_SETTINGS, "asking", RunSettings(repo="", attended=True)))
    me, held = replace(w.me, run="asking"), state.State()
    held.assignment = Assign(task="build", ends=("submit",), area="code")
    now = state.AgentTurn(w.store, me, held, envelope_of(UntypedBody("text", {})))
    for asked in range(99):
        need = Need("write", f"/{asked}")
        list(loop._on_tool_called(now, ToolCalled("run_command", False, "", "", need)))
        if not held.pending.request:
            return asked
    return None


def largest_manifest(w):
    """In MiB, of those that dependencies are kept by."""
    setup, home = w.runner(runner="node").settings, w.runtime.home
    without = dependencies.folder(setup, w.folder(), home)
    folders = {n: w.sparse("package.json", n << 20) for n in (64, 65, 5000)}
    return max(n for n in folders if dependencies.folder(setup, folders[n], home) != without)


def told(count):
    screen, frames = feedback.LeakFilter({}, "", {"a.py"}, ()), "a.py:1: in f\n" * 1000
    cases = {f"t.py::t{n}": Case("failed", f"{n} " + "§" * 10_000, frames) for n in range(count)}
    failures = [screen.failure(test, case, 0) for test, case in cases.items()]
    return feedback.render(Verdict(0, failures), [])


def many_disputes(w):
    """How many tests may be disputed, one after the other."""
    tests = [f"t{n}" for n in range(99)]
    failed = BranchTested("", False, 0, 99, "", "", "", tests)
    branch = Branch(id="main", snapshot="", tree="", coder=CoderNotes(last_result=failed))
    version = Version(number=1, by="", time=0, requirement="", change="")
    run = Run(cards={role: cards.shipped(role) for role in ("pm", "coder")}, versions=[version])
    assign = Assign(task="", ends=("a",), area="")
    while "dispute" in assignments.ready_to_send(run, branch, assign).ends:
        ruled = Disputed(
            test=tests[len(run.checks.disputes)],
            criterion=1,
            argument="",
            relayed="",
            outcome="upheld",
        )
        run.checks.disputes.append(ruled)
    return len(run.checks.disputes)


def modules(w, count):
    return w.tree({f"m{n}.py": b"a = %d\n" % n for n in range(count)})


def many_explained(w):
    branch = Branch(id="main", snapshot="", tree=modules(w, 99))
    accounts = [ModuleAccount(f"m{n}.py", "It counts.") for n in range(99)]
    list(explanations.take(Run(id="r"), w.store, branch, branch.tree, accounts))
    return len(documents.load(w.store, branch.explanation.ref, Explanation).modules)


def appraised(w, tree):
    spec = Spec("change", "Do.", ["It does."], [])
    judge = Judge(VerdictInputs(w.runner(runner="pytest"), "", spec, Baseline()), Suite(), tree)
    return [*changed_files.changed_files(judge.work, judge.work.layout.guarded)]


def drawn(w, tree):
    return [m for m in graph.changed_modules(w.store, trees.diff(w.store, "", tree)) if m.interface]


def largest_module(w, reads):
    sized = (n for n in (1, 2, 99) if reads(w, w.tree({"a.py": b"a = 1 #".ljust(n << 20)})))
    return f"{max(sized)} MiB"


def slow_case(w):
    """The first case never ends. The second notes how long it has been given."""
    noted = w.folder() / "seconds"
    source = f"""import signal
def f(hang):
    return signal.pause() if hang else open({str(noted)!r}, "w").write(str(signal.alarm(0)))
"""
    cases = [grading.Example([hang], returns=1) for hang in (True, False)]
    exercise = grading.Exercise("a", "a", "a", "f", cases)
    assert grading.grade(w.runner(), w.tree({"a.py": source.encode()}), exercise) == 1
    return noted.read_text()


def malformed(w, name, sizes):
    """How many outputs of these sizes the checks find to be invalid."""
    id = w.task()
    with w.store.read() as txn:
        task = TASKS.get(txn, id)
    files = (trees.put_bytes(w.store, b"}".ljust(size)) for size in sizes)
    outputs = [Output(title="a", name=f"{n}{name}", file=file) for n, file in enumerate(files)]
    return sum(
        "not valid" in said for said in checks.problems(w.runner(), task, outputs, ReviewProtocol())
    )


def largest_checked(w, name):
    return f"{max(n for n in (1, 2, 4, 5) if malformed(w, name, [n << 20]))} MiB"


def long_chat(w):
    id = w.op("StartGoal", text="Do.").id
    w.commit(*(Put(ENTRIES, f"{id}|{numbered(n)}", Comment(text="a")) for n in range(9, 5000)))
    return len(w.op("ShowGoal", goal=id).chat)


def lessons_of_a_task(w):
    id = w.task()
    for n in range(30):
        w.op("AddObservation", project="-", task=id, text=f"a{n}x b{n}x c{n}x", lesson="pitfall")
    w.op("SetStatus", project="-", task=id, status="cancelled")
    return len(w.op("ListLessons").items)


def many_lessons(w):
    with w.store.read() as txn:
        board = BoardTransaction.read_only(w.store, txn)
        first = learning._add(board, "/a", Finding("pitfall", "Mind tabs.", "me"), [])
        for n in range(1001, 2000):
            board.put(lessons.LESSONS, f"l{n}", replace(first, id=f"l{n}", number=n))
            board.put(INDEX, index.lessons("/a") + numbered(n), f"l{n}")
        for n in range(10):
            learning._learn(board, "/a", Finding("pitfall", f"a{n}x b{n}x", "me"), [])
        return len(learning._lessons_in(board, "/a"))


def many_folders(w):
    """The number of the last project that is found."""
    folder = w.folder({f"{n:04}/{'.git' if n > 998 else 'f'}": "" for n in range(1, 1010)})
    return int(w.op("DiscoverProjects", dir=str(folder)).items[-1].id)


def many_commits(w):
    folder = w.folder({})
    run_git(folder, "init", "-q")
    script = b"commit refs/heads/long\ncommitter T <t@localhost> 0 +0000\ndata 0\n\n" * 5010
    run_git(folder, "fast-import", "--quiet", stdin=script)
    return len(commits.between(folder, "", "long", arrivals.MAX_COMMITS))


def slow_hook(w):
    event = Event(1, "meeting.opened", 0, "", "", "", "", {})
    effect = hooks.effect(None, masked=lambda event: event, with_names=lambda text: text)
    effect.run(hooks.CallHook(Hook(command="sleep 99"), event, "/"), new_job())


def many_events(w):
    w.commit(Put(RUN_SETTINGS, "hooked", RunSettings(repo="", hooks=(Hook(command="true"),))))
    machine, waiting = hooks.Hooks(w.store, w.runtime.home), hooks.State()
    for n in range(999):
        [*machine._event(waiting, Event(n, "meeting.opened", 0, "hooked", "", "", "", {}), None)]
    return len(waiting.pending)


def traced(w, effects, steps):
    """What waits for the collector after these effects, of so many model calls each."""
    call = calling.Completion("openai:a", Request("", []))

    def run(request, job):
        for _ in range(steps):
            job.step(call, str)

    timer = timing.EffectTimer(w.store, None)
    effect = timer.wrap(Effect(UntypedBody, run, lambda request: ("traced", 1)))
    for _ in range(effects):
        effect.run(UntypedBody("text", {}), Job(replace(w.me, run="traced")))
    return timer.finished


def many_spans(w):
    return sum(span.name == "chat a" for span in traced(w, 1, 1100)[0].spans)


def long_conversation(w):
    return kept(Content(str).messages([ChatMessage("user", "§" * 200)] * 999))


def long_report(count, message, kinds=1):
    findings = [
        records.FindingReport(kind="k", title=str(kind), verdict="verified", message=message)
        for kind in range(kinds)
    ]
    fields = {"verdict": "verified", "summary": ""}
    change = records.ChangeReport(branch="b", name="b", findings=findings * count, **fields)
    return records.Verification(run="r", changes=[change], **fields)


# By the manual's row and its figure. What comes back must give that figure.
PAST = {
    "A file in a snapshot": {
        "256 MiB": lambda w: scan(w.store, w.sparse()).skipped,
        "100": lambda w: scan(w.store, w.folder({"d/" * 101 + "f": ""})).skipped,
    },
    "A tool's result": {
        "24,000": lambda w: w.tool("run_command", command="head -c 99M /dev/zero").count("\0")
    },
    "A read of a file": {
        "100,000": lambda w: w.tool(
            "read_file", w.folder({"f": "z" * 200_000}), path="f", plain=True
        ).count("z")
    },
    "A file whose definitions or syntax errors are looked for": {
        "1": lambda w: max(n for n in (1, 2) if definitions("f.py", b"a = 1".ljust(n << 20))),
        "1 (errors)": lambda w: max(
            n for n in (1, 2) if brought_in("f.py", b"", b"(".ljust(n << 20))
        ),
    },
    "A file for `search_files`, the supervisor or the guardrails on output": {
        "4": lambda w: largest_read(w, lambda f: "f.md" in w.tool("search_files", f, pattern="x"))
    },
    "Words of a search": {"100": lambda w: len(search.rank(WORDS, " ".join(WORDS), 1000))},
    "Tool calls in one reply": {"64": many_calls},
    "The repository's `AGENTS.md`": {"12,000": long_guide},
    "A coding agent's invocation": {
        "32": lambda w: len(
            reply_file.handed_in(w.folder({reply_file.REPLY: str([{}] * 99)}), "submit")
        ),
        "2,000": long_turn,
        "20,000": long_step,
    },
    "A failed test's output": {"20,000": long_failure},
    "Mentions in a comment": {"20": many_mentions},
    "Messages that wait for a task's agent": {"100": many_messages},
    "Skills": {
        "500": lambda w: len(
            skills.discover(w.folder({f"skills/{n}/f": "" for n in range(501)}), "")
        )
    },
    "A file in the workbench": {"2": lambda w: largest_read(w, lambda f: shown_whole(w, f).text)},
    "Markdown in the workbench": {
        "20,000": lambda w: most_rendered(lambda n: "a" * n),
        "16": lambda w: most_rendered(lambda n: ">" * n),
        "10,000": lambda w: 4 * most_rendered(lambda n: "a\n\n" * n),
    },
    "Browsers signed in as one person": {"50": many_browsers},
    "Items of a list in a schema-constrained reply": {"8": longest_list},
    "A model's context, unless `models.context` is set": {
        "200,000": lambda w: catalog.window("openai:gpt-4.1", Models())  # Which takes a million.
    },
    "A coding agent's prompt, as an argument": {"120,000": long_argument},
    "An MCP server's list of tools": {"100": endless_tools},
    "Permission requests for one command": {"10": many_requests},
    "A manifest of dependencies": {"64": largest_manifest},
    "Feedback to a coder": {
        "12": lambda w: told(99).count("t.py::"),
        "400": lambda w: max(len(line.strip()) for line in told(1).splitlines()),
        "4": lambda w: told(1).count("at a.py"),
    },
    "A report": {
        "10": lambda w: as_markdown(long_report(99, "a")).count("- a"),
        "60,000": lambda w: round(len(as_markdown(long_report(1, "a" * 99, 999))), -3),
        "5,000": lambda w: sarif.sarif(long_report(5100, "a")).count("ruleId"),
    },
    "Disputed tests": {"10": many_disputes},
    "Modules that a coder explains": {"30": many_explained},
    "Evidence": {
        "200": lambda w: len(appraised(w, modules(w, 210))),
        "500": lambda w: len(drawn(w, modules(w, 510))),
        "1 MiB (faults)": lambda w: largest_module(w, appraised),
        "1 MiB (graph)": lambda w: largest_module(w, drawn),
    },
    "A case of `eval`": {"5": slow_case},
    "The checks of a task's work": {
        "4 MiB": lambda w: largest_checked(w, ".json"),
        "64 MiB": lambda w: f"{4 * malformed(w, '.json', [4 << 20] * 19)} MiB",
        "1 MiB": lambda w: largest_checked(w, ".py"),
    },
    "A goal's chat, as it is shown": {"200": long_chat},
    "Lessons": {"10": lessons_of_a_task, "1,000": many_lessons},
    "Folders that a discovery of projects looks at": {"1,000": many_folders},
    "New commits that one sync of a main line looks at": {"5,000": many_commits},
    "A hook": {"10": slow_hook, "500": many_events},
    "A trace": {
        "1,000": many_spans,
        "2,000": lambda w: len(traced(w, 2100, 0)),
        "8,000": lambda w: kept(Content(str).text(x(1 << 20))),
        "32,000": long_conversation,
    },
}
