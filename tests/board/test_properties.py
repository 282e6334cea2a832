"""A seeded walk over the board, against what must always hold."""

import random
from collections import Counter
from itertools import pairwise, takewhile

import pytest
from folkmoot.actors.board.tasks.states import MOVES
from folkmoot.runtime.client import Error
from support.board import Project
from support.marks import heavy
from support.service import Service

URGENCY = (
    "escalated",
    "waiting_human",
    "review",
    "working",
    "claimed",
    "pending",
    "failed",
    "blocked",
)
CLOSED, HELD = ("done", "cancelled"), ("claimed", "working")


def act(board, dice, tasks, agents):
    task, roll = dice.choice([*tasks.values()] or [None]), dice.random()
    some = dice.sample(sorted(tasks), min(len(tasks), dice.choice((0, 0, 1, 2))))
    if not task or (roll < 0.12 and len(tasks) < 14):
        parent = task["id"] if task and dice.random() < 0.5 else ""
        assignee = dice.choice(("", "", *agents))
        risk = dice.choice(("low", "standard", "standard", "high", "extreme"))
        return board.add(title="T", parent=parent, depends_on=some, assignee=assignee, risk=risk)
    if task["checkpoint"] and roll < 0.8:
        return board.service.answer({"id": task["checkpoint"]}, "allow" if roll < 0.7 else "deny")
    if roll < 0.14 or task["checkpoint"]:
        return board.post(task["id"], "", changes={"description": f"Now {roll}."})
    if roll < 0.17:
        return board.post(task["id"], "", changes={"depends_on": some})
    if roll < 0.3:
        return board.post(
            task["id"], dice.choice(("claim", "claim", "decline")), dice.choice([*agents.values()])
        )
    legal = [status for status in task["valid_transitions"] if status != "cancelled" or roll > 0.85]
    status = dice.choice(legal if legal and roll < 0.97 else [*MOVES])
    who = agents.get(task["assignee"]) if dice.random() < 0.4 else None
    if who and status == "review" and roll < 0.8:
        board.post(task["id"], "outputs", who, title="Result", content="Here.")
    knowing = dice.random() < 0.7
    moved = board.move(task["id"], status, who, without_work=knowing)
    assert status != "done" or knowing or task["has_work"]
    assert not (who and status == "done")
    return moved


def settled(board):
    """With nobody to review, the gate's only step that takes time is its checks."""
    while True:
        tasks = {t["id"]: t for t in board.service.api.get(board.path)["items"]}
        if not (checked := [id for id, task in tasks.items() if task["awaits"] == "checks"]):
            return tasks
        board.get(checked[0], wait=30)


def check_gate(task, entries):
    """Past low risk only a person makes it done, and from high no agent starts unapproved."""
    moves = [entry for entry in entries if entry.get("status")]
    assert task["risk"] == "low" or all(m["by"] != "board" for m in moves if m["status"] == "done")
    if task["risk"] in ("high", "extreme") and task["attempts"]:
        before = takewhile(lambda entry: entry["entry"] != "attempt", entries)
        assert any(entry["text"] == "Approved." for entry in before), entries


def check(tasks):
    for task in tasks.values():
        own, children = task["own_status"], [t for t in tasks.values() if t["parent"] == task["id"]]
        shown = Counter(child["status"] for child in children)
        assert task["children"] == shown
        if own in ("pending", "blocked"):
            assert task["status"] == next((s for s in URGENCY if shown[s]), own)
        if own in CLOSED:
            assert all(child["status"] in CLOSED for child in children)
        if own == "paused":
            assert not any(child["own_status"] in (*HELD, "pending") for child in children)
        if own == "waiting_human" and task["reason"].startswith("May this plan go ahead?"):
            assert task["checkpoint"]
        unmet = [id for id in task["depends_on"] if tasks[id]["own_status"] != "done"]
        assert not (unmet and own == "pending")
        if own == "blocked" and task["reason"].startswith("It waits for"):
            assert unmet or shown.keys() - set(CLOSED) or task["awaits"], task["reason"]
    order = set()
    while ready := [
        id
        for id, t in tasks.items()
        if id not in order
        and order >= {*t["depends_on"], *(c["id"] for c in tasks.values() if c["parent"] == id)}
    ]:
        order.update(ready)
    assert order == tasks.keys()


@pytest.mark.parametrize("seed", [0, *heavy(1, 2)])
def test_any_writes_keep_parents_dependencies_and_pauses_right(fm, seed):
    service = Service(
        fm, "[service]\nrate = 100000\n[board]\nflood = 100000\nworkers = []\nofficers = []\n"
    )
    dice, agents = random.Random(seed), {name: service.outsider(name) for name in ("a", "b")}
    for _ in range(3):
        board, tasks = Project(service), {}
        for _ in range(120):
            try:
                act(board, dice, before := tasks, agents)
                refused = False
            except Error as error:
                assert error.code in ("conflict", "denied", "invalid"), error
                refused = True
            tasks = settled(board)
            assert tasks == before or not refused
            check(tasks)
        counts = service.api.get(f"/api/projects/{board.id}")["counts"]
        assert +Counter(counts) == Counter(task["status"] for task in tasks.values())
        for id, task in tasks.items():
            check_gate(task, board.entries(id, "events"))
            way = [
                "pending",
                *(e["status"] for e in board.entries(id, "events") if e.get("status")),
            ]
            assert way[-1] == task["own_status"]
            for n, (was, now) in enumerate(pairwise(way)):
                assert now in MOVES[was] or (was == "paused" and now == way[n - 1]), way
            if task["own_status"] not in CLOSED and not task["parent"]:
                board.move(id, "cancelled")
                break
    assert service.metric("restarts_total") == 0
