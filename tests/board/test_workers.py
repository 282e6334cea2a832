"""The runtime's own workers, and pipelines. The model's replies are scripted."""

import pytest
from folkmoot.runtime.client import Error
from support.board import Project, answer, finish, saying, verdict
from support.provider import Failure
from support.script import GIVE_UP, Script, call, online, put, shell
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox


def test_a_worker_uses_the_board_asks_a_person_and_is_sent_back(service):
    first = [
        call("add_output", title="Notes", path="nowhere.md"),
        put("notes.md", "Source: a hunch\n"),
        call("add_output", title="Notes", path="notes.md"),
        call("record_decision", text="Use A.", grounds="It is small."),
        call("observe", text="B is gone.", severity="critical"),
        call("progress", percent=40),
        call("read_board"),
    ]
    replies = [
        first,
        call("ask_person", text="Which year?"),
        finish(),
        [online("true"), shell("rm -rf notes.md")],
        finish(),
    ]
    board = Project(
        service,
        saying(
            {
                "w1-researcher": replies,
                "w2-writer": [call("read_board", task="w1"), put("a.md", "A"), finish()],
            }
        ),
    )
    board.add("w1", type="research")
    board.add("w2", type="docs", depends_on=["w1"])
    task = board.until("w1", "waiting_human")
    assert task["progress"] == 40 and len(board.entries("w1", "outputs")) == 1
    assert service.fm.text("task", "output", "w1")[0] == "Source: a hunch\n"
    assert "answer as text" in service.fm.error("approvals", "allow", task["checkpoint"])
    service.fm("approvals", "allow", task["checkpoint"], "--text", "2024")
    board.until("w1", "review", yours=True)
    service.fm("task", "review", "w1", "needs_revision", "Tidy up.")
    (asked,) = eventually(lambda: service.api.get("/api/approvals")["items"])
    assert asked["need"]["kind"] == "network"
    service.fm("approvals", "allow", asked["id"])
    (held,) = eventually(lambda: service.api.get("/api/approvals")["items"])
    assert "data-deletion" in held["command"]
    service.answer(held, "allow")
    board.until("w1", "review", changes=False, yours=True)
    assert board.move("w1", "done")["status"] == "done"
    board.until("w2", "review")
    board.move("w2", "done")
    board.until("w2", "done")
    assert service.api.get(f"/api/projects/{board.id}/line")["added"] == ["a.md"]


def test_a_pipeline_rolls_back_on_rejection_and_stops_at_its_loop_limit(service):
    rejections = [verdict("rejected", f"Wrong {n}.") for n in range(3)]
    script = saying(
        {
            "r-researcher": [finish()],
            "r-writer": [finish()] * 4,
            "r-critic": [*rejections, verdict()],
        }
    )
    board = Project(service, script)
    board.add("r", type="report")
    assert "limit of 2 roll-backs. Wrong 2." in board.until("r", "escalated")["reason"]
    stages = [(a["stage"], a["agent"]) for a in board.entries("r", "attempts")]
    assert stages == [("research", "researcher"), *[("write", "writer"), ("review", "critic")] * 3]
    board.post("r", "comments", text="@critic look again")
    assert len(service.api.get(board.path)["items"]) == 1
    board.move("r", "pending")
    board.until("r", "review")
    assert [r["round"] for r in board.entries("r", "reviews")] == [1, 2, 3, 4]


def test_a_worker_that_always_delegates_stops_at_the_depth_on_one_budget(fm):
    service = Service(fm, "[limits]\ntokens = 450\n[board]\ndepth = 2\n")
    part = {"title": "More", "description": "More.", "type": "research"}
    script = Script()
    for n in (1, 2, 3):
        for _ in range(9):
            script.say(
                f"generalist/t{n}-researcher",
                call("delegate", subtasks=[part]),
                usage={"output": 100},
            )
    board = Project(service, script)
    board.add(title="Top", type="research")
    assert "budget of 450 tokens" in service.event("task.escalated")["text"]
    tasks = service.api.get(board.path)["items"]
    assert [(t["status"], t["own_status"]) for t in tasks] == [
        *[("escalated", "blocked")] * 2,
        ("escalated",) * 2,
    ]
    assert service.metric("model_tokens_total") == 500


def test_delegation_handoff_and_retries_find_the_right_worker(service):
    handoff = call("hand_off", done="a", decisions="b", next_steps="c", risks="d", needs="docs")
    board = Project(service)
    last = service.api.get("/api/projects/-/tasks", newest=True, limit=1)["items"]
    child = f"t{last[0]['number'] + 2 if last else 2}"
    part = {"title": "Count", "description": "Count.", "type": "data"}
    script = saying(
        {
            "top-researcher": [call("delegate", subtasks=[part]), handoff],
            "top-writer": [GIVE_UP, put("a.md", "Source: me"), finish(outputs=["a.md"])],
        }
    )
    script.say(f"generalist/{child}-researcher", finish("42"))
    service.api.post(
        f"/api/projects/{board.id}", model=script.save(board.folder.with_suffix(".jsonl"))
    )
    board.add("top", type="research")
    board.until("top", "review", own_status="blocked")
    board.until(child, "review", yours=True)
    board.move(child, "done")
    board.until("top", "review", yours=True)
    attempts = [(a["agent"], a["outcome"]) for a in board.entries("top", "attempts")]
    assert attempts == [
        ("researcher", "delegated"),
        ("researcher", "handed off"),
        ("writer", "failed"),
        ("writer", "handed in"),
    ]


def test_a_mention_and_a_mail_wake_a_worker(fm):
    script = saying({"t2-critic": [answer("It looks fine.")], "t3-writer": [answer("Tomorrow.")]})
    service = Service(fm, f'model = "{script.save(fm.folder / "replies.jsonl")}"')
    board = Project(service)
    board.post(board.add("talk"), "comments", text="What say you, @Critic?")
    assert "It looks fine." in eventually(lambda: board.entries("talk", "comments")[1:])[0]["text"]
    fm("mail", "send", "writer", "When?")
    (reply,) = eventually(lambda: service.api.get("/api/mail", unread=True)["items"])
    assert (reply["text"], reply["kind"]) == ("Tomorrow.", "notice")
    assert [n["kind"] for n in service.api.get("/api/notifications")["items"]] == [
        "mail",
        "mention",
    ]


def test_a_turn_that_times_out_continues_three_times_and_a_429_cools_all_down(fm, provider):
    model = provider.serve(fm, Script())
    service = Service(fm, f'model = "{model}"\n[board]\nturn = 1.5\n[models]\ncool_down = 600\n')
    board = Project(service)
    while not provider.requests:  # Loading the SDK can take longer than a turn.
        board.until(board.add(title="Warm up", type="research", retries=0), "escalated")
    provider.answer = lambda _: provider.closing.wait()
    board.add("slow", type="research", retries=0)
    assert "out of time 4 times" in board.until("slow", "escalated")["reason"]
    assert all(said in provider.requests[-1].text for said in ("Do slow", "ran out of time"))

    provider.answer = lambda _: Failure(429)
    asked = len(provider.requests)
    board.add("first", type="research", retries=0)
    board.until("first", "escalated")
    board.add("second", type="docs")
    service.event("task.continued", lambda event: event["data"]["task"] == "second")
    assert len(provider.requests) == asked + 1
    with pytest.raises(Error, match="cannot become"):
        board.move("second", "claimed")


def test_a_role_of_a_new_name_needs_only_a_card(fm):
    card = fm.folder / "lexicon.toml"
    card.write_text('role = "Translator"\nprompt = "Translate."\nhandles = ["translation"]\n')
    service = Service(fm, f'[board]\nworkers = ["{card}"]\n')
    script = Script().say("translator/fr-lexicon", put("fr.md", "Bonjour"))
    board = Project(service, script.say("translator/fr-lexicon", finish()))
    board.add("fr", type="translation", risk="low")
    board.until("fr", "done")
    assert "Translate." in board.get("fr", "/context", agent="lexicon")["system"]
    service.stop()
    card.write_text('role = "coder"\n')
    assert "cannot work for the board" in fm.error("serve", "--port", "0")


def test_an_outside_agent_reads_tasks_at_three_fidelities(service):
    board, agent = Project(service), service.outsider("reader")
    for id in ("brief-near", "brief-far"):
        board.add(id, description=f"Terms of {id}.", type="chore")
        board.post(id, "outputs", title="Notes", content=f"Result of {id}.")
    board.add("brief-own", description="My own terms.", type="chore", parent="brief-near")
    board.post("brief-own", "claim", agent)
    own, near, far = (agent.get(f"{board.path}/brief-{id}/brief")["text"] for id in "onf")
    assert "My own terms." in own and far == "brief-far (pending): Do brief-far"
    assert "Result of brief-near." in near and "Terms of" not in near
    assert "Terms of brief-far." in board.get("brief-far", "/brief")["text"]


def test_short_lists_come_in_pages_too(service):
    for route in ("/api/team", "/api/agents"):
        for n in range(3):
            service.outsider(f"{route[5:]}-{n}")
        page, names = {"next": ""}, []
        while page["next"] is not None:
            page = service.api.get(route, limit=2, after=page["next"])
            assert len(page["items"]) <= 2
            names += [item.get("id") or item["name"] for item in page["items"]]
        assert len(set(names)) == len(names) == len(service.api.get(route)["items"]) > 2
