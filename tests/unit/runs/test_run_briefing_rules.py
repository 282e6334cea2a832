"""Who gets the requirement, and who starts from the pm's context."""

import pytest
from folkmoot.actors.agents.messages import Assign
from folkmoot.actors.cards import Program, Server
from folkmoot.actors.kernel import documents
from folkmoot.actors.runs.messages import AddSteer, ReplaceCard
from folkmoot.runtime.config import cards
from msgspec.structs import replace
from run_driver import in_meeting, planning, under_test

PMS = "context of pm/r"
EXTERNAL = Program(command=("agent",))
SERVER = Server(name="notes", tools=("read",), url="http://127.0.0.1:1")


def first_assignments(manager):
    tester = manager.write_spec().sent(Assign)["tester/r"]
    return manager.round().assignment, tester


def requirement_in(manager, assignment):
    return documents.load(manager.store, assignment.documents["requirement"], str)


@pytest.mark.parametrize(
    ("role", "changes", "fork_points"),
    [
        ("pm", {}, [PMS, PMS]),
        ("tester", {"reads": cards.shipped("strict-tester").reads}, [PMS, ""]),
        ("tester", {"workspace": ("write",)}, [PMS, ""]),
        ("coder", {"program": EXTERNAL}, ["", PMS]),
        ("coder", {"plugin": "own.py:Coder"}, ["", PMS]),
        ("coder", {"model": "local"}, ["", PMS]),
        ("pm", {"program": EXTERNAL}, ["", ""]),
        ("pm", {"mcp": (SERVER,)}, ["", ""]),
        ("pm", {"reads": ("*",)}, ["", ""]),
    ],
)
def test_a_role_forks_only_what_its_card_lets_it_see(store, role, changes, fork_points):
    manager = planning(store)
    manager.receive(ReplaceCard(replace(cards.shipped(role), **changes)))
    assignments = first_assignments(manager)
    assert [assignment.fork_point for assignment in assignments] == fork_points
    assert [requirement_in(manager, each) for each in assignments] == ["Add double."] * 2


def test_a_steer_for_the_pm_alone_reaches_nobody_else(store):
    manager = planning(store)
    manager.receive(AddSteer(to="pm", text="Between us."))
    manager.read_steers("pm/r")
    assert [assignment.fork_point for assignment in first_assignments(manager)] == ["", ""]


def test_a_later_version_brings_the_whole_requirement_and_forks_nothing(store):
    manager = in_meeting(store)
    manager.decide("adjust-requirement", prompt="Round down.")
    tester = manager.write_spec().sent(Assign)["tester/r"]
    for assignment in (tester, manager.round("v2").assignment):
        assert requirement_in(manager, assignment) == "Add double.\n\nLater: Round down."
    assert not manager.run.latest_version.fork_point


def test_a_reviewer_gets_the_requirement(store):
    manager = under_test(store)
    (review,) = manager.hand_in(ok=True, unchecked=[1]).sent(Assign).values()
    assert review.task == "review-criteria" and requirement_in(manager, review) == "Add double."
