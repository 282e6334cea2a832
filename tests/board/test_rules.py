"""What the board refuses, mail, and tasks that come from files and schedules."""

import json

import pytest
from folkmoot.runtime.client import Error
from support.board import Project
from support.service import Service, eventually

PLUGIN = """from folkmoot.actors import Agent

class Plugin(Agent):
    def on_message(self, envelope):
        task = envelope.data["task"]
        if envelope.topic == "offer":
            self.write("found.txt", "It is 42.")
            self.send("board", topic="claim", task=task)
            self.send("board", topic="set_status", task=task, status="working")
            self.send("board", topic="add_output", task=task, title="Found", path="found.txt")
            self.send("board", topic="set_status", task=task, status="review")
"""


def test_a_bad_write_says_what_is_valid_and_changes_nothing(service):
    board, me = Project(service), service.outsider("me")
    board.add("first", assignee="me")
    board.add("second", depends_on=["first"])
    board.add("part", parent="second")
    board.move("first", "working", me)
    before = service.api.get(board.path)
    for attempt, said in (
        (
            lambda: board.post("first", "", changes={"depends_on": ["second"], "title": "New"}),
            "first → second → first",
        ),
        (lambda: board.add(parent="second", depends_on=["second"]), "cycle"),
        (lambda: board.add(depends_on=["frist"]), "The newest are: part, second, first"),
        (lambda: board.add(assignee="nobody"), "researcher"),
        (lambda: board.add("first"), "taken"),
        (lambda: board.add(template="bgu"), "bug, question"),
        (lambda: board.add(title=" "), "needs a title"),
        (lambda: board.add(depends=["first"]), "depends_on"),
        (lambda: board.move("second", "pending"), "It waits for first"),
        (lambda: board.move("first", "review", me, version=1), "Read version 3"),
        (lambda: board.move("first", "done", me), "own worker cannot"),
        (lambda: board.add(who=me), "Only an owner"),
        (lambda: board.add(who=me, parent="first", type="code"), "Only an owner"),
        (lambda: board.post("first", "", me, changes={"risk": "low"}), "Only an owner"),
        (lambda: board.post("first", "handoff", me, done="All."), "decisions, next_steps, risks"),
        (lambda: board.post("first", "outputs", me, title="T", path="a.txt"), "no file a.txt"),
        (lambda: board.post("first", "archive"), "done or cancelled"),
        (lambda: board.post("part", "move", to="general"), "only with its parent"),
        (lambda: service.api.post(f"/api/projects/{board.id}", state="deleted"), "at work: first"),
        (
            lambda: service.api.post("/api/projects/general/tasks", title="T", type="code"),
            "needs a project",
        ),
    ):
        with pytest.raises(Error) as refusal:
            attempt()
        assert said in str(refusal.value) and service.api.get(board.path) == before
    illegal = service.http.post(f"{board.path}/second/status", json={"status": "done"})
    assert illegal.status_code == 409
    assert illegal.json()["valid_transitions"] == ["pending", "escalated", "cancelled"]

    board.post("first", "outputs", me, title="Large", content="x" * 1_000_000)
    board.move("first", "review", me)
    with pytest.raises(Error, match="cannot review it"):
        board.post("first", "reviews", me, verdict="approved")
    board.move("first", "done")
    board.until("first", "done")
    board.post("second", "move", to="general")
    assert service.api.get("/api/projects/general/tasks/part")["status"] == "pending"
    assert service.fm("task", "archive", "--done", board.id) == {"archived": 1}
    assert not service.api.get(board.path)["items"]
    service.api.post("/api/projects/-/tasks/second/status", status="cancelled")
    service.api.request("DELETE", "/api/agents/me")


def test_a_plugin_takes_an_offer_and_hands_in_a_file_of_its_own(fm):
    board = Project(service := Service(fm))
    service.attach("finder", PLUGIN, card={"role": "plugin", "capabilities": ["board", "claim"]})
    board.until(board.add("find"), "review", yours=True)
    assert fm.text("task", "output", "find")[0] == "It is 42."


def test_every_rule_of_mail(service):
    ann, bob, eve = (service.outsider(name) for name in ("ann", "bob", "eve"))
    first = ann.post("/api/mail", to="Bob", title="Lunch", text="Noon?")
    assert (first["to"], first["kind"]) == ("bob", "request")
    for who, fields, said in (
        (ann, {"to": "nobody", "text": "Hi"}, "nobody called"),
        (ann, {"text": "Hi"}, "no recipient"),
        (ann, {"to": "ann", "text": "Hi"}, "its own sender"),
        (ann, {"to": "bob", "text": " \n"}, "no text"),
        (ann, {"in_reply_to": "m999", "text": "Hi"}, "no mail 'm999'"),
        (eve, {"in_reply_to": first["id"], "to": "ann", "text": "Hi"}, "between two others"),
        (ann, {"to": "bob", "text": "Hi", "sender": "eve"}, "unknown field `sender`"),
    ):
        with pytest.raises(Error, match=said):
            who.post("/api/mail", **fields)
    with pytest.raises(Error, match="between two others"):
        eve.get(f"/api/mail/{first['id']}")
    assert [(m.topic, m.text) for m in bob.receive(0)] == [("letter", "Noon?")]
    assert bob.get("/api/mail")["unread"] == 1 and not eve.get("/api/mail")["items"]

    reply = bob.post("/api/mail", in_reply_to=first["id"], to="eve", text="Yes.")
    assert (reply["to"], reply["corrected"], reply["kind"]) == ("ann", True, "notice")
    again = bob.post("/api/mail", in_reply_to=reply["id"], text="Or one?", kind="request")
    assert (again["to"], again["corrected"], again["thread"]) == ("ann", False, first["id"])
    assert (bob.get("/api/mail")["unread"], ann.get("/api/mail")["unread"]) == (0, 2)
    ann.post(f"/api/mail/{first['id']}/read")
    thread = ann.get(f"/api/mail/{again['id']}")["items"]
    assert [m["title"] for m in thread] == ["Lunch"] * 3 and not ann.get("/api/mail")["unread"]
    assert "Noon?" not in str(service.api.get("/api/log", limit=1000))
    for name in ("ann", "bob", "eve"):
        service.api.request("DELETE", f"/api/agents/{name}")


def test_the_inbox_keeps_the_good_lines_around_a_bad_one_once(fm):
    service = Service(fm)
    service.api.post("/api/agents", id="bot")
    lines = [
        {"Title": "One", "id": "one", "Priority": "HIGH", "assignee": "bot"},
        {"title": "Orphan", "depends_on": ["none"]},
        {"event": "dance"},
        {"event": "Status", "task": "one", "status": "Working", "agent": "bot"},
        {"event": "heartbeat", "task": "one", "agent": "bot"},
        {"event": "output", "task": "one", "agent": "bot", "title": "T", "content": "c"},
    ]
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)) + '\r\nnot json\n{"title": "Ha'
    (inbox := fm.home / "inbox.jsonl").write_bytes(text.encode())
    errors = fm.home / "inbox.errors.jsonl"
    eventually(lambda: errors.exists() and errors.read_text().count("\n") == 3)
    found = [json.loads(line) for line in errors.read_text().splitlines()]
    assert [e["line"] for e in found] == [3, 5, 12] and "claim, status" in found[1]["hint"]
    service.restart()
    with inbox.open("a") as file:
        file.write('lf"}')
    service.event("task.filed", lambda event: "Half" in event["text"])
    inbox.write_text('{"title": "Afresh"}\n')
    service.event("task.filed", lambda event: "Afresh" in event["text"])
    tasks = service.api.get("/api/projects/general/tasks")["items"]
    assert [(t["title"], t["status"]) for t in tasks] == [
        ("One", "working"),
        ("Half", "pending"),
        ("Afresh", "pending"),
    ]


def test_projects_files_templates_and_schedules_from_the_command(fm):
    for name in ("My App/.git", "notes"):
        (fm.repo / name).mkdir(parents=True)
    assert [p["id"] for p in fm("project", "discover", fm.repo)["items"]] == ["my-app"]
    (file := fm.folder / "night.jsonl").write_text(
        '{"id": "api", "title": "API", "template": "bug"}\n{"title": 5}\n'
        '{"description": "# Client\\nMore.", "depends_on": ["api"]}\n'
    )
    filed = fm("task", "add", "--file", file, "-p", "my-app", status=1)
    assert [(t["title"], t["status"], t["priority"]) for t in filed["items"]] == [
        ("API", "pending", "high"),
        ("Client", "blocked", "normal"),
    ]
    assert [error["line"] for error in filed["errors"]] == [2]
    edited = fm("task", "edit", "t2", "Server", "--after", "")
    assert (edited["title"], edited["status"]) == ("Server", "pending")
    assert "claimed" in fm("task", "status", "api", "done", status=1)["valid_transitions"]
    fm("project", "delete", "my-app")
    assert "Restore it" in fm.error("task", "add", "More", "-p", "my-app")

    assert "weekday" in fm.error("task", "schedule", "add", "bad", "0 9 31 2 *", "T", "--type", "x")
    fm("task", "schedule", "add", "often", "* * * * * *", "Look", "--type", "general")
    service = Service(fm)
    first = service.event("task.filed", lambda event: "Look" in event["text"])
    service.api.post(f"/api/projects/-/tasks/{first['data']['task']}/status", status="cancelled")
    assert service.event("task.filed", after=first["id"])["data"]["task"] == "t4"
    assert fm("task", "show", "api")["attempts"] == 0


@pytest.mark.parametrize("newest", [False, True])
def test_tasks_of_several_states_are_paged_in_order(service, newest):
    board, seen, after = Project(service), [], ""
    ids = [board.add(title="T") for _ in range(7)]
    for id in ids[::2]:
        board.move(id, "paused")
    while after is not None:
        query = {"status": "paused,pending", "limit": 3, "newest": newest, "after": after}
        page = service.api.get(board.path, **query)
        seen, after = seen + [task["id"] for task in page["items"]], page["next"]
    assert seen == (ids[::-1] if newest else ids)
