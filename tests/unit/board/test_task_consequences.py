"""What a change to one task means for its parent, its subtasks and its dependents."""

import pytest
from board_driver import OWNER, RefusedError


def test_a_task_is_blocked_until_all_its_dependencies_are_done(board):
    board.file("a")
    board.file("b")
    board.file("c", depends_on=["a", "b"])
    assert board.task("c").reason == "It waits for a, b."
    with pytest.raises(RefusedError, match="is blocked"):
        board.move("c", "pending")
    board.complete("a")
    assert (board.status("c"), board.task("c").reason) == ("blocked", "It waits for b.")
    board.complete("b")
    assert board.status("c") == "pending"


def test_a_task_that_a_person_blocked_stays_blocked(board):
    board.file("a")
    board.file("b")
    board.move("b", "blocked")
    board.change("b", depends_on=["a"])
    board.complete("a")
    assert board.status("b") == "blocked"


def test_people_hear_that_a_cancelled_task_holds_up_its_dependents(board):
    board.file("a")
    board.file("b", depends_on=["a"])
    board.move("a", "cancelled")
    assert board.status("b") == "blocked"
    assert board.notices() == [("stuck", "b")]


@pytest.fixture
def family(board):
    board.file("top")
    board.file("left", parent="top")
    board.file("right", parent="top")
    board.file("leaf", parent="left")


def test_a_parent_shows_the_most_urgent_status_beneath_it(board, family):
    board.start("right", OWNER)
    assert board.task("top").display_status == "working"
    board.move("leaf", "escalated")
    assert (board.status("top"), board.task("top").display_status) == ("pending", "escalated")


def test_a_pause_reaches_the_subtasks_and_lifts_only_from_those_that_it_paused(board, family):
    board.move("right", "paused")
    board.move("top", "paused")
    assert board.status("leaf") == "paused"
    with pytest.raises(RefusedError, match="Its parent is paused"):
        board.move("leaf", "pending")
    board.move("top", "pending")
    assert (board.status("leaf"), board.status("right")) == ("pending", "paused")


def test_cancelling_reaches_the_open_subtasks(board, family):
    board.complete("right")
    board.move("top", "cancelled")
    assert (board.status("leaf"), board.status("right")) == ("cancelled", "done")
    with pytest.raises(RefusedError, match="Reopen its parent"):
        board.move("left", "pending")


def test_a_parent_whose_subtasks_have_ended_waits_for_a_person(board, family):
    board.complete("leaf")
    assert board.status("left") == "waiting_human"
    assert "1 of 1 done" in board.task("left").reason
    board.move("left", "pending")
    assert (board.status("left"), board.task("left").hierarchy.work_requested) == ("pending", True)
