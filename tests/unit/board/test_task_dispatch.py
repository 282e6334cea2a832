"""Who gets a task: by assignment, by score or by an offer. And what happens if they fall silent."""

import pytest
from board_driver import OWNER, RefusedError
from folkmoot.actors.agents.control_tools.board_tools import Finish
from folkmoot.actors.agents.messages import Assign, Steer, Stop
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.tasks.definition import Pipeline, Stage
from folkmoot.actors.kernel.instructions import Send
from folkmoot.actors.kernel.records import ACTORS
from folkmoot.actors.runs.messages import Abort, Begin


def test_nothing_is_handed_out_until_a_service_runs(board):
    board.attach("ann")
    board.file("a", assignee="ann")
    assert board.status("a") == "pending"
    board.serve()
    assert board.status("a") == "claimed"
    assert board.recipients(m.Assigned) == ["ann"]


def test_the_most_urgent_task_takes_the_last_slot(board):
    board.configure(at_work=1)
    board.attach("ann")
    board.file("usual", assignee="ann")
    board.file("soon", assignee="ann", deadline=5)
    board.file("urgent", assignee="ann", priority="high")
    board.serve()
    for id in ("urgent", "soon", "usual"):
        assert board.project("general").counts["claimed"] == 1
        assert board.status(id) == "claimed"
        board.move(id, "cancelled")


def test_a_task_for_a_busy_agent_holds_up_no_other(board):
    board.attach("ann", tasks=1)
    board.attach("bob")
    board.serve()
    for number in range(6):
        board.file(f"a{number}", assignee="ann")
    board.file("b", assignee="bob", priority="low")
    assert (board.status("a1"), board.status("b")) == ("pending", "claimed")


def test_a_mention_steers_a_built_in_worker_even_before_it_is_assigned(board):
    board.configure("researcher")
    board.serve()
    board.file("a", type="research")
    worker = "researcher/task-a/a"
    board.send(m.AddComment(task="a", text="@researcher Be brief."))
    board.launch("a")
    assert board.recipients(Steer | Assign) == [worker, worker]
    assert isinstance(board.issued(Send)[0].body, Steer)
    card_with_its_prompt = board.read(ACTORS, worker).card
    board.send(m.AddComment(task="a", text="@researcher Be briefer."))
    assert board.recipients(Steer) == [worker]
    assert board.read(ACTORS, worker).card == card_with_its_prompt


def test_a_built_in_worker_is_launched_assigned_and_stopped(board):
    board.configure("researcher")
    board.serve()
    board.file("a", type="research")
    assert (board.status("a"), board.task("a").holder) == ("working", "researcher")
    board.launch("a")
    assert board.recipients(Assign) == ["researcher/task-a/a"]
    board.move("a", "paused")
    assert board.recipients(Stop) == ["researcher/task-a/a"]
    board.report("a", Finish(summary="Too late.", confidence=1))
    assert (board.status("a"), board.task("a").progress.outputs) == ("paused", {})


def test_a_code_task_begins_a_run_which_ends_with_the_task(board):
    board.send(m.PutProject(id="app", changes={"path": "/app"}, new=True))
    board.serve()
    board.file("a", project="app", type="code")
    board.launch("a")
    manager = f"manager/{board.task('a').code.run}"
    assert board.recipients(Begin) == [manager]
    board.move("a", "cancelled")
    assert board.recipients(Abort) == [manager]


def test_a_pipeline_goes_back_a_stage_until_its_limit(board):
    board.attach("ann", handles=("draft",))
    board.attach("bob", handles=("review",))
    board.serve()
    stages = (Stage("draft", "draft"), Stage("audit", "review", back_to="draft", loops=1))
    board.file("a", pipeline=Pipeline(stages))
    for expected in ("claimed", "escalated"):
        board.hand_in("a", "ann")
        assert (board.task("a").progress.stage, board.task("a").holder) == ("audit", "bob")
        board.send(m.AddReview(task="a", outcome="needs_revision", text="Thin."), "bob")
        assert (board.task("a").progress.stage, board.status("a")) == ("draft", expected)


def test_a_handoff_goes_to_another_agent_that_handles_what_is_needed(board):
    board.attach("ann", handles=("sql",))
    board.attach("bob", handles=("sql",))
    board.serve()
    board.file("a", assignee="ann")
    board.start("a", "ann")
    notes = dict.fromkeys(("done", "decisions", "next_steps", "risks"), "None.")
    board.send(m.HandOff(task="a", needs="sql", **notes), "ann")
    assert board.recipients(m.Assigned) == ["bob"]


@pytest.fixture
def offered(board):
    board.configure(rounds=2)
    board.attach("ann")
    board.attach("bob")
    board.attach("shy", on_call=False)
    board.serve()
    board.file("a")


def test_a_task_is_offered_to_all_on_call_until_one_claims_it(board, offered):
    assert board.recipients(m.Offer) == ["ann", "bob"]
    board.claim("a", "bob")
    assert board.task("a").routing.offer is None
    with pytest.raises(RefusedError, match="not on offer"):
        board.send(m.Decline(task="a"), "ann")


def test_a_round_ends_by_declining_or_by_time_and_the_last_one_escalates(board, offered):
    board.send(m.Decline(task="a"), "ann")
    assert board.task("a").routing.offer.round == 1
    board.send(m.Decline(task="a"), "bob")
    assert board.task("a").routing.offer.round == 2
    assert board.recipients(m.Offer) == ["ann", "bob"]
    board.fire("offer/a")
    assert board.task("a").reason == "Nobody claimed it in 2 rounds."
    assert board.status("a") == "escalated"


def test_a_busy_agent_gets_its_offer_once_it_is_free(board):
    board.attach("ann", tasks=1)
    board.serve()
    board.file("first", assignee="ann")
    board.file("second")
    assert board.recipients(m.Offer) == []
    board.move("first", "cancelled")
    assert board.recipients(m.Offer) == ["ann"]


def test_a_claim_that_is_not_started_lapses_and_goes_to_the_others(board, offered):
    board.claim("a", "ann")
    board.fire("lapse/a")
    assert board.task("a").routing.barred == ["ann"]
    assert board.recipients(m.Offer) == ["bob"]


def test_a_heartbeat_puts_the_lapse_off(board, offered):
    board.start("a", "ann")
    board.now += 10
    board.send(m.Progress(task="a"), "ann")
    board.fire("lapse/a")
    assert board.status("a") == "working"
    board.fire("lapse/a")
    assert board.status("a") == "pending"


def test_a_flood_of_writes_pauses_the_task(board):
    board.configure(flood=3)
    board.attach("ann")
    board.file("a")
    board.start("a", "ann")
    board.send(m.AddComment(task="a", text="Mine do not count."), OWNER)
    for expected in ("working", "working", "paused"):
        board.send(m.Progress(task="a"), "ann")
        assert board.status("a") == expected
