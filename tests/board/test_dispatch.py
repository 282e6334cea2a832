"""Agents in other processes: races, offers, lapses and the health checks."""

import json
import signal
import sys
from collections import Counter

import pytest
from folkmoot.runtime.client import Error
from support.board import Project, offers
from support.service import Service, eventually

RACER = """import json, random, sys, time, urllib.error, urllib.request, uuid
url, token, name = sys.argv[1:]

def call(path, body=None):
    headers = {"Authorization": "Bearer " + token, "Content-Type": "application/json"}
    headers["Idempotency-Key"] = uuid.uuid4().hex
    request = urllib.request.Request(url + path, body and json.dumps(body).encode(), headers)
    while True:
        try:
            return json.load(urllib.request.urlopen(request))
        except urllib.error.HTTPError as error:
            assert error.code == 409, error.read()
            return None
        except Exception:  # The service is down.
            time.sleep(0.2)

won, lost = [], 0
while tasks := call("?status=pending&limit=8")["items"]:
    id = random.choice(tasks)["id"]
    if call(f"/{id}/claim", {"version": 0}):
        won.append(id)
    else:
        lost += 1
print(json.dumps([won, lost]))
"""


def serve(fm, board=""):
    return Service(fm, f"[service]\nrate = 10000\n[board]\n{board}")


@pytest.mark.heavy
def test_twenty_processes_race_for_200_tasks_across_a_kill(fm):
    service = serve(fm)
    board = Project(service)
    ids = [board.add(title="Race") for _ in range(200)]
    card, racers = {"role": "worker", "temperament": {"tasks": 200}}, {}
    for name in (f"racer{n}" for n in range(20)):
        token = service.api.post("/api/agents", id=name, card=card)["token"]
        racers[name] = fm.start(
            service.url + board.path, token, name, program=(sys.executable, "-I", "-c", RACER)
        )
    with service.stream(type="task.claimed", after=0) as events:
        for _ in range(60):
            next(events)
    service.restart(signal.SIGKILL)
    results = {name: json.loads(fm.finish(process)[0]) for name, process in racers.items()}
    winners = {id: name for name, (won, _) in results.items() for id in won}
    assert Counter(id for won, _ in results.values() for id in won) == Counter(ids)
    assert sum(lost for _, lost in results.values()) > 20
    assert {
        t["id"]: t["assignee"] for t in service.api.get(board.path, limit=1000)["items"]
    } == winners


def test_nobody_wants_it_and_it_is_escalated_after_three_rounds_with_one_agent_busy(fm):
    board = Project(service := serve(fm))
    board.add("unwanted")
    assert board.get("unwanted")["round"] == 0  # There is no team yet.
    busy = service.outsider("busy", {"role": "worker", "temperament": {"tasks": 1}})
    board.move("unwanted", "paused")
    board.add("other", assignee="busy")
    free = service.outsider("free")
    offers(busy)
    board.move("unwanted", "pending")

    assert (offers(free), offers(busy)) == ([("unwanted", 1)], [])
    assert board.post("unwanted", "decline", free)["round"] == 1
    for status in ("working", "blocked"):
        board.move("other", status, busy)
    assert offers(busy) == [("unwanted", 1)]
    board.post("unwanted", "decline", busy)
    for round in (2, 3):
        for agent in (free, busy):
            assert offers(agent) == [("unwanted", round)]
            task = board.post("unwanted", "decline", agent)
    assert task["status"] == "escalated" and "3 rounds" in task["reason"] and not offers(free)
    assert service.api.get("/api/notifications")["items"][0]["task"] == "unwanted"


def test_silence_lapses_and_a_late_result_is_refused(fm):
    board = Project(service := serve(fm, "silence = 2\noffer = 0.2\nclaim = 30\n"))
    quiet, keen, dying = (
        service.outsider(n, {"role": "worker", "handles": ["x"]})
        for n in ("quiet", "keen", "dying")
    )
    board.add("ignored")
    board.until("ignored", "escalated")
    assert offers(quiet) == [("ignored", 1), ("ignored", 2), ("ignored", 3)]

    board.add("job", assignee="quiet", type="x")
    board.post("job", "handoff", quiet, done="-", decisions="-", next_steps="-", risks="-")
    assert board.get("job")["assignee"] == "dying"
    service.api.request("DELETE", "/api/agents/dying")
    board.until("job", "claimed", assignee="keen")
    board.move("job", "working", keen)
    board.until("job", "escalated")
    board.move("job", "pending")
    winner = board.get("job")["assignee"]
    assert winner == "quiet"  # Its record is the better.
    for late in (
        {"action": "status", "status": "working"},
        {"action": "outputs", "title": "T", "content": "c"},
    ):
        with pytest.raises(Error, match="keen does not hold task job"):
            board.post("job", who=keen, **late)
    attempts = [(a["agent"], a["outcome"]) for a in board.entries("job", "attempts")]
    assert attempts == [
        ("quiet", "handed off"),
        ("dying", "lapsed"),
        ("keen", "lapsed"),
        ("quiet", ""),
    ]
    assert "withdrawn" in [message.topic for message in keen.receive(0)] and dying


def test_a_claim_that_is_never_started_goes_to_another(fm):
    board = Project(service := serve(fm, "claim = 1\n"))
    idle, other = service.outsider("idle"), service.outsider("other")
    board.post(board.add("job"), "claim", idle)
    board.until("job", "pending")
    with pytest.raises(Error, match="someone other than idle"):
        board.post("job", "claim", idle)
    assert board.post("job", "claim", other)["assignee"] == "other"


def test_long_work_stays_while_it_gets_further_and_goes_to_another_on_heartbeats_alone(fm):
    board = Project(service := serve(fm, "long = 0.1\nsilence = 3\ncheck = 0.1\nflood = 99999\n"))
    slow, other = service.outsider("slow"), service.outsider("other")
    board.move(board.add("job", assignee="slow"), "working", slow)
    assert "Add an output" in next(m for m in slow.messages() if m.topic == "mentioned").text
    warned, percent = board.get("job")["updated"], 0
    while board.post("job", "progress", slow, percent=percent)["updated"] < warned + 4:
        percent = int(10 * (board.get("job")["updated"] - warned))
    with pytest.raises(Error, match="slow does not hold task job"):
        while board.post("job", "progress", slow, percent=percent):
            pass
    assert "got no further" in board.entries("job", "observations")[-1]["text"]
    assert board.post("job", "claim", other)["assignee"] == "other"


def test_limits_fairness_floods_and_long_work(fm):
    service = serve(fm, "at_work = 2\nflood = 5\nlong = 0.1\ncheck = 0.2\n")
    big, small, agent = Project(service), Project(service), service.outsider("agent")
    for n in range(4):
        big.add(f"big{n}", assignee="agent")
    small.add("small", assignee="agent", priority="low")
    big.add("urgent", assignee="agent", priority="critical")
    assert small.get("small")["status"] == "pending"
    big.move("big0", "cancelled")
    assert small.get("small")["status"] == "claimed"
    big.move("big1", "working", agent)
    while big.post("big1", "progress", agent)["status"] != "paused":
        pass
    assert big.get("urgent")["status"] == "claimed"
    big.add("hopeless", depends_on=["big2"])
    big.move("big2", "cancelled")
    for finding in ("event_flood", "long_work", "stuck_plan"):
        eventually(lambda finding=finding: service.metric("health_findings_total", finding=finding))
    assert service.metric("tasks", status="claimed") == 2

    fm.settings("[board]\nfree_mib = 1000000000000\n")
    service.restart()
    small.move("small", "cancelled")
    assert big.get("big3")["status"] == "pending"
    assert "The disk" in service.api.get("/api/notifications")["items"][0]["text"]
