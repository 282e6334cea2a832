"""Steers that cross a hand-in, and a new requirement. The agents' reports are scripted."""

from folkmoot.actors.agents.messages import Steer
from folkmoot.actors.kernel import documents
from folkmoot.actors.runs.messages import AddSteer, FollowUp, Pause, Redefine
from run_driver import planning, under_test

EDIT = AddSteer("It is edited.", "pm", by="human://ada", receipt="a|3|")


def requirement(manager):
    return documents.load(manager.store, manager.run.latest_version.requirement, str)


def redefine(manager, text):
    return manager.receive(Redefine(EDIT), "board", ref=manager.publish(text))


def test_a_coder_that_has_handed_in_is_called_back_once(store):
    manager = under_test(store)
    manager.receive(AddSteer("Use a loop.", "coder"))
    output = manager.hand_in(ok=True)
    assert output.rounds == {"main": "resume"} and list(output.sent(Steer)) == ["coder/r/main"]
    manager.hand_in(ok=True)
    assert manager.run.meetings.awaited


def test_a_coder_that_has_read_its_steers_is_left_alone(store):
    manager = under_test(store)
    manager.receive(AddSteer("Use a loop."))
    manager.read_steers("coder/r/main")
    assert manager.hand_in(ok=True).rounds == {} and manager.run.meetings.awaited


def test_a_specifier_that_has_handed_in_is_called_back(store):
    manager = planning(store)
    manager.receive(AddSteer("Cover zero.", "pm"))
    assert manager.write_spec().tasks == {"pm/r": "resume"}
    manager.write_spec()
    manager.write_tests()
    assert manager.receive(AddSteer("Test zero.", "tester")).tasks == {"tester/r": "resume"}


def test_a_new_requirement_replaces_the_old_and_keeps_its_follow_ups(store):
    manager = under_test(store)
    follow_up = FollowUp(settings=manager.run.settings, cards={})
    manager.receive(follow_up, ref=manager.publish("Round it."))
    output = redefine(manager, "Add triple.")
    assert output.tasks == {"pm/r": "revise-spec"} and list(output.sent(Steer)) == ["pm/r"]
    redefine(manager, "Add half.")
    assert requirement(manager) == "Add half.\n\nLater: Round it."


def test_a_new_requirement_leaves_a_run_paused(store):
    manager = under_test(store)
    manager.receive(Pause())
    assert not redefine(manager, "Add triple.").tasks
    assert (manager.run.state, requirement(manager)) == ("checkpoint", "Add triple.")


def test_a_new_requirement_waits_for_a_meeting_that_is_opening_and_closes_it(store):
    manager = under_test(store)
    manager.hand_in(ok=True)
    redefine(manager, "Add triple.")
    assert requirement(manager) == "Add double."
    assert manager.open_meeting().tasks == {"pm/r": "revise-spec"}
    assert requirement(manager) == "Add triple." and not manager.run.meetings.open
