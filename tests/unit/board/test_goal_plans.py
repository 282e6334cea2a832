"""A goal's plans: which are sound, which need a person, and what happens when none can move."""

import pytest
from board_driver import RefusedError
from folkmoot.actors.agents.budgets import BUDGETS, Budget
from folkmoot.actors.agents.control_tools import commander_tools as tools
from folkmoot.actors.agents.control_tools.board_tools import AskPerson
from folkmoot.actors.board import messages as m
from folkmoot.actors.board.planning import standing
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.kernel.instructions import Announce
from folkmoot.storage.errors import Conflict, Error


@pytest.fixture(autouse=True)
def framed_goal(board):
    board.configure("commander")
    board.attach("ann")
    board.serve()
    board.file("g", type="goal", risk="low")
    frame = tools.Frame("Tidy.", "Order.", "It is tidy.", ["Swept."], [], 0.1, 0.9, questions=[])
    board.report("g", frame)


def planned(id, covers=(1,), type="general", risk="low", **fields):
    return tools.Planned(id, id, "Do it.", type, list(covers), risk=risk, **fields)


def propose_first(board, *tasks):
    board.report("g", tools.Propose("A start.", list(tasks)))
    board.report("g", tools.KeepPlan("It is short."))


def state_of(board):
    return board.task("g").goal_state


def test_a_first_plan_takes_effect_only_after_the_commander_has_challenged_it(board):
    board.report("g", tools.Propose("A start.", [planned("a"), planned("b", after=["a"])]))
    assert (state_of(board).phase, board.task("g.a")) == ("challenge", None)
    board.report("g", tools.KeepPlan("It is short."))
    assert state_of(board).active_plan == 1
    assert (board.status("g.a"), board.status("g.b")) == ("pending", "blocked")
    assert board.task("g.a").definition.must_haves == ["Swept."]


@pytest.mark.parametrize(
    ("tasks", "why"),
    [
        ([planned("a", covers=())], "No task covers must-have 1"),
        ([planned("a", covers=(1, 2))], "There is no must-have 2"),
        ([planned("a"), planned("a")], "g.a is there twice"),
        ([planned("a", after=["b"])], "g.a waits for g.b, which is not in the plan"),
        ([planned("a", after=["b"]), planned("b", after=["a"])], "It has a cycle"),
        ([planned("a", type="welding")], "Nobody handles the type 'welding'"),
        ([planned("a", assignee="nobody")], "'nobody' cannot take it"),
    ],
)
def test_nothing_of_an_unsound_plan_is_taken(board, tasks, why):
    board.report("g", tools.Propose("A start.", tasks))
    assert why in board.task("g").work.news
    assert (state_of(board).plan_count, board.task("g").history.failures) == (0, 1)


def test_a_plan_past_low_risk_waits_for_approval(board):
    propose_first(board, planned("a", risk="standard"))
    assert state_of(board).approval_reasons == ["Not every task is of low risk."]
    assert not board.task("g.a")
    board.answer("g", "allowed")
    assert board.status("g.a") == "pending"


def test_a_refused_plan_wakes_the_commander_whose_next_one_needs_approval_too(board):
    propose_first(board, planned("a", risk="standard"))
    board.answer("g", "denied", "Too much.")
    assert "Plan 1 was refused" in state_of(board).events[0]
    board.report("g", tools.Propose("Less.", [planned("a")]))
    assert state_of(board).approval_reasons == ["It follows a plan that was refused."]


def test_tasks_that_a_proposal_would_change_are_paused_until_it_is_decided(board):
    propose_first(board, planned("a"), planned("b"))
    board.send(m.Tell(task="g", text="Leave b out."))
    board.report("g", tools.Propose("As asked.", [], drop=["b"]))
    assert (board.status("g.a"), board.status("g.b")) == ("pending", "paused")
    board.answer("g", "allowed")
    assert (board.status("g.b"), board.task("g.b").hierarchy.dropped) == ("cancelled", True)


def test_a_plan_cannot_drop_a_task_whose_subtask_is_merged(board):
    propose_first(board, planned("a"), planned("b", covers=()))
    board.file("part", parent="g.b")
    board.file("rest", parent="g.b")
    board.complete("part")
    merged = board.task("part")
    merged.code.merged = True
    with board.store.write() as txn:
        TASKS.put(txn, "part", merged)
    board.send(m.Tell(task="g", text="Leave b out."))
    board.report("g", tools.Propose("As asked.", [], drop=["b"]))
    assert "g.b: Work of its subtasks is merged" in board.task("g").work.news
    assert (state_of(board).active_plan, board.status("rest")) == (1, "pending")


def test_the_commander_reports_only_once_every_must_have_is_shown(board):
    propose_first(board, planned("a"), planned("b", covers=()))
    board.complete("g.b")
    conclusion = tools.Conclude("All is tidy.", "Nothing is left.", 0.9)
    board.report("g", conclusion)
    assert "These have no evidence yet" in board.task("g").work.news
    board.complete("g.a")
    board.report("g", conclusion)
    assert (board.status("g"), board.task("g").gate.step) == ("review", "checks")


def test_a_must_have_that_loses_its_task_is_flagged(board):
    propose_first(board, planned("a"))
    board.move("g.a", "cancelled")
    assert state_of(board).uncovered == ["Swept."]
    assert "Scope was dropped. No task covers: Swept." in state_of(board).events


def test_a_stalled_goal_wakes_its_commander_then_a_person_and_goes_on_once_it_can(board):
    propose_first(board, planned("a"))
    board.move("g.a", "blocked", reason="No broom.")
    assert board.status("g") == "working"
    assert "no task can move. g.a: No broom." in state_of(board).events[0]
    board.report("g", tools.Briefing("We wait."))
    assert board.status("g") == "escalated"
    board.move("g.a", "pending")
    assert (board.status("g"), state_of(board).stall) == ("pending", "")


def test_a_goal_that_waits_for_a_task_outside_its_plan_is_not_stalled(board):
    propose_first(board, planned("a"))
    board.file("outside")
    board.change("g.a", depends_on=["outside"])
    assert (board.status("g"), state_of(board).stall) == ("pending", "")
    board.move("outside", "cancelled")
    assert (board.status("g"), state_of(board).stall) == ("working", "told")


def test_a_budget_changes_only_in_the_amounts_that_are_given(board):
    board.send(m.SetBudget(task="g", tokens=500, dollars=2))
    board.send(m.SetBudget(task="g", tokens=700))
    assert board.read(BUDGETS, "g") == Budget(700, 2)
    board.send(m.SetBudget(task="g", dollars=0))
    assert board.read(BUDGETS, "g") == Budget(700, 0)
    events = [(event.type, event.data) for event in board.issued(Announce)]
    assert events == [("goal.budget", {"task": "g", "tokens": 700, "dollars": 0})]


def test_only_an_owner_changes_a_budget_and_only_a_goals(board):
    board.file("plain")
    with pytest.raises(RefusedError, match="capability manage"):
        board.send(m.SetBudget(task="g", tokens=1), by="ann")
    with pytest.raises(RefusedError, match="is no goal"):
        board.send(m.SetBudget(task="plain", tokens=1))


def standing_of(board):
    """Return the goal's stage, what it waits for, and whether the commander is thinking."""
    goal = board.task("g")
    with board.store.read() as txn:
        return (
            standing.stage_of(goal, state_of(board)),
            standing.waits_for(txn, goal),
            standing.commander_is_thinking(txn, goal, state_of(board)),
        )


def decide(board, *, approves, text=""):
    _, waits, _ = standing_of(board)
    board.send(standing.decision_on(board.task("g"), waits, approves=approves, text=text))


def test_approval_means_the_plan_first_and_the_report_later(board):
    assert standing_of(board) == ("planning", "", True)
    propose_first(board, planned("a", risk="standard"))
    assert standing_of(board) == ("planning", "approval", False)
    decide(board, approves=True)
    assert standing_of(board) == ("executing", "", False)
    board.complete("g.a")
    board.report("g", tools.Conclude("All is tidy.", "Nothing is left.", 0.5))
    board.pass_checks("g")
    assert standing_of(board) == ("reporting", "acceptance", False)
    decide(board, approves=True)
    assert standing_of(board) == ("done", "", False)


def test_a_refusal_needs_a_reason_and_a_decision_needs_something_that_waits(board):
    with pytest.raises(Conflict, match="no plan or report"):
        decide(board, approves=True)
    propose_first(board, planned("a", risk="standard"))
    with pytest.raises(Error, match="what is to be different"):
        decide(board, approves=False, text=" ")
    decide(board, approves=False, text="Too much.")
    assert standing_of(board) == ("planning", "", True)


def test_a_goal_says_when_it_waits_for_an_answer_or_to_be_resumed(board):
    board.report("g", AskPerson("Which room?"))
    assert standing_of(board) == ("planning", "answer", False)
    board.move("g", "paused")
    assert standing_of(board) == ("planning", "resumption", False)
