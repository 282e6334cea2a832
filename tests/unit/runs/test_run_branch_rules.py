"""Scheduling, repair, forks and suspension."""

from folkmoot.actors.agents.control_tools.reports import Advise, Opinion, ReviewCriteria, Ruling
from folkmoot.actors.agents.messages import (
    Advised,
    NeedsAdvice,
    RequestNextCall,
    Stop,
    Understood,
)
from folkmoot.actors.evidence.appraisal import Appraised, RateTests
from folkmoot.actors.kernel.envelope import Escalation
from folkmoot.actors.kernel.instructions import Remind
from folkmoot.actors.meetings.records import Convene
from folkmoot.actors.runs.messages import CallMeeting
from run_driver import forked, planning, repairing, under_test


def test_code_that_is_ready_first_waits_for_the_blind_tests(store):
    manager = planning(store)
    manager.write_spec()
    assert not manager.hand_in(ok=True).rounds
    assert manager.write_tests().rounds == {"main": "test"}


def test_code_with_no_tests_to_run_is_suspended_until_the_tester_is_resumed(store):
    manager = planning(store)
    manager.write_spec()
    manager.fail("tester/r")
    output = manager.hand_in(ok=True)
    assert output.sent(Convene)["@chair"].reason == "the tester cannot go on."
    assert manager.branch().stoppage.reason == "There are no blind tests to run it against."
    manager.open_meeting()
    manager.decide("resume")
    assert manager.write_tests().rounds == {"main": "test"}


def test_a_pass_is_suspended_for_review(store):
    manager = under_test(store)
    output = manager.hand_in(ok=True)
    assert manager.branch().stoppage.suspension == "review" and manager.branch().passes
    assert output.sent(Convene)["@chair"].reason == "main passed."


def test_the_main_branch_forks_when_its_repair_fails(store):
    manager = under_test(store)
    assert manager.hand_in(ok=False).rounds == {"main": "repair"}
    assert manager.hand_in(ok=False).rounds == {"main": "propose"}
    assert manager.propose().rounds == {"b1": "follow", "b2": "follow"}
    main, child = manager.branch(), manager.branch("b2")
    assert (main.stoppage.suspension, main.coder.failure_note) == ("fork", "It is off by one.")
    assert (child.direction, child.tree, child.context) == ("Right.", main.tree, main.context)


def test_a_coder_may_fork_in_its_repair_with_the_edits_that_it_has_made(store):
    manager = under_test(store)
    manager.hand_in(ok=False)
    assert "fork" in manager.round().assignment.ends and manager.round().assignment.width == 3
    edited = manager.tree({"calc.py": "edited = True\n"})
    assert manager.end_round(tree=edited, directions=["Left."]).rounds == {"b1": "follow"}
    assert manager.branch("b1").tree == edited


def test_a_repair_offers_no_fork_at_the_depth_limit(store):
    assert "fork" not in repairing(store).round().assignment.ends


def test_a_branch_that_cannot_fork_is_repaired_until_its_rounds_are_used(store):
    manager = repairing(store, limits={"rounds": 2})
    assert manager.round().summary() == "repair"
    assert manager.hand_in(ok=False).rounds == {"main": "repair"}
    assert manager.hand_in(ok=False).sent(Convene)["@chair"].reason == "no branch passed."
    assert manager.branch().stoppage.reason == "Its tests still fail after 3 rounds."


def test_no_branch_gets_a_round_ahead_of_a_sibling(store):
    manager = forked(store)
    assert not manager.hand_in("b1", ok=False).rounds
    assert manager.hand_in("b2", ok=False).rounds == {"b1": "repair", "b2": "repair"}


def test_only_so_many_branches_work_at_once(store):
    manager = forked(store, limits={"concurrency": 1})
    assert not manager.branch("b2").round.id
    assert manager.hand_in("b1", ok=False).rounds == {"b2": "follow"}


def test_siblings_keep_pace_at_each_model_call(store):
    manager = forked(store, limits={"round": "call"})
    assert not manager.receive(RequestNextCall(1), "coder/r/b1", branch="b1").sent(Understood)
    output = manager.receive(RequestNextCall(1), "coder/r/b2", branch="b2")
    assert set(output.sent(Understood)) == {"coder/r/b1", "coder/r/b2"}


def test_a_branch_that_has_used_its_rounds_forks_again(store):
    manager = forked(store, limits={"rounds": 1})
    manager.get_stuck("b2")
    assert manager.hand_in("b1", ok=False).rounds == {"b1": "propose"}
    assert set(manager.propose("b1").rounds) == {"b1.1", "b1.2"}


def test_no_branch_forks_once_another_has_passed(store):
    manager = forked(store, limits={"rounds": 1, "finish_siblings": True})
    manager.hand_in("b2", ok=True)
    assert not manager.hand_in("b1", ok=False).rounds
    assert manager.branch("b1").stoppage.suspension == "technical"


def test_only_a_coder_that_gave_up_leaves_a_note_whatever_the_words(store):
    manager = forked(store)
    manager.get_stuck("b1", "No way in.", gave_up=True)
    manager.get_stuck("b2", "It gave up: or so this text says.")
    assert manager.branch("b1").coder.failure_note == "No way in."
    assert (manager.branch("b2").coder.failure_note, manager.branch("b2").stoppage.suspension) == (
        "",
        "technical",
    )


def test_people_are_reminded_of_a_suspended_branch_while_its_sibling_works(store):
    manager = forked(store)
    (reminder,) = manager.get_stuck("b1").of(Remind)
    assert "branch.overdue" in manager.receive(reminder.body, slot=reminder.slot).events


def test_a_branch_that_keeps_crashing_is_suspended_and_its_sibling_goes_on(store):
    manager = forked(store)
    output = manager.receive(Escalation("branch/r/b1", "KeyError"))
    assert set(output.sent(Stop)) == {"coder/r/b1", "branch/r/b1"}
    assert manager.branch("b1").stoppage.reason == "It keeps crashing: KeyError"
    assert manager.branch("b2").live and not output.sent(Convene)


def test_a_late_answer_from_a_stopped_branch_changes_nothing(store):
    manager = forked(store)
    manager.receive(Escalation("branch/r/b1", "KeyError"))
    before = manager.branch("b1")
    manager.hand_in("b1", ok=True)
    assert manager.branch("b1") == before


def test_a_guardrail_that_terminates_aborts_the_run(store):
    manager = forked(store)
    output = manager.get_stuck("b1", "It read a key.", action="terminate")
    assert manager.run.state == "aborted" and "branch/r/b2" in output.sent(Stop)


def test_the_meeting_waits_for_the_strength_of_the_tests(store):
    manager = under_test(store, appraise=True)
    output = manager.hand_in(ok=True)
    (slot,) = output.started(RateTests)
    assert not output.sent(Convene)
    assert manager.receive(Appraised("appraisal", 3, 1), slot=slot).sent(Convene)


def test_a_review_that_finds_a_criterion_not_met_sends_the_branch_back(store):
    manager = under_test(store)
    assert manager.hand_in(ok=True, unchecked=[1]).tasks == {
        "pm/r/main-review-1": "review-criteria"
    }
    assert manager.branch().verdict == "unverified"
    output = manager.report("pm/r/main-review-1", ReviewCriteria([Opinion(1, "failed", "No log.")]))
    assert (
        output.rounds == {"main": "repair"}
        and "No log." in manager.round().assignment.values["news"]
    )
    manager.hand_in(ok=True, unchecked=[1])
    manager.report("pm/r/main-review-2", ReviewCriteria([Opinion(1, "met", "It logs.")]))
    assert manager.branch().passes


def test_code_that_holds_values_from_feedback_gets_new_cases_once(store):
    manager = under_test(store)
    assert manager.hand_in(ok=True, copied=[1]).tasks == {"tester/r": "more-tests"}
    assert manager.write_tests("assert double(7) == 14\n").rounds == {"main": "test"}
    output = manager.hand_in(ok=True, copied=[1])
    assert "main has an unverified criterion" in output.sent(Convene)["@chair"].reason


def test_the_supervisor_resumes_a_branch_within_its_powers(store):
    manager = forked(store, suspension={"powers": ["technical"]})
    assert manager.get_stuck("b1").tasks == {"supervisor/r/b1": "rule"}
    assert manager.report("supervisor/r/b1", Ruling("resume", "Try x.")).rounds == {"b1": "hint"}
    manager.get_stuck("b1")
    assert "no power" in manager.report("supervisor/r/b1", Ruling("abandon", "No.")).notices
    assert not manager.branch("b1").abandoned


def test_the_supervisor_answers_a_coder_that_lacks_knowledge(store):
    manager = forked(store, suspension={"cognitive": True})
    output = manager.receive(NeedsAdvice("Which base?", 1), "coder/r/b1", branch="b1")
    assert output.tasks == {"supervisor/r/b1": "advise"}
    output = manager.report("supervisor/r/b1", Advise("Ten.", ["notes.md"]))
    assert output.sent(Advised) == {"coder/r/b1": Advised("Ten.\nSources: notes.md")}


def test_a_ruling_that_a_newer_one_replaced_does_not_hold_up_the_meeting(store):
    manager = forked(store, suspension={"powers": ["technical"]})
    manager.get_stuck("b1")
    manager.receive(CallMeeting())
    manager.open_meeting()
    manager.decide("resume", target="b1")  # Before the supervisor has ruled.
    manager.hand_in("b2", ok=True)
    assert manager.get_stuck("b1").tasks == {"supervisor/r/b1": "rule"}
    assert manager.report("supervisor/r/b1", Ruling("leave", "No idea.")).sent(Convene)
