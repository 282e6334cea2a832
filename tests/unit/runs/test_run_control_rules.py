"""Pausing, steering, replacing a card and aborting."""

import pytest
from folkmoot.actors.agents.messages import RUN_CONTROLS, NeedsPerson, ResumeAgent, Steer, Stop
from folkmoot.actors.kernel.envelope import Refusal
from folkmoot.actors.runs.messages import Abort, AddSteer, Pause, ReplaceCard, ResumeRound, Unpause
from msgspec.structs import replace
from run_driver import RUN, forked, in_meeting, planning, team, under_test


def controls(store):
    with store.read() as txn:
        return RUN_CONTROLS.get(txn, RUN)


def test_a_paused_run_starts_nothing_until_it_is_unpaused(store):
    manager = under_test(store)
    manager.receive(Pause())
    assert controls(store).paused
    assert not manager.hand_in(ok=False).rounds
    assert manager.receive(Unpause()).rounds == {"main": "propose"}
    assert manager.run.state == "executing" and not controls(store).paused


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
    manager.receive(AddSteer("Keep it short."))
    manager.receive(AddSteer("Use a loop.", "b2"))
    assert controls(store).steers == [Steer(1, "", "Keep it short."), Steer(2, "b2", "Use a loop.")]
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
