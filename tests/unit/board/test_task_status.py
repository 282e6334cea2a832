"""Claiming a task, and moving it from one status to another."""

from itertools import product

import pytest
from board_driver import OWNER, RefusedError
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.records import TRACK_RECORDS, TrackRecord
from folkmoot.actors.board.tasks import states
from folkmoot.actors.board.tasks.entries import Attempt
from folkmoot.actors.kernel.instructions import Send


@pytest.fixture(autouse=True)
def two_agents_and_a_task(board):
    board.attach("ann", tasks=1)
    board.attach("bob")
    board.file("a", retries=1)


def test_the_first_claim_wins_and_opens_an_attempt(board):
    board.claim("a", "ann")
    with pytest.raises(RefusedError, match="claimed, by ann"):
        board.claim("a", "bob")
    assert [attempt.agent for attempt in board.entries("a", Attempt)] == ["ann"]
    assert board.timers["lapse/a"] == board.now + board.settings.board.claim


def test_an_agent_claims_no_more_than_its_card_allows(board):
    board.file("b")
    board.claim("a", "ann")
    with pytest.raises(RefusedError, match="holds 1 tasks already"):
        board.claim("b", "ann")


def test_a_task_that_is_assigned_is_not_open_to_others(board):
    board.change("a", assignee="ann")
    with pytest.raises(RefusedError, match="not open to claims"):
        board.claim("a", "bob")


def test_an_illegal_move_is_refused_with_the_legal_ones(board):
    with pytest.raises(RefusedError, match="cannot become done") as caught:
        board.move("a", "done")
    assert caught.value.refusal.facts == {"valid_transitions": list(states.MOVES["pending"])}


def test_only_its_holder_moves_a_task_and_never_to_done(board):
    board.start("a", "ann")
    with pytest.raises(RefusedError, match="bob does not hold"):
        board.move("a", "review", "bob")
    with pytest.raises(RefusedError, match="own worker cannot make it done"):
        board.move("a", "done", "ann")


def test_a_task_without_work_is_made_done_only_knowingly(board):
    board.start("a", "ann")
    with pytest.raises(RefusedError, match="--without-work") as caught:
        board.move("a", "done")
    assert caught.value.refusal.facts == {"confirm_with": ["without_work"]}
    board.move("a", "done", without_work=True)
    assert board.task("a").reason == "It is done without work."


def test_a_paused_task_goes_back_to_where_it_was_and_its_agent_hears_of_both(board):
    board.start("a", "ann")
    board.move("a", "paused")
    assert board.recipients(m.Withdrawn) == ["ann"]
    assert board.task("a").moves == ("working", "cancelled")
    board.move("a", "working")
    assert board.recipients(m.Assigned) == ["ann"]


def test_a_failure_is_retried_by_the_same_agent_and_then_escalated(board):
    board.start("a", "ann")
    board.move("a", "failed", "ann", reason="No luck.")
    assert (board.status("a"), board.task("a").routing.preferred_agent) == ("pending", "ann")
    board.start("a", "ann")
    board.move("a", "failed", "ann", reason="No luck.")
    assert board.status("a") == "escalated"
    assert board.notices() == [("escalated", "a")]
    assert board.read(TRACK_RECORDS, "ann") == TrackRecord(done=0, failed=2)
    board.move("a", "pending")
    assert board.task("a").history.failures == 0


def test_an_agent_that_gives_a_task_back_leaves_it_to_others(board):
    board.start("a", "ann")
    board.move("a", "pending", "ann")
    with pytest.raises(RefusedError, match="someone other than ann"):
        board.claim("a", "ann")


def test_no_more_tasks_are_at_work_than_the_limit_but_a_persons_take_no_slot(board):
    board.configure(at_work=1)
    board.file("b")
    board.file("c")
    board.start("c", OWNER)
    board.start("a", "ann")
    with pytest.raises(RefusedError, match="1 tasks are at work already"):
        board.start("b", "bob")


def test_a_question_holds_the_task_until_it_is_answered(board):
    board.start("a", "ann")
    board.send(m.AddCheckpoint(task="a", text="Which?"), "ann")
    with pytest.raises(RefusedError, match="approvals allow"):
        board.move("a", "working")
    board.answer("a", "allowed", "The red one.")
    assert board.status("a") == "working"
    assert board.issued(Send)[0].body.text == f"a\n{OWNER} answers: The red one."


def test_the_way_between_two_statuses_takes_only_legal_moves():
    for start, target in product(states.MOVES, repeat=2):
        status = start
        for step in states.shortest_path(start, None, target):
            assert step in states.MOVES[status]
            status = step
        assert status == target
