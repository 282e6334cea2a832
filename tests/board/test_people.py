"""What a removed person leaves on the board."""

import pytest
from folkmoot.runtime.client import Client, Error
from support.board import Project


def person(service, name):
    return Client(service.url, service.api.post("/api/users", name=name, level="reviewer")["token"])


def test_whoever_gets_a_removed_persons_name_inherits_no_task(service):
    board, dana = Project(service), person(service, "dana")
    ways = {
        "claimed": ("claimed",),
        "working": ("claimed", "working"),
        "paused": ("claimed", "working", "paused"),
        "in-review": ("claimed", "working", "review"),
        "done": ("claimed", "working", "done"),
        "parent": ("claimed",),
    }
    for id, statuses in ways.items():
        board.add(id)
        for status in statuses:
            board.move(id, status, dana)
    board.add("child", dana, parent="parent")
    board.add("assigned", assignee="dana")
    board.add("blocked", assignee="dana", depends_on=["claimed"])
    service.api.post("/api/schedules", id="hers", cron="0 3 * * *", title="A", assignee="dana")

    service.fm("user", "remove", "dana")
    successor = person(service, "dana")

    tasks = {task["id"]: task for task in service.api.get(board.path)["items"]}
    assert {id: (task["own_status"], task["assignee"]) for id, task in tasks.items()} == {
        "claimed": ("pending", ""),
        "working": ("pending", ""),
        "paused": ("paused", "human://dana (removed)"),
        "in-review": ("review", "human://dana (removed)"),
        "done": ("done", "human://dana (removed)"),
        "parent": ("blocked", ""),
        "child": ("pending", ""),
        "assigned": ("escalated", "human://dana (removed)"),
        "blocked": ("escalated", ""),
    }
    (schedule,) = service.api.get("/api/schedules")["items"]
    assert schedule["terms"]["assignee"] == "human://dana (removed)"
    told = {notice["task"] for notice in service.api.get("/api/notifications")["items"]}
    assert {"claimed", "working", "paused", "assigned", "blocked"} <= told
    with pytest.raises(Error, match="who filed it"):
        board.post("child", "", successor, changes={"title": "Mine"})

    board.post("in-review", "reviews", verdict="needs_revision", text="More.")
    for id in ("paused", "assigned"):
        board.move(id, "pending")
    for id in ("in-review", "paused", "assigned"):
        assert (board.get(id)["status"], board.get(id)["assignee"]) == ("pending", "")
    assert board.post("claimed", "claim", successor)["assignee"] == "human://dana"
