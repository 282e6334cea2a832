"""What a person says is in the next prompt. A loopback model gives scripted replies."""

import re
import signal
import threading
from collections import defaultdict

import pytest
from folkmoot.runtime.client import Client, Error
from support.board import KEEP, Project, answer, finish, frame, part, plan, verdict
from support.script import GIVE_UP, RIGHT, SUBMIT, TESTS, Script, call, hand_in, put, spec
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox
HOLD = "The call is left unanswered."


class Model:
    """Keeps each agent's prompts, and gives it its `replies` in turn and then its `usual` one."""

    def __init__(self, provider):
        self.prompts = defaultdict(list)
        self.replies = defaultdict(list)
        self.usual = {"critic": [verdict()], "replier": [answer("So it is.")]}
        self.holding = set()
        self.release = threading.Event()
        provider.answer = self.answer

    def answer(self, request):
        who = self.who_sent(request)
        self.prompts[who].append(request.text)
        waiting = self.replies[who]
        calls = waiting.pop(0) if waiting else self.usual.get(who, [finish()])
        if calls == HOLD:
            self.holding.add(who)
            self.release.wait(200)
            calls = self.usual.get(who, [finish()])
        return {"calls": calls}

    def who_sent(self, request):
        """A run's role, a worker's duty, or else the id of the worker's task."""
        role, _, _ = request.place
        if role:
            return role
        if "End by calling verdict" in request.text:
            return "critic"
        if "End by calling answer" in request.text:
            return "replier"
        return re.search(r"(?:Your task|this goal), ([\w.]+):", request.text)[1]

    def next_prompt(self, who, after):
        return eventually(lambda: self.prompts[who][after:])[0]


def words_in(prompt):
    return re.findall(r"Word[A-Z]\w+", prompt)


@pytest.fixture
def model(provider):
    model = Model(provider)
    yield model
    model.release.set()


@pytest.fixture
def service(fm, provider, model):
    name = provider.serve(fm, Script())
    return Service(fm, f'model = "{name}"\n[service]\nrate = 10000\n')


def states(board, id):
    return [each["state"] for entry in board.entries(id, "events") for each in entry["read_marks"]]


def test_each_kind_of_message_arrives_in_each_state_across_a_restart(service, model):
    board, fm = Project(service), service.fm
    owner = service.api.get("/api/me")["address"]
    # For each task, how its worker's first assignment ends, and the status that follows.
    cases = {
        "working": (HOLD, "working"),
        "paused": (HOLD, "working"),
        "asking": ([call("ask_person", text="Which year?")], "waiting_human"),
        "returned": ([finish()], "review"),
        "rejected": ([finish()], "review"),
        "escalated": ([GIVE_UP], "escalated"),
        "reassigned": ([GIVE_UP], "escalated"),
    }
    for id, (ending, status) in cases.items():
        model.replies[id] = [[call("send_mail", to=owner, title=id, text="In euros?")], ending]
        board.add(id, type="research", title="", description="Count the cats.", retries=0)
        board.until(id, status, **({"yours": True} if status == "review" else {}))
    eventually(lambda: model.holding == {"working", "paused"})
    board.add("first", assignee=owner)
    board.add("blocked", type="research", depends_on=["first"])
    board.move("paused", "paused")

    questions = {mail["title"]: mail["id"] for mail in service.api.get("/api/mail")["items"]}
    for id in (*cases, "blocked"):
        edited = board.post(id, "", changes={"description": "Count the WordEdit."})
        assert id == "blocked" or ("reads it" in edited["notice"] and "Word" in edited["title"])
        board.post(id, "comments", text="WordComment")
        board.post(id, "comments", text="@researcher WordMention")
        if id in questions:
            kind = "request" if id == "asking" else "notice"
            sent = service.api.post(
                "/api/mail", in_reply_to=questions[id], text="WordMail", kind=kind
            )
            assert sent["notice"].startswith("researcher reads it")
    assert (
        "when the task is retried"
        in fm.text("task", "review", "rejected", "rejected", "WordReason")[0]
    )
    assert {state for id in cases for state in states(board, id)} == {"unread"}
    seen = {id: len(model.prompts[id]) for id in (*cases, "blocked")}
    seen["working"] += 1  # The call in flight is made again, and its hand-in is not taken.

    service.restart(signal.SIGKILL)
    board.move("paused", "working", reason="WordReason")
    fm("approvals", "allow", board.get("asking")["checkpoint"], "--text", "WordReason")
    board.post("returned", "reviews", verdict="needs_revision", text="WordReason")
    board.move("rejected", "pending")
    board.move("escalated", "pending", reason="WordReason")
    board.post("reassigned", "", changes={"assignee": "writer"})
    board.move("reassigned", "pending", reason="WordReason")
    board.move("first", "working")
    board.move("first", "done")

    everything = ["WordEdit", "WordComment", "WordMention", "WordMail", "WordReason"]
    expected = (
        dict.fromkeys(cases, everything)
        | {
            "working": everything[:4],
            "reassigned": [*everything[:3], "WordReason"],  # The mail was to another.
            "blocked": everything[:3],
        }
    )
    for id, words in expected.items():
        assert words_in(model.next_prompt(id, seen[id])) == words, id
        board.until(id, "review", yours=True)
        assert set(states(board, id)) == {"read"}, id
        assert "WordMail" not in str(board.entries(id, "events"))
    assert not model.prompts["replier"] and "WordMail" not in "".join(model.prompts["critic"])
    assert service.api.get(f"/api/mail/{questions['paused']}")["items"][-1]["read"]
    assert "Read by researcher." in fm.text("task", "show", "paused")[0]

    # What nobody can hear.
    board.move("paused", "done")
    assert "is done, so no agent reads" in fm.text("task", "comment", "paused", "Late.")[0]
    assert "nobody called ghost" in fm.text("task", "comment", "working", "@ghost Hello.")[0]
    late = service.api.post("/api/mail", in_reply_to=questions["paused"], text="Or dollars.")
    assert "wakes only for a request" in late["notice"]
    service.api.post("/api/mail", in_reply_to=questions["paused"], text="Well?", kind="request")
    assert re.search(r"In euros\?.*Or dollars\..*Well\?", model.next_prompt("replier", 0))
    token = service.api.post("/api/users", name="val", level="viewer")["token"]
    with pytest.raises(Error, match="may only look"):
        Client(service.url, token).post("/api/mail", to="researcher", text="Obey.")

    # An attached agent has read what it has acknowledged.
    ann = service.outsider("ann")
    board.add("hers", assignee="ann")
    board.post("hers", "comments", text="WordComment")
    inbox = ann.receive()
    assert inbox[-1].text == "WordComment" and states(board, "hers") == ["unread"]
    ann.acknowledge(*inbox)
    eventually(lambda: states(board, "hers") == ["read"])

    # A commander reads a message that comes while it thinks.
    model.release.clear()
    model.replies["g1"] = [HOLD]
    model.usual["g1"] = [frame(confidence=0.1, questions=["For whom?"])]
    fm("goal", "Explain the shop.", "-p", board.id, "--detach")
    eventually(lambda: "g1" in model.holding)
    service.api.post("/api/goals/g1/messages", text="WordSteer")
    model.release.set()
    assert words_in(model.next_prompt("g1", 1)) == ["WordSteer"]
    board.until("g1", "waiting_human")
    service.api.post("/api/goals/g1/messages", text="WordAnswer")
    assert words_in(model.next_prompt("g1", 2)) == ["WordSteer", "WordAnswer"]


def test_a_later_stage_and_a_commander_whose_plan_is_refused_hear_the_words_once(service, model):
    board = Project(service)
    model.replies["r"] = [HOLD]
    board.add("r", type="report", risk="low")
    eventually(lambda: "r" in model.holding)
    board.post("r", "comments", text="WordComment")
    board.post("r", "comments", text="@writer WordMention")
    model.release.set()
    assert words_in(model.next_prompt("r", 1)) == ["WordComment"]
    writers = model.next_prompt("r", 2)
    assert "Write the report from the research" in writers
    assert words_in(writers) == ["WordComment", "WordMention"]
    eventually(lambda: states(board, "r") == ["read", "read"])

    model.replies["g1"] = [[frame()], [plan(part("a", 1, risk="standard"))], [KEEP]]
    model.usual["g1"] = [plan(part("a", 1))]
    service.api.post("/api/goals", id="g1", project=board.id, text="Explain the shop.")
    board.until("g1", "waiting_human")
    service.api.post("/api/goals/g1/decisions", decision="refuse", text="WordReason")
    refused = model.next_prompt("g1", 3)
    assert "Plan 1 was refused" in refused and words_in(refused) == ["WordReason"]


def test_a_code_task_hears_its_people_and_its_tester_hears_nothing_of_the_code(service, model):
    board = Project(service)
    model.usual["pm"] = [spec()]
    model.usual["tester"] = [put("tests/test_calc.py", TESTS), hand_in("test_two", "test_five")]
    model.usual["coder"] = [put("calc.py", RIGHT), SUBMIT]
    model.usual["critic"] = [verdict("needs_revision", "WordObjection: `return n * 2` is slow.")]
    model.replies["coder"] = [HOLD]
    board.add("c", title="", description="Double a WordOld.", type="code", must_haves=["It is so."])
    eventually(lambda: "coder" in model.holding and model.prompts["tester"])
    run = board.get("c")["run"]

    def log():
        return service.api.get(f"/api/runs/{run}/log", limit=1000)["items"]

    board.post("c", "comments", text="@coder WordCoder")
    board.post("c", "comments", text="WordComment")
    service.api.post(f"/api/runs/{run}/steer", text="WordSteer", to="main")
    board.post("c", "comments", text="@tester WordTester")
    assert "edit the task" in board.post("c", "comments", text="@pm No.")["read_marks"][0]["note"]
    eventually(lambda: sum(line["topic"] == "run.steered" for line in log()) == 4)
    model.release.set()
    heard = words_in(model.next_prompt("coder", 1))
    assert heard == ["WordOld", "WordCoder", "WordComment", "WordSteer"]
    board.until("c", "waiting_human")
    assert words_in(model.prompts["tester"][-1]) == ["WordOld", "WordTester"]
    assert sorted(states(board, "c")) == ["read"] * 4 + ["unheard"]

    # An edit changes what the work is judged by, and the next meeting has this one's notes.
    first = service.meeting(run)
    service.api.post(f"/api/meetings/{first}/notes", text="Mind the sign.")
    board.post("c", "", changes={"description": "Double a WordNew."})
    eventually(lambda: service.api.get(f"/api/runs/{run}")["meeting"] not in (None, "", first))
    assert all("WordNew" in model.prompts[role][-1] for role in ("pm", "tester", "coder"))
    (note,) = service.api.get(f"/api/meetings/{run}")["notes"]
    assert (note["text"], note["is_earlier"]) == ("Mind the sign.", True)

    # A reviewer's objection and a person's reason may quote the code.
    service.decide(run, "accept")
    deadlock = eventually(lambda: board.get("c")["meeting"])
    model.release.clear()
    seen = {role: len(model.prompts[role]) for role in ("pm", "tester", "coder")}
    model.replies["tester"] = [HOLD]
    model.replies["coder"] = [HOLD]
    service.decide(deadlock, "resume", prompt="WordReason: drop `n * 2`.")
    for role in ("pm", "coder"):
        heard = words_in(model.next_prompt(role, seen[role]))
        assert heard.count("WordObjection") == heard.count("WordReason") == 1
    assert words_in(model.next_prompt("tester", seen["tester"])) == ["WordNew", "WordTester"]
    board.move("c", "cancelled")
