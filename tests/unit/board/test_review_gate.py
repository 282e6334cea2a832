"""The steps that a task's risk asks for, before its work starts and before it is done."""

import pytest
from board_driver import OWNER, RefusedError
from folkmoot.actors.agents.control_tools.board_tools import Finish, SubmitReview
from folkmoot.actors.agents.control_tools.reports import Reply
from folkmoot.actors.board import messages as m
from folkmoot.actors.meetings.records import Convene, Decide
from folkmoot.storage.content import trees
from msgspec.structs import replace


@pytest.fixture(autouse=True)
def team(board):
    workers = ("researcher", "writer", "critic", "commander", "advocate", "challenger", "judge")
    board.configure(*workers, verdicts=2)
    board.attach("ann")
    board.serve()


def step_of(board):
    return board.task("a").gate.step


def take_step(board, call):
    """Report for the built-in worker that has the gate's current step."""
    board.report(board.task("a").gate.waits_on, call)


def review(outcome, confidence=1):
    return SubmitReview(verdict=outcome, text="As I see it.", confidence=confidence)


def hand_in(board, **fields):
    board.hand_in("a", "ann", **fields)
    board.pass_checks("a")


def test_work_of_low_risk_is_done_once_it_passes_its_checks(board):
    board.file("a", risk="low")
    hand_in(board)
    assert board.status("a") == "done"


def test_work_that_fails_its_checks_costs_a_retry(board):
    board.file("a", risk="low")
    board.hand_in("a", "ann")
    board.end_effect("check/a", m.Checked(["It is empty."]))
    task = board.task("a")
    assert (task.status, task.holder, task.history.failures) == ("claimed", "ann", 1)
    assert "It is empty." in task.work.news


def test_an_unsure_author_needs_a_person_whatever_the_risk(board):
    board.file("a", risk="low")
    hand_in(board, confidence=0.5)
    assert (board.status("a"), step_of(board)) == ("review", "person")


def test_work_of_standard_risk_needs_a_reviewer_and_then_a_person(board):
    board.file("a")
    hand_in(board)
    assert board.task("a.review.1").holder == "critic"
    take_step(board, review("approved"))
    assert step_of(board) == "person"
    board.send(m.AddReview(task="a", outcome="approved"))
    assert board.status("a") == "done"


def test_a_person_who_does_not_wait_for_the_checks_does_not_skip_them(board):
    board.file("a")
    board.hand_in("a", "ann")
    board.move("a", "done")
    assert (board.status("a"), board.task("a").gate.accepted_by) == ("review", OWNER)
    board.pass_checks("a")
    assert board.status("a") == "done"


def test_a_review_that_nobody_can_give_is_no_pass(board):
    board.configure()
    board.file("a")
    hand_in(board)
    assert step_of(board) == "person"
    assert "The step review did not take place" in board.task("a").gate.doubts[0]


def test_a_rebuttal_goes_to_the_reviewer_who_objected(board):
    board.file("a")
    hand_in(board)
    take_step(board, review("needs_revision"))
    assert board.recipients(m.Assigned) == ["ann"]
    board.send(m.AddComment(task="a", text="It is there.", kind="rebuttal"), "ann")
    board.pass_checks("a")
    assert board.task("a.reconsider.1").holder == "critic"


def test_repeated_objections_go_to_a_meeting_which_alone_decides(board):
    board.file("a")
    for _ in range(2):
        hand_in(board)
        take_step(board, review("needs_revision"))
    assert board.recipients(Convene) == ["chair/task-a"]
    with pytest.raises(RefusedError, match="decided in its meeting"):
        board.move("a", "done")
    meeting = board.task("a").gate.waits_on
    board.send(Decide(meeting=meeting, verb="accept", by=OWNER, may=["review"]), "chair/task-a")
    assert board.status("a") == "done"


def test_high_risk_needs_a_reviewed_plan_first_and_a_debate_afterwards(board):
    board.file("a", risk="high", assignee="ann")
    assert (board.status("a"), step_of(board)) == ("blocked", "approach")
    take_step(board, Reply(text="Carefully."))
    take_step(board, review("approved"))
    hand_in(board)
    for step in ("for", "against", "counter"):
        assert step_of(board) == step
        take_step(board, Reply(text="So I argue."))
    take_step(board, review("approved"))
    assert step_of(board) == "person"


@pytest.mark.parametrize(("answer", "status"), [("allowed", "claimed"), ("denied", "cancelled")])
def test_extreme_risk_starts_only_on_a_persons_approval(board, answer, status):
    board.file("a", risk="extreme", assignee="ann")
    take_step(board, Reply(text="Carefully."))
    take_step(board, review("approved"))
    assert (board.status("a"), step_of(board)) == ("waiting_human", "approval")
    board.answer("a", answer)
    assert board.status("a") == status


def test_raising_the_risk_takes_effect_at_once(board):
    board.file("a")
    hand_in(board)
    board.change("a", risk="high")
    assert (step_of(board), board.status("a.review.1")) == ("for", "cancelled")


@pytest.mark.parametrize("problem", ["", "it conflicts."])
def test_accepted_files_are_done_only_once_they_are_merged(board, problem):
    board.send(m.PutProject(id="app", changes={"path": "/app"}, new=True))
    board.file("a", project="app", type="docs", risk="low")
    work = trees.update(board.store, trees.EMPTY, {b"a.md": trees.put_bytes(board.store, b"A")})
    board.report("a", Finish(summary="Written.", confidence=1), work)
    board.pass_checks("a")
    assert (board.status("a"), board.task("a").code.merging) == ("review", True)
    line = board.effects["land/app"].line
    merged = line if problem else replace(line, tree=work)
    board.end_effect("land/app", m.MergeResult(line, work, work, problem, line=merged))
    if problem:
        assert (board.task("a").history.failures, board.project("app").line) == (1, line)
    else:
        assert (board.status("a"), board.project("app").line.tree) == ("done", work)


def test_a_reviewer_gets_what_was_asked_word_for_word_beyond_its_budget(board):
    description = " ".join(f"Point {number} matters." for number in range(1000))
    board.file("a", description=description)
    hand_in(board)
    board.launch("a.review.1")
    assert description in board.assignments["a.review.1"].body.values["task"]
