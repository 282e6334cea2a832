"""What one branch's result means for its siblings: a pass, or the same failure."""

from folkmoot.actors.agents.control_tools.reports import Opinion, ReviewCriteria
from folkmoot.actors.agents.messages import Recall
from folkmoot.actors.meetings.records import Convene
from run_driver import BLIND_TEST, forked


def stopped(store):
    """A run whose meeting is open: b1 has passed, and b2 has been recalled."""
    manager = forked(store)
    recall = manager.hand_in("b1", ok=True).sent(Recall)["coder/r/b2"]
    assert manager.get_stuck("b2", recall.reason, recalled=True).sent(Convene)
    manager.open_meeting()
    return manager


def test_a_pass_recalls_the_coders_at_work(store):
    stoppage = stopped(store).branch("b2").stoppage
    assert stoppage.suspension == "unneeded"
    assert stoppage.reason == "b1 passed, so this branch stopped spending."


def test_a_sibling_that_hands_in_meanwhile_gets_no_repair(store):
    manager = forked(store)
    manager.hand_in("b1", ok=True)
    assert not manager.hand_in("b2", ok=False).rounds
    assert manager.branch("b2").stoppage.suspension == "unneeded"


def test_a_setting_lets_siblings_finish(store):
    manager = forked(store, limits={"finish_siblings": True})
    assert not manager.hand_in("b1", ok=True).sent(Recall)
    assert manager.hand_in("b2", ok=False).rounds == {"b2": "repair"}


def test_a_sibling_that_never_started_keeps_its_direction(store):
    manager = forked(store, limits={"concurrency": 1})
    assert not manager.hand_in("b1", ok=True).rounds
    manager.open_meeting()
    manager.decide("resume", target="b2")
    assert "Right." in manager.round("b2").assignment.values["news"]


def test_a_branch_that_a_person_resumes_goes_on(store):
    manager = stopped(store)
    output = manager.decide("resume", target="b2")
    assert output.rounds == {"b2": "resume"} and not output.sent(Recall)
    assert manager.hand_in("b2", ok=False).rounds == {"b2": "repair"}


def test_a_branch_that_a_meeting_forks_goes_on(store):
    output = stopped(store).decide("fork", target="b1", prompt="Try a table.")
    assert output.rounds == {"f1": "resume"} and not output.sent(Recall)


def test_an_unverified_pass_stops_nobody_until_a_review_confirms_it(store):
    manager = forked(store)
    assert not manager.hand_in("b1", ok=True, unchecked=[1]).sent(Recall)
    output = manager.report("pm/r/b1-review-1", ReviewCriteria([Opinion(1, "met", "It logs.")]))
    assert set(output.sent(Recall)) == {"coder/r/b2"}


def retested(store):
    manager = stopped(store)
    assert not manager.decide("resume", target="tester", prompt="Add a case.").rounds
    assert manager.write_tests("assert double(7) == 14\n").rounds == {"main": "test"}
    assert manager.hand_in("main", ok=False).rounds == {"b1": "test"}
    return manager


def test_a_refuted_pass_wakes_the_siblings(store):
    assert retested(store).hand_in("b1", ok=False).rounds["b2"] == "repair"


def test_a_pass_that_stands_after_new_tests_wakes_nobody(store):
    assert not retested(store).hand_in("b1", ok=True).rounds


def test_of_siblings_that_fail_alike_one_is_told_so_and_none_forks(store):
    manager = forked(store)
    manager.hand_in("b1", ok=False, failure_hash="same")
    assert manager.hand_in("b2", ok=False, failure_hash="same").rounds == {"b1": "repair"}
    assignment = manager.round("b1").assignment
    assert assignment.ends == ("submit", "dispute") and "2 separate" in assignment.values["options"]
    output = manager.hand_in("b1", ok=False, failure_hash="same")
    assert output.sent(Convene) and not output.rounds
    assert all(BLIND_TEST in manager.branch(name).stoppage.reason for name in ("b1", "b2"))


def test_siblings_that_fail_differently_go_deeper(store):
    manager = forked(store, limits={"rounds": 1})
    manager.hand_in("b1", ok=False, failure_hash="one")
    output = manager.hand_in("b2", ok=False, failure_hash="other")
    assert output.rounds == {"b1": "propose", "b2": "propose"}
