"""What the board does when the router tells it that an agent has crashed."""

import pytest
from board_driver import OWNER
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.tasks.entries import Attempt, Observation
from folkmoot.actors.kernel.envelope import ROUTER, Crashed, Envelope, Event, Kind


def crash(board, agent, topic, *, dead_letter=True, sender="board", **fields):
    fields.setdefault("time", board.now)
    envelope = Envelope(
        id="e", sender=sender, recipient=agent, kind=Kind.NOTIFY, topic=topic, body=b"{}", **fields
    )
    board.send(Crashed(agent, "", envelope, "KeyError: 'x'", dead_letter), ROUTER)


def notes(board, task):
    return [entry.text for entry in board.entries(task, Observation)]


def outcomes(board, task):
    return [attempt.outcome for attempt in board.entries(task, Attempt)]


@pytest.fixture
def team(board):
    board.attach("ann")
    board.attach("bob")
    board.serve()


@pytest.fixture
def holding(board, team):
    """Ann works on two tasks."""
    for id in ("a", "b-2"):
        board.file(id, assignee="ann", retries=1)
        board.start(id, "ann")


def test_the_first_crash_shows_and_only_a_dead_letter_costs_a_retry(board, holding):
    crash(board, "ann", "assigned", about="task/a", dead_letter=False)
    assert notes(board, "a") == ["ann crashed on the assignment: KeyError: 'x'."]
    assert outcomes(board, "a") == [""]

    crash(board, "ann", "assigned", about="task/a")
    assert len(notes(board, "a")) == 1
    assert outcomes(board, "a") == ["failed", ""]
    assert board.recipients(m.Assigned) == ["ann"]

    crash(board, "ann", "assigned", about="task/a")
    assert board.status("a") == "escalated"
    assert board.task("a").reason.endswith("KeyError: 'x'. It has no retry left.")
    assert ("escalated", "a") in board.notices()


@pytest.mark.parametrize(
    ("topic", "fields", "noted", "failed"),
    [
        ("mentioned", {"about": "task/a"}, ["a"], ["a"]),
        ("committed", {"about": "task/a", "answers": "x"}, ["a"], ["a"]),
        ("acted", {"about": "task/b-2", "answers": "x", "slot": "step"}, ["b-2"], ["b-2"]),
        ("ring", {"slot": "timer/due/b-2"}, ["b-2"], ["b-2"]),
        ("ring", {"slot": "timer/due-a"}, ["a"], ["a"]),
        ("text", {"about": "timer/due/a", "answers": "x", "sender": "bob"}, ["a"], ["a"]),
        ("ring", {"slot": "timer/poll"}, ["a", "b-2"], ["a", "b-2"]),
        ("rouse", {"sender": OWNER}, ["a", "b-2"], ["a", "b-2"]),
        ("event", {"sender": ROUTER}, ["a", "b-2"], []),
        ("withdrawn", {"about": "task/a"}, ["a"], []),
        ("committed", {"about": "task/a", "answers": "x", "time": 1}, ["a"], []),
        ("text", {"sender": OWNER}, [], []),
        ("text", {"about": "timer/poll", "sender": "bob"}, [], []),
        ("acted", {"about": "text", "answers": "x", "slot": "step"}, [], []),
        ("letter", {}, [], []),
        ("refused", {"about": "task/unknown", "answers": "x"}, [], []),
    ],
)
def test_a_crash_reaches_only_the_tasks_that_its_turn_was_for(
    board, holding, topic, fields, noted, failed
):
    crash(board, "ann", topic, **fields)
    assert [id for id in ("a", "b-2") if notes(board, id)] == noted
    assert [id for id in ("a", "b-2") if board.task(id).history.failures] == failed


def test_the_tasks_of_a_plugin_that_cannot_start_go_to_others(board, holding):
    crash(board, "ann", "rouse", sender=OWNER)
    assert board.recipients(m.Offer) == ["bob", "bob"]


def test_an_offer_goes_on_without_an_agent_that_crashed_on_it(board, team):
    board.file("a")
    crash(board, "ann", "offer", about="task/a")
    board.send(m.Decline(task="a"), "bob")
    assert board.recipients(m.Offer) == ["bob"]
    board.fire("offer/a")
    board.fire("offer/a")
    assert board.task("a").reason == (
        "ann crashed on the offer: KeyError: 'x'. Nobody claimed it in 3 rounds."
    )


def test_an_agent_that_gave_a_task_back_gets_it_when_the_others_crash(board, team):
    board.file("a")
    board.claim("a", "bob")
    board.move("a", "pending", "bob")
    crash(board, "ann", "offer", about="task/a")
    assert board.recipients(m.Offer) == ["bob"]
    board.claim("a", "bob")


def test_an_offer_that_crashes_everyone_is_escalated_and_a_person_can_renew_it(board, team):
    board.file("a")
    crash(board, "ann", "offer", about="task/a")
    crash(board, "bob", "offer", about="task/a")
    assert board.status("a") == "escalated"
    assert board.task("a").reason.endswith("KeyError: 'x'. Nobody else can take it.")
    board.move("a", "pending")
    assert board.recipients(m.Offer) == ["ann", "bob"]


def test_a_crash_on_an_offer_does_not_harm_whoever_claimed_it(board, team):
    board.file("a")
    board.start("a", "bob")
    crash(board, "ann", "offer", about="task/a")
    assert notes(board, "a") == ["ann crashed on the offer: KeyError: 'x'."]
    assert outcomes(board, "a") == [""]


def test_an_agent_that_is_detached_and_attached_again_has_lost_its_attempts(board, holding):
    board.send(Event(1, "agent.detached", board.now, "", "", OWNER, "ann", {}), ROUTER)
    assert notes(board, "a") == notes(board, "b-2") == ["ann has left the team."]
    assert outcomes(board, "a") == ["lapsed"]
