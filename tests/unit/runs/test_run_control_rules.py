"""Pausing, steering, replacing a card and aborting."""

import pytest
from folkmoot.actors.agents.messages import (
    NeedsAdvice,
    NeedsPerson,
    ResumeAgent,
    SetPaused,
    Steer,
    Stop,
)
from folkmoot.actors.kernel.envelope import Refusal
from folkmoot.actors.kernel.instructions import Send, Spawn
from folkmoot.actors.runs.messages import (
    Abort,
    AddSteer,
    FollowUp,
    Pause,
    ReplaceCard,
    ResumeRound,
    Unpause,
)
from msgspec.structs import replace
from run_driver import PERSON, forked, in_meeting, planning, team, under_test


def steers_in(output):
    sends = [send for send in output.of(Send) if isinstance(send.body, Steer)]
    return [(send.to, send.body.number) for send in sends]


def test_a_paused_run_starts_nothing_until_it_is_unpaused(store):
    manager = under_test(store)
    assert manager.receive(Pause()).sent(SetPaused) == {"coder/r/main": SetPaused(True)}
    output = manager.hand_in(ok=False)
    assert not output.rounds and not output.sent(SetPaused)
    output = manager.receive(Unpause())
    assert output.rounds == {"main": "repair"}
    assert output.sent(SetPaused) == {"coder/r/main": SetPaused(False)}  # Though it was idle.
    assert manager.run.state == "executing"


def test_a_run_that_is_never_paused_or_steered_sends_neither(store):
    assert not {SetPaused, Steer} & {body for _, body in forked(store).last_sent}


def test_a_coder_is_spawned_under_its_branch_before_it_is_told_of_a_pause(store):
    output = under_test(store).receive(Pause())
    (spawn,) = output.of(Spawn)
    assert (spawn.address, spawn.parent) == ("coder/r/main", "branch/r/main")
    (send,) = (send for send in output.of(Send) if send.to == spawn.address)
    assert output.index(spawn) < output.index(send)


def test_an_agent_that_is_assigned_during_a_pause_is_told_in_the_same_turn(store):
    manager = forked(store, suspension={"cognitive": True})
    manager.receive(AddSteer("Keep it short."))
    manager.receive(Pause())
    output = manager.receive(NeedsAdvice("Which factor?", 1), "coder/r/b1", branch="b1")
    assert output.sent(SetPaused) == dict.fromkeys(output.tasks, SetPaused(True))
    assert list(output.tasks) == ["supervisor/r/b1"]
    assert not steers_in(output)  # It is a copy.


def test_a_follow_up_ends_the_pause_for_the_agents_too(store):
    manager = planning(store)
    manager.receive(Pause())
    follow_up = FollowUp(settings=manager.run.settings, cards=team())
    output = manager.receive(follow_up, ref=manager.publish("Add triple."))
    assert output.sent(SetPaused) == {"pm/r": SetPaused(False)}


def test_agents_that_start_later_are_sent_the_steers_that_name_them(store):
    manager = planning(store)
    assert steers_in(manager.receive(AddSteer("Keep it short."))) == [("pm/r", 1)]
    assert steers_in(manager.receive(AddSteer("Use a loop.", "coder"))) == []
    later = steers_in(manager.write_spec())
    assert later == [("tester/r", 1), ("coder/r/main", 1), ("coder/r/main", 2)]
    assert steers_in(manager.write_tests()) == []


def test_a_fork_is_sent_the_earlier_steers_but_not_those_for_its_parent_alone(store):
    manager = under_test(store)
    manager.receive(AddSteer("Keep it short."))
    manager.receive(AddSteer("Use a loop.", "main"))
    manager.hand_in(ok=False)
    assert steers_in(manager.propose()) == [("coder/r/b1", 1), ("coder/r/b2", 1)]


def test_an_agent_that_needs_a_person_pauses_the_run_and_is_resumed_with_it(store):
    manager = planning(store)
    manager.write_spec()
    manager.receive(NeedsPerson("The key is wrong.", since=1), "tester/r")
    assert (manager.run.state, manager.run.controls.error) == ("checkpoint", "The key is wrong.")
    output = manager.receive(Unpause())
    assert list(output.sent(ResumeAgent)) == ["tester/r"]
    assert list(output.sent(ResumeRound)) == ["branch/r/main"]
    assert manager.run.controls.error == ""


def test_an_error_from_before_the_last_resume_does_not_pause_the_run_again(store):
    manager = planning(store)
    manager.receive(Pause())
    manager.receive(Unpause())
    manager.receive(NeedsPerson("The key is wrong.", since=1), "pm/r")
    assert manager.run.state == "planning"


def test_unpausing_does_not_confirm_a_spec(store):
    manager = planning(store, confirm=True)
    manager.write_spec()
    manager.receive(Unpause())
    assert manager.run.state == "checkpoint"


def test_steers_are_numbered_and_name_a_role_or_a_branch(store):
    manager = forked(store)
    for_all = manager.receive(AddSteer("Keep it short.")).sent(Steer)
    first = Steer(1, "", "Keep it short.", PERSON, "r|1")
    assert for_all == dict.fromkeys(("coder/r/b1", "coder/r/b2"), first)
    for_one = manager.receive(AddSteer("Use a loop.", "b2")).sent(Steer)
    assert for_one == {"coder/r/b2": Steer(2, "b2", "Use a loop.", PERSON, "r|2")}
    with pytest.raises(Refusal, match="no 'b3' to steer"):
        manager.receive(AddSteer("Hello.", "b3"))


@pytest.mark.parametrize("message", [Pause(), AddSteer("Hurry.")])
def test_a_run_in_a_meeting_cannot_be_paused_or_steered(store, message):
    with pytest.raises(Refusal, match="Nobody is at work"):
        in_meeting(store).receive(message)


def test_a_new_card_reaches_the_coders_at_work_unless_it_needs_another_class(store):
    manager = forked(store)
    card = replace(team()["coder"], prompt="Be brief.")
    output = manager.receive(ReplaceCard(card))
    assert [body.coder for body in output.sent(ResumeRound).values()] == [card, card]
    with pytest.raises(Refusal, match="mid-task"):
        manager.receive(ReplaceCard(replace(card, plugin="coder.py:Coder")))


def test_an_abort_suspends_everyone_at_work(store):
    manager = planning(store)
    manager.write_spec()
    output = manager.receive(Abort("The task is cancelled."), "board")
    assert set(output.sent(Stop)) == {"tester/r", "branch/r/main"}
    run = manager.run
    assert (run.state, run.tester.stage, manager.branch().state) == (
        "aborted",
        "stuck",
        "suspended",
    )
