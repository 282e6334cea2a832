"""Each verdict is announced once, when the run stops with it."""

from folkmoot.actors.kernel.instructions import Announce
from folkmoot.actors.runs.messages import CallMeeting, Pause, Unpause
from run_driver import forked, in_meeting, under_test


def verdicts(output):
    return {e.branch: e.data["verdict"] for e in output.of(Announce) if e.type == "branch.judged"}


def waits(output):
    return [e.data["seconds"] for e in output.of(Announce) if e.type == "verdict.reached"]


def test_a_run_that_stops_announces_each_branch_that_did_not_fork(store):
    manager = forked(store)
    manager.receive(Pause())
    manager.receive(Unpause())
    manager.hand_in("b1", ok=True)
    manager.get_stuck("b2")
    opened = manager.open_meeting()
    assert verdicts(opened) == {"b1": "pass", "b2": "fail"}
    assert waits(opened) == [manager.run.bookkeeping.now - manager.run.meta.created]


def test_passing_tests_that_are_in_doubt_are_announced_as_unverified(store):
    manager = under_test(store)
    manager.hand_in(ok=True, in_doubt=True)
    assert verdicts(manager.open_meeting()) == {"main": "unverified"}


def test_a_resumed_branch_alone_is_announced_again_and_timed_from_the_decision(store):
    manager = in_meeting(store)
    manager.decide("resume", target="b2")
    decided = manager.run.bookkeeping.now
    manager.hand_in("b2", ok=True)
    opened = manager.open_meeting()
    assert verdicts(opened) == {"b2": "pass"}
    assert waits(opened) == [manager.run.bookkeeping.now - decided]


def test_a_meeting_that_a_person_calls_announces_nothing(store):
    manager = in_meeting(store)
    manager.decide("terminate")
    manager.receive(CallMeeting())
    opened = manager.open_meeting()
    assert not verdicts(opened) and not waits(opened)
