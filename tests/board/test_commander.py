"""The commander. The model's replies are scripted."""

import signal

import pytest
from folkmoot.runtime.client import Error
from support.board import KEEP, REPORT, Project, answer, frame, part, plan, saying, shown, verdict
from support.script import GIVE_UP, call, put
from support.service import Service, eventually

pytestmark = pytest.mark.sandbox
WAIT = call("brief", text="On it goes.")


def until(service, id, **facts):
    """The goal, once it is so and the commander rests."""
    goal = {"entries": 0}
    while True:
        goal = service.api.get(f"/api/goals/{id}", seen=goal["entries"], wait=0.3)
        if {"thinking": False, **facts}.items() <= goal.items():
            return goal
        assert goal["waits"] != "help" or facts.get("waits") == "help", goal["task"]["reason"]


def start(service, id, replies, **fields):
    board = Project(service, saying(replies))
    service.api.post("/api/goals", text="Explain it", project=board.id, id=id, **fields)
    return board


def test_a_vague_goal_is_questioned_planned_replanned_steered_and_reported_on(fm):
    hook = f'[[hooks]]\nevents = ["goal.briefing"]\ncommand = "cat >> {fm.folder}/briefings"\n'
    service = Service(fm, f"{hook}[board]\ncheck = 0.1\nlong = 0.5\n")
    me, mine = service.outsider("me"), {"type": "general", "assignee": "me"}
    commander = [
        frame(confidence=0.5, questions=["For whom?"]),
        frame("The prices.", "A guide."),
        plan(part("prices", 1, **mine), part("guide", 2, type="docs", after=["prices"])),
        plan(
            part("hours", **mine), part("proof", risk="standard", after=["guide"]), reason="More."
        ),
        plan(part("tax", **mine), reason="The prices lack tax."),
        call("brief", text="Three are at work."),
        plan(part("hours", description="On Sundays.", **mine), drop=["proof"], reason="As asked."),
        *[WAIT] * 3,
        REPORT,
    ]
    script = {
        "g1-commander": commander,
        "g1.guide-writer": [
            call("ask_person", text="Now?"),
            [put("guide.md", "Pay first."), shown("Pay first.")],
        ],
        "g1.review.1-critic": [verdict()],
    }
    board = Project(service, saying(script))

    asked = fm.text("goal", "Make the shop clearer", "-p", board.id)[0]
    assert "commander: For whom?" in asked and 'goal say g1 "your answer"' in asked
    goal = fm("goal", "say", "g1", "Newcomers.")
    assert (goal["waits"], goal["proposal"], goal["tasks"]) == ("approval", 2, [])
    assert len(fm("goal", "approve", "g1")["tasks"]) == 4
    for id in ("g1.prices", "g1.hours"):
        board.until(id, "claimed")
        board.move(id, "working", me)

    # Work goes on, time passes and the service is killed, and none of it is the commander's affair.
    idle = service.event("health.found", lambda event: event["data"].get("task") == "g1.prices")
    assert idle["data"]["finding"] == "long_work"
    service.restart(signal.SIGKILL)
    board.post("g1.prices", "comments", me, text="Counting.")
    board.post("g1.prices", "observations", me, text="There are many.")
    board.post("g1.prices", "progress", me, percent=50)
    assert not until(service, "g1")["waits"] and service.metric("model_seconds_count") == 0
    assert idle["id"] > service.event("goal.briefing", lambda e: "in force" in e["text"])["id"]

    board.post("g1.prices", "observations", me, text="They lack tax!", severity="warning")
    assert until(service, "g1", waits="approval")["proposal"] == 3
    assert "They lack tax!" in fm("task", "context", "g1", "--log")["prompt"]
    service.api.post("/api/goals/g1/decisions", decision="approve")
    assert "Three are at work." in fm.text("goal", "say", "g1", "How is it going?")[0]

    goal = fm("goal", "say", "g1", "Only Sundays matter, and skip the proof.")
    states = {task["id"]: task["status"] for task in goal["tasks"]}
    assert (goal["waits"], states["g1.hours"], states["g1.prices"]) == (
        "approval",
        "paused",
        "working",
    )
    drawn = fm.text("goal", "plan", "g1")[0]
    assert "g1.hours (changed: description)" in drawn and "g1.guide (dropped)" in drawn
    with pytest.raises(Error, match="no longer waits"):
        service.api.post("/api/goals/g1/decisions", decision="approve", plan=3)
    for _ in range(2):
        service.http.post(
            "/api/goals/g1/decisions",
            json={"decision": "approve", "plan": 4},
            headers={"Idempotency-Key": "twice"},
        ).raise_for_status()
    assert board.until("g1.hours", "claimed")["description"] == "On Sundays."
    assert board.get("g1.proof")["status"] == "cancelled"

    for id in ("g1.hours", "g1.tax", "g1.prices"):
        if board.get(id)["status"] == "claimed":
            board.move(id, "working", me)
        board.post(id, "outputs", me, title="Result", content="Tea costs 3.")
        board.move(id, "review", me, evidence=[{"must_have": 1, "quote": "Tea costs 3."}])
        board.until(id, "done")
        until(service, "g1")
    service.answer(
        {"id": board.until("g1.guide", "waiting_human")["checkpoint"]}, "allow", text="Yes."
    )
    goal = until(service, "g1", waits="acceptance")
    assert "1. The prices. (shown by g1.prices) Tea costs 3." in goal["report"]
    assert [(r["by"], r["verdict"]) for r in board.entries("g1", "reviews")] == [
        ("critic", "approved")
    ]
    assert f"apply {board.id}" in fm.text("goal", "approve", "g1")[0]
    plans = service.api.get("/api/goals/g1/plans")["items"]
    assert [p["state"] for p in plans] == ["withdrawn", "superseded", "superseded", "active"]
    eventually(lambda: "My report is ready" in (fm.folder / "briefings").read_text())
    assert service.metric("restarts_total") == 0


def test_a_stuck_plan_wakes_the_commander_and_then_a_person(service):
    me, mine = service.outsider("stuck"), {"type": "general", "assignee": "stuck"}
    first = plan(part("a", 1, **mine), part("b", after=["a"], **mine))
    mend = plan(part("c", 1, **mine), drop=["a", "b"], reason="Another way.")
    board = start(service, "jam", {"jam-commander": [frame(), first, KEEP, mend, WAIT, WAIT]})
    for id in ("jam.a", "jam.c"):
        service.event("task.claimed", lambda event, id=id: event["data"]["task"] == id)
        board.move(id, "working", me)
        board.move(id, "blocked", me, reason="The shop is shut.")
    assert "jam.c: The shop is shut." in until(service, "jam", waits="help")["task"]["reason"]
    assert "The plan is stuck" in service.fm("task", "context", "jam", "--log")["prompt"]
    board.move("jam.c", "pending")
    assert board.get("jam")["own_status"] == "pending"
    board.move("jam", "cancelled")
    service.api.request("DELETE", "/api/agents/stuck")


def test_a_malformed_plan_goes_back_with_its_reasons_three_times_and_never_lands(service):
    bad = [
        plan(part("a", 1, after=["b"]), part("b", after=["a"]), part("fine")),
        plan(part("a", 7, type="magic", after=["z"], verify=["rm -rf /srv"]), part("fine")),
        plan(*(part(f"n{n}", 1) for n in range(21))),
    ]
    board = start(service, "bad", {"bad-commander": [frame(), *bad, plan(part("a", 1)), KEEP]})
    assert not until(service, "bad", waits="help")["tasks"]
    cycle, unknown, many = (
        e["text"] for e in board.entries("bad", "events") if e.get("status") == "failed"
    )
    assert "cycle: bad.a → bad.b → bad.a" in cycle and "21 open tasks, and may have 20" in many
    for said in (
        "type 'magic'",
        "bad.z, which is not",
        "no must-have 7",
        "covers must-have 1",
        "data-deletion",
    ):
        assert said in unknown
    service.api.post("/api/goals/bad/messages", text="One task will do.")
    assert [task["id"] for task in until(service, "bad", active=1)["tasks"]] == ["bad.a"]
    board.move("bad", "cancelled")


@pytest.mark.parametrize(
    ("id", "replies", "given", "why"),
    [
        (
            "floor",
            [frame(), plan(part("a", 1))],
            {"risk": "standard"},
            "Not every task is of low risk",
        ),
        ("waive", [frame("A.", "B."), plan(part("a", 1), waive=[2])], {}, "gives a must-have up"),
        ("unsure", [frame(confidence=0.8), plan(part("a", 1))], {}, "unsure of the goal"),
        ("steep", [frame(), plan(part("a", 1, risk="high"))], {}, "plan_review did not take place"),
    ],
)
def test_the_commander_cannot_start_such_a_plan_alone(service, id, replies, given, why):
    board = start(
        service,
        id,
        {f"{id}-commander": [*replies, KEEP, call("ask_person", text="Then?")]},
        **given,
    )
    goal = until(service, id, waits="approval")
    assert why in goal["task"]["reason"] and not goal["tasks"]
    service.api.post(f"/api/goals/{id}/decisions", decision="refuse", text="Not so.")
    assert not until(service, id, waits="answer")["tasks"]
    assert "Not so." in service.api.get(f"/api/goals/{id}/plans")["items"][0]["outcome"]
    board.move(id, "cancelled")


def test_dropped_scope_is_flagged_and_holds_the_report_back(service):
    rescue = [call("reassign", task="a", hint="Look again.", assignee="writer"), WAIT]
    again = plan(part("b", 1), reason="Once more.")
    commander = [frame(), plan(part("a", 1)), KEEP, rescue, REPORT, again, REPORT]
    script = {
        "drop-commander": commander,
        "drop.a-researcher": [GIVE_UP] * 3,
        "drop.a-writer": [call("ask_person", text="Where?")],
        "drop.b-researcher": [shown("Tea costs 3 coins.")],
    }
    board = start(service, "drop", script, must_haves=["The prices."])
    eventually(lambda: service.http.get(f"{board.path}/drop.a").json().get("checkpoint"))
    board.move("drop.a", "cancelled")
    goal = until(service, "drop", waits="acceptance")
    assert "Scope was dropped. No task covers: The prices." in [e["text"] for e in goal["chat"]]
    (refusal,) = (e["text"] for e in board.entries("drop", "events") if e.get("status") == "failed")
    assert "no evidence yet" in refusal and goal["must_haves"][0]["tasks"] == ["drop.b"]


def test_the_commander_gets_a_task_that_nobody_claims(fm):
    service = Service(fm, "[board]\noffer = 0.1\n")
    service.outsider("deaf")
    triage = [[call("reassign", task="odd", hint="Try.", assignee="researcher"), answer("Done.")]]
    board = Project(
        service, saying({"odd.triage.1-commander": triage, "odd-researcher": [shown("It is so.")]})
    )
    board.add("odd", risk="low")
    service.event("task.done")
    assert "escalated" in [entry.get("status") for entry in board.entries("odd", "events")]
    assert board.get("odd")["assignee"] == "researcher"


def test_one_budget_covers_a_goal_and_all_its_tasks_until_a_person_raises_it(service):
    parts = plan(part("a", 1), part("b", 1, after=["a"]))
    replies = {
        "thrift-commander": [frame(), parts, KEEP, *[WAIT] * 3],
        "thrift.a-researcher": [shown("Tea costs 3 coins.")],
        "thrift.b-researcher": [shown("So does coffee.")],
    }
    script = saying(replies)
    for line in script.lines:
        line["usage"] = {"output": 100, "calls": 1}
    board = Project(service, script)
    service.fm("goal", "Explain it", "-p", board.id, "--id", "thrift", "--budget", 400, "--detach")
    service.event("task.escalated", lambda event: event["data"]["task"] == "thrift.b")
    goal = until(service, "thrift", waits="help")
    assert (
        goal["usage"]["output"] == 400 and "folkmoot goal budget thrift" in goal["task"]["reason"]
    )
    assert [task["status"] for task in goal["tasks"]] == ["done", "escalated"]
    assert "400 of 9,000 tokens" in service.fm.text("goal", "budget", "thr", "--budget", 9000)[0]
    board.move("thrift.b", "pending")
    board.until("thrift.b", "done")


def test_a_goal_that_changes_while_its_plan_waits_gets_a_new_plan(service):
    first, second = (plan(part(id, 1, risk="standard")) for id in "ab")
    board = start(service, "moved", {"moved-commander": [frame(), first, KEEP, second, KEEP]})
    was = until(service, "moved", waits="approval")["proposal"]
    service.fm("task", "edit", "moved", "Explain the prices alone.")
    goal = until(service, "moved", waits="approval")
    assert goal["proposal"] > was and not goal["tasks"]
    assert "Explain the prices alone." in board.get("moved", "/context")["prompt"]
    assert [task["id"] for task in service.fm("goal", "approve", "moved")["tasks"]] == ["moved.b"]
